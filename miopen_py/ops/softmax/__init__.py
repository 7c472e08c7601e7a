"""Softmax and log-softmax."""

from typing import Any

from ..call import operation
from ..dispatch import run
from . import problem


@operation(problem.forward, "x", "y")
def softmax(
    x: Any, axis: int = -1, *, log: bool = False, out: Any = None, backend: str | None = None, stream: Any = None
) -> Any:
    """exp(x) / sum(exp(x)) along `axis`, or its logarithm. `out` may be `x`."""
    return run(softmax, (x,), (axis, log), out, backend, stream)


@operation(problem.backward, "dy y", "dx")
def softmax_backward(
    dy: Any,
    y: Any,
    axis: int = -1,
    *,
    log: bool = False,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of x, from the gradient `dy` of `y = softmax(x, axis, log=log)`. `out` may be `dy` or `y`."""
    return run(softmax_backward, (dy, y), (axis, log), out, backend, stream)
