"""MIOpen's error lines move into exceptions, and nothing else that anybody writes to stderr is delayed or lost."""

import contextlib
import os
import signal

import pytest
from support import python

import miopen_py as mi
from miopen_py.raw import binding, messages

pytestmark = [pytest.mark.vgpu, pytest.mark.once]

# Calls `during()` from within the planning of a convolution, just after MIOpen has logged a call.
PLANNING = """
import faulthandler, os, signal, subprocess, sys, threading, numpy as np, miopen_py as mi
faulthandler.enable()
real = mi.raw.miopenConvolutionForwardGetSolution

def get_solution(*arguments):
    real(*arguments)
    during()

mi.raw.miopenConvolutionForwardGetSolution = get_solution
def plan():
    return mi.plan(mi.conv2d, np.ones((1, 2, 4, 4), "f"), np.ones((2, 2, 3, 3), "f"))
"""


def fail():
    tensor = mi.TensorDescriptor((1,), "int8").native
    raise binding.failure("a setter", binding.symbol("miopenSet4dTensorDescriptor")(tensor, 1, 1, -1, 1, 1))


def test_only_miopens_error_line_is_taken(capfd):
    with pytest.raises(mi.MIOpenError, match=r"returned miopenStatusBadParm \(.*Lengths"), messages.explained():
        os.write(2, b"somebody else's line\n")
        assert capfd.readouterr().err == "somebody else's line\n"
        fail()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("block", [messages.explained, contextlib.nullcontext])
def test_an_error_line_that_no_exception_carries_is_printed(block, capfd):
    with block(), contextlib.suppress(mi.MIOpenError):
        fail()
    assert "MIOpen Error: " in capfd.readouterr().err


@pytest.mark.parametrize(
    ("ending", "number", "last_words"),
    [
        ("os.abort()", signal.SIGABRT, "in get_solution"),
        ("faulthandler._sigsegv()", signal.SIGSEGV, "in get_solution"),
        ("os.kill(os.getpid(), signal.SIGTERM)", signal.SIGTERM, "goodbye"),
    ],
)
def test_every_message_arrives_when_the_process_dies_during_planning(ending, number, last_words):
    code = f"{PLANNING}\ndef during(): print('goodbye', file=sys.stderr), {ending}\nplan()"
    done = python(code=code, env={"MIOPEN_ENABLE_LOGGING": 1}, check=False)
    assert done.returncode == -number
    assert all(words in done.stderr for words in ("miopenConvolutionForwardGetSolution(", "goodbye", last_words))


def test_a_child_that_starts_during_planning_keeps_its_stderr():
    code = f"""{PLANNING}
children = []
def start():
    children.append(subprocess.Popen(["sh", "-c", "read _; echo from the child >&2"], stdin=subprocess.PIPE))
def during():
    (thread := threading.Thread(target=start)).start(), thread.join()
plan()
children[0].communicate(b"now\\n")
"""
    assert "from the child" in python(code=code).stderr


def test_ctrl_c_while_miopen_writes_is_raised_and_loses_no_text():
    code = """
        import pytest, miopen_py as mi
        from miopen_py.raw import binding, messages

        class Interrupted(messages.explained):
            def keeps(self, text):
                if b"miopenGetTensorDescriptorSize" in text and not self.interruption:
                    raise KeyboardInterrupt
                return False

        tensor, rank = mi.TensorDescriptor((3,), "int8").native, mi.raw.ffi.new("int *")
        with pytest.raises(KeyboardInterrupt), Interrupted():
            binding.symbol("miopenGetTensorDescriptorSize")(tensor, rank)
    """
    assert python(code=code, env={"MIOPEN_ENABLE_LOGGING": 1}).stderr.count("miopenGetTensorDescriptorSize(") == 1
