"""Group and instance norm where a group is small enough for one block: one launch forward, and two backward."""

from collections.abc import Iterator

from ...dtypes import accumulator
from ...family import Route, Runner, lines
from ...layouts import ceil_div, power_of_two
from ...runtime import GPU, kernels
from .problem import GroupNorm

FEWEST_THREADS, MOST_THREADS = 256, 1024  # in a block
FEWEST_PACKS, MOST_PACKS = 4, 16  # for each thread of a team: as many as still fill the GPU
# Past these limits, the three launches of groups.py end sooner.
MAX_GROUP_PACKS = 24 * MOST_THREADS
MAX_UNPACKED_SIZE = 1 << 22  # the elements of a tensor whose planes do not divide into packs


def routes(problem: GroupNorm, device: GPU) -> Iterator[Route]:
    (batch, channels), full = problem.x.shape[:2], lines.PACK_BYTES // problem.dtype.itemsize
    width = 1 if problem.plane % full else full
    packs = channels // problem.groups * problem.plane // width
    if not problem.channels_last and packs <= MAX_GROUP_PACKS and (width > 1 or problem.x.size <= MAX_UNPACKED_SIZE):
        nbytes = 2 * batch * channels * accumulator(problem.dtype).itemsize if problem.backward else 0
        tensors = problem.in_layout(False)
        yield Route("group_norm_whole", lambda: _runner(problem, device, width, packs), nbytes, tensors=tensors)


def _runner(problem: GroupNorm, device: GPU, width: int, packs: int) -> Runner:
    (batch, channels), function = problem.x.shape[:2], problem.activation
    types = {"T": problem.dtype, "P": problem.parameter.dtype}
    kinds = {"ACTIVATION": function.kind.upper(), "BACKWARD": problem.backward}
    variant = kernels.source(__file__, "whole_groups.hip", **types, **kinds, WIDTH=width)
    count, activation = batch * problem.groups, (function.alpha, function.beta, function.gamma)
    shape = {"count": count, "channels": channels, "size": channels // problem.groups, "plane": problem.plane // width}
    filling = ceil_div(count * packs, device.multiprocessors * MOST_THREADS)
    team = min(power_of_two(ceil_div(packs, max(min(filling, MOST_PACKS), FEWEST_PACKS))), MOST_THREADS)
    along = min(power_of_two(ceil_div(shape["plane"], FEWEST_PACKS)), team)

    def bind(name: str, teams: int, team: int) -> kernels.Launch:
        threads = max(team, FEWEST_THREADS)
        blocks = ceil_div(teams * team, threads)
        return kernels.bind(
            device, variant, name, blocks, threads, **shape, team=team, along=along, activation=activation
        )

    if not problem.backward:
        return bind("group_norm_whole", count, team)
    gradient = bind("group_norm_gradient_whole", count, team)
    add = bind("group_norm_whole_parameters", channels, min(power_of_two(ceil_div(batch, 4)), FEWEST_THREADS))

    def run(
        stream: int, dy: int, x: int, weight: int, bias: int, dx: int, dweight: int, dbias: int, sums: int, eps: float
    ) -> None:
        gradient(stream, dy, x, weight, bias, dx, sums, eps)
        add(stream, sums, dweight, dbias)

    return problem.with_own_operands(run, has_workspace=True)
