"""Max and average pooling over 1 to 3 spatial axes. The parameters mean what they do in PyTorch."""

from collections.abc import Sequence
from typing import Any

from ..call import operation
from ..dispatch import run
from . import problem

PerAxis = int | Sequence[int]


@operation(problem.max_pool, "x", "y")
def max_pool(
    x: Any,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The largest value in each window, or NaN if it holds one. `stride` defaults to the window."""
    parameters = (window, stride, padding, dilation, ceil_mode)
    return run(max_pool, (x,), parameters, out, backend, stream)


@operation(problem.avg_pool, "x", "y")
def avg_pool(
    x: Any,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    divisor_override: int | None = None,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The mean of each window, summed in float32 or wider. `stride` defaults to the window."""
    parameters = (window, stride, padding, count_include_pad, ceil_mode, divisor_override)
    return run(avg_pool, (x,), parameters, out, backend, stream)


@operation(problem.max_pool_backward, "dy x", "dx")
def max_pool_backward(
    dy: Any,
    x: Any,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of x. Each window's goes to its first largest element, or to its last NaN."""
    parameters = (window, stride, padding, dilation, ceil_mode)
    return run(max_pool_backward, (dy, x), parameters, out, backend, stream)


@operation(problem.avg_pool_backward, "dy", "dx")
def avg_pool_backward(
    dy: Any,
    x_shape: Sequence[int],
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    divisor_override: int | None = None,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of x, from the gradient `dy` of `avg_pool(x, window, ...)`."""
    parameters = (x_shape, window, stride, padding, count_include_pad, ceil_mode, divisor_override)
    return run(avg_pool_backward, (dy,), parameters, out, backend, stream)
