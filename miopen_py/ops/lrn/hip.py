"""Local response normalization on our kernels."""

from collections.abc import Iterator

from ...dtypes import accumulator
from ...family import Context, Route, Runner, lines
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from .problem import ResponseNorm

THREADS = 256  # as in lrn.hip


def routes(problem: ResponseNorm, context: Context) -> Iterator[Route]:
    if problem.backward:
        shares_bytes = problem.outputs[0].size * accumulator(problem.dtype).itemsize
        yield Route("lrn_backward", lambda: _backward(problem, context.device), shares_bytes)
    else:
        yield Route("lrn_forward", lambda: _launch("lrn_forward", problem, context.device))


def _backward(problem: ResponseNorm, device: GPU) -> Runner:
    share, gather = (_launch(name, problem, device) for name in ("lrn_shares", "lrn_backward"))

    def run(stream: int, dy: int, x: int, dx: int, shares: int) -> None:
        share(stream, dy, x, shares)
        gather(stream, dy, x, dx, shares)

    return run


def _launch(name: str, problem: ResponseNorm, device: GPU) -> kernels.Launch:
    count, (_, channels, inner), (before, after) = problem.outputs[0].size, problem.folded, problem.reach
    width = lines.pack_width(inner, problem.dtype)
    variant = kernels.source(__file__, "lrn.hip", T=problem.dtype, WIDTH=width)
    sizes = {"count": count, "channels": channels, "inner": inner, "before": before, "after": after}
    numbers = {"factor": problem.alpha / problem.size, "beta": problem.beta, "k": problem.k}
    return kernels.bind(device, variant, name, ceil_div(count, width * THREADS), THREADS, **sizes, **numbers)
