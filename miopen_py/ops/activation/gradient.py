"""The first derivative of an activation."""

from typing import Any

from ...family.gradient import Gradient, Step
from . import activation, activation_backward


def _of_activation(step: Step, dy: Any) -> dict[str, Any]:
    return {"x": step.apply(activation_backward, dy, step.saved["x"], **step.parameters)}


GRADIENTS = {activation: Gradient(_of_activation, uses=lambda parameters: {"x": ["x"]})}
