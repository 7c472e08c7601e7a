"""Unfolds a contiguous x into a matrix with a row for each window. The convolution is then a plain matrix product."""

import math

from ...layouts import ceil_div, round_up
from ...runtime import GPU, kernels
from ...runtime.kernels import divisor
from .problem import Convolution

THREADS, ROWS = 256, 4
ACROSS, DOWN = 4, 8  # as in unfold.hip


def nbytes(problem: Convolution) -> int:
    return round_up(math.prod(_shape(problem)) * problem.dtype.itemsize, 256)


def launch(problem: Convolution, device: GPU) -> kernels.Launch:
    """`unfold(stream, x, matrix)`, where each is under 2 GiB."""
    rows, columns = _shape(problem)
    width, bands = math.gcd(16 // problem.dtype.itemsize, columns), ceil_div(rows, ROWS * DOWN)
    axes = [(a.x, a.stride, a.pad, a.dilation, divisor(a.y), divisor(a.window)) for a in problem.axes]
    return kernels.bind(
        device,
        kernels.source(__file__, "unfold.hip", T=problem.dtype, RANK=len(axes), WIDTH=width, ROWS=ROWS),
        "conv_unfold",
        ceil_div(bands * DOWN * round_up(columns // width, ACROSS), THREADS),
        THREADS,
        axes=(axes * 3)[:3],
        bands=divisor(bands),
        rows=rows,
        columns=columns,
        image=math.prod(problem.x.shape[1:]),
    )


def _shape(problem: Convolution) -> tuple[int, int]:
    return problem.y.size // problem.y.shape[1], problem.groups * math.prod(problem.w.shape[1:])
