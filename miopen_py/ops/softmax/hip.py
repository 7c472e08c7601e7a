"""Softmax on our kernels: a strategy for each length of row."""

from collections.abc import Iterator

from ...family import Context, Route, Runner
from ...layouts import ceil_div, power_of_two
from ...runtime import GPU, kernels
from .problem import Softmax

THREADS, LARGEST_TEAM = 256, 1024
PACKS = 4  # of 16 bytes, for each thread: enough loads in flight to fill the memory bus


def routes(problem: Softmax, context: Context) -> Iterator[Route]:
    device = context.device
    if problem.folded[2] > 1:
        yield Route("softmax_columns", lambda: _columns(problem, device))
        return
    # The forward pass holds one tensor and not two, so it has the registers for rows twice as long.
    packs = PACKS if problem.backward or _packs(problem) <= PACKS * LARGEST_TEAM else 2 * PACKS
    team = power_of_two(ceil_div(_packs(problem), packs))
    if team <= LARGEST_TEAM:
        yield Route("softmax_rows", lambda: _rows(problem, device, team, packs))
    summaries = problem.folded[0] * ceil_div(problem.folded[1], _chunk_length(problem))
    yield Route("softmax_chunks", lambda: _chunks(problem, device), summaries * 2 * max(problem.dtype.itemsize, 4))


def _width(problem: Softmax) -> int:
    return 16 // problem.dtype.itemsize


def _ragged(problem: Softmax) -> bool:
    return problem.folded[1] % _width(problem) != 0


def _packs(problem: Softmax) -> int:
    """How many aligned packs a row can touch."""
    return ceil_div(problem.folded[1] + _ragged(problem) * (_width(problem) - 1), _width(problem))


def _bind(
    problem: Softmax, device: GPU, name: str, blocks: int, threads: int, team: int, chunk: int, **macros: object
) -> kernels.Launch:
    outer, length, inner = problem.folded
    variant = kernels.source(__file__, "softmax.hip", T=problem.dtype, BACKWARD=problem.backward, **macros)
    shape = {"outer": outer, "length": length, "inner": inner, "chunk": chunk, "team": team, "log": problem.log}
    return kernels.bind(device, variant, name, blocks, threads, **shape)


def _rows(problem: Softmax, device: GPU, team: int, packs: int) -> Runner:
    threads = max(team, THREADS)
    blocks = ceil_div(problem.folded[0] * team, threads)
    macros = {"STRATEGY": "ROWS", "PACKS": packs, "RAGGED": _ragged(problem)}
    name = "softmax_rows_backward" if problem.backward else "softmax_rows"
    return _bind(problem, device, name, blocks, threads, team, 0, **macros)


def _chunk_length(problem: Softmax) -> int:
    step = (THREADS * PACKS - _ragged(problem)) * _width(problem)
    return step * ceil_div(problem.folded[1], step * THREADS)  # a block's threads each fetch one chunk's summary


def _chunks(problem: Softmax, device: GPU) -> Runner:
    (outer, length, _), chunk = problem.folded, _chunk_length(problem)
    team = ceil_div(length, chunk)
    macros = {"STRATEGY": "CHUNKS", "PACKS": PACKS, "RAGGED": _ragged(problem)}
    summarize, finish = (
        _bind(problem, device, name, outer * team, THREADS, team, chunk, **macros)
        for name in ("softmax_summarize", "softmax_finish")
    )

    def run(stream: int, first: int, *rest: int) -> None:
        y, (out, summaries) = rest[0], rest[-2:]  # the forward kernels never read y
        summarize(stream, first, y, summaries)
        finish(stream, first, y, summaries, out)

    return run


def _columns(problem: Softmax, device: GPU) -> Runner:
    outer, length, inner = problem.folded
    width = 1 if inner % _width(problem) else _width(problem)
    packs = outer * inner // width
    # Threads stack along a column while it is long enough to share, but a block stays 128 bytes wide if it can.
    narrowest = min(128 // (width * problem.dtype.itemsize), power_of_two(packs))
    team = max(THREADS // min(power_of_two(ceil_div(length, 16)), THREADS), narrowest)
    macros = {"STRATEGY": "COLUMNS", "WIDTH": width}
    launch = _bind(problem, device, "softmax_columns", ceil_div(packs, team), THREADS, team, 0, **macros)
    return launch if problem.backward else lambda stream, x, y: launch(stream, x, 0, y)


def correction(problem: Softmax, device: GPU) -> kernels.Launch:
    """`correct(stream, y)`, for after MIOpen's log-softmax."""
    outer, length, inner = problem.folded
    team = min(power_of_two(ceil_div(length, 8)), THREADS) if inner == 1 else 1
    variant, blocks = kernels.source(__file__, "mend.hip", T=problem.dtype), ceil_div(outer * inner * team, THREADS)
    return kernels.bind(
        device, variant, "softmax_mend", blocks, THREADS, outer=outer, length=length, inner=inner, team=team
    )
