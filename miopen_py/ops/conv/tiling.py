"""Chooses how the implicit GEMM is cut up, by a model of a multiprocessor: its registers, shared memory and time."""

import functools
from typing import NamedTuple

from ...family.matrix import has_long_runs
from ...layouts import ceil_div, power_of_two, round_up
from ...runtime import GPU
from .gemm import STEP_BYTES, Access, Gemm

# The model's clocks, fitted to an H200's times for the layers in benchmarks/layers.py. Only their ratios matter.
RESULT_CLOCKS = {True: 0.023, False: 0.41}  # in a step, for each result, with matrix cores and without
LINE_CLOCKS = 0.06  # in a step, each time that a line is written to or read from the cache or shared memory
LOAD_CLOCKS = 0.11  # in a step, for each thread's load
WAIT_CLOCKS = 1100  # in a step, once for all the blocks that are resident together
STORE_CLOCKS = 0.17  # for each result
SPLIT_CLOCKS, PART_CLOCKS = 9000, 0.0025  # for the launch that adds the parts, and for each element of each part


class Tile(NamedTuple):
    """A number for each operand: a block's lines of it, or the waves that share those."""

    gathered: int
    dense: int

    def __str__(self) -> str:
        return f"{self.gathered}x{self.dense}"


TILES = (Tile(128, 128), Tile(128, 64), Tile(64, 128), Tile(128, 32), Tile(128, 16))
UNPACKED_TILES = (Tile(64, 64), Tile(64, 16))
PACKED_TILES = (Tile(64, 256), Tile(64, 192), Tile(128, 96))  # packed weights take no room in shared memory


class Block(NamedTuple):
    tile: Tile
    waves: Tile
    stages: int
    stage_bytes: int  # 0 if the waves share nothing: see Unshared in tile.h
    resident: int  # on each multiprocessor
    step_clocks: float


class Tiling(NamedTuple):
    clocks: float
    block: Block
    splits: int


class Reading(NamedTuple):
    """All that a block's design depends on, in a Gemm."""

    itemsize: int
    gathered: Access
    dense: Access
    point_words: int
    shifted: bool
    packed: bool


def tilings(gemm: Gemm, device: GPU, has_cores: bool, may_split: bool = True) -> list[Tiling]:
    """One for each tile that suits the device, best first."""
    tiles = TILES + (PACKED_TILES if gemm.form.packed else UNPACKED_TILES)
    blocks = _blocks(tiles, _reading(gemm), device, has_cores)
    ranked = sorted([_with_best_splits(gemm, block, device.multiprocessors, may_split) for block in blocks])
    # For a contiguous result the widest tile is no faster, so it is worth compiling only for the tuning file.
    return sorted(ranked, key=lambda tiling: tiling.block.tile.dense == 256 and not gemm.gathered_is_rows)


def first_that_fits(tiles: tuple[Tile, ...], gemm: Gemm, device: GPU, has_cores: bool) -> Tiling:
    block = _blocks(tiles, _reading(gemm), device, has_cores)[0]
    return _with_best_splits(gemm, block, device.multiprocessors, may_split=True)


def _reading(gemm: Gemm) -> Reading:
    point_words = 2 if gemm.masked else 1 + len(gemm.axes)
    return Reading(gemm.itemsize, gemm.gathered, gemm.dense, point_words, gemm.shifted, gemm.form.packed)


def tile_count(gemm: Gemm, tile: Tile) -> int:
    tiles = ceil_div(gemm.gathered_lines, tile.gathered) * ceil_div(gemm.dense_lines, tile.dense)
    return tiles * gemm.groups * gemm.phase_count


def _with_best_splits(gemm: Gemm, block: Block, multiprocessors: int, may_split: bool) -> Tiling:
    """Where tiles are too few to fill the GPU in whole rounds, each one's sum is split among several blocks."""
    tiles, steps = tile_count(gemm, block.tile), ceil_div(gemm.steps, gemm.phase_count)
    best = Tiling(_clocks(block, ceil_div(tiles, multiprocessors), steps), block, 1)
    slots = block.resident * multiprocessors
    if may_split and tiles < 2 * slots and steps >= 4:
        for blocks in (multiprocessors, slots, 2 * slots, 4 * slots):
            share = ceil_div(steps, min(blocks // tiles, steps // 2) or 1)
            splits = ceil_div(steps, share)
            adding = SPLIT_CLOCKS + splits * gemm.results * PART_CLOCKS
            if (clocks := _clocks(block, ceil_div(tiles * splits, multiprocessors), share) + adding) < best.clocks:
                best = Tiling(clocks, block, splits)
    return best


def _clocks(block: Block, count: int, steps: int) -> float:
    """For one multiprocessor to run `count` blocks."""
    step = count * block.step_clocks + ceil_div(count, block.resident) * WAIT_CLOCKS
    return step * (steps + 0.5) + count * block.tile.gathered * block.tile.dense * STORE_CLOCKS


@functools.cache  # bounded by the number of variants
def _blocks(tiles: tuple[Tile, ...], reading: Reading, device: GPU, has_cores: bool) -> list[Block]:
    """For the tiles whose registers fit; failing any, for the one that comes nearest."""
    is_rdna = device.kind == "rocm" and device.wave == 32
    # RDNA needs six waves on each SIMD, where the others need two, and its compiler takes many more than are counted.
    max_for_few, max_registers = (136, 200) if is_rdna else (256, 256)
    needs = {}
    for tile in tiles:
        few, many = (_arranged(tile, count, reading.packed) for count in (4, 8))  # few waves read shared memory least
        waves = few if _registers(tile, few, reading, device) <= max_for_few else many
        needs[tile, waves] = _registers(tile, waves, reading, device)
    max_registers = max(max_registers, min(needs.values()))
    return [
        _block(tile, waves, registers, reading, device, has_cores, 3 if is_rdna else 1)
        for (tile, waves), registers in needs.items()
        if registers <= max_registers
    ]


def _block(tile: Tile, waves: Tile, registers: int, reading: Reading, device: GPU, has_cores: bool, size: int) -> Block:
    """A multiprocessor of `size` 1 holds eight waves of 256 registers, and is kept busy by them."""
    count = waves.gathered * waves.dense
    through_shared = Tile(0 if _is_unshared(waves, reading) else tile.gathered, 0 if reading.packed else tile.dense)
    stage_bytes = sum(through_shared) * STEP_BYTES
    stages = 2 if 0 < 2 * stage_bytes * ceil_div(8 * size, count) <= device.shared_bytes else 1
    by_registers = 8 * size * 256 // (min(round_up(registers + 10, 8), 256) * count)
    resident = min(by_registers, device.shared_bytes // max(stages * stage_bytes, 1))

    moved = 2 * sum(through_shared) + tile.gathered * waves.dense + tile.dense * waves.gathered
    loads = _loads(tile.gathered, reading.gathered, reading) * (3 if reading.shifted else 1)
    loads += _loads(through_shared.dense, reading.dense, reading)
    clocks = tile.gathered * tile.dense * RESULT_CLOCKS[has_cores] + moved * LINE_CLOCKS + loads * LOAD_CLOCKS
    return Block(tile, waves, stages, stage_bytes, resident, clocks)


def _is_unshared(waves: Tile, reading: Reading) -> bool:
    return reading.packed and waves.dense == 1 and reading.gathered == Access(16 // reading.itemsize, along_k=True)


def _arranged(tile: Tile, count: int, packed: bool) -> Tile:
    """Each wave's share is nearest to square. But packed weights are best read by one wave each, 32 lines or more."""
    count = min(count, tile.gathered // 16 * (tile.dense // 16))  # a matrix instruction's 16 x 16 is the least share
    if packed:
        dense = min(power_of_two(tile.dense // 32 + 1) // 2 or 1, count)
    else:
        dense = 1
        while dense < count and 2 * dense * dense * tile.gathered <= count * tile.dense:
            dense *= 2
    return Tile(count // dense, dense)


def _loads(lines: int, access: Access, reading: Reading) -> int:
    """In each step."""
    return lines * STEP_BYTES // (access.width * reading.itemsize)


def _registers(tile: Tile, waves: Tile, reading: Reading, device: GPU) -> int:
    """Roughly what each thread needs."""
    threads = waves.gathered * waves.dense * device.wave

    def for_loads(lines: int, access: Access, more_for_each: int) -> int:
        data = ceil_div(access.width * reading.itemsize, 4)
        return ceil_div(_loads(lines, access, reading), threads) * (data + more_for_each)

    def for_fragments(lines: int) -> int:
        return lines // (2 if reading.itemsize == 4 or has_long_runs(device) else 4)

    addressing = (reading.point_words if reading.gathered.along_k else 1) + 2 * reading.shifted
    gathered = for_loads(tile.gathered, reading.gathered, addressing)
    gathered += for_fragments(tile.gathered // waves.gathered) * (4 if _is_unshared(waves, reading) else 1)
    dense = for_fragments(tile.dense // waves.dense)
    dense += (
        dense if reading.packed else for_loads(tile.dense, reading.dense, reading.dense.width * reading.itemsize < 16)
    )
    return tile.gathered * tile.dense // threads + gathered + dense + 14
