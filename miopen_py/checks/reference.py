"""Runs a family's NumPy reference."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import system
from ..arrays.device_array import download
from ..arrays.view import Array, View, host_empty
from ..descriptors import TensorDescriptor
from ..family import Call, Problem, Runner, Tensors
from ..family.parts import Part
from ..layouts import Ints
from ..runtime import GPU, Device

Arrays = Sequence[Array | None]  # None for an optional operand that is absent

MAX_FLOPS, MAX_ELEMENTS = 2 * 10**9, 1 << 23  # the reference takes about a second at these sizes
MAX_FLOPS_OF_A_PART = 10**12  # results that look wrong are rare, so their reference may take a minute
BYTES_FOR_AN_ELEMENT = 32  # on the host: a float64 copy, and room for NumPy's temporaries


def is_affordable(call: Call) -> bool:
    return call.problem.flops <= MAX_FLOPS and _elements(call.problem) <= MAX_ELEMENTS


def _elements(problem: Problem) -> int:
    return sum(tensor.size for tensor in problem.tensors if tensor)


def part(call: Call, result: int, at: Ints) -> Part | None:
    """A smaller problem that holds this element of a written tensor. None if the host cannot compute that either."""
    whole, family = call.problem, call.op.family.module("reference")
    problem, slices = family.part(whole, result, at) if hasattr(family, "part") else (whole, [()] * len(whole.tensors))
    tensors: Any = [
        tensor and TensorDescriptor(np.broadcast_to(0, tensor.shape)[cut].shape, tensor.dtype)
        for tensor, cut in zip(whole.tensors, slices, strict=True)
    ]
    count = len(whole.inputs)
    problem = dataclasses.replace(problem, inputs=tuple(tensors[:count]), outputs=tuple(tensors[count:]))
    fits = BYTES_FOR_AN_ELEMENT * _elements(problem) <= system.free_memory()
    return Part(problem, slices) if fits and problem.flops <= MAX_FLOPS_OF_A_PART else None


def written_tensors(call: Call) -> tuple[TensorDescriptor, ...]:
    """The results, and then the inputs that are updated in place."""
    return tuple(tensor for index in call.written if (tensor := call.problem.tensors[index]))


def compute(call: Call, inputs: Arrays) -> list[Array]:
    """The value of each written tensor, computed in float64 and rounded once."""
    values = exact(call, inputs, call.problem)
    return [rounded(value, tensor) for value, tensor in zip(values, written_tensors(call), strict=True)]


def exact(call: Call, inputs: Arrays, problem: Problem) -> list[Any]:
    """The value of each written tensor, in float64. `problem` is the call's own, or a part of it."""
    if problem.is_empty:
        return [np.zeros(tensor.shape) for tensor in problem.outputs] + [inputs[index] for index in call.updated]
    with np.errstate(all="ignore"):
        wide = [None if array is None else array.astype(np.float64) for array in inputs]
        return list(call.op.family.module("reference").run(problem, *wide, **call.named_scalars))


def rounded(value: Array, tensor: TensorDescriptor) -> Array:
    result = host_empty(tensor)
    with np.errstate(all="ignore"):
        result[...] = np.asarray(value, np.int64 if result.dtype.kind == "i" else None)  # integers wrap, as on a GPU
    return result


def runner(call: Call, device: Device) -> Runner:
    """The reference as a runner, which takes addresses. They may be on a GPU."""

    def run(stream: int, *arguments: Any) -> None:
        inputs = fetch(call.problem.inputs, arguments, device, stream)
        for index, result in zip(call.written, compute(with_scalars(call, arguments), inputs), strict=True):
            store(result, call.problem.tensors[index], arguments[index], device, stream)

    return run


def with_scalars(call: Call, arguments: Sequence[Any]) -> Call:
    """The call with the scalars that its runner was given."""
    return call.with_scalars(arguments[len(arguments) - len(call.scalars) :])


def fetch(tensors: Tensors, pointers: Sequence[int], device: Device, stream: int) -> Arrays:
    pairs = zip(tensors, pointers, strict=False)
    return [download(View(t, device, pointer, True, None), stream) if t else None for t, pointer in pairs]


def store(values: Array | None, tensor: TensorDescriptor | None, pointer: int, device: Device, stream: int) -> None:
    """Write `values`, which have the layout of the packed `tensor`, unless they are absent."""
    if values is None or tensor is None:
        return
    if isinstance(device, GPU):
        device.transfer("HtoD", pointer, values.ctypes.data, values.nbytes, stream)
    else:
        View(tensor, device, pointer, False, None).as_numpy()[...] = values
