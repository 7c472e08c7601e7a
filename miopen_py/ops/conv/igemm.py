"""Sets up the implicit GEMM for a channels-last problem. igemm.hip explains the terms."""

import math
from typing import Any, NamedTuple

from ...dtypes import DType
from ...family import Runner
from ...layouts import INT_MAX, Ints, ceil_div, round_up
from ...runtime import GPU, kernels
from ...runtime.kernels import divisor
from . import plain
from .problem import DATA, FORWARD, WEIGHTS, Axis, Convolution

LARGEST_COUNT = 2**30  # of pixels, of k and of a coordinate: the kernel holds them in an int, with room for sums


class Tiling(NamedTuple):
    m: int
    n: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}"


TILINGS = (Tiling(128, 128), Tiling(128, 64), Tiling(64, 128), Tiling(64, 64), Tiling(128, 32))


class Gemm(NamedTuple):
    """A convolution as the kernel walks it."""

    direction: str
    axes: tuple[Axis, ...]
    x_steps: Ints  # the strides of the image and of each axis
    channels: int  # in one group
    filters: int
    groups: int
    batch: int

    @property
    def pointwise(self) -> bool:
        return self.batch == 1 and self.axes == (Axis(x=self.axes[0].x, y=self.axes[0].x),)

    def extent(self, axis: Axis) -> int:
        return ceil_div(axis.x, axis.stride) if self.direction == DATA else axis.y

    def phases(self, axis: Axis) -> int:
        return min(axis.stride, axis.x) if self.direction == DATA else 1

    @property
    def pixels(self) -> int:
        return self.batch * math.prod(map(self.extent, self.axes))

    @property
    def taps(self) -> int:
        return math.prod(axis.window for axis in self.axes)

    @property
    def size(self) -> tuple[int, int]:
        """m and n"""
        if self.direction == WEIGHTS:
            return self.filters, self.taps * self.channels
        return self.pixels, self.filters if self.direction == FORWARD else self.channels

    def blocks(self, tiling: Tiling) -> int:
        """For each split of k."""
        tiles = ceil_div(self.size[0], tiling.m) * ceil_div(self.size[1], tiling.n)
        return tiles * self.groups * math.prod(map(self.phases, self.axes))


def as_gemm(problem: Convolution) -> Gemm:
    x, axes, groups = problem.x, problem.axes, problem.groups
    steps = (x.strides[0], *x.strides[2:])
    gemm = Gemm(problem.direction, axes, steps, x.shape[1] // groups, problem.w.shape[0] // groups, groups, x.shape[0])
    if all(axis.window == axis.stride == 1 and axis.pad == 0 and axis.x == axis.y for axis in axes):
        pixels = gemm.pixels
        return gemm._replace(axes=(Axis(x=pixels, y=pixels),), x_steps=(0, x.shape[1]), batch=1)
    if is_patch_embedding(problem):  # a row of the window is one run of memory, so it can pass for wider channels
        last = axes[-1]
        wider = gemm._replace(channels=last.window * gemm.channels, x_steps=(*steps[:-1], last.stride * steps[-1]))
        return wider._replace(axes=(*axes[:-1], Axis(x=last.y, y=last.y)))
    return gemm


def is_patch_embedding(problem: Convolution) -> bool:
    """Few channels, and windows that tile the last axis. The gradient of x also needs them to cover all of it."""
    last = problem.axes[-1]
    spare = last.x - last.y * last.window
    tiled = last.window == last.stride > 1 and last.dilation == 1 and last.pad == 0
    covered = spare == 0 or (spare > 0 and problem.direction != DATA)
    takes_bias_by_column = problem.direction == DATA and problem.bias
    return tiled and covered and problem.groups == 1 and problem.x.shape[1] < 32 and not takes_bias_by_column


def fits(problem: Convolution) -> bool:
    if problem.dtype == DType.float64 or not problem.has_products:
        return False
    gemm = as_gemm(problem)
    counts = [gemm.pixels, gemm.taps * max(problem.x.shape[1], problem.y.shape[1]), gemm.blocks(Tiling(64, 32))]
    counts += [2 * (axis.x + axis.pad + axis.y * axis.stride + axis.window * axis.dilation) for axis in gemm.axes]
    return max(counts) < LARGEST_COUNT


def tilings(problem: Convolution, device: GPU) -> list[Tiling]:
    """Best first, by a rough model: a tile costs its area and its edges, and the GPU takes tiles in rounds."""
    gemm = as_gemm(problem)

    def cost(tiling: Tiling) -> float:
        blocks = gemm.blocks(tiling)
        rounds = blocks if gemm.direction == WEIGHTS else ceil_div(blocks, device.multiprocessors)
        return rounds * (tiling.m * tiling.n + 64 * (tiling.m + tiling.n))

    # Each piece that a thread gathers takes registers, so small pieces leave room for only the smallest tile.
    small = _gathered_bytes(problem) < max(4, 2 * problem.dtype.itemsize)
    return [Tiling(64, 64)] if small else sorted(TILINGS, key=cost)


def _widths(problem: Convolution) -> tuple[int, int]:
    """How many channels of x, and of y, can move at once."""
    gemm, widest = as_gemm(problem), 16 // problem.dtype.itemsize
    return math.gcd(widest, gemm.channels, *gemm.x_steps), math.gcd(widest, gemm.filters)


def _gathered_bytes(problem: Convolution) -> int:
    """The size of each piece that the window gathers: of y for DATA, and otherwise of x."""
    return _widths(problem)[problem.direction == DATA] * problem.dtype.itemsize


def variant(problem: Convolution, device: GPU, tiling: Tiling, tf32: bool) -> kernels.Source:
    gemm, (x_width, y_width) = as_gemm(problem), _widths(problem)
    # Four waves read shared memory less than eight, but need registers that narrow loads and RDNA cannot spare.
    waves = 4 if device.wave == 64 or (device.kind == "cuda" and x_width == y_width == 8) else 8
    if waves == 8 and device.kind == "rocm" and _gathered_bytes(problem) == 1:
        waves = 16  # single bytes are so many that each thread must gather fewer
    waves_n = 1 if tiling.n == 32 else 4 if waves >= 8 and tiling.n >= tiling.m else 2
    far = max(problem.x.size, problem.y.size, problem.w.size) > INT_MAX
    return plain.variant(
        problem,
        "igemm.hip",
        TILE_M=tiling.m,
        TILE_N=tiling.n,
        WAVES_M=waves // waves_n,
        WAVES_N=waves_n,
        RANK=len(gemm.axes),
        POINTWISE=gemm.pointwise,
        X_WIDTH=x_width,
        Y_WIDTH=y_width,
        INDEX="i64" if far else "u32",
        TF32=tf32 and problem.dtype == DType.float32,
    )


def trial(source: kernels.Source) -> tuple[Ints, Ints]:
    """The shapes of x and w in a tiny problem that this variant can run with all its waves."""
    macros: dict[str, Any] = dict(source.defines)
    direction, rank = macros["DIRECTION"].lower(), macros["RANK"]
    channels = (macros["TILE_N"] if direction != FORWARD else 48) - macros["X_WIDTH"]
    filters = {FORWARD: macros["TILE_N"], DATA: 48, WEIGHTS: macros["TILE_M"]}[direction] - macros["Y_WIDTH"]
    if macros["POINTWISE"]:
        return (1, channels, 130), (filters, channels, 1)
    spatial, window = ((131,), (11, 12), (2, 6, 11))[rank - 1], (*[1] * (rank - 1), 2)
    return (1, channels, *spatial), (filters, channels, *window)


def _tiling_of(source: kernels.Source) -> Tiling:
    macros: dict[str, Any] = dict(source.defines)
    return Tiling(macros["TILE_M"], macros["TILE_N"])


def workspace_bytes(problem: Convolution, device: GPU, source: kernels.Source) -> int:
    splits, _ = _splits(as_gemm(problem), device, _tiling_of(source))
    return plain.parts_bytes(problem.outputs[0], splits) if splits > 1 else 0


def runner(problem: Convolution, device: GPU, source: kernels.Source) -> Runner:
    """It takes (first, second, bias, residual, result)."""
    macros: dict[str, Any] = dict(source.defines)
    gemm, tiling = as_gemm(problem), _tiling_of(source)
    (m, n), results = gemm.size, problem.outputs[0].size
    splits, split_k = _splits(gemm, device, tiling)
    y_steps = _steps(gemm.filters * gemm.groups, [axis.y for axis in gemm.axes])
    w_steps = _steps(gemm.channels, [axis.window for axis in gemm.axes])
    lines = [_line(gemm, *parts) for parts in zip(gemm.axes, gemm.x_steps[1:], y_steps[1:], w_steps[1:], strict=True)]
    launch = kernels.bind(
        device,
        source,
        "conv_igemm",
        gemm.blocks(tiling) * splits,
        macros["WAVES_M"] * macros["WAVES_N"] * device.wave,
        axes=(lines * 3)[:3],
        x_image=gemm.x_steps[0],
        y_image=y_steps[0],
        w_filter=w_steps[0],
        results=results,
        activation=plain.activation(problem),
        channels=divisor(gemm.channels),
        filters=divisor(gemm.filters),
        tiles_m=divisor(ceil_div(m, tiling.m)),
        tiles_n=divisor(ceil_div(n, tiling.n)),
        groups=divisor(gemm.groups),
        m=m,
        n=n,
        pixels=gemm.pixels,
        splits=splits,
        split_k=split_k,
    )
    if splits == 1:
        return lambda stream, *pointers: launch(stream, *pointers, 0)
    return plain.summed(launch, device, problem.outputs[0], splits)


def _steps(innermost: int, lengths: list[int]) -> list[int]:
    return [innermost * math.prod(lengths[axis:]) for axis in range(len(lengths) + 1)]


def _line(gemm: Gemm, axis: Axis, x_step: int, y_step: int, w_step: int) -> tuple[object, ...]:
    period, hop = 1, axis.dilation
    if gemm.direction == DATA:
        common = math.gcd(axis.stride, axis.dilation)
        period, hop = axis.stride // common, -axis.dilation // common
    taps = ceil_div(axis.window, period)
    sizes = (axis.x, axis.y, axis.window, axis.stride, axis.pad, axis.dilation)
    return (
        x_step,
        y_step,
        w_step,
        *sizes,
        period,
        hop,
        *map(divisor, (gemm.extent(axis), gemm.phases(axis), taps, taps - 1)),
    )


def _splits(gemm: Gemm, device: GPU, tiling: Tiling) -> tuple[int, int]:
    """The splits of a weight gradient's sum, enough to fill the GPU in whole rounds; and the pixels in each."""
    if gemm.direction != WEIGHTS:
        return 1, 0
    slots, blocks = 2 * device.multiprocessors, gemm.blocks(tiling)

    def cost(splits: int) -> float:  # a split's own start and finish take about as long as 512 pixels
        return ceil_div(blocks * splits, slots) * (gemm.pixels / splits + 512)

    splits = min(range(1, max(2 * slots // blocks, 4) + 1), key=cost)
    length = round_up(max(ceil_div(gemm.pixels, splits), 128), 64)
    return ceil_div(gemm.pixels, length), length
