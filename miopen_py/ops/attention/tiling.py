"""How attention.hip's blocks are cut up: of the tilings that fit, the fastest in a model of a multiprocessor."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ...dtypes import DType, accumulator
from ...family.matrix import depth, has_long_runs
from ...layouts import ceil_div, round_up
from ...runtime import GPU

Y, STATISTICS, DQ, DK, DV = "Y", "STATISTICS", "DQ", "DK", "DV"

SIMDS = 4  # in a multiprocessor
MAX_SHARED_BYTES_ON_AMD = 64 << 10  # for a block
MAX_PLAIN_COLUMNS = 192  # with more, NVIDIA's compiler no longer unrolls the loop over them
# Of a lane's 256 registers, `_registers` may count these. The compiler needs the rest.
REGISTERS = {"cuda": 228, "rocm": 200}
WITH_FEW_REGISTERS = ("gfx8", "gfx900", "gfx906", "gfx908", "gfx90c")  # a SIMD has so many for only one wave

# The clocks of a SIMD, fitted on an H200. For 16 x 16 elements: to multiply them and to fetch them from shared memory,
# by whether there are matrix cores; to copy them there; to make weights of them; and to load or store them only once.
MULTIPLY, FETCH, COPY, WEIGH, LOAD_ONCE = {True: 8, False: 150}, {True: 5, False: 90}, 30, 40, 200
BARRIER = 220
# A SIMD's speed if it has one wave; and if it has two of one block, which wait at the same barriers.
ONE_WAVE, ONE_BLOCK = 0.57, 0.9


class Work(NamedTuple):
    """One pass over a problem."""

    name: str
    dtype: DType
    cores: bool
    masked: bool
    width: int
    heads: int  # of the held lines, in the whole batch
    held: int  # lines in a head
    streamed: int

    @property
    def products(self) -> int:
        return 1 if self.name in (Y, DV) else 2

    @property
    def has_result(self) -> bool:
        return self.name != STATISTICS


class Tiling(NamedTuple):
    """The kernel's macros."""

    waves: int
    tiles: int
    step: int
    deep: int
    pieces: int
    wide: int
    kept: bool

    @property
    def lines(self) -> int:
        return self.waves * self.tiles * 16


def choose(work: Work, device: GPU) -> Tiling:
    tilings = that_fit(work._replace(heads=0, held=0, streamed=0), device)
    return min(tilings, key=lambda tiling: clocks(tiling, work, device))


@functools.lru_cache(maxsize=256)
def that_fit(work: Work, device: GPU) -> list[Tiling]:
    most_bytes = device.shared_bytes if device.kind == "cuda" else MAX_SHARED_BYTES_ON_AMD
    needs = {
        t: _registers(t, work, device) for t in _tilings(work, device) if shared_bytes(t, work, device) <= most_bytes
    }
    most = max(REGISTERS[device.kind], min(needs.values()))  # float64 may be left with only the smallest
    return [tiling for tiling, registers in needs.items() if registers <= most]


def _tilings(work: Work, device: GPU) -> Iterator[Tiling]:
    terms, width = max(depth(device, work.dtype) if work.cores else 0, 16), work.width
    deeps = {round_up(ceil_div(width, pieces), terms) for pieces in (1, 2, 4, 8, 16, 32)}
    wides = {round_up(ceil_div(width, parts), 16) for parts in (1, 2, 3, 4, 8, 16)} if work.has_result else {16}
    counts = (4,) if device.arch.startswith(WITH_FEW_REGISTERS) else (4, 8)
    for waves, tiles, step, deep, wide in itertools.product(counts, (2, 1), (64, 32, 16), sorted(deeps), sorted(wides)):
        if step >= terms and (work.cores or wide <= MAX_PLAIN_COLUMNS):
            for kept in (False, True) if work.cores and deep >= width else (False,):
                yield Tiling(waves, tiles, step, deep, ceil_div(width, deep), wide, kept)


def _registers(t: Tiling, work: Work, device: GPU) -> int:
    """Of a lane."""
    size, is_widened = work.dtype.itemsize, device.arch.startswith("gfx90a") and work.dtype == DType.float16
    copies = 2 if has_long_runs(device) or is_widened else 1  # an operand takes so many times its own size
    sums = t.tiles * 16 * (work.has_result * t.wide + work.products * t.step) * accumulator(work.dtype).itemsize
    kept = t.kept * work.products * t.tiles * 16 * t.deep * size * copies
    arriving = max((t.step + (t.pieces > 1) * t.lines) * t.deep, t.step * t.wide) * size // t.waves
    operands = (t.tiles + 2) * 4 * copies if work.cores else (t.tiles * 64 // device.wave + 8) * size
    if device.kind == "cuda":  # where each compiler has been seen to need more
        spare = 6 * t.tiles if work.name in (Y, STATISTICS) else 0
    else:
        has_units = work.dtype == DType.float16 and work.name in (DQ, DK, DV)
        spare = 24 * (work.name in (DK, DV)) + 16 * (not work.cores) + 16 * t.tiles * has_units
    return (sums + kept + arriving) // (4 * device.wave) + operands + spare + work.masked * (8 + 16 * t.tiles)


def shared_bytes(t: Tiling, work: Work, device: GPU) -> int:
    """At least the size of block.h's Shared."""

    def tile(rows: int, columns: int) -> int:
        return rows * (columns * work.dtype.itemsize + 16)

    has_ldmatrix = device.kind == "cuda" and work.cores
    summed = tile(t.step, t.wide) if has_ldmatrix else tile(t.wide, t.step) + 2 * t.wide
    streamed = max(tile(t.step, t.deep), work.has_result * summed)
    held = 0 if t.kept else tile(t.lines, t.deep) * (2 if t.pieces > 1 else work.products)
    weights = tile(t.lines, t.step) if work.has_result and not work.cores else 0
    statistics = 4 * accumulator(work.dtype).itemsize * (t.step if work.name in (DK, DV) else 1)
    passing = tile(t.waves * 16, max(t.kept * t.deep, t.wide))
    return max(held + 2 * streamed + weights + statistics, passing) + 64


def clocks(t: Tiling, work: Work, device: GPU) -> float:
    # These count sixteens.
    streamed, deep, wide = t.step / 16, work.products * t.pieces * t.deep / 16, work.has_result * t.wide / 16
    fetches = streamed * (deep + wide) + t.tiles * ((not t.kept) * deep + (not work.cores) * streamed)
    copies = streamed * (deep + wide) / t.waves + (t.pieces > 1) * t.tiles * deep
    step = t.tiles * streamed * ((deep + wide) * MULTIPLY[work.cores] + WEIGH) + fetches * FETCH[work.cores]
    step += copies * COPY + (work.products * t.pieces + work.has_result) * BARRIER
    wave = step * ceil_div(work.streamed, t.step) + t.tiles * (deep + wide) * LOAD_ONCE

    blocks = work.heads * ceil_div(work.held, t.lines) * (ceil_div(work.width, t.wide) if work.has_result else 1)
    mine = ceil_div(blocks, device.multiprocessors)
    is_alone = mine == 1 or 2 * shared_bytes(t, work, device) > device.shared_bytes
    return wave * mine * t.waves / SIMDS / (ONE_BLOCK if t.waves > SIMDS else ONE_WAVE if is_alone else 1)
