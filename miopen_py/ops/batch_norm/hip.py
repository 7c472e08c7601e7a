"""Batch norm on our kernels: two reads and one write for training, in the layout that the data has."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...dtypes import accumulator
from ...family import Context, Route, Runner, lines
from ...layouts import ceil_div, power_of_two, round_up
from ...runtime import GPU, kernels
from .problem import BatchNorm

THREADS = 256
SUMS_BYTES = 16
MOMENTS = 4  # the values that a block leaves for each line. The gradient's Sums fit in them too.
# The fewest and the most packs that each thread takes. Summing ends in a reduction over the block, which only a longer
# walk pays for.
SUM_PACKS, APPLY_PACKS = (16, 64), (4, 4)
# Within these limits, one launch takes the GPU about as long as three.
MAX_PLANE_PACKS, MAX_COLUMN_PACKS = 32, 16  # for each thread
MAX_SCATTERED_SIZE = 1 << 22  # the elements of a tensor whose blocks read short runs of memory
SHORTEST_RUN_BYTES = 32


class Tiling(NamedTuple):
    columns: bool
    width: int  # elements in a pack
    lines: int  # columns, or else channels
    length: int  # packs along each
    team: int  # threads side by side in a block
    tiles: int  # blocks side by side


def routes(problem: BatchNorm, context: Context) -> Iterator[Route]:
    if whole := _whole_tiling(problem):
        fields = {"splits": 1, "chunk": whole.length, "team": whole.team}
        yield Route("batch_norm_whole", lambda: _launch(problem, context.device, whole, "whole", whole.tiles, **fields))
    tiling = _tiling(problem)
    name = "batch_norm_columns" if tiling.columns else "batch_norm_planes"
    splits, _ = _splits(tiling, context.device, *SUM_PACKS)
    # The workspace holds each channel's totals, and then each block's sums.
    parts_bytes = splits * tiling.lines * MOMENTS * accumulator(problem.dtype).itemsize
    nbytes = 0 if problem.direction == "inference" else problem.folded[1] * SUMS_BYTES + parts_bytes
    yield Route(name, lambda: _runner(problem, context.device, tiling), nbytes)


def _tiling(problem: BatchNorm) -> Tiling:
    outer, channels, inner = problem.folded
    full, row = 16 // problem.dtype.itemsize, channels * inner
    # Planes such as 7 x 7 do not divide into packs, but whole rows of them do.
    if inner >= 32 and (inner % full == 0 or row % full or outer < 16):
        width = 1 if inner % full else full
        return Tiling(False, width, channels, outer * inner // width, 1, channels)
    width = 1 if row % full else full
    packs = row // width
    widest = min(power_of_two(packs), THREADS // width)
    team = min(widest, max(widest // 2, 8), max(widest // 4, 8), key=lambda team: (round_up(packs, team), -team))
    return Tiling(True, width, row, outer, team, ceil_div(packs, team))


def _whole_tiling(problem: BatchNorm) -> Tiling | None:
    """Tiles of whole channels, if those are small enough. They spare the host two launches and a workspace."""
    outer, channels, inner = problem.folded
    full = 16 // problem.dtype.itemsize
    if inner > 1:
        width = 1 if inner % full else full
        tiling = Tiling(False, width, channels, outer * inner // width, 1, channels)
    else:
        width = 1 if channels % full else full
        narrowest = SHORTEST_RUN_BYTES // (width * problem.dtype.itemsize)
        team = min(max(THREADS // power_of_two(outer), narrowest), power_of_two(channels // width), THREADS // width)
        tiling = Tiling(True, width, channels, outer, team, ceil_div(channels // width, team))
    is_scattered = tiling.columns or width == 1 or inner * problem.dtype.itemsize < SHORTEST_RUN_BYTES
    if problem.direction == "inference" or (is_scattered and problem.outputs[0].size > MAX_SCATTERED_SIZE):
        return None
    most = MAX_COLUMN_PACKS if tiling.columns else MAX_PLANE_PACKS
    return tiling if tiling.length * tiling.team <= most * THREADS else None


def _splits(tiling: Tiling, device: GPU, min_packs: int, max_packs: int) -> tuple[int, int]:
    """How many blocks share a line, and the packs that each takes."""
    return lines.split(tiling.length, THREADS // tiling.team, tiling.tiles, device, min_packs, max_packs)


def _parameters(problem: BatchNorm) -> dict[str, object]:
    """The fields of Parameters."""
    scale, statistics = (dtype != accumulator(problem.dtype) for dtype in problem.parameter_dtypes)
    return {
        "channels": problem.folded[1],
        "population": problem.population,
        "narrow_scale": scale,
        "narrow_statistics": statistics,
    }


def _launch(problem: BatchNorm, device: GPU, tiling: Tiling, name: str, blocks: int, **fields: int) -> kernels.Launch:
    outer, _, inner = problem.folded
    macros = {"TRAINING": problem.direction != "inference", "COLUMNS": tiling.columns, "WIDTH": tiling.width}
    variant = kernels.source(__file__, "batch_norm.hip", T=problem.dtype, **macros)
    shape = {"p": tuple(_parameters(problem).values()), "outer": outer, "inner": inner, "lines": tiling.lines}
    stem = "batch_norm_gradient" if problem.direction == "backward" else "batch_norm"
    return kernels.bind(device, variant, f"{stem}_{name}", blocks, THREADS, **shape, tiles=tiling.tiles, **fields)


def _runner(problem: BatchNorm, device: GPU, tiling: Tiling) -> Runner:
    bind, channels = functools.partial(_launch, problem, device, tiling), problem.folded[1]

    def walking(name: str, packs: tuple[int, int]) -> tuple[kernels.Launch, int]:
        splits, chunk = _splits(tiling, device, *packs)
        return bind(name, tiling.tiles * splits, splits=splits, chunk=chunk, team=tiling.team), splits

    apply, _ = walking("apply", APPLY_PACKS)

    def inference(stream: int, x: int, scale: int, bias: int, mean: int, var: int, y: int, eps: float) -> None:
        apply(stream, x, scale, bias, mean, var, 0, 0, 0, y, 0.0, eps)

    if problem.direction == "inference":
        return inference
    add, splits = walking("sums", SUM_PACKS)
    team = min(power_of_two(ceil_div(splits * tiling.lines // channels, 4)), THREADS)
    total = bind("totals", ceil_div(channels * team, THREADS), splits=splits, chunk=0, team=team)
    parts_at = channels * SUMS_BYTES

    def training(stream: int, x: int, scale: int, bias: int, *rest: Any) -> None:
        running_mean, running_var, y, mean, inv_std, totals, momentum, eps = rest
        add(stream, x, totals + parts_at)
        total(stream, totals + parts_at, totals, mean, inv_std, eps)
        apply(stream, x, scale, bias, mean, inv_std, totals, running_mean, running_var, y, momentum, eps)

    def backward(stream: int, dy: int, x: int, scale: int, mean: int, inv_std: int, *rest: int) -> None:
        dx, dscale, dbias, totals = rest
        add(stream, dy, x, mean, totals + parts_at)
        total(stream, inv_std, totals + parts_at, totals, dscale, dbias)
        apply(stream, dy, x, scale, mean, inv_std, totals, dx)

    return training if problem.direction == "training" else backward


def correction(problem: BatchNorm, device: GPU) -> kernels.Launch:
    """`update(stream, saved_mean, saved_inv_std, running_mean, running_var, momentum, eps)`, for after MIOpen."""
    variant, blocks = kernels.source(__file__, "running.hip", T=problem.dtype), ceil_div(problem.folded[1], THREADS)
    return kernels.bind(device, variant, "batch_norm_running", blocks, THREADS, **_parameters(problem))
