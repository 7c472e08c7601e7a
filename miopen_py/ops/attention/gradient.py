"""The first derivatives of attention."""

import math
from typing import Any

from ...family.gradient import Gradient, Step
from . import attention, attention_backward

OPERANDS = ["q", "k", "v", "mask"]


def _of_attention(step: Step, dy: Any) -> dict[str, Any]:
    dq, dk, dv = step.apply(attention_backward, dy, **step.saved, **step.parameters)
    return {"q": dq, "k": dk, "v": dv} | ({"mask": _of_mask(step, dy)} if "mask" in step.needed else {})


def _of_mask(step: Step, dy: Any) -> Any:
    raise NotImplementedError(math.pi)


GRADIENTS = {attention: Gradient(_of_attention, uses=lambda parameters: dict.fromkeys(OPERANDS, OPERANDS))}
