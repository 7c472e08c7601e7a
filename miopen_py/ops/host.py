"""The reference backend's harness, and checking a result against it."""

from collections.abc import Callable, Sequence

import numpy as np

from ..arrays.device_array import download
from ..arrays.view import Array, View, host_empty
from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..errors import VerificationError
from ..runtime import GPU
from .problem import Problem, Runner

# The largest error that counts as agreement, as a share of the largest value in the result.
TOLERANCES = {DType.float64: 1e-10, DType.float32: 1e-3, DType.float16: 1e-2, DType.bfloat16: 4e-2}


def written(problem: Problem) -> list[int]:
    """The indices into `problem.tensors` of the outputs, and then of the updated inputs."""
    return [*range(len(problem.inputs), len(problem.tensors)), *problem.updated]


def reference(problem: Problem, inputs: Sequence[Array | None]) -> list[Array]:
    """The value of each written tensor, computed in float64 and rounded once."""
    tensors = [tensor for index in written(problem) if (tensor := problem.tensors[index])]
    with np.errstate(all="ignore"):
        if problem.vanishes:
            values = [np.zeros(t.shape) for t in problem.outputs] + [inputs[index] for index in problem.updated]
        else:
            wide = [None if array is None else array.astype(np.float64) for array in inputs]
            values = problem.module("reference").run(problem, *wide)
        results = [host_empty(tensor) for tensor in tensors]
        for result, value in zip(results, values, strict=True):
            result[...] = np.asarray(
                value, np.int64 if result.dtype.kind == "i" else None
            )  # integers wrap, as on a GPU
    return results


def _fetch(tensor: TensorDescriptor | None, pointer: int, device: GPU, stream: int) -> Array | None:
    return None if tensor is None else download(View(tensor, device, pointer, True, None), stream)


def reference_runner(problem: Problem, device: GPU) -> Runner:
    """The reference for data on a GPU, which has to be asked for by name."""

    def run(stream: int, *pointers: int) -> None:
        inputs = [_fetch(tensor, pointers[i], device, stream) for i, tensor in enumerate(problem.inputs)]
        for index, result in zip(written(problem), reference(problem, inputs), strict=True):
            device.transfer("HtoD", pointers[index], result.ctypes.data, result.nbytes, stream)

    return Runner(run)


def disagreement(problem: Problem, inputs: Sequence[Array | None], results: Sequence[Array | None]) -> str | None:
    """How the written tensors differ from the reference's, if by more than rounding."""
    floor = problem.magnitude(*(0.0 if array is None else _largest(array) for array in inputs))
    tolerance = max(TOLERANCES.get(tensor.dtype, 0.0) for tensor in problem.outputs)
    for number, (result, expected) in enumerate(zip(results, reference(problem, inputs), strict=True)):
        got, want = np.asarray(result, np.float64), expected.astype(np.float64)
        step = 2.0**-23 if expected.dtype == np.float16 else 0.0  # among its subnormal numbers
        wrong = ~np.isclose(got, want, 0, tolerance * max(_largest(want), floor) + step, equal_nan=True)
        if wrong.any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            return (
                f"{wrong.sum():,} of the {wrong.size:,} values of result {number} differ from the reference's; "
                f"at {at} it has {got[at]:.6g} for {want[at]:.6g}"
            )
    return None


def _largest(array: Array) -> float:
    values = np.abs(array.astype(np.float64))
    return float(values.max(initial=0.0, where=np.isfinite(values)))


def verifying(runner: Runner, problem: Problem, device: GPU, who: str, repro: Callable[[], str]) -> Runner:
    """The same runner, with every result checked until one has been right."""
    verified = False

    def run(stream: int, *pointers: int) -> None:
        nonlocal verified
        if verified or device.capturing(stream):
            return runner.run(stream, *pointers)
        inputs = [_fetch(tensor, pointers[i], device, stream) for i, tensor in enumerate(problem.inputs)]
        runner.run(stream, *pointers)
        results = [_fetch(problem.tensors[i], pointers[i], device, stream) for i in written(problem)]
        if how := disagreement(problem, inputs, results):
            for index in problem.updated:
                if (before := inputs[index]) is not None:
                    device.transfer("HtoD", pointers[index], before.ctypes.data, before.nbytes, stream)
            raise VerificationError(
                f"{who} gave a wrong result on {device.name} ({device.arch}): {how}",
                f"mi.options(exclude=[...]) avoids a kernel by name. To reproduce:\n\n{repro()}",
            )
        verified = True

    return runner._replace(run=run)
