"""Convolution: forward, transposed, and its three gradients."""

from collections.abc import Sequence
from functools import partial

from ...descriptors import ConvolutionDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, Padding, PerAxis, documented_like
from . import problem, shapes
from .forward import conv as conv
from .forward import conv1d as conv1d
from .forward import conv2d as conv2d
from .forward import conv3d as conv3d


@documented_like(conv)
def conv_transpose(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """Transposed convolution over 1 to 3 spatial axes, as in PyTorch.

    Args:
        weight: The filters, of shape (C, K/groups, *window).
        stride: The step in the result between neighbours in `x`: one integer, or one for each spatial axis.
        padding: Taken off the ends of the result: an integer, one for each axis, a (before, after) pair for each axis,
            or "valid".
        output_padding: Added to the end of each axis; below the stride or the dilation.
        descriptor: One with `transposed=True`, in place of all these parameters.

    Returns:
        An array with K channels, in the layout and dtype of `x`. int8 operands give int32.
    """
    return run(
        conv_transpose,
        (x, weight, bias),
        (stride, padding, output_padding, dilation, groups),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(conv)
def conv_backward_data(
    dy: ArrayT,
    weight: Array,
    x_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `conv`'s x.

    Args:
        dy: The gradient of `conv(x, weight, ...)`.
        x_shape: The shape of x.

    Returns:
        dx, in the layout and dtype of `dy`. int8 operands give int32.
    """
    return run(
        conv_backward_data,
        (dy, weight),
        (x_shape, stride, padding, dilation, groups),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(conv)
def conv_backward_weights(
    dy: ArrayT,
    x: Array,
    weight_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `conv`'s weight.

    Args:
        dy: The gradient of `conv(x, weight, ...)`.
        weight_shape: The shape of the weight.

    Returns:
        dw, in the layout and dtype of `dy`. int8 operands give int32.
    """
    return run(
        conv_backward_weights,
        (dy, x),
        (weight_shape, stride, padding, dilation, groups),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


def conv_backward_bias(
    dy: ArrayT, *, out: Array = None, backend: Backend | None = None, stream: object = None
) -> ArrayT:
    """The gradient of `conv`'s bias: `dy` summed over every axis but the channels.

    Args:
        dy: The gradient of `conv(x, weight, bias, ...)`.

    Returns:
        db, of shape (K,), in the dtype of `dy`. Integers give int32.

    Raises:
        ShapeError: `dy` has fewer than 2 axes.
        DTypeError: `dy` is not of a float type, int8 or int32.
    """
    return run(conv_backward_bias, (dy,), (), out, backend, stream)


_X, _WEIGHT, _DY, _BIAS = Operand("x"), Operand("weight"), Operand("dy"), Operand("bias", optional=True)
_FORWARD = [_X, _WEIGHT, _BIAS, Operand("residual", optional=True, may_be_out=True)]
_convolution = partial(Operation, described=partial(problem.described, transposed=False))
_transposed = partial(Operation, described=partial(problem.described, transposed=True))

FAMILY = Family(
    __name__,
    [
        _convolution(conv, problem.forward, _FORWARD, ["y"], shapes=shapes.forward),
        _convolution(conv1d, partial(problem.forward, rank=1), _FORWARD, ["y"], shapes=shapes.forward),
        _convolution(conv2d, partial(problem.forward, rank=2), _FORWARD, ["y"], shapes=shapes.forward),
        _convolution(conv3d, partial(problem.forward, rank=3), _FORWARD, ["y"], shapes=shapes.forward),
        _transposed(conv_transpose, problem.transposed, [_X, _WEIGHT, _BIAS], ["y"], shapes=shapes.transposed),
        _convolution(conv_backward_data, problem.backward_data, [_DY, _WEIGHT], ["dx"], shapes=shapes.backward_data),
        _convolution(
            conv_backward_weights, problem.backward_weights, [_DY, _X], ["dw"], shapes=shapes.backward_weights
        ),
        Operation(conv_backward_bias, problem.backward_bias, [_DY], ["db"], shapes=shapes.backward_bias),
    ],
)
