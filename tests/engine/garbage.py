"""Gives each argument of the public API, in turn, every kind of wrong value. Run as a program: a crash is the point.

It prints each call before making it, and exits with the calls whose error suggests a fault of ours.
"""

import contextlib
import ctypes
import inspect
import os
import resource
import sys
import warnings

import numpy as np
from samples import CALLS, sample

import miopen_py as mi
from miopen_py.raw import ffi

loop = []
loop.append(loop)
NUMBERS = [0, -1, 3, 4096, 0xDEADBEE0, 2**31 - 1, 2**31, 2**32, 2**62, 2**63, 2**64, -(2**63), 10**400]
GARBAGE = [
    *NUMBERS,
    *[(n, n) for n in NUMBERS[:10]],
    *[(2, 4, 2**31 - 1, 2**31 - 1), (0, 2**40, 2**40, 1), (1,) * 70, (), (None,), ((1, 2), (3,)), loop, range(10**18)],
    *[None, True, 1.5, float("nan"), float("inf"), 1j, np.longdouble(2), "", "same", "\0", b"12345678", {}, {1}, ...],
    *[object(), len, np.ndarray, mi.DeviceArray, mi.DType.int8, mi.raw.miopenFloat, mi.SoftmaxDescriptor()],
    *[mi.TensorDescriptor((2**30, 2**30), "float32"), ctypes.c_void_p(8), (ctypes.c_int * 64)(), ffi.new("int[64]")],
    *[ffi.NULL, np.zeros(0), np.array(2), np.array([2, 2]), np.array(["a"]), np.array([None]), np.ones((1,) * 32)],
    *[np.broadcast_to(np.float32(1), (2**28, 2**28)), mi.asarray(np.ones((1, 4), np.float32)), mi.asarray([1], "cpu")],
]
surprises = []


def sweep(name, function, **valid):
    function(**valid)
    for key in valid:
        for index, value in enumerate(GARBAGE):
            print(name, key, index, flush=True)
            try:
                function(**valid | {key: value})
            except (mi.Error, MemoryError, OverflowError, TypeError, ValueError):
                pass
            except Exception as error:
                surprises.append(f"{name}({key}={value!r:.50}): {error!r:.200}")


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}


def with_options(**options):
    with mi.options(**options):
        mi.softmax(x)


def export(**keywords):
    with contextlib.suppress(BufferError):  # the protocol's own error
        x.__dlpack__(**keywords)


warnings.simplefilter("ignore")
if mi.asarray([1]).device.kind == "cpu" or "VGPU_ARCH" in os.environ:  # some huge numbers make valid problems
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for name in CALLS:
    op, arrays, parameters = sample(name, mi.asarray)
    parameters |= {"kind": "power", "alpha": 1, "beta": 1, "gamma": 2} if name.startswith("activation") else {}
    sweep(name, op, **defaults(op) | arrays | parameters)

x = mi.asarray(np.ones((3, 37), np.float32))
gaps = mi.DeviceArray.from_pointer(x.ptr, (3, 18), x.dtype, (37, 2), device=x.device, owner=x)
plan = mi.plan(mi.softmax, gaps)
sweep("plan", lambda op, **given: mi.plan(op, **given), op=mi.softmax, x=x, **defaults(mi.softmax))
sweep("Plan", plan, x=gaps, out=None, stream=None, workspace=None)
sweep("options", with_options, **defaults(mi.options))
sweep("as_dtype", mi.as_dtype, dtype="bf16")
sweep("asarray", mi.asarray, x=x, device=None)
sweep("empty", mi.DeviceArray.empty, shape=(2, 3, 4), dtype="int8", layout=None, device=None)
sweep("__dlpack__", export, **defaults(x.__dlpack__))
for array in (x, mi.asarray(x, "cpu")):
    where = {"pointer": array.ptr, "shape": (2, 2), "dtype": "int8", "device": array.device}
    given = defaults(array.from_pointer) | where
    sweep("from_pointer", lambda **given: mi.DeviceArray.from_pointer(**given).numpy(), **given)

descriptors = {
    mi.TensorDescriptor: {"shape": (2, 3), "dtype": "int8"},
    mi.ConvolutionDescriptor: {},
    mi.SoftmaxDescriptor: {},
    mi.PoolingDescriptor: {"mode": "max", "window": 2},
    mi.ActivationDescriptor: {"kind": "elu", "alpha": 2},
}
for kind, given in descriptors.items():
    if x.device.kind == "rocm":
        sweep(kind.__name__, lambda make=kind, **given: make(**given).native, **defaults(kind) | given)
        sweep(f"{kind.__name__}.from_native", kind.from_native, pointer=kind(**given))
if x.device.kind == "rocm":
    sweep("Handle", mi.Handle, device=None, stream=None)
    sweep("Handle.from_native", lambda **given: mi.Handle.from_native(**given).stream, pointer=mi.Handle(), device=0)

np.testing.assert_allclose(mi.softmax(x).numpy().sum(1), 1, 1e-5)
sys.exit("\n".join(surprises) or 0)
