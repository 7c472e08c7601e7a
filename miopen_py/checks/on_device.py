"""Tensors that a check keeps on the GPU. They are compared there, and are copied to the host only if that is needed."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..descriptors import TensorDescriptor
from ..family import Context, Tensors
from ..layouts import ceil_div
from ..runtime import GPU, kernels
from . import reference
from .reference import Arrays

THREADS, PACK_BYTES, MAX_BLOCKS = 256, 16, 1024  # a thread of compare.hip takes one pack at a time


class Summary(NamedTuple):
    """How a tensor compares with another one that it should equal."""

    difference: float  # the largest, among the elements where both are finite
    largest: float  # the largest finite magnitude in the other tensor
    is_unlike: float  # 1 if one has NaN or an infinity where the other has something else, and otherwise 0
    is_not_finite: float
    other_is_not_finite: float
    errors: float  # this and the rest are as in comparison.Sums, and are found only for floats of 16 or 32 bits
    errors_times_values: float
    squares: float


SUMMARY_BYTES = 8 * len(Summary._fields)
OF_NOTHING = Summary._make([0.0] * len(Summary._fields))  # for an absent tensor


@dataclasses.dataclass(frozen=True)
class OnDevice:
    """The packed inputs of a call, or the packed tensors that a kernel wrote."""

    tensors: Tensors
    addresses: Sequence[int]
    context: Context
    allocate: Callable[[int], int]  # gives the address of this many bytes of scratch memory
    kernel: str = ""  # the kernel that wrote them
    second: "OnDevice | None" = None  # what a second kernel wrote for the same inputs

    def beside(self, second: "OnDevice | None") -> "OnDevice":
        return dataclasses.replace(self, second=second)

    @cached_property
    def arrays(self) -> Arrays:
        """Copies on the host."""
        return reference.fetch(self.tensors, self.addresses, self.context.device, self.context.stream)

    @cached_property
    def summaries(self) -> list[Summary]:
        """Each tensor compared with the second kernel's, or with itself if there is none. This waits for the GPU."""
        device, stream, others = self.context.device, self.context.stream, (self.second or self).addresses
        rows = np.empty((len(self.tensors), len(Summary._fields)), np.float64)
        start = self.allocate(rows.nbytes + MAX_BLOCKS * SUMMARY_BYTES)
        for index, tensor in enumerate(self.tensors):
            if tensor:
                row, parts = start + index * SUMMARY_BYTES, start + rows.nbytes
                comparer(device, tensor)(stream, self.addresses[index], others[index], row, parts)
        device.transfer("DtoH", rows.ctypes.data, start, rows.nbytes, stream)
        return [
            Summary(*row) if tensor else OF_NOTHING for tensor, row in zip(self.tensors, rows.tolist(), strict=True)
        ]

    @property
    def is_finite(self) -> bool:
        return not any(summary.is_not_finite for summary in self.summaries)

    @property
    def largest(self) -> list[float]:
        return [summary.largest for summary in self.summaries]


def filler(device: GPU, tensor: TensorDescriptor, seed: int, low: float, high: float) -> kernels.Launch:
    """`fill(stream, address, flag, gain)`: see fill_seeded. The memory must be padded to a multiple of PACK_BYTES."""
    source, blocks = kernels.source(__file__, "compare.hip", T=tensor.dtype), _blocks(tensor)
    return kernels.bind(
        device, source, "fill_seeded", blocks, THREADS, count=tensor.size, seed=seed, low=low, high=high
    )


def comparer(device: GPU, tensor: TensorDescriptor) -> Callable[[int, int, int, int, int], None]:
    """`compare(stream, values, others, summary, parts)`, where `parts` has room for MAX_BLOCKS summaries."""
    source, blocks = kernels.source(__file__, "compare.hip", T=tensor.dtype), min(_blocks(tensor), MAX_BLOCKS)
    summarize = kernels.bind(
        device, source, "summarize_parts", blocks, THREADS, count=tensor.size, threads=blocks * THREADS
    )
    if blocks == 1:
        return lambda stream, values, others, summary, parts: summarize(stream, values, others, summary)
    combine = kernels.bind(device, source, "combine_summaries", 1, THREADS, count=blocks)

    def compare(stream: int, values: int, others: int, summary: int, parts: int) -> None:
        summarize(stream, values, others, parts)
        combine(stream, parts, summary)

    return compare


def _blocks(tensor: TensorDescriptor) -> int:
    return max(ceil_div(tensor.nbytes, PACK_BYTES * THREADS), 1)
