"""Runs a family's NumPy reference, and holds other results against it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.device_array import download
from ..arrays.view import Array, View, host_empty
from ..descriptors import TensorDescriptor
from ..dtypes import FLOATS, DType
from ..family import Call, Runner, Tensors
from ..runtime import GPU, Device

# The largest error that counts as agreement, as a share of the largest value in the result.
TOLERANCES = {DType.float64: 1e-10, DType.float32: 1e-3, DType.float16: 1e-2, DType.bfloat16: 4e-2}
FLOAT16_SUBNORMAL_STEPS = 2.0**-23


def compute(call: Call, inputs: Sequence[Array | None]) -> list[Array]:
    """The value of each written tensor, computed in float64 and rounded once."""
    tensors = [tensor for index in call.written if (tensor := call.problem.tensors[index])]
    return [_rounded(value, tensor) for value, tensor in zip(_exact(call, inputs), tensors, strict=True)]


def _exact(call: Call, inputs: Sequence[Array | None]) -> list[Any]:
    problem = call.problem
    if problem.is_empty:
        return [np.zeros(tensor.shape) for tensor in problem.outputs] + [inputs[index] for index in call.updated]
    with np.errstate(all="ignore"):
        wide = [None if array is None else array.astype(np.float64) for array in inputs]
        return list(call.op.family.module("reference").run(problem, *wide, **call.named_scalars))


def _rounded(value: Array, tensor: TensorDescriptor) -> Array:
    result = host_empty(tensor)
    with np.errstate(all="ignore"):
        result[...] = np.asarray(value, np.int64 if result.dtype.kind == "i" else None)  # integers wrap, as on a GPU
    return result


def runner(call: Call, device: Device) -> Runner:
    """The reference for data at addresses. On a GPU it has to be asked for by name."""

    def run(stream: int, *arguments: Any) -> None:
        inputs = fetch(call.problem.inputs, arguments, device, stream)
        for index, result in zip(call.written, compute(with_scalars(call, arguments), inputs), strict=True):
            store(result, call.problem.tensors[index], arguments[index], device, stream)

    return run


def with_scalars(call: Call, arguments: Sequence[Any]) -> Call:
    """The call with the scalars that its runner was given."""
    return call.with_scalars(arguments[len(arguments) - len(call.scalars) :])


def fetch(tensors: Tensors, pointers: Sequence[int], device: Device, stream: int) -> list[Array | None]:
    pairs = zip(tensors, pointers, strict=False)
    return [download(View(t, device, pointer, True, None), stream) if t else None for t, pointer in pairs]


def store(values: Array, tensor: TensorDescriptor | None, pointer: int, device: Device, stream: int) -> None:
    """`values` lie as the packed `tensor` does."""
    assert tensor
    if isinstance(device, GPU):
        device.transfer("HtoD", pointer, values.ctypes.data, values.nbytes, stream)
    else:
        View(tensor, device, pointer, False, None).as_numpy()[...] = values


def allowed_error(call: Call, dtype: DType, largest: float) -> float:
    """What rounding explains, in a result of this dtype whose values, or the terms of whose sums, reach `largest`."""
    tolerance = max(TOLERANCES.get(tensor.dtype, 0.0) for tensor in call.problem.outputs)
    return tolerance * largest + (FLOAT16_SUBNORMAL_STEPS if dtype == DType.float16 else 0.0)


def disagreement(call: Call, inputs: Sequence[Array | None], results: Sequence[Array | None]) -> str | None:
    """How the written tensors differ from the reference's, if by more than rounding."""
    floor = call.problem.magnitude(*(0.0 if array is None else _largest(array) for array in inputs))
    for number, (index, result, value) in enumerate(zip(call.written, results, _exact(call, inputs), strict=True)):
        tensor = call.problem.tensors[index]
        assert tensor
        got, want = np.asarray(result, np.float64), _rounded(value, tensor).astype(np.float64)
        unrounded = np.broadcast_to(value, want.shape) if tensor.dtype in FLOATS else want
        allowed = allowed_error(call, tensor.dtype, max(_largest(want), floor))
        wrong = ~np.isclose(got, want, 0, allowed, equal_nan=True)
        if wrong.any() and tensor.dtype in FLOATS:
            wrong &= ~_is_at_overflow(got, unrounded, tensor.dtype, allowed)
        if call.problem.spreads_infinities and not np.isfinite(want).all():
            wrong &= np.isfinite(got) & ~np.isnan(want)
        if wrong.any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            digits = 6 if f"{got[at]:.6g}" != f"{want[at]:.6g}" else 17
            return (
                f"{wrong.sum():,} of the {wrong.size:,} values of result {number} differ from the reference's; "
                f"at {at} it has {got[at]:.{digits}g} for {want[at]:.{digits}g}"
            )
    return None


def _is_at_overflow(got: Array, exact: Array, dtype: DType, allowed: float) -> Array:
    """Where the exact value is so near the largest finite one that rounding may or may not overflow."""
    import ml_dtypes  # slow to import

    limit = float(ml_dtypes.finfo(dtype.numpy).max)
    with np.errstate(all="ignore"):
        is_near = abs(abs(exact) - limit) <= allowed
        return np.asarray(is_near & (abs(np.clip(got, -limit, limit) - exact) <= allowed))


def _largest(array: Array) -> float:
    values = np.abs(array.astype(np.float64))
    return float(values.max(initial=0.0, where=np.isfinite(values)))
