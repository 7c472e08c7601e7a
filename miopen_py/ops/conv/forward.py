"""The public functions of forward convolution."""

from ...descriptors import ActivationDescriptor, ConvolutionDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Padding, PerAxis, documented_like


def conv(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    residual: Array = None,
    activation: str | ActivationDescriptor | None = None,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """activation(x * weight + bias + residual), where * convolves over 1 to 3 spatial axes.

    Args:
        x: The data, of shape (N, C, *spatial).
        weight: The filters, of shape (K, C/groups, *window). Keep them in the layout of `x`, or they may be copied on
            each call.
        bias: A value to add for each of the K channels.
        stride: The step between windows: one integer, or one for each spatial axis.
        padding: An integer, one for each axis, a (before, after) pair for each axis, "same" or "valid".
        dilation: The step between a window's elements.
        groups: Into how many separate groups the channels are split.
        residual: An array to add, of the result's shape.
        activation: A function to apply last, as for `mi.activation`.
        descriptor: In place of `stride`, `padding`, `dilation` and `groups`.

    Returns:
        An array with K channels, in the layout and dtype of `x`. int8 operands give int32, which is then the dtype of
        `bias` and `residual`.

    Raises:
        ShapeError: The shapes, groups and window do not make a convolution.
        DTypeError: An array is not of a float type or int8, or the dtypes do not go together.
    """
    return run(
        conv,
        (x, weight, bias, residual),
        (stride, padding, dilation, groups, activation),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(conv)
def conv1d(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    residual: Array = None,
    activation: str | ActivationDescriptor | None = None,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """`conv` over one spatial axis.

    Args:
        x: The data, of shape (N, C, L).
        weight: The filters, of shape (K, C/groups, S). Keep them in the layout of `x`, or they may be copied on each
            call.
    """
    return run(
        conv1d,
        (x, weight, bias, residual),
        (stride, padding, dilation, groups, activation),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(conv)
def conv2d(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    residual: Array = None,
    activation: str | ActivationDescriptor | None = None,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """`conv` over two spatial axes.

    Args:
        x: The data, of shape (N, C, H, W).
        weight: The filters, of shape (K, C/groups, R, S). Keep them in the layout of `x`, or they may be copied on each
            call.
    """
    return run(
        conv2d,
        (x, weight, bias, residual),
        (stride, padding, dilation, groups, activation),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )


@documented_like(conv)
def conv3d(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    residual: Array = None,
    activation: str | ActivationDescriptor | None = None,
    descriptor: ConvolutionDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """`conv` over three spatial axes.

    Args:
        x: The data, of shape (N, C, D, H, W).
        weight: The filters, of shape (K, C/groups, T, R, S). Keep them in the layout of `x`, or they may be copied on
            each call.
    """
    return run(
        conv3d,
        (x, weight, bias, residual),
        (stride, padding, dilation, groups, activation),
        out,
        backend,
        stream,
        descriptor=descriptor,
    )
