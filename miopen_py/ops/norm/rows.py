"""Layer and RMS norm on our kernels."""

from typing import NamedTuple

from ...dtypes import accumulator
from ...family import Route, Runner, lines
from ...layouts import ceil_div, power_of_two, round_up
from ...runtime import GPU, kernels
from .problem import LayerNorm

THREADS = 256
# The most packs for a thread, and the largest team. The gradient holds two tensors and the parameters' sums.
FORWARD_LIMITS, BACKWARD_LIMITS = (4, 1024), (3, 512)
BLOCKS_TO_FILL = 2  # for each multiprocessor. Each of the gradient's blocks leaves a row of sums to be added.
MOMENTS = 5  # the fields of that struct


class Sharing(NamedTuple):
    width: int
    packs: int  # for each thread
    team: int
    pieces: int  # of each row

    @property
    def threads(self) -> int:
        return max(self.team, THREADS)


def route(problem: LayerNorm, device: GPU) -> Route:
    sharing, size = _sharing(problem), accumulator(problem.dtype).itemsize
    sharers = ceil_div(problem.rows * sharing.team, sharing.threads)
    if problem.backward:
        filling = BLOCKS_TO_FILL * device.multiprocessors * THREADS // sharing.threads
        sharers = min(sharers, ceil_div(filling, sharing.pieces))
    # The workspace holds the Moments of the rows, those of their pieces, and then the parameters' sums.
    of_rows = round_up(problem.rows * MOMENTS * size, kernels.ALIGNMENT) if sharing.pieces > 1 else 0
    parts_at = of_rows * (1 + sharing.pieces)
    nbytes = parts_at + (len(problem.outputs) - 1) * sharers * problem.length * size

    def build() -> Runner:
        return problem.with_own_operands(_runner(problem, device, sharing, sharers, of_rows, parts_at), nbytes > 0)

    return Route("norm_rows" if sharing.pieces == 1 else "norm_pieces", build, nbytes, tensors=problem.as_rows)


def _sharing(problem: LayerNorm) -> Sharing:
    width = lines.pack_width(problem.length, problem.dtype)
    packs, (most, largest_team) = problem.length // width, BACKWARD_LIMITS if problem.backward else FORWARD_LIMITS
    team = power_of_two(ceil_div(packs, most))
    if team > largest_team:
        return Sharing(width, most, THREADS, ceil_div(packs, most * THREADS))
    return Sharing(width, ceil_div(packs, team), team, 1)


def _runner(problem: LayerNorm, device: GPU, sharing: Sharing, sharers: int, pieces_at: int, parts_at: int) -> Runner:
    in_pieces = sharing.pieces > 1
    types = {"T": problem.dtype, "P": problem.parameter.dtype}
    kinds = {"CENTRED": problem.centred, "BACKWARD": problem.backward, "IN_PIECES": in_pieces}
    sizes = {"BLOCK": sharing.threads, "WIDTH": sharing.width, "PACKS": sharing.packs}
    variant = kernels.source(__file__, "rows.hip", **types, **kinds, **sizes)
    shape = {"rows": problem.rows, "length": problem.length, "pieces": sharing.pieces, "sharers": sharers}

    def bind(name: str, blocks: int, team: int = sharing.team) -> kernels.Launch:
        return kernels.bind(device, variant, name, blocks, sharing.threads, **shape, team=team)

    finish = bind("norm_rows_backward" if problem.backward else "norm_rows", sharers * sharing.pieces)
    if in_pieces:
        of_pieces = bind("norm_piece_moments", problem.rows * sharing.pieces)
        of_rows = bind("norm_row_moments", problem.rows)
    if problem.backward:
        columns = max(sharing.threads // power_of_two(ceil_div(sharers, 8)), 8)
        add = bind("norm_parameter_gradients", ceil_div((len(problem.outputs) - 1) * problem.length, columns), columns)

    def run(
        stream: int, dy: int, x: int, weight: int, bias: int, out: int, dweight: int, dbias: int, work: int, eps: float
    ) -> None:
        if in_pieces:
            of_pieces(stream, dy, x, weight, work + pieces_at)
            of_rows(stream, work + pieces_at, work)
        if dy:
            finish(stream, dy, x, weight, work, out, work + parts_at, eps)
            add(stream, work + parts_at, dweight, dbias)
        else:
            finish(stream, x, weight, bias, work, out, eps)

    return run
