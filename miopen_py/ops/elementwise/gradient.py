"""The first derivatives of elementwise arithmetic."""

from collections.abc import Mapping
from typing import Any

from ...family.gradient import Gradient, Step
from ..reduce import reduce
from . import elementwise, elementwise_backward
from .problem import broadcast_axes


def _uses(parameters: Mapping[str, Any]) -> dict[str, list[str]]:
    """A sum or a difference keeps no operand alive."""
    return dict.fromkeys("ab", [] if parameters["kind"].lower() in ("add", "sub") else ["a", "b"])


def _of_elementwise(step: Step, dy: Any) -> dict[str, Any]:
    kind, gradients = step.parameters["kind"].lower(), {}
    if step.saved:
        return dict(zip("ab", step.apply(elementwise_backward, dy, **step.saved, kind=kind), strict=True))
    for name in step.needed:
        axes = broadcast_axes(step.shapes[name], dy.shape)
        total = step.xp.reshape(step.apply(reduce, dy, "sum", axes) if axes else dy, step.shapes[name])
        gradients[name] = -total if (kind, name) == ("sub", "b") else total
    return gradients


GRADIENTS = {elementwise: Gradient(_of_elementwise, _uses)}
