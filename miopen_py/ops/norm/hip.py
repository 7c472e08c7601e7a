"""The norms on our kernels."""

from collections.abc import Iterator

from ...family import Context, Route
from . import groups, rows, whole_groups
from .problem import GroupNorm, LayerNorm


def routes(problem: LayerNorm | GroupNorm, context: Context) -> Iterator[Route]:
    if isinstance(problem, LayerNorm):
        yield rows.route(problem, context.device)
    else:
        yield from whole_groups.routes(problem, context.device)
        yield groups.route(problem, context.device)
