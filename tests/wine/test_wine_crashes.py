"""A crash in MIOpen is noted on Windows too."""

import json
import os
import signal
import time

import pytest

# The bridge has no place for a library that wraps MIOpen, so the function that calls MIOpen misbehaves in its stead.
PROGRAM = """
import ctypes, json, os, sys, warnings, numpy as np, miopen_py as mi
from miopen_py.ops.conv import find

os.environ["TMPDIR"] = os.path.abspath("temporary")  # only now, since Wine reads it too

def hang():
    os.write(1, b"hanging\\n"), sys.stdin.readline()

def long_call():
    os.write(1, b"hanging\\n"), ctypes.windll.kernel32.Sleep(3000)

def convolve():
    x, weight = np.ones((1, 2, 4, 4), np.float32), np.ones((2, 2, 3, 3), np.float32)
    with warnings.catch_warnings(record=True) as caught:
        backend, values = mi.plan(mi.conv2d, x, weight).backend, np.unique(mi.conv2d(x, weight)).tolist()
    print(json.dumps([backend, values, [str(warning.message) for warning in caught]]))

def listed(self, real=find.Finder.listed):
    eval(sys.argv[1])
    return real(self)

find.Finder.listed = listed
try:
    convolve()
except KeyboardInterrupt:
    os._exit(7)
"""
SEGFAULT = "mi.raw.ffi.cast('int *', 8)[0]"


@pytest.fixture(autouse=True)
def folder(windows, tmp_path):
    """This test's own folder of notes."""
    (tmp_path / "temporary").mkdir()
    windows.variables["MIOPEN_PY_VERDICT_FILE"] = windows.path(tmp_path / "verdicts.jsonl")
    return tmp_path / "crashes"


def outcome(windows, misbehaviour="None"):
    backend, values, warnings = json.loads(windows.run("-c", PROGRAM, misbehaviour)[0])
    assert values == [18]
    return backend, warnings


@pytest.mark.parametrize(("crash", "is_writable"), [("os.abort()", True), (SEGFAULT, False)])
def test_a_crash_happens_once(crash, is_writable, windows, folder, tmp_path):
    if not is_writable:
        folder.touch()
    with windows.start("-c", PROGRAM, crash) as process:
        assert process.communicate(timeout=600)[0] == b"" and process.returncode
    backend, (warning,) = outcome(windows, crash)
    place = windows.path(folder if is_writable else tmp_path / "temporary")
    assert backend == "hip" and "while MIOpen was listing" in warning and f"delete {place}" in warning


def test_a_hang_is_a_ban_only_once_its_process_is_killed(windows, folder):
    with windows.start("-c", PROGRAM, "hang()") as process:
        try:
            assert process.stdout.readline() == b"hanging\n"
            assert outcome(windows) == ("miopen", [])
        finally:
            process.kill()
    assert outcome(windows)[0] == "hip" and len(os.listdir(folder)) == 1


def test_two_ctrl_cs_in_a_long_call_ban_nothing_and_no_file_stays(windows, folder):
    with windows.start("-c", PROGRAM, "long_call()") as process:
        assert process.stdout.readline() == b"hanging\n"
        for _ in range(2):
            process.send_signal(signal.SIGINT), time.sleep(0.5)
        assert process.wait(600) == 7
    assert outcome(windows) == ("miopen", []) and os.listdir(folder) == []
