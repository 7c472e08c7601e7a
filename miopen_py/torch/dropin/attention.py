"""The math path of scaled dot-product attention. A call that PyTorch gives to a fused kernel never gets here."""

# mypy: allow-subclassing-any

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ...errors import UnsupportedError
from ...ops.attention import attention
from ..arguments import is_recorded
from .dispatcher import Override
from .recording import with_gradient
from .running import Apply


class _Weights(torch.Tensor):
    """The operator's second result, which attention drops. If a program uses it, PyTorch computes it then."""

    compute: Callable[[], Any]

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        arguments, keywords = tree_map_only(_Weights, lambda weights: weights.computed, (arguments, keywords or {}))
        return function(*arguments, **keywords)

    @functools.cached_property
    def computed(self) -> Any:
        return self.compute()[1]


def _around(
    ours: Callable[..., Any],
    pytorchs: Callable[[], Any],
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    dropout: float = 0.0,
    causal: bool = False,
    dropout_mask: Any = None,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> tuple[Any, Any]:
    if dropout:
        raise UnsupportedError("our attention has no dropout")
    weights = _Weights()
    weights.compute = pytorchs
    return ours((q, k, v, mask, causal, scale, enable_gqa)), weights


def _attention(apply: Apply, q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: Any, enable_gqa: bool) -> Any:
    _require_supported(q, k, v, mask, causal, enable_gqa)
    shape = (*q.shape[:-1], v.shape[-1])
    q, k, v, mask = (tensor if tensor is None else _with_four_axes(tensor, shape) for tensor in (q, k, v, mask))
    if is_recorded(q, k, v):  # the math path keeps copies, so a program may change these before the backward pass
        q, k, v, mask = (tensor if tensor is None else _copy(tensor) for tensor in (q, k, v, mask))
    q, k, v = (tensor if tensor.stride(3) == 1 else tensor.contiguous() for tensor in (q, k, v))  # the copy pays
    if k.shape[0] == v.shape[0] == 1 != q.shape[0]:
        k, v = (tensor.expand(q.shape[0], -1, -1, -1) for tensor in (k, v))
    y = with_gradient(apply, attention, q, k, v, mask, causal=causal, scale=scale)
    return y if len(shape) == 4 else torch.ops.aten._unsafe_view(y, shape)  # a view could not be detached in place


def _require_supported(q: Any, k: Any, v: Any, mask: Any, causal: bool, enable_gqa: bool) -> None:
    others = [k, v] if mask is None else [k, v, mask]
    if not q.ndim == k.ndim == v.ndim >= 2 + enable_gqa or any(t.ndim > q.ndim or t.device != q.device for t in others):
        raise UnsupportedError("the tensors differ in their devices or in their numbers of axes")
    if q.ndim > 2 and not enable_gqa and k.shape[-3] not in (1, q.shape[-3]):
        raise UnsupportedError("the numbers of heads differ, and enable_gqa is off")
    if mask is not None and (causal or mask.dtype == torch.bool):  # attention has made a boolean mask additive by now
        raise UnsupportedError("the mask is boolean, or comes with is_causal")
    if is_recorded(mask):
        raise UnsupportedError("the mask needs a gradient")


def _with_four_axes(tensor: Any, result: tuple[int, ...]) -> Any:
    """All axes before the heads become the batch."""
    batch = tensor.shape[:-3]
    if len(result) > 4 and batch != result[:-3] and any(length != 1 for length in batch):
        raise UnsupportedError("only some of the batch's axes are broadcast")
    return tensor if tensor.ndim == 4 else tensor.reshape(batch.numel(), *(1, 1, 1, *tensor.shape)[-3:])


def _copy(tensor: Any) -> Any:
    """What was broadcast is copied only once, unless it needs a gradient."""
    if tensor.requires_grad or 0 not in tensor.stride():
        return tensor.clone(memory_format=torch.contiguous_format)
    once = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    return once.clone().expand(tensor.shape)


OVERRIDES = [Override("attention", "_scaled_dot_product_attention_math", _attention, "composite", around=_around)]
