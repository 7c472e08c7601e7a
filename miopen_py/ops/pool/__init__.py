"""Max and average pooling over 1 to 3 spatial axes. The parameters mean what they do in PyTorch."""

from collections.abc import Sequence
from functools import partial

from ...descriptors import PoolingDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, Padding, PerAxis, documented_like
from . import problem


def max_pool(
    x: ArrayT,
    window: PerAxis | None = None,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    descriptor: PoolingDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The largest value in each window, or NaN if it holds one.

    Args:
        x: The data, of shape (N, C, *spatial) with 1 to 3 spatial axes.
        window: The window's length: one integer, or one for each spatial axis, like the other sizes.
        stride: The step between windows. The default is the window.
        padding: An integer, one for each axis, a (before, after) pair for each axis, "same" or "valid". The two ends
            together take at most a window, and neither takes a whole one.
        dilation: The step between a window's elements.
        ceil_mode: Whether to keep a last window that runs past the padding.
        descriptor: One whose mode is "max", in place of `window`, `stride` and `padding`.

    Returns:
        An array of shape (N, C, *windows), in the dtype and layout of `x`.

    Raises:
        ShapeError: The window, stride and padding do not fit the shapes.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
    """
    return run(
        max_pool, (x,), (window, stride, padding, dilation, ceil_mode), out, backend, stream, descriptor=descriptor
    )


@documented_like(max_pool)
def avg_pool(
    x: ArrayT,
    window: PerAxis | None = None,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    divisor_override: int | None = None,
    descriptor: PoolingDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The mean of each window, summed in float32 or wider.

    Args:
        count_include_pad: Whether the divisor counts the padding in a window.
        divisor_override: A divisor to use for every window.
        descriptor: One of an average, in place of `window`, `stride`, `padding` and `count_include_pad`.
    """
    return run(
        avg_pool,
        (x,),
        (window, stride, padding, count_include_pad, ceil_mode, divisor_override),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(max_pool)
def max_pool_backward(
    dy: ArrayT,
    x: Array,
    window: PerAxis | None = None,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    descriptor: PoolingDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `max_pool`'s x. Each window's goes to its first largest element, or to its last NaN.

    Args:
        dy: The gradient of `max_pool(x, window, ...)`.

    Returns:
        dx, which is channels-last if `x` or `dy` is.
    """
    return run(
        max_pool_backward,
        (dy, x),
        (window, stride, padding, dilation, ceil_mode),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(avg_pool)
def avg_pool_backward(
    dy: ArrayT,
    x_shape: Sequence[int],
    window: PerAxis | None = None,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    divisor_override: int | None = None,
    descriptor: PoolingDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `avg_pool`'s x.

    Args:
        dy: The gradient of `avg_pool(x, window, ...)`.
        x_shape: The shape of x.

    Returns:
        dx, in the dtype and layout of `dy`.
    """
    return run(
        avg_pool_backward,
        (dy,),
        (x_shape, window, stride, padding, count_include_pad, ceil_mode, divisor_override),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


_X, _DY = Operand("x"), Operand("dy")
_maximum, _average = (
    partial(Operation, described=problem.described_max),
    partial(Operation, described=problem.described_avg),
)

FAMILY = Family(
    __name__,
    [
        _maximum(max_pool, problem.max_pool, [_X], ["y"], shapes=problem.pooled_shapes),
        _average(avg_pool, problem.avg_pool, [_X], ["y"], shapes=problem.pooled_shapes),
        _maximum(max_pool_backward, problem.max_pool_backward, [_DY, _X], ["dx"], shapes=problem.gradient_shapes),
        _average(avg_pool_backward, problem.avg_pool_backward, [_DY], ["dx"], shapes=problem.gradient_shapes),
    ],
)
