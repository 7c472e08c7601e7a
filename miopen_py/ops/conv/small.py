"""The few variants of the implicit GEMM that small problems share.

A problem's own best variant would save a few microseconds on each call, and take most of a second to compile. A
network has dozens of such layers. Tuning still times the others.
"""

import math

from ...runtime import GPU
from . import form
from .gemm import Gemm, is_plain
from .problem import WEIGHTS, Convolution
from .tiling import Tile

MAX_FLOPS, MAX_BYTES = 12 * 10**6, 768 << 10  # for each multiprocessor
MAX_NARROW_FLOPS = 10**7
MAX_NARROW_PLANE = 49
THIN, TALL, SQUARE = Tile(128, 32), Tile(128, 64), Tile(64, 64)


def is_small(problem: Convolution, device: GPU) -> bool:
    count = device.multiprocessors
    return problem.flops < MAX_FLOPS * count and problem.x.nbytes + problem.y.nbytes < MAX_BYTES * count


def is_narrow(problem: Convolution) -> bool:
    """Whether its sizes allow no whole packs, and it is too small to be worth a copy or a variant for its widths."""
    if problem.channels_last:
        pack, sizes = 16 // problem.dtype.itemsize, (problem.w.shape[0] // problem.groups, problem.w.shape[1])
        return problem.flops < MAX_NARROW_FLOPS and any(size % pack for size in sizes)
    plane = math.prod(problem.x.shape[2:])
    return all(is_plain(axis) for axis in problem.axes) and plane % 2 == 1 and plane <= MAX_NARROW_PLANE


def gemm_for(problem: Convolution, device: GPU) -> Gemm:
    if is_narrow(problem):
        gemm = Gemm(problem, form.without_workspace(problem).form, narrow=True)
    else:
        gemm = form.fastest(problem, device, may_pack=False)
    gemm.whole_taps = False  # so that one variant takes any number of channels
    return gemm


def tiles_for(gemm: Gemm) -> tuple[Tile, ...]:
    """The second is for a GPU whose registers are too few for the first."""
    if gemm.narrow or gemm.direction == WEIGHTS:
        return (SQUARE,)
    return (THIN if gemm.dense_lines <= THIN.dense else TALL, SQUARE)
