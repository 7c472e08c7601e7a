"""Convolution. It and its two gradients are each other's derivatives, so it has derivatives of every order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ..errors import ShapeError
from ..ops import conv as ops
from .arguments import PerAxis, autocasting, batched, batched_like, is_channels_last, named, per_axis, require_floats
from .library import Run, define, empty

# `padding` is the amount before each axis, and then the amount after each.
GEOMETRY = "SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, bool channels_last"


def _compute(op: Callable[..., Any], run: Run, first: Any, second: Any, third: Any, *geometry: Any) -> Any:
    stride, padding, dilation, groups, channels_last, *output_padding = geometry
    pairs = tuple(zip(padding[: len(stride)], padding[len(stride) :], strict=True))
    keywords = {"stride": tuple(stride), "padding": pairs, "dilation": tuple(dilation), "groups": groups}
    if output_padding:
        keywords["output_padding"] = tuple(output_padding[0])
    return run(op, channels_last, first, second, tuple(third) if type(third) is list else third, **keywords)


def _shrinkage(weight: Any, padding: Sequence[Any], dilation: Sequence[Any]) -> list[Any]:
    """How much shorter each axis of y is than x's, at a stride of 1."""
    rank = len(dilation)
    return [dilation[i] * (weight.shape[2 + i] - 1) - padding[i] - padding[rank + i] for i in range(rank)]


def _conv_result(x: Any, weight: Any, bias: Any, *geometry: Any) -> Any:
    stride, padding, dilation, _, channels_last = geometry
    axes = zip(x.shape[2:], _shrinkage(weight, padding, dilation), stride, strict=True)
    return empty(x, (x.shape[0], weight.shape[0], *((n - lost - 1) // s + 1 for n, lost, s in axes)), channels_last)


def _transposed_result(x: Any, weight: Any, bias: Any, *geometry: Any) -> Any:
    stride, padding, dilation, groups, channels_last, output_padding = geometry
    axes = zip(x.shape[2:], _shrinkage(weight, padding, dilation), stride, output_padding, strict=True)
    spatial = ((n - 1) * s + 1 + gained + extra for n, gained, s, extra in axes)
    return empty(x, (x.shape[0], weight.shape[1] * groups, *spatial), channels_last)


def _gradient_result(dy: Any, other: Any, shape: Sequence[Any], *geometry: Any) -> Any:
    return empty(dy, shape, geometry[-1])


def _save(ctx: Any, arguments: Sequence[Any], result: Any) -> None:
    (first, second), needs = arguments[:2], ctx.needs_input_grad
    # Each factor is needed only for the other's gradient, so a frozen layer keeps no activation alive.
    ctx.save_for_backward(first if needs[1] else None, second if needs[0] else None)
    ctx.shapes, ctx.geometry = (first.shape, second.shape), arguments[3:]


def _conv_backward(ctx: Any, dy: Any) -> Sequence[Any]:
    (x, weight), (x_shape, weight_shape), needs = ctx.saved_tensors, ctx.shapes, ctx.needs_input_grad
    return (
        _data(dy, weight, x_shape, *ctx.geometry) if needs[0] else None,
        _weights(dy, x, weight_shape, *ctx.geometry) if needs[1] else None,
        _bias(dy, ctx.geometry[4]) if needs[2] else None,
    )


def _transposed_backward(ctx: Any, dy: Any) -> Sequence[Any]:
    (x, weight), (x_shape, weight_shape), needs = ctx.saved_tensors, ctx.shapes, ctx.needs_input_grad
    *geometry, output_padding = ctx.geometry
    # With dilation, output_padding can reach the stride; dy then has room for windows that x has no element for.
    surplus = [extra // stride for extra, stride in zip(output_padding, geometry[0], strict=True)]
    ends = [end for count in reversed(surplus) for end in (0, count)]
    dx = dw = None
    if needs[0]:
        dx = _conv(dy, weight, None, *geometry)[(..., *map(slice, x_shape[2:]))]
    if needs[1]:
        dw = _weights(torch.nn.functional.pad(x, ends) if any(surplus) else x, dy, weight_shape, *geometry)
    return dx, dw, _bias(dy, geometry[4]) if needs[2] else None


def _data_backward(ctx: Any, ddx: Any) -> Sequence[Any]:
    (dy, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
    return (
        _conv(ddx, weight, None, *ctx.geometry) if needs[0] else None,
        _weights(dy, ddx, ctx.shapes[1], *ctx.geometry) if needs[1] else None,
    )


def _weights_backward(ctx: Any, ddw: Any) -> Sequence[Any]:
    (dy, x), needs = ctx.saved_tensors, ctx.needs_input_grad
    return (
        _conv(x, ddw, None, *ctx.geometry) if needs[0] else None,
        _data(dy, ddw, ctx.shapes[1], *ctx.geometry) if needs[1] else None,
    )


def _save_shape(ctx: Any, arguments: Sequence[Any], result: Any) -> None:
    ctx.shape = arguments[0].shape


def _bias_backward(ctx: Any, ddb: Any) -> Sequence[Any]:
    return (ddb.reshape(-1, *[1] * (len(ctx.shape) - 2)).expand(ctx.shape),)


_conv = define(
    f"conv(Tensor x, Tensor weight, Tensor? bias, {GEOMETRY}) -> Tensor",
    partial(_compute, ops.conv),
    _conv_result,
    _save,
    _conv_backward,
)
_transposed = define(
    f"conv_transpose(Tensor x, Tensor weight, Tensor? bias, {GEOMETRY}, SymInt[] output_padding) -> Tensor",
    partial(_compute, ops.conv_transpose),
    _transposed_result,
    _save,
    _transposed_backward,
)
_data = define(
    f"conv_backward_data(Tensor dy, Tensor weight, SymInt[] x_shape, {GEOMETRY}) -> Tensor",
    partial(_compute, ops.conv_backward_data),
    _gradient_result,
    _save,
    _data_backward,
)
_weights = define(
    f"conv_backward_weights(Tensor dy, Tensor x, SymInt[] weight_shape, {GEOMETRY}) -> Tensor",
    partial(_compute, ops.conv_backward_weights),
    _gradient_result,
    _save,
    _weights_backward,
)
_bias = define(
    "conv_backward_bias(Tensor dy, bool channels_last) -> Tensor",
    lambda run, dy, channels_last: run(ops.conv_backward_bias, channels_last, dy),
    lambda dy, channels_last: dy.new_empty(dy.shape[1]),
    _save_shape,
    _bias_backward,
)


def _operands(name: str, rank: int, input: Any, weight: Any, bias: Any) -> list[Any]:
    require_floats(name, input, weight, bias)
    if weight is None or weight.ndim != rank + 2:
        raise ShapeError(f"{name}: weight must be a tensor with {rank + 2} axes")
    return [
        t.to(torch.get_autocast_dtype(t.device.type)) if t is not None and autocasting(t, "cpu", "cuda") else t
        for t in (batched(name, input, rank), weight, bias)
    ]


def _padding(padding: PerAxis | str, weight: Any, stride: list[Any], dilation: list[Any]) -> list[Any]:
    if not isinstance(padding, str):
        return per_axis("padding", padding, len(stride)) * 2
    if padding == "valid":
        return [0, 0] * len(stride)
    if padding != "same" or any(step != 1 for step in stride):
        raise ShapeError(f'padding must be numbers, "valid", or "same" at a stride of 1; not {padding!r} at {stride}')
    totals = _shrinkage(weight, [0, 0] * len(stride), dilation)
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _conv_function(name: str, rank: int) -> Callable[..., Any]:
    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Any:
        """As in `torch.nn.functional`, with derivatives of every order."""
        x, weight, bias = _operands(name, rank, input, weight, bias)
        strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
        pads, last = _padding(padding, weight, strides, dilations), is_channels_last(x) or is_channels_last(weight)
        return batched_like(_conv(x, weight, bias, strides, pads, dilations, groups, last), input)

    return named(name, function)


def _transposed_function(name: str, rank: int) -> Callable[..., Any]:
    def function(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
    ) -> Any:
        """As in `torch.nn.functional`, with derivatives of every order."""
        x, weight, bias = _operands(name, rank, input, weight, bias)
        if isinstance(padding, str):
            raise ShapeError(f"{name}: padding must be numbers, not {padding!r}")
        strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
        pads, extras = per_axis("padding", padding, rank) * 2, per_axis("output_padding", output_padding, rank)
        last = is_channels_last(x) or is_channels_last(weight)
        return batched_like(_transposed(x, weight, bias, strides, pads, dilations, groups, last, extras), input)

    return named(name, function)


conv1d = _conv_function("conv1d", 1)
conv2d = _conv_function("conv2d", 2)
conv3d = _conv_function("conv3d", 3)
conv_transpose1d = _transposed_function("conv_transpose1d", 1)
conv_transpose2d = _transposed_function("conv_transpose2d", 2)
conv_transpose3d = _transposed_function("conv_transpose3d", 3)
