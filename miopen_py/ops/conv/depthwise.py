"""Sets up the depthwise kernels for a channels-last problem."""

import math
from typing import Any

from ...arrays.copy import copier
from ...descriptors import TensorDescriptor
from ...family import Runner
from ...layouts import Ints, ceil_div, power_of_two
from ...runtime import GPU, kernels
from ...runtime.kernels import divisor
from . import igemm, plain
from .problem import DATA, WEIGHTS, Convolution

THREADS, PIXELS, PATCH = 256, 4, 3
LONGEST_SLIDE = 7  # taps that fit in registers


def fits(problem: Convolution) -> bool:
    """One filter for each channel, and sizes whose counts fit an int."""
    if not (igemm.fits(problem) and 1 < problem.groups == problem.x.shape[1] == problem.y.shape[1]):
        return False
    planes = [problem.groups * math.prod(tensor.shape[2:][-2:]) for tensor in (problem.x, problem.y)]
    threads = _count(problem) * (1 if problem.direction == WEIGHTS else problem.groups // _width(problem))
    return max(*planes, threads) < 2 * igemm.LARGEST_COUNT - THREADS


def _width(problem: Convolution) -> int:
    return math.gcd(16 // problem.outputs[0].dtype.itemsize, problem.groups)


def _walked(problem: Convolution) -> list[int]:
    lengths = [axis.x if problem.direction == DATA else axis.y for axis in problem.padded_axes(3)]
    return lengths if problem.direction == WEIGHTS else [*lengths[:2], ceil_div(lengths[2], PIXELS)]


def _count(problem: Convolution) -> int:
    return int(problem.x.shape[0]) * math.prod(_walked(problem))


def variant(problem: Convolution) -> kernels.Source:
    strided = problem.direction == DATA and any(axis.stride > 1 for axis in problem.axes)
    last, rank = problem.axes[-1], max(len(problem.axes), 2)
    slides = problem.direction != WEIGHTS and last.stride == last.dilation == 1 and last.window <= LONGEST_SLIDE
    macros = {"WIDTH": _width(problem), "RANK": rank, "STRIDED": strided, "SLIDING": last.window * slides}
    return plain.variant(problem, "depthwise.hip", **macros)


def trial(source: kernels.Source) -> tuple[Ints, Ints]:
    """The shapes of x and w in a tiny problem that this variant can run."""
    macros: dict[str, Any] = dict(source.defines)
    channels, rank = 3 * macros["WIDTH"], macros["RANK"]
    return (2, channels, *(3, 6, 11)[-rank:]), (channels, 1, *(2, 3, macros["SLIDING"] or 3)[-rank:])


def _weight_blocks(problem: Convolution, device: GPU) -> tuple[int, int, int]:
    """For a weight gradient: the packs side by side in a block, the blocks for each part of the sum, and the parts."""
    depth, height, width = (axis.window for axis in problem.padded_axes(3))
    packs = problem.groups // _width(problem)
    side_by_side = min(power_of_two(packs), 16)
    blocks = ceil_div(packs, side_by_side) * depth * ceil_div(height, PATCH) * ceil_div(width, PATCH)
    parts = max(min(2 * device.multiprocessors // blocks, _count(problem) * side_by_side // (4 * THREADS)), 1)
    return side_by_side, blocks, parts


def workspace_bytes(problem: Convolution, device: GPU, source: kernels.Source) -> int:
    if problem.direction == WEIGHTS:
        return plain.parts_bytes(problem.outputs[0], _weight_blocks(problem, device)[2])
    return problem.w.size * problem.dtype.itemsize  # the weights, ordered by tap


def runner(problem: Convolution, device: GPU, source: kernels.Source) -> Runner:
    """It takes (first, second, bias, residual, result)."""
    axes, channels = problem.padded_axes(3), problem.groups
    packs = channels // _width(problem)
    lines = [
        (axis.x, axis.y, axis.window, axis.pad, axis.dilation, divisor(axis.stride), divisor(walked))
        for axis, walked in zip(axes, _walked(problem), strict=True)
    ]

    def bind(blocks: int, count: int, parts: int = 1, width: int = 1) -> kernels.Launch:
        shape = {"axes": lines, "channels": channels, "packs": divisor(packs), "activation": plain.activation(problem)}
        name = "conv_depthwise_weights" if problem.direction == WEIGHTS else "conv_depthwise"
        return kernels.bind(device, source, name, blocks, THREADS, count=count, parts=parts, width=width, **shape)

    if problem.direction == WEIGHTS:
        width, blocks, parts = _weight_blocks(problem, device)
        return plain.summed(bind(blocks * parts, _count(problem), parts, width), device, problem.outputs[0], parts)

    launch = bind(ceil_div(_count(problem) * packs, THREADS), _count(problem) * packs)
    by_channel = TensorDescriptor((channels, problem.w.size // channels), problem.dtype)
    transpose = copier(device, by_channel, TensorDescriptor(by_channel.shape, problem.dtype, (1, channels)))

    def run(stream: int, data: int, w: int, bias: int, residual: int, out: int, by_tap: int) -> None:
        transpose(stream, w, by_tap)
        launch(stream, data, by_tap, bias, residual, out)

    return run
