"""Pooling on our kernels: a thread for each small window, and a reduction for each large one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...family import Context, Route, Runner
from ...layouts import INT_MAX, ceil_div, power_of_two, round_up
from ...runtime import GPU, kernels
from . import bands
from .problem import UNIT_AXIS, Axis, Pool

THREADS = 256
MIN_TAPS_TO_REDUCE = 32
PARTIAL_BYTES = 16  # at most
LONGEST_SHORT_ROW, ROWS_BYTES = 512, 32 << 10  # for pool_rows: a window, and its shared memory
LARGEST_INT_INDEX = INT_MAX // 2  # sums of two must fit


class Layout(NamedTuple):
    """The problem in packs, as the kernels see it."""

    outer: int
    axes: tuple[Axis, ...]  # three
    packs: int  # along inner
    width: int
    flat: bool
    short_rows: bool = False  # whether the windows are global, short, and lie one after another

    @property
    def taps(self) -> int:
        return math.prod(min(axis.window, axis.length) for axis in self.axes)

    @property
    def x_packs(self) -> int:
        return self.outer * math.prod(axis.length for axis in self.axes) * self.packs

    @property
    def y_packs(self) -> int:
        return self.outer * math.prod(axis.windows for axis in self.axes) * self.packs


def routes(problem: Pool, context: Context) -> Iterator[Route]:
    device, layout = context.device, _layout(problem)
    if not problem.backward:
        name = "pool_rows" if layout.short_rows else "pool_reduce" if _reduces(problem) else "pool_windows"
        yield Route(name, lambda: _forward(problem, device, layout), _partials_bytes(problem, device, layout))
    else:
        yield from filter(None, [bands.route(problem, device)])
        is_max = problem.mode == "max"
        nbytes = _winners_bytes(problem, layout) + _partials_bytes(problem, device, layout) if is_max else 0
        yield Route("pool_gather", lambda: _backward(problem, device, layout), nbytes)


def _reduces(problem: Pool) -> bool:
    return problem.taps >= MIN_TAPS_TO_REDUCE


def _layout(problem: Pool) -> Layout:
    (outer, inner), axes, full = problem.folded, problem.padded_axes(3), 16 // problem.dtype.itemsize
    width, flat, short_rows = 1 if inner % full else full, False, False
    if _reduces(problem) and all(
        axis.window == axis.length and axis.extent == axis.length and not axis.padding and axis.windows == 1
        for axis in axes
    ):
        flat = inner == 1 and problem.taps % full == 0
        short_rows = inner == 1 and not flat and problem.taps * problem.dtype.itemsize <= LONGEST_SHORT_ROW
        width, length = (full, problem.taps // full) if flat else (width, problem.taps)
        axes = (UNIT_AXIS, UNIT_AXIS, Axis(length, 1, length, length, 1))
    return Layout(outer, axes, ceil_div(inner, width), width, flat, short_rows)


def _geometry(problem: Pool, layout: Layout) -> dict[str, object]:
    """The macros of pool.h."""
    spans = [axis.length + axis.extent + axis.stride + axis.dilation for axis in layout.axes]
    small = max(problem.x.size, problem.y.size, *spans) <= LARGEST_INT_INDEX
    axes = 3 if layout.axes[0] != UNIT_AXIS else 2 if layout.axes[1] != UNIT_AXIS else 1
    return {"T": problem.dtype, "AXES": axes, "INDEX": "int" if small else "i64"}


def _tap_bytes(problem: Pool, layout: Layout) -> int:
    numbers = math.prod(min(axis.extent, axis.length) for axis in problem.axes)
    # A window that dilation leaves empty has the type's largest number.
    return 1 if numbers < 256 else 4 if _geometry(problem, layout)["INDEX"] == "int" else 8


def _variant(problem: Pool, layout: Layout) -> kernels.Source:
    def bound(sides: Iterator[int], *bounds: int) -> int:
        longest = max(sides)
        fitting = [bound for bound in bounds if bound >= longest and layout.axes[0] == UNIT_AXIS]
        return min(fitting, default=0)

    maximum = problem.mode == "max"
    widest = [5] if layout.width == 1 else []  # 25 whole packs would not fit in registers
    return kernels.source(
        __file__,
        "pool.hip",
        **_geometry(problem, layout),
        MAX=maximum,
        BACKWARD=problem.backward,
        WIDTH=layout.width,
        FLAT=layout.flat,
        SPAN=bound((axis.window for axis in layout.axes), 2, 3, *widest) if maximum or not problem.backward else 0,
        COVER=bound((ceil_div(axis.extent, axis.stride) for axis in layout.axes), 1, 2, 3, *widest)
        if problem.backward
        else 0,
        TAP={1: "u8", 4: "int", 8: "i64"}[_tap_bytes(problem, layout) if maximum and problem.backward else 1],
    )


def _shape(problem: Pool, layout: Layout, outputs: int, team: int = 1, splits: int = 1) -> dict[str, object]:
    """The fields of Shape."""

    def length(value: int) -> tuple[int, tuple[int, int, int]]:
        return value, kernels.divisor(min(value, INT_MAX))

    def axis(a: Axis) -> tuple[object, ...]:
        lengths = (a.length, a.windows, a.stride, a.dilation, min(a.window, a.length))
        return (*map(length, lengths), a.padding, a.after, a.extent, min(a.extent, a.length))

    return {
        **dict(zip(("depth", "height", "width"), map(axis, layout.axes), strict=True)),
        "packs": length(layout.packs),
        "outputs": outputs,
        "chunk": round_up(ceil_div(layout.taps, splits), team),
        "team": team,
        "splits": splits,
        "with_padding": problem.mode == "average_inclusive",
        "divisor": problem.divisor,
    }


def _reduction(problem: Pool, device: GPU, layout: Layout) -> tuple[int, int, int]:
    """The threads that share a window in one block; the blocks side by side; and the blocks that share a window."""
    # A team's threads take 8 to 16 packs each, but a block stays 128 bytes wide across the channels if it can.
    narrowest = min(128 // (layout.width * problem.dtype.itemsize), power_of_two(layout.packs))
    team = min(power_of_two(ceil_div(layout.taps, 16)), THREADS // narrowest)
    blocks = ceil_div(layout.y_packs * team, THREADS)
    filling = min(ceil_div(4 * device.multiprocessors, blocks), layout.taps // (16 * team), 64)
    return team, blocks, max(filling, ceil_div(layout.taps, 4096 * team))  # longer sums would lose accuracy


def _partials_bytes(problem: Pool, device: GPU, layout: Layout) -> int:
    splits = _reduction(problem, device, layout)[2] if _reduces(problem) else 1
    return splits * problem.y.size * PARTIAL_BYTES if splits > 1 else 0


def _winners_bytes(problem: Pool, layout: Layout) -> int:
    return round_up(problem.y.size * _tap_bytes(problem, layout), 256)


def _forward(problem: Pool, device: GPU, layout: Layout) -> Runner:
    """From x to y; or, for a backward problem, to each window's winner."""
    variant, outputs = _variant(problem, layout), layout.y_packs
    if not _reduces(problem):
        shape = _shape(problem, layout, outputs)
        return kernels.bind(device, variant, "pool_windows", ceil_div(outputs, THREADS), THREADS, **shape)
    if layout.short_rows:
        rows = min(ROWS_BYTES // (layout.taps * problem.dtype.itemsize) // 8 * 8, THREADS)  # blocks stay aligned
        shape = _shape(problem, layout, outputs) | {"chunk": rows}
        return kernels.bind(device, variant, "pool_rows", ceil_div(outputs, rows), THREADS, **shape)
    team, blocks, splits = _reduction(problem, device, layout)
    shape = _shape(problem, layout, outputs, team, splits)
    reduce = kernels.bind(device, variant, "pool_reduce", blocks * splits, THREADS, **shape)
    if splits == 1:
        return lambda stream, x, out: reduce(stream, x, 0, out)
    merge = kernels.bind(device, variant, "pool_merge", ceil_div(outputs, THREADS), THREADS, **shape)

    def run(stream: int, x: int, out: int, partials: int) -> None:
        reduce(stream, x, partials, out)
        merge(stream, partials, out)

    return run


def _backward(problem: Pool, device: GPU, layout: Layout) -> Runner:
    variant, shape = _variant(problem, layout), _shape(problem, layout, layout.x_packs)
    gather = kernels.bind(device, variant, "pool_gather", ceil_div(layout.x_packs, THREADS), THREADS, **shape)
    if problem.mode != "max":
        return lambda stream, dy, dx: gather(stream, dy, 0, dx)
    find, winners_bytes = _forward(problem, device, layout), _winners_bytes(problem, layout)
    has_partials = _partials_bytes(problem, device, layout) > 0

    def run(stream: int, dy: int, x: int, dx: int, winners: int) -> None:
        if has_partials:
            find(stream, x, winners, winners + winners_bytes)
        else:
            find(stream, x, winners)
        gather(stream, dy, winners, dx)

    return run


def correction(problem: Pool, device: GPU) -> kernels.Launch:
    """`correct(stream, x, y, indices or 0)`, for after MIOpen's max pooling."""
    layout = Layout(problem.folded[0], problem.padded_axes(3), packs=1, width=1, flat=False)
    variant, count = kernels.source(__file__, "mend.hip", **_geometry(problem, layout)), problem.x.size
    return kernels.bind(
        device, variant, "pool_mend", ceil_div(count, THREADS), THREADS, **_shape(problem, layout, count)
    )
