"""Makes any function of the real MIOpen go wrong in a chosen way, while it still reports success.

A fault is a context manager around the real call. The virtual GPU's memory is the host's, so NumPy can reach it.
"""

import ctypes
import re
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from miopen_py.raw import binding, ffi, prototypes

UNKNOWN_ERROR = 7


class Launch(NamedTuple):
    """One call of the function. Its buffers are given by their addresses."""

    number: int  # counted from 1
    input: int
    result: int
    workspace: int
    workspace_bytes: int
    values: np.ndarray  # the result's memory
    dtype: object  # of the problem's data


def memory(address, nbytes=1):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


def values_at(address, tensor):
    return memory(address, tensor.nbytes).view(tensor.dtype.numpy)


def sabotage(monkeypatch, function, input, result, problem, number, fault):
    """`input` and `result` name C parameters; that result has this number in the problem. Returns a log of launches."""
    real, prototype, launches = binding.symbol(function), prototypes.parse(function), []

    @ffi.callback(ffi.typeof(real), error=UNKNOWN_ERROR)
    def wrong(*arguments):
        given = dict(zip(prototype.parameters, arguments, strict=True))
        if function == "miopenRunSolution":
            given[input], given[result] = given["tensors"][0].buffer, given["tensors"][2].buffer
        workspace = [value for name, value in given.items() if re.match("workspace", name, re.IGNORECASE)]
        addresses = [binding.address(value) for value in (given[input], given[result], *workspace, 0, 0)[:4]]
        if not addresses[1]:  # it is only asked whether it has a kernel
            return real(*arguments)
        values = values_at(addresses[1], problem.outputs[number])
        launches.append(Launch(len(launches) + 1, *addresses, values, problem.dtype))
        with np.errstate(all="ignore"), fault(launches[-1]):
            return real(*arguments)

    monkeypatch.setattr(
        binding, "symbol", lambda name, symbol=binding.symbol: wrong if name == function else symbol(name)
    )
    return launches


def spoil(values):
    """Make one element wrong, but finite, and no larger than the others."""
    largest = np.abs(values.astype(np.float64)).argmax()
    values[largest] = -values[largest]


@contextmanager
def none(launch):
    yield


@contextmanager
def writes_before_its_result(launch):
    yield
    memory(launch.result - 1)[0] = 0


@contextmanager
def writes_after_its_result(launch):
    yield
    memory(launch.result + launch.values.nbytes)[0] = 0


@contextmanager
def writes_after_its_workspace(launch):
    """A route may keep more of its own behind MIOpen's workspace, so one byte is not always enough to do harm."""
    yield
    memory(launch.workspace + launch.workspace_bytes, 1024)[:] = 0


@contextmanager
def changes_a_bit_of_its_input(launch):
    yield
    memory(launch.input)[0] ^= 1


@contextmanager
def is_right_only_once(launch):
    yield
    if launch.number > 1:
        spoil(launch.values)


@contextmanager
def leaves_an_element_unwritten(launch):
    old = launch.values[-1]
    yield
    launch.values[-1] = old


@contextmanager
def keeps_a_larger_old_result(launch):
    """Like a maximum that is not initialized. NaN does not show it."""
    old = launch.values.copy()
    yield
    np.fmax(launch.values, old, out=launch.values)


@contextmanager
def needs_a_zeroed_workspace(launch):
    was_dirty = memory(launch.workspace, launch.workspace_bytes).any()
    yield
    if was_dirty:
        spoil(launch.values)


@contextmanager
def _needs_alignment(buffer, launch):
    yield
    if getattr(launch, buffer) % 32:
        spoil(launch.values)


@contextmanager
def _biased(factor, offset, launch):
    """By 0.5% if the data is float16, and otherwise by 3%."""
    yield
    share = 0.005 if launch.dtype == "float16" else 0.03
    values = launch.values.astype(np.float64)
    launch.values[:] = values + share * (factor * values + offset * np.sqrt(np.mean(values**2)))


@contextmanager
def _saturates(limit, launch):
    yield
    launch.values[:] = np.clip(launch.values.astype(np.float64), -limit, limit)


FAULTS = {
    "writes before its result": writes_before_its_result,
    "writes after its result": writes_after_its_result,
    "changes a bit of its input": changes_a_bit_of_its_input,
    "is right only once": is_right_only_once,
    "leaves an element unwritten": leaves_an_element_unwritten,
    "keeps a larger old result": keeps_a_larger_old_result,
    "needs an aligned input": partial(_needs_alignment, "input"),
    "needs an aligned result": partial(_needs_alignment, "result"),
    "is too large by a factor": partial(_biased, 1, 0),
    "is too small by a factor": partial(_biased, -1, 0),
    "has an offset": partial(_biased, 0, 1),
    "saturates at 100": partial(_saturates, 100),
}
OF_A_WORKSPACE = {
    "writes after its workspace": writes_after_its_workspace,
    "needs a zeroed workspace": needs_a_zeroed_workspace,
    "needs an aligned workspace": partial(_needs_alignment, "workspace"),
}
OF_WIDE_TYPES = {"saturates as float16 does": partial(_saturates, 65504)}
