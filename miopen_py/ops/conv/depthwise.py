"""Sets up the kernels for depthwise convolution and narrow groups. depthwise.hip explains the terms."""

import math
from typing import NamedTuple

from ...arrays.copy import copier
from ...descriptors.tensor import TensorDescriptor, laid_out
from ...family import Runner
from ...layouts import ceil_div, even_share
from ...runtime import GPU, kernels
from ...runtime.kernels import divisor
from . import plain
from .gemm import LARGEST_COUNT
from .problem import DATA, FORWARD, ROLES, WEIGHTS, Axis, Convolution
from .trial import Tiny

THREADS = 256
MAX_TAPS, MAX_SUMS = 7, 96  # that fit in registers


def fits(problem: Convolution) -> bool:
    """Groups with as many filters as channels, whole in a pack; and counts that fit an int."""
    channels, group = problem.x.shape[1], problem.w.shape[1]
    width = _width(problem, problem.direction)
    narrow = problem.groups > 1 and channels == problem.y.shape[1] and width % group == 0
    threads = max(problem.x.size, problem.y.size) // width
    return narrow and max(threads, problem.w.size) < LARGEST_COUNT


def _width(problem: Convolution, direction: str) -> int:
    """Half a pack, where a thread has more to hold; and in a strided forward pass, which wants more threads."""
    is_strided = direction == FORWARD and problem.axes[-1].stride > 1 and problem.w.shape[1] == 1
    has_more = _has_long_runs(problem) or (direction == WEIGHTS and _has_many_sums(problem))
    nbytes = 8 if has_more or is_strided else 16
    return math.gcd(nbytes // problem.outputs[0].dtype.itemsize, problem.x.shape[1])


def _has_many_sums(problem: Convolution) -> bool:
    """A weight gradient has one for each pair of channels in a group, so a thread takes half the channels if it can."""
    return 1 < problem.w.shape[1] <= 8 // problem.outputs[0].dtype.itemsize


def _has_long_runs(problem: Convolution) -> bool:
    """A wide window shares most between neighbouring pixels, so a thread takes twice as many, and half the channels."""
    last = problem.axes[-1]
    return last.stride == last.dilation == 1 and last.window >= 5 and problem.w.shape[1] == 1


class Blocks(NamedTuple):
    """How a weight gradient is shared out. The fields are the kernel's."""

    width: int = 1
    jobs: int = 1
    lanes: int = 1
    parts: int = 1
    for_each_part: int = 1


class Depthwise:
    """One variant of the kernel, set up for a problem."""

    name = "conv_depthwise"

    def __init__(self, problem: Convolution, device: GPU, source: kernels.Source | None = None) -> None:
        self._problem, self._device = problem, device
        self.source = source or _variant(problem, device)
        if problem.direction == WEIGHTS:
            self._kernel, width, taps = "conv_depthwise_weights", "WEIGHTS_WIDTH", "WEIGHTS_TAPS"
        elif problem.direction == DATA and self.source.number("SPREAD_WIDTH"):
            self._kernel, width, taps = "conv_depthwise_spread", "SPREAD_WIDTH", "TAPS"
        else:
            self._kernel, width, taps = "conv_depthwise", "WIDTH", "TAPS"
        self._width, self._taps = self.source.number(width), self.source.number(taps)
        self._run, self._packs = self.source.number("RUN"), problem.x.shape[1] // self._width
        self._axes = [_turned(axis) if problem.direction == DATA else axis for axis in problem.padded_axes(3)]
        *outer, last = (axis.y for axis in self._axes)
        self._walked = [*outer, ceil_div(last, self._run)]
        self._runs = problem.x.shape[0] * math.prod(self._walked)
        w = ROLES[problem.direction].index("w")  # it is read or written in either layout
        self.tensors = tuple(
            tensor and (tensor if index == w else laid_out(tensor, True))
            for index, tensor in enumerate(problem.tensors)
        )
        if problem.direction == WEIGHTS:
            self._blocks = self._shared_out()
            self.workspace_bytes = plain.parts_bytes(problem.w, self._blocks.parts)
        else:
            self._blocks, self.workspace_bytes = Blocks(), problem.w.nbytes  # the weights, ordered by tap

    def _shared_out(self) -> Blocks:
        depth, height, across = (axis.window for axis in self._axes)
        all_jobs = depth * height * ceil_div(across, self._taps)
        width = even_share(self._packs, 16)
        jobs = even_share(all_jobs, THREADS // width)
        lanes, blocks = THREADS // (width * jobs), ceil_div(self._packs, width) * ceil_div(all_jobs, jobs)
        resident = 3 if _has_many_sums(self._problem) else 2
        parts = max(min(resident * self._device.multiprocessors // blocks, self._runs // (4 * lanes)), 1)
        return Blocks(width, jobs, lanes, parts, blocks)

    def tiny(self) -> Tiny:
        channels, rank = 3 * self._width, self.source.number("RANK")
        window = (2, 3, self._taps)[-rank:]
        return Tiny((2, channels, *(3, 6, 11)[-rank:]), (channels, self._problem.w.shape[1], *window))

    def for_tiny(self, problem: Convolution) -> "Depthwise":
        return Depthwise(problem, self._device, self.source)

    def runner(self) -> Runner:
        """It takes (first, second, bias, residual, result, workspace)."""
        problem, device, blocks = self._problem, self._device, self._blocks
        if problem.direction == WEIGHTS:
            threads = blocks.width * blocks.jobs * blocks.lanes
            launch = self._bind(blocks.for_each_part * blocks.parts, threads, self._runs)
            return plain.finished(launch, problem, device, problem.w, blocks.parts)

        count = self._runs * self._packs
        launch = self._bind(ceil_div(count, THREADS), THREADS, count)
        reorder = _reorder_by_tap(problem, device)

        def run(stream: int, data: int, w: int, bias: int, residual: int, out: int, by_tap: int) -> None:
            reorder(stream, w, by_tap)
            launch(stream, data, by_tap, bias, residual, out)

        return run

    def _bind(self, blocks: int, threads: int, count: int) -> kernels.Launch:
        problem = self._problem
        member_step, tap_step = _steps_in_filter(problem)
        return kernels.bind(
            self._device,
            self.source,
            self._kernel,
            blocks,
            threads,
            axes=[
                (axis.x, axis.y, axis.window, axis.pad, axis.dilation, divisor(axis.stride), divisor(walked))
                for axis, walked in zip(self._axes, self._walked, strict=True)
            ],
            activation=plain.activation(problem),
            packs=divisor(self._packs),
            channels=problem.x.shape[1],
            count=count,
            parts=self._blocks.parts,
            width=self._blocks.width,
            jobs=self._blocks.jobs,
            lanes=self._blocks.lanes,
            tap_step=tap_step,
            member_step=member_step,
        )


def _variant(problem: Convolution, device: GPU) -> kernels.Source:
    last, group, weights_width = problem.axes[-1], problem.w.shape[1], _width(problem, WEIGHTS)
    sliding = last.stride == last.dilation == 1
    return plain.variant(
        problem,
        "depthwise.hip",
        WIDTH=_width(problem, FORWARD),
        SPREAD_WIDTH=_width(problem, DATA) if any(axis.stride > 1 for axis in problem.axes) else 0,
        WEIGHTS_WIDTH=weights_width,
        TAPS=last.window if sliding and last.window <= MAX_TAPS else 1,
        WEIGHTS_TAPS=even_share(last.window, min(MAX_TAPS if sliding else 3, MAX_SUMS // (weights_width * group))),
        RUN=8 if _has_long_runs(problem) else 4,
        GROUP=group,
        RANK=max(len(problem.axes), 2),
        SLIDING=sliding,
        INDEX=plain.index_type(problem, device),
    )


def _turned(axis: Axis) -> Axis:
    """From y to x, with the taps in the opposite order."""
    return axis._replace(x=axis.y, y=axis.x, pad=axis.reach - 1 - axis.pad)


def _steps_in_filter(problem: Convolution) -> tuple[int, int]:
    """In w: from one channel to the next, and from one tap to the next."""
    return (1, problem.w.shape[1]) if problem.channels_last else (math.prod(problem.w.shape[2:]), 1)


def _reorder_by_tap(problem: Convolution, device: GPU) -> kernels.Launch:
    """Copies w to (taps, the group's summed member, channels of the result). For DATA, the last tap comes first."""
    (channels, group), taps = problem.w.shape[:2], math.prod(problem.w.shape[2:])
    (member_step, tap_step), is_data = _steps_in_filter(problem), problem.direction == DATA
    shape = (problem.groups, group, group, taps)  # the group, its filter, its channel, the tap
    given = (group * group * taps, group * taps, member_step, -tap_step if is_data else tap_step)
    wanted = (group, *((channels, 1) if is_data else (1, channels)), group * channels)
    copy = copier(device, TensorDescriptor(shape, problem.dtype, given), TensorDescriptor(shape, problem.dtype, wanted))
    first = (taps - 1) * tap_step * problem.dtype.itemsize
    return (lambda stream, w, by_tap: copy(stream, w + first, by_tap)) if is_data else copy
