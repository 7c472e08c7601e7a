"""The first derivative of the CTC loss."""

from typing import Any

from ...family.gradient import Gradient, Step
from . import ctc_loss, ctc_loss_backward


def _of_loss(step: Step, dy: Any) -> dict[str, Any]:
    return {"log_probs": step.apply(ctc_loss_backward, dy, step.saved["log_probs"], **step.parameters)}


GRADIENTS = {ctc_loss: Gradient(_of_loss, uses=lambda parameters: {"log_probs": ["log_probs"]})}
