"""The first derivatives of attention."""

import math
from typing import Any

from ...dtypes import HALVES, DType, as_dtype
from ...family.gradient import Gradient, Step
from ..softmax import softmax, softmax_backward
from . import attention, attention_backward
from .problem import default_scale

OPERANDS = ["q", "k", "v", "mask"]


def _of_attention(step: Step, dy: Any) -> dict[str, Any]:
    dq, dk, dv = step.apply(attention_backward, dy, **step.saved, **step.parameters)
    is_learned = "mask" in step.needed and as_dtype(step.saved["mask"].dtype) != DType.bool
    return {"q": dq, "k": dk, "v": dv, "mask": _of_mask(step, dy) if is_learned else None}


def _of_mask(step: Step, dy: Any) -> Any:
    """It is the scores' gradient, so this does store the scores."""
    xp, (q, k, v, mask) = step.xp, (step.saved[name] for name in OPERANDS)
    shape, scale = (*q.shape[:3], k.shape[2]), step.parameters["scale"]
    wide = xp.float32 if as_dtype(q.dtype) in HALVES else q.dtype

    def products(by_query: Any, by_key: Any) -> Any:
        rows = shape[1] // max(k.shape[1], 1) * shape[2]
        groups = xp.reshape(xp.astype(by_query, wide), (*k.shape[:2], rows, by_query.shape[3]))
        return xp.reshape(xp.matmul(groups, xp.astype(by_key, wide).mT), shape)

    scores = products(q, k) * (default_scale(q.shape[3]) if scale is None else scale) + xp.astype(mask, wide)
    if step.parameters["causal"]:
        scores = scores + xp.triu(xp.full_like(scores, -math.inf), 1)
    p = xp.where(scores == -math.inf, xp.zeros_like(scores), step.apply(softmax, scores))
    total = step.apply(softmax_backward, products(dy, v), p)
    for axis, length in enumerate((1,) * (4 - mask.ndim) + tuple(mask.shape)):
        total = xp.sum(total, axis=axis, keepdims=True) if length == 1 else total
    return xp.astype(xp.reshape(total, mask.shape), mask.dtype)


GRADIENTS = {attention: Gradient(_of_attention, uses=lambda parameters: dict.fromkeys(OPERANDS, OPERANDS))}
