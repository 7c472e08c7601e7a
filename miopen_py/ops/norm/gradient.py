"""The first derivatives of the norms."""

from collections.abc import Callable
from typing import Any

from ...family.gradient import Gradient, Step
from . import (
    group_norm,
    group_norm_backward,
    instance_norm,
    instance_norm_backward,
    layer_norm,
    layer_norm_backward,
    rms_norm,
    rms_norm_backward,
)

OPERANDS = ("x", "weight", "bias")


def _by(backward: Callable[..., Any], *saved: str) -> Gradient:
    def gradients(step: Step, dy: Any) -> dict[str, Any]:
        return dict(zip(OPERANDS, step.apply(backward, dy, **step.saved, **step.parameters), strict=False))

    return Gradient(gradients, uses=lambda parameters: dict.fromkeys(OPERANDS, saved))


GRADIENTS = {
    layer_norm: _by(layer_norm_backward, "x", "weight"),
    rms_norm: _by(rms_norm_backward, "x", "weight"),
    group_norm: _by(group_norm_backward, *OPERANDS),
    instance_norm: _by(instance_norm_backward, "x", "weight"),
}
