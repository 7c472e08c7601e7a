"""Runs two kernels on the same seeded data, which is made and compared on the device."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays.view import Array
from ..descriptors import TensorDescriptor
from ..dtypes import FLOATS
from ..family import Call, Context, Route, Runner
from ..layouts import ceil_div, round_up
from ..runtime import GPU, kernels
from . import reference
from .staging import COPY_ALIGNMENT, Staging

THREADS, PACK_BYTES, MAX_BLOCKS = 256, 16, 1024
POISON = 0xFF  # in every float type, these bytes are NaN


class Contender(NamedTuple):
    route: Route
    run: Runner


def filler(device: GPU, tensor: TensorDescriptor, seed: int, low: float, high: float) -> kernels.Launch:
    """`fill(stream, address)`"""
    source, blocks = kernels.source(__file__, "compare.hip", T=tensor.dtype), _blocks(tensor)
    return kernels.bind(
        device, source, "fill_seeded", blocks, THREADS, count=tensor.size, seed=seed, low=low, high=high
    )


def comparer(device: GPU, tensor: TensorDescriptor) -> kernels.Launch:
    """`compare(stream, ours, theirs, found)`, which writes up to MAX_BLOCKS pairs of floats."""
    source, blocks = kernels.source(__file__, "compare.hip", T=tensor.dtype), min(_blocks(tensor), MAX_BLOCKS)
    fields = {"count": tensor.size, "threads": blocks * THREADS}
    return kernels.bind(device, source, "largest_difference", blocks, THREADS, **fields)


def _blocks(tensor: TensorDescriptor) -> int:
    return max(ceil_div(tensor.nbytes, PACK_BYTES * THREADS), 1)


def value_ranges(call: Call) -> list[tuple[float, float]]:
    """For each input. The mean is not zero, which would hide a sum that is wrong in proportion.

    The values shrink with the length of the sums, so that those stay near 1; and the mean shrinks faster, so that it
    does not drown the part of a sum that depends on reading the right elements.
    """
    problem = call.problem
    terms = max(problem.flops / max(problem.outputs[0].size, 1), 1)
    spread = terms**-0.25
    ranges = []
    for operand, tensor in zip(call.operands, problem.inputs, strict=True):
        if tensor and tensor.dtype not in FLOATS:
            ranges.append((-7.0, 9.0))
        elif own := problem.value_range(operand.name):
            ranges.append(own)
        elif operand.name in problem.positive:
            ranges.append((0.5, 1.0))
        else:
            ranges.append((spread**2 / 2 - spread, spread**2 / 2 + spread))
    return ranges


class Comparison:
    """The memory of one comparison. The contenders share the inputs and a workspace, and each has its own results."""

    def __init__(self, call: Call, contenders: Sequence[Contender], context: Context) -> None:
        self._call, self._device, self._stream = call, context.device, context.stream
        self._ranges = value_ranges(call)
        self._written = {index: tensor for index in call.written if (tensor := call.problem.tensors[index])}
        stagings = [Staging(call, contender.route) for contender in contenders]
        self._runs = [
            (staging.around(contender.run, context.device), staging.workspace_bytes)
            for staging, contender in zip(stagings, contenders, strict=True)
        ]
        self._found = np.zeros((len(self._written), MAX_BLOCKS, 2), np.float32)
        self.nbytes = 0
        self._inputs = [self._reserve(tensor.nbytes if tensor else 0) for tensor in call.problem.inputs]
        self._found_at = self._reserve(self._found.nbytes)
        self._results = [{index: self._reserve(t.nbytes) for index, t in self._written.items()} for _ in contenders]
        self._workspace = self._reserve(max(staging.workspace_bytes for staging in stagings))

    def _reserve(self, nbytes: int) -> int:
        offset, self.nbytes = self.nbytes, self.nbytes + round_up(nbytes, COPY_ALIGNMENT)
        return offset

    def run(self, base: int) -> None:
        """Queue both kernels, in `nbytes` of memory at `base`."""
        call, self._base = self._call, base
        outputs = self._found_at + self._found.nbytes
        found = self._found  # zeros, for the blocks that a small result does not launch
        self._device.call("MemcpyHtoDAsync", base + self._found_at, found.ctypes.data, found.nbytes, self._stream)
        self._device.call("MemsetD8Async", base + outputs, POISON, self.nbytes - outputs, self._stream)
        for index, offset in enumerate(self._inputs):
            self._fill(index, offset)
        for (run, workspace_bytes), results in zip(self._runs, self._results, strict=True):
            for index in call.updated:
                self._fill(index, results[index])
            offsets = dict(enumerate(self._inputs)) | results
            pointers = [base + offsets[i] if tensor else 0 for i, tensor in enumerate(call.problem.tensors)]
            workspace = [base + self._workspace] if workspace_bytes else []
            run(self._stream, *pointers, *workspace, *call.scalars)

    def _fill(self, index: int, offset: int) -> None:
        if tensor := self._call.problem.inputs[index]:
            filler(self._device, tensor, index, *self._ranges[index])(self._stream, self._base + offset)

    def difference(self) -> str | None:
        """How the second contender's results differ from the first's, if by more than rounding. This waits."""
        base, found = self._base, self._found
        for number, (index, tensor) in enumerate(self._written.items()):
            ours, theirs = (base + results[index] for results in self._results)
            comparer(self._device, tensor)(self._stream, ours, theirs, base + self._found_at + number * found[0].nbytes)
        self._device.transfer("DtoH", found.ctypes.data, base + self._found_at, found.nbytes, self._stream)
        inputs = zip(self._call.problem.inputs, self._ranges, strict=True)
        floor = self._call.problem.magnitude(*(high if tensor else 0.0 for tensor, (_, high) in inputs))
        names = [*self._call.names, *self._call.op.results]
        for (index, tensor), blocks in zip(self._written.items(), found, strict=True):
            difference, largest = float(blocks[:, 0].max()), float(blocks[:, 1].max())
            if difference > reference.allowed_error(self._call, tensor.dtype, max(largest, floor)):
                return f"{names[index]} is off by {difference:.3g}, where the largest value is {largest:.3g}"
        return None

    def disagreements(self) -> list[str | None]:
        """How each contender's results differ from the reference's."""
        pointers = [self._base + offset for offset in self._inputs]
        inputs = reference.fetch(self._call.problem.inputs, pointers, self._device, self._stream)
        return [reference.disagreement(self._call, inputs, self._fetch(results)) for results in self._results]

    def _fetch(self, results: dict[int, int]) -> list[Array | None]:
        pointers = [self._base + offset for offset in results.values()]
        return reference.fetch(tuple(self._written.values()), pointers, self._device, self._stream)


@contextlib.contextmanager
def side_by_side(call: Call, ours: Contender, theirs: Contender, context: Context) -> Iterator[Comparison]:
    comparison = Comparison(call, (ours, theirs), context)
    with context.scratch(comparison.nbytes) as base:
        comparison.run(base)
        yield comparison
