"""A convolution as the implicit GEMM sees it: its sizes, and how each tensor is read. igemm.hip explains the terms."""

import math
from typing import NamedTuple

from ...layouts import ceil_div
from .problem import DATA, FORWARD, WEIGHTS, Axis, Convolution

LARGEST_COUNT = 2**30  # of pixels, of k and of a coordinate: the kernel holds them in an int, with room for sums
STEP_BYTES = 128  # of each line, in one step of k
MASK_BITS = 30
FEW_CHANNELS = 16  # single elements of fewer than these are read across the pixels


class Form(NamedTuple):
    """Which tensors the kernel takes channels-last, and whether it first packs the weights or unfolds x."""

    x_last: bool
    y_last: bool
    w_last: bool
    packed: bool = False
    unfolded: bool = False  # a contiguous x and w then pass for channels-last ones, with a window of 1


class Access(NamedTuple):
    """How an operand is read: `width` neighbours at once, which lie along k or across the lines."""

    width: int
    along_k: bool


class Gemm:
    def __init__(self, problem: Convolution, form: Form, rank: int = 1, narrow: bool = False) -> None:
        """For tensors in that form, whatever the problem's layout, and with at least `rank` axes.

        If it is `narrow`, every tensor is read and written an element at a time.
        """
        self.form, self.narrow = form, narrow
        self.direction = direction = problem.direction
        self.groups, self.batch, self.itemsize = problem.groups, problem.x.shape[0], problem.dtype.itemsize
        self.channels, self.filters = problem.w.shape[1], problem.w.shape[0] // self.groups  # in one group
        self.gathered_last = form.y_last if direction == DATA else form.x_last
        self.gathered_is_rows = direction != WEIGHTS and (form.x_last if direction == DATA else form.y_last)
        self.tile_k = STEP_BYTES // self.itemsize
        self._simplify_axes(problem, rank)

        self.plane = math.prod([axis.y for axis in self.axes])
        self.pixels = self.batch * math.prod(map(self.extent, self.axes))
        self.taps = math.prod([axis.window for axis in self.axes])
        self.phase_count = math.prod(map(self.phases, self.axes))
        self.gathered_channels = self.filters if direction == DATA else self.channels
        self.gathered_lines = self.taps * self.channels if direction == WEIGHTS else self.pixels
        self.dense_lines = self.channels if direction == DATA else self.filters
        self.results = self.gathered_lines * self.dense_lines * self.groups * self.phase_count
        depth = self.pixels if direction == WEIGHTS else self.taps * self.gathered_channels
        self.steps = ceil_div(depth, self.tile_k)  # of all the phases together

        w_in_any_order = form.packed or form.w_last or direction == DATA or self.taps == 1
        self.whole_taps = direction != WEIGHTS and w_in_any_order and self.gathered_channels % self.tile_k == 0
        self.gathered, self.dense = self._gathered_access(), self._dense_access()
        few_taps = sum([axis.window for axis in self.axes]) <= MASK_BITS
        self.masked = direction != WEIGHTS and self.gathered.along_k and few_taps

    def _simplify_axes(self, problem: Convolution, rank: int) -> None:
        axes = problem.axes
        if self.form.unfolded:
            self.channels *= math.prod([axis.window for axis in axes])
            axes = tuple(Axis(x=axis.y, y=axis.y) for axis in axes)
        x_steps = strides(self.groups * self.channels, [axis.x for axis in axes], self.form.x_last)
        self.is_patches = self.form.x_last and not self.form.unfolded and is_patch_embedding(problem)
        if self.is_patches:  # a row of the window is one run of memory, so it can pass for wider channels
            self.channels *= axes[-1].window
            x_steps[-1] = self.channels
            axes = (*axes[:-1], Axis(x=axes[-1].y, y=axes[-1].y))
        while len(axes) > 1 and is_plain(axes[-1]) and is_plain(axes[-2]) and not self.is_patches:
            length = axes[-2].x * axes[-1].x
            axes = (*axes[:-2], Axis(x=length, y=length))
            del x_steps[-2]
        self.shifted = not self.gathered_last and self.itemsize == 2 and _can_shift(axes[-1])
        if self.gathered_last and self.direction == FORWARD:  # unit axes cost it little, and spare a variant
            rank = max(rank, len(problem.axes))
        units = max(rank, 2 if self.shifted else 1) - len(axes)  # a shift must not undo the first axis's NOWHERE
        self.axes = (*[Axis()] * units, *axes)
        self.x_steps = [*x_steps[:2], *[0] * units, *x_steps[2:]]
        self.y_steps = strides(problem.y.shape[1], [axis.y for axis in self.axes], self.form.y_last)

    def extent(self, axis: Axis) -> int:
        return ceil_div(axis.x, axis.stride) if self.direction == DATA else axis.y

    def phases(self, axis: Axis) -> int:
        return min(axis.stride, axis.x) if self.direction == DATA else 1

    def _widest(self, itemsize: int) -> int:
        return 1 if self.narrow else 16 // itemsize

    def _gathered_access(self) -> Access:
        widest, last, channels = self._widest(self.itemsize), self.axes[-1], self.gathered_channels
        if self.gathered_last:
            width = math.gcd(widest, channels, *(self.x_steps[2:] if self.direction != DATA else ()))
            return Access(width, self.direction != WEIGHTS and (width > 1 or channels >= FEW_CHANNELS))
        width = math.gcd(widest, last.x) if self.shifted or is_plain(last) else 1
        return Access(width, self.direction == WEIGHTS and width > 1)

    def _dense_access(self) -> Access:
        widest = self._widest(self.itemsize)
        if self.form.packed:
            return Access(widest, True)
        if self.direction == FORWARD:
            return Access(math.gcd(widest, self.taps * self.channels), True)
        if self.direction == DATA and not (self.form.w_last or self.taps == 1):
            return Access(1, False)
        if self.direction == WEIGHTS and not self.form.y_last:
            return Access(math.gcd(widest, self.plane), True)
        return Access(math.gcd(widest, self.dense_lines), False)

    def out_width(self, itemsize: int) -> int:
        """How many results lie side by side in whole, aligned packs."""
        if self.direction == WEIGHTS:
            run = self.gathered_lines
        elif self.gathered_is_rows:
            run = math.gcd(self.dense_lines, *(self.x_steps[2:] if self.direction == DATA else ()))
        elif self.direction == FORWARD:
            run = self.plane
        else:
            run = math.prod(axis.x for axis in self.axes) if all(axis.stride == 1 for axis in self.axes) else 1
        return math.gcd(self._widest(itemsize), run)

    @property
    def fits(self) -> bool:
        """Whether the kernel's counts fit an int."""
        tiles = ceil_div(self.gathered_lines, 64) * ceil_div(self.dense_lines, 16) * self.groups * self.phase_count
        spans = [2 * (axis.x + axis.pad + axis.y * axis.stride + axis.window * axis.dilation) for axis in self.axes]
        return (
            max(self.pixels, self.taps * self.groups * max(self.channels, self.filters), tiles, *spans) < LARGEST_COUNT
        )


def strides(channels: int, lengths: list[int], channels_last: bool) -> list[int]:
    """Of a packed tensor: the image's, the channel's, and each axis's."""
    steps = [channels if channels_last else 1]
    for length in reversed(lengths):
        steps.insert(0, steps[0] * length)
    return [steps[0], 1, *steps[1:]] if channels_last else [steps[0] * channels, *steps]


def is_plain(axis: Axis) -> bool:
    """Whether each pixel of y meets only the same pixel of x."""
    return axis.window == axis.stride == 1 and axis.pad == 0 and axis.x == axis.y


def _can_shift(axis: Axis) -> bool:
    """Whether rows are whole packs of eight, which each tap moves by one element at most."""
    near = axis.pad <= 1 and 1 < axis.reach <= axis.pad + 2
    return near and axis.stride == 1 and axis.x == axis.y and axis.x % 8 == 0


def is_patch_embedding(problem: Convolution) -> bool:
    """Few channels, and windows that tile the last axis. The gradient of x also needs them to cover all of it."""
    last = problem.axes[-1]
    spare = last.x - last.y * last.window
    tiled = last.window == last.stride > 1 and last.dilation == 1 and last.pad == 0
    covered = spare == 0 or (spare > 0 and problem.direction != DATA)
    takes_bias_by_column = problem.direction == DATA and problem.bias
    return tiled and covered and problem.groups == 1 and problem.x.shape[1] < 32 and not takes_bias_by_column
