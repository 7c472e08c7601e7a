"""When our kernels are compiled, and what happens if the compiler fails."""

import io
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import control
import pytest
from support import GPU, python

import miopen_py as mi
from miopen_py.arrays import copy
from miopen_py.runtime import CompileError, device, hip_table, kernels, progress

pytestmark = [pytest.mark.vgpu, pytest.mark.once]


@pytest.fixture
def variant(request, monkeypatch, tmp_path):
    """One that neither this process nor the disk has."""
    monkeypatch.setenv("MIOPEN_PY_CACHE_DIR", str(tmp_path))
    return kernels.source(copy.__file__, "convert.hip", FROM="int8", TO="int32", TEST=request.node.name)


def bind(variant):
    return kernels.bind(GPU, variant, "convert_packed", 1, 256, count=1)


def test_a_variant_that_fails_twice_is_not_compiled_again(variant):
    with control.failing(compilations=2), control.counting() as change:
        for _ in range(4):  # the last two would succeed
            with pytest.raises(CompileError, match="injected compilation failure"):
                bind(variant)
    assert change.compilations <= 2


def test_a_compiler_that_is_out_of_memory_is_always_tried_again(variant, monkeypatch):
    status = hip_table.CompilerStatus(1)
    status.name = "HIPRTC_ERROR_OUT_OF_MEMORY"
    full = types.SimpleNamespace(hiprtcCreateProgram=lambda *_: (status, 0))
    with monkeypatch.context() as patch:
        patch.setattr(GPU, "compile", lambda *source: device.run_compiler(full, "hiprtc", "Code", *source))
        for _ in range(3):
            with pytest.raises(mi.OutOfMemoryError):
                bind(variant)
    with control.counting() as change:
        bind(variant)
    assert change.compilations == 1


def test_threads_that_need_a_variant_share_the_compilation_that_was_started(variant, monkeypatch):
    real, compilers, has_started = GPU.compile, [], threading.Event()

    def noted(*source):
        compilers.append(threading.current_thread())
        has_started.set()
        return real(*source)

    monkeypatch.setattr(GPU, "compile", noted)
    with kernels.rehearsal():
        bind(variant), bind(variant)
    assert has_started.wait(60)
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(bind, [variant] * 2))
    assert [thread.name for thread in compilers] == ["miopen_py compiler"]


def test_a_failure_in_another_thread_is_raised_where_the_kernel_is_needed(variant):
    broken = variant._replace(defines=(("FROM", "no_such_type"), ("TO", "int32")))
    with kernels.rehearsal():
        bind(broken)
    with pytest.raises(CompileError, match="no_such_type"):
        bind(broken)


ENDINGS = {
    "exit": "pass",
    "Ctrl-C": "threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start(); bind(0)",
    "fork": "child = os.fork(); os.waitpid(child, 0) if child else bind(0)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_ends_cleanly_with_compilations_under_way(ending, tmp_path):
    """The one that has begun is finished, and those in the queue are dropped."""
    code = f"""
        import os, signal, threading, time
        from miopen_py.arrays import copy
        from miopen_py.runtime import compilation, gpu, kernels

        def bind(number):
            variant = kernels.source(copy.__file__, "convert.hip", FROM="int8", TO="int32", TEST=number)
            kernels.bind(gpu(0), variant, "convert_packed", 1, 256, count=1)

        def after_the_main_thread(*source, real=gpu(0).compile):
            has_started.set()
            while threading.main_thread().is_alive():
                time.sleep(0.01)
            return real(*source)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
        has_started, compilation._cores, gpu(0).compile = threading.Event(), threading.Lock(), after_the_main_thread
        with kernels.rehearsal():
            bind(0), has_started.wait(), bind(1), bind(2)
        {ENDINGS[ending]}
    """
    done = python(code=code, env={"MIOPEN_PY_CACHE_DIR": tmp_path}, check=ending != "Ctrl-C")
    assert done.stderr.count("Traceback") == (ending != "exit")
    assert {"exit": "", "Ctrl-C": "KeyboardInterrupt", "fork": "was forked"}[ending] in done.stderr
    assert len(list(tmp_path.glob("kernels/*"))) == 1


@pytest.mark.parametrize(
    ("is_terminal", "waits", "shows"),
    [(True, [0.5], True), (True, [0.1] * 5, True), (True, [0], False), (False, [0.5], False)],
    ids=["one long wait", "many short ones", "a short one", "no terminal"],
)
def test_a_long_wait_shows_one_line_on_a_terminal_and_rubs_it_out(is_terminal, waits, shows, monkeypatch):
    stderr, waiting = io.StringIO(), progress.Waiting()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.25)
    for seconds in waits:
        with waiting.for_kernel():
            time.sleep(seconds)
    text = stderr.getvalue()
    assert (f"compiling kernel {len(waits)}" in text, bool(text), "\n" in text) == (shows, shows, False)
    assert not shows or text.endswith(" " * 40 + "\r")
