"""The first derivative of a linear layer."""

from collections.abc import Mapping
from typing import Any

from ...family.gradient import Gradient, Step
from ..activation import activation_backward
from ..reduce import reduce
from . import linear, linear_backward


def _uses(parameters: Mapping[str, Any]) -> dict[str, list[str]]:
    if parameters["activation"] is None:
        return {"x": ["weight"], "weight": ["x", "weight"], "bias": [], "residual": []}
    operands = ["x", "weight", "bias", "residual"]  # the activation's input is computed again
    return dict.fromkeys(operands, operands)


def _of_linear(step: Step, dy: Any) -> dict[str, Any]:
    saved, gradients = step.saved, {}
    if (activation := step.parameters["activation"]) is not None:
        dy = step.apply(activation_backward, dy, step.apply(linear, **saved), activation)
    if "weight" in step.needed:
        dx, dweight, dbias = step.apply(linear_backward, dy, saved["x"], saved["weight"])
        return {"x": dx, "weight": dweight, "bias": dbias, "residual": dy}
    if "x" in step.needed:  # a frozen weight saves half of the work, and keeps no x alive
        gradients["x"] = step.apply(linear, dy, saved["weight"].T)
    if "bias" in step.needed:
        gradients["bias"] = step.apply(reduce, dy, "sum", tuple(range(dy.ndim - 1))) if dy.ndim > 1 else dy
    return {**gradients, "residual": dy}


GRADIENTS = {linear: Gradient(_of_linear, _uses)}
