"""Convolution: forward, transposed, and its three gradients."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...descriptors import ActivationDescriptor
from ..call import operation
from ..dispatch import run
from . import problem

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]


def _forward(name: str, axes: int | None) -> Callable[..., Any]:
    def op(
        x: Any,
        weight: Any,
        bias: Any = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        residual: Any = None,
        activation: str | ActivationDescriptor | None = None,
        out: Any = None,
        backend: str | None = None,
        stream: Any = None,
    ) -> Any:
        """activation(x * weight + bias + residual), for x (N, C, *spatial) and weight (K, C/groups, *window).

        `padding` is an integer, one for each axis, a (before, after) pair for each axis, "same" or "valid".
        int8 operands give int32. `out` may be `residual`. conv1d, conv2d and conv3d also check the rank.
        """
        return run(
            op, (x, weight, bias, residual), (stride, padding, dilation, groups, activation), out, backend, stream
        )

    op.__name__ = op.__qualname__ = name
    return operation(partial(problem.forward, axes), "x weight bias residual", "y")(op)


conv = _forward("conv", None)
conv1d = _forward("conv1d", 1)
conv2d = _forward("conv2d", 2)
conv3d = _forward("conv3d", 3)


@operation(problem.transposed, "x weight bias", "y")
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """Transposed convolution of x (N, C, *spatial) by weight (C, K/groups, *window), as in PyTorch."""
    return run(
        conv_transpose, (x, weight, bias), (stride, padding, output_padding, dilation, groups), out, backend, stream
    )


@operation(problem.backward_data, "dy weight", "dx")
def conv_backward_data(
    dy: Any,
    weight: Any,
    x_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of `conv`'s x."""
    return run(conv_backward_data, (dy, weight), (x_shape, stride, padding, dilation, groups), out, backend, stream)


@operation(problem.backward_weights, "dy x", "dw")
def conv_backward_weights(
    dy: Any,
    x: Any,
    weight_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradient of `conv`'s weight."""
    return run(conv_backward_weights, (dy, x), (weight_shape, stride, padding, dilation, groups), out, backend, stream)


@operation(problem.backward_bias, "dy", "db")
def conv_backward_bias(dy: Any, *, out: Any = None, backend: str | None = None, stream: Any = None) -> Any:
    """The gradient of `conv`'s bias: `dy` summed over every axis but the channels."""
    return run(conv_backward_bias, (dy,), (), out, backend, stream)
