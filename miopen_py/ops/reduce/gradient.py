"""The first derivative of a reduction."""

from typing import Any

from ...family.gradient import Gradient, Step
from . import reduce, reduce_backward


def _of_reduce(step: Step, dy: Any) -> dict[str, Any]:
    return {"x": step.apply(reduce_backward, dy, step.saved["x"], **step.parameters)}


GRADIENTS = {reduce: Gradient(_of_reduce, uses=lambda parameters: {"x": ["x"]})}
