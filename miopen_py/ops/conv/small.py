"""The few variants of the implicit GEMM that small problems share.

A problem's own best variant would save a few microseconds on each call, and take most of a second to compile. A
network has dozens of such layers. Tuning still times the others.
"""

import math

from ...runtime import GPU
from . import form
from .gemm import Gemm, is_plain
from .problem import FORWARD, WEIGHTS, Convolution
from .tiling import Tile

MAX_FLOPS, MAX_COPYING_FLOPS, MAX_BYTES = 12 * 10**6, 36 * 10**6, 768 << 10  # for each multiprocessor
MAX_NARROW_FLOPS = 10**7
MAX_NARROW_PLANE = 49
THIN, TALL, SQUARE = Tile(128, 32), Tile(128, 64), Tile(64, 64)


def is_small(problem: Convolution, device: GPU) -> bool:
    count, most = device.multiprocessors, MAX_COPYING_FLOPS if _mostly_copies(problem) else MAX_FLOPS
    return problem.flops < most * count and problem.x.nbytes + problem.y.nbytes < MAX_BYTES * count


def _mostly_copies(problem: Convolution) -> bool:
    """A window on a contiguous image of an odd size: its copies and narrow stores take longer than any tile saves."""
    if problem.direction != FORWARD or problem.channels_last or problem.groups > 1 or problem.dtype.itemsize != 2:
        return False
    return math.prod(problem.y.shape[2:]) % 8 != 0 and math.prod(problem.w.shape[2:]) > 1


def is_narrow(problem: Convolution) -> bool:
    """Whether its sizes allow no whole packs, and it is too small to be worth a copy or a variant for its widths."""
    if problem.channels_last:
        pack, sizes = 16 // problem.dtype.itemsize, (problem.w.shape[0] // problem.groups, problem.w.shape[1])
        return problem.flops < MAX_NARROW_FLOPS and any(size % pack for size in sizes)
    plane = math.prod(problem.x.shape[2:])
    return all(is_plain(axis) for axis in problem.axes) and plane % 2 == 1 and plane <= MAX_NARROW_PLANE


def gemm_for(problem: Convolution, device: GPU) -> Gemm:
    narrow = is_narrow(problem)
    own = form.without_workspace(problem) if narrow else form.fastest(problem, device, may_pack=False)
    gemm = Gemm(problem, own.form, len(problem.axes) if own.gathered_last else 1, narrow)
    gemm.whole_taps = False  # so that one variant takes any number of channels
    return gemm


def tiles_for(gemm: Gemm) -> tuple[Tile, ...]:
    """The second is for a GPU whose registers are too few for the first."""
    if gemm.narrow or gemm.direction == WEIGHTS:
        return (SQUARE,)
    return (THIN if gemm.dense_lines <= THIN.dense else TALL, SQUARE)
