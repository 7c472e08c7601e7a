"""Convolution on our kernels."""

from collections.abc import Iterator

from ..context import Context
from ..problem import Route
from . import plain
from .problem import BiasGradient, Convolution


def routes(problem: Convolution | BiasGradient, context: Context) -> Iterator[Route]:
    device = context.device
    if isinstance(problem, BiasGradient):
        yield Route("channel_sums", lambda: plain.bias_gradient(problem, device))
        return
    yield Route("conv_plain", lambda: problem.with_own_operands(plain.convolution(problem, device)))
