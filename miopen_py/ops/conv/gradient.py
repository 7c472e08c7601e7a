"""Convolution and its two gradients are each other's derivatives, so it has derivatives of every order."""

from collections.abc import Mapping
from typing import Any

from ...family import each_axis
from ...family.gradient import Gradient, Step
from ..activation import activation_backward
from . import (
    conv,
    conv1d,
    conv2d,
    conv3d,
    conv_backward_bias,
    conv_backward_data,
    conv_backward_weights,
    conv_transpose,
)


def _geometry(step: Step) -> dict[str, Any]:
    return {name: step.parameters[name] for name in ("stride", "padding", "dilation", "groups")}


def _each_for_the_other(first: str, second: str) -> dict[str, list[str]]:
    """Each factor is needed only for the other's gradient, so a frozen layer keeps no activation alive."""
    return {first: [second], second: [first]}


def _forward_uses(parameters: Mapping[str, Any]) -> dict[str, list[str]]:
    if parameters["activation"] is None:
        return {**_each_for_the_other("x", "weight"), "bias": [], "residual": []}
    operands = ["x", "weight", "bias", "residual"]  # the activation's input is computed again
    return dict.fromkeys(operands, operands)


def _of_forward(step: Step, dy: Any) -> dict[str, Any]:
    geometry, saved, gradients = _geometry(step), step.saved, {}
    if (activation := step.parameters["activation"]) is not None:
        dy = step.apply(activation_backward, dy, step.apply(conv, **saved, **geometry), activation)
    if "x" in step.needed:
        gradients["x"] = step.apply(conv_backward_data, dy, saved["weight"], step.shapes["x"], **geometry)
    if "weight" in step.needed:
        gradients["weight"] = step.apply(conv_backward_weights, dy, saved["x"], step.shapes["weight"], **geometry)
    if "bias" in step.needed:
        gradients["bias"] = step.apply(conv_backward_bias, dy)
    return {**gradients, "residual": dy}


def _of_transposed(step: Step, dy: Any) -> dict[str, Any]:
    geometry, x_shape, gradients = _geometry(step), step.shapes["x"], {}
    # With dilation, output_padding can reach the stride; dy then has room for windows that x has no element for.
    extras, strides = (each_axis(step.parameters[name], len(x_shape) - 2) for name in ("output_padding", "stride"))
    surplus = [extra // stride for extra, stride in zip(extras, strides, strict=True)]
    if "x" in step.needed:
        gradients["x"] = step.apply(conv, dy, step.saved["weight"], **geometry)[(..., *map(slice, x_shape[2:]))]
    if "weight" in step.needed:
        x = step.saved["x"]
        for axis, count in enumerate(surplus, 2):
            if count:
                zeros = step.xp.zeros_like(x[(slice(None),) * axis + (slice(1),)])
                x = step.xp.concat([x, *[zeros] * count], axis=axis)
        gradients["weight"] = step.apply(conv_backward_weights, x, dy, step.shapes["weight"], **geometry)
    if "bias" in step.needed:
        gradients["bias"] = step.apply(conv_backward_bias, dy)
    return gradients


def _of_backward_data(step: Step, ddx: Any) -> dict[str, Any]:
    geometry, saved, gradients = _geometry(step), step.saved, {}
    if "dy" in step.needed:
        gradients["dy"] = step.apply(conv, ddx, saved["weight"], **geometry)
    if "weight" in step.needed:
        gradients["weight"] = step.apply(conv_backward_weights, saved["dy"], ddx, step.shapes["weight"], **geometry)
    return gradients


def _of_backward_weights(step: Step, ddw: Any) -> dict[str, Any]:
    geometry, saved, gradients = _geometry(step), step.saved, {}
    if "dy" in step.needed:
        gradients["dy"] = step.apply(conv, saved["x"], ddw, **geometry)
    if "x" in step.needed:
        gradients["x"] = step.apply(conv_backward_data, saved["dy"], ddw, step.shapes["x"], **geometry)
    return gradients


def _of_backward_bias(step: Step, ddb: Any) -> dict[str, Any]:
    shape = step.shapes["dy"]
    return {"dy": step.xp.broadcast_to(step.xp.reshape(ddb, (shape[1], *[1] * (len(shape) - 2))), shape)}


GRADIENTS: dict[object, Gradient] = {
    **dict.fromkeys([conv, conv1d, conv2d, conv3d], Gradient(_of_forward, _forward_uses)),
    conv_transpose: Gradient(
        _of_transposed, uses=lambda parameters: {**_each_for_the_other("x", "weight"), "bias": []}
    ),
    conv_backward_data: Gradient(_of_backward_data, uses=lambda parameters: _each_for_the_other("dy", "weight")),
    conv_backward_weights: Gradient(_of_backward_weights, uses=lambda parameters: _each_for_the_other("dy", "x")),
    conv_backward_bias: Gradient(_of_backward_bias, uses=lambda parameters: {"dy": []}),
}
