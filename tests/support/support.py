"""What the tests share: what this machine has, seeded data, and comparison with PyTorch in float64."""

import functools
import logging
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes  # noqa: F401  (so that NumPy knows "bfloat16")
import numpy as np
import pytest
import torch

import miopen_py as mi
from miopen_py import layouts, runtime
from miopen_py.family.operation import FAMILIES

ROOT = Path(__file__).parents[2]
VGPU = ROOT / "tests/vgpu/vgpu"
VIRTUAL = "VGPU_ARCH" in os.environ
GPU = next(iter(runtime.survey().gpus), None)
AMD = GPU is not None and GPU.kind == "rocm"
BACKENDS = ["miopen"] * AMD + ["hip"] * (GPU is not None) + ["reference"]

FLOATS = ["float32", "float16", "bfloat16", "float64"]
# The largest error allowed, as a share of the largest expected value.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 3e-3, "bfloat16": 2e-2, "int32": 0, "int64": 0}
if AMD and GPU.arch == "gfx90a":  # where MIOpen's gradients truncate their factors to bfloat16, as under PyTorch
    TOLERANCES["float16"] = 1e-2


@functools.cache
def has_miopen():
    try:
        return bool(mi.raw.miopenGetErrorString(0))
    except mi.LibraryNotFoundError:
        return False


@functools.cache
def has_real_hiprtc():
    try:
        return not VIRTUAL and bool(runtime.amd.compile_for("gfx942", "int nothing;", {}, []))
    except mi.LibraryNotFoundError:
        return False


def imported(name):
    """A framework, which CI must have. Paddle's import takes over the root logger, so that is put back."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    module = __import__(name) if VIRTUAL else pytest.importorskip(name)
    root.setLevel(level)
    root.handlers[:] = handlers
    return module


def seeded(shape, dtype="float32", layout="contiguous", seed=0):
    """A NumPy array of normal values, or of small integers. Different shapes get different values."""
    random = np.random.default_rng([seed, *shape])
    values = random.integers(-9, 10, shape) if "int" in str(dtype) else random.standard_normal(shape)
    order = layouts.order_named(layout, len(shape))
    return np.array(np.transpose(values, order), str(dtype), order="C").transpose(np.argsort(order))


def to_device(array):
    """A DeviceArray with the very strides and alignment of a NumPy view; the gaps between its elements hold NaN."""
    tensor, size = mi.TensorDescriptor.from_array(array), array.itemsize
    low, high = layouts.reach(tensor.shape, tensor.strides)
    offset = (array.ctypes.data + low * size) % 16 - low * size
    span = np.full(offset + high * size, -1, np.int8)
    if array.size:
        np.ndarray(array.shape, array.dtype, span, offset, array.strides)[...] = array
    base = mi.asarray(span)
    pointer = base.ptr + offset
    return mi.DeviceArray.from_pointer(
        pointer, array.shape, array.dtype, tensor.strides, device=base.device, owner=base
    )


def wide(array):
    """Any array as a float64 PyTorch tensor on the CPU."""
    if isinstance(array, torch.Tensor):
        return array.detach().cpu().double()
    return None if array is None else torch.from_numpy(np.array(array).astype(np.float64))


def run(op, *arguments, backend, ran_on=None, kernel=None, **keywords):
    """Call an op with its NumPy arguments moved to the device, and assert who ran it.

    `ran_on` is the backend that "auto" must choose; `kernel` is how `plan.kernel` must start.
    """

    def moved(value):
        if isinstance(value, list):
            return [moved(item) for item in value]
        return to_device(value) if isinstance(value, np.ndarray) else value

    arguments, keywords = [moved(a) for a in arguments], {name: moved(value) for name, value in keywords.items()}
    plan = mi.plan(op, *arguments, backend=backend, **keywords)
    assert plan.backend == (ran_on or backend), plan.reason
    assert plan.kernel.startswith(kernel or ""), plan
    return op(*arguments, backend=backend, **keywords)


def assert_close(result, expected, tolerance=None, scale=None):
    """Compare within the tolerance of the result's dtype. NaN and infinities must be in the same places."""
    dtype = mi.as_dtype(result.dtype)
    got, want = wide(result).numpy(), wide(expected).numpy()
    assert got.shape == want.shape
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) if scale is None else scale
    allowed = (TOLERANCES[dtype] if tolerance is None else tolerance) * scale
    np.testing.assert_allclose(got, want, rtol=0, atol=allowed + (2**-24 if dtype == "float16" else 0))


def lift(id, set_attribute=setattr):
    """Take a rule off its family's list."""
    modules = [family.module("rules") for family in FAMILIES if family.rules]
    (module,) = (module for module in modules if id in [rule.id for rule in module.RULES])
    set_attribute(module, "RULES", [rule for rule in module.RULES if rule.id != id])


def environment_with(**variables):
    """For a new process. A variable that is None is unset, and a PYTHONPATH goes before this process's own."""
    environment = {name: str(value) for name, value in {**os.environ, **variables}.items() if value is not None}
    if variables.get("PYTHONPATH") and "PYTHONPATH" in os.environ:  # which may be how this package is found
        environment["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
    return environment


def python(*arguments, code=None, env=None, check=True, **keywords):
    """Run Python in a new process on the same kind of machine: through `vgpu`, if this one is."""
    command = [*[VGPU] * VIRTUAL, sys.executable, *(["-c", textwrap.dedent(code)] if code else []), *arguments]
    environment = environment_with(**(env or {}))
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, **keywords)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
