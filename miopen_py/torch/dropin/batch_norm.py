"""Batch norm. PyTorch has an operator for each of MIOpen, cuDNN and its own kernel, and we stand in for all."""

from typing import Any

import torch

from ...errors import UnsupportedError
from ...layouts import axis_order, packed_strides
from ...ops.batch_norm import batch_norm, batch_norm_backward, batch_norm_training
from ..arguments import in_layout, is_channels_last, is_recorded, laid_out
from .dispatcher import Override
from .running import Apply


def _wide(x: Any) -> Any:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _filled(x: Any, value: float, *others: Any) -> Any:
    """For an absent weight or bias, in the dtype of the other parameters."""
    return next((tensor for tensor in others if tensor is not None), x).new_full(x.shape[1:2], value)


def _running_statistics(x: Any, mean: Any, var: Any, eps: float) -> list[Any]:
    """As training saves them."""
    return [mean.to(_wide(x), copy=True), (var.to(_wide(x)) + eps).rsqrt_()]


def _normalized(
    apply: Apply, x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> tuple[Any, ...]:
    """y, and in training the batch's mean and inverse deviation."""
    weight = _filled(x, 1, bias, mean) if weight is None else weight
    bias = _filled(x, 0, weight) if bias is None else bias
    if training:
        if torch.is_inference_mode_enabled():  # our op would change their version, and a graph may have saved them
            mean, var = (None if tensor is None else tensor.data for tensor in (mean, var))
        return tuple(apply(batch_norm_training, x, weight, bias, mean, var, momentum=momentum, eps=eps))
    return (apply(batch_norm, x, weight, bias, mean, var, eps=eps),)


def _is_channels_last(x: Any) -> bool:
    return is_channels_last(x) and (x.is_cuda or not x.is_contiguous())


def _in_training(x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, *rest: Any) -> Any:
    return torch._batch_norm_impl_index(x, weight, bias, mean, var, True, *rest)[0] if training else None


def _in_eval_mode(apply: Apply, x: Any, weight: Any, bias: Any, mean: Any, var: Any, _: bool, *rest: Any) -> Any:
    """The operators below also give statistics, which inference with no gradient can do without."""
    last = _is_channels_last(x)
    is_packed = x.stride() == packed_strides(x.shape, axis_order(x.ndim, last))  # so they would agree on y's layout
    if is_recorded(x, weight, bias, mean, var) or not is_packed or mean is None or var is None:
        return torch._batch_norm_impl_index(x, weight, bias, mean, var, False, *rest)[0]
    return laid_out(_normalized(apply, x, weight, bias, mean, var, False, *rest[:2])[0], last)


def _miopen(apply: Apply, x: Any, *arguments: Any) -> tuple[Any, ...]:
    last = _is_channels_last(x)
    y, *statistics = _normalized(apply, in_layout(x, last), *arguments)
    return laid_out(y, last), *(statistics or [x.new_empty(0, dtype=_wide(x)) for _ in range(2)])


def _cudnn(apply: Apply, x: Any, *arguments: Any) -> tuple[Any, ...]:
    return *_miopen(apply, x, *arguments), x.new_empty(0, dtype=torch.uint8)  # the last is cuDNN's reserve space


def _native(
    apply: Apply, x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> Any:
    """On a GPU, y keeps any order of axes, and inference gives statistics. The CPU's have the parameters' dtype."""
    if not x.is_cuda:
        y, *statistics = _miopen(apply, x, weight, bias, mean, var, training, momentum, eps)
        dtype = next(tensor for tensor in (weight, bias, mean, x) if tensor is not None).dtype
        return y, *(statistic.to(dtype) for statistic in statistics)
    y, *statistics = _normalized(apply, x, weight, bias, mean, var, training, momentum, eps)
    if y.stride() != x.stride() and 1 in x.shape:  # those axes' strides tell the next layer the layout
        y = torch.empty_like(x).copy_(y)
    return y, *(statistics or _running_statistics(x, mean, var, eps))


def _native_backward(
    apply: Apply,
    dy: Any,
    x: Any,
    weight: Any,
    mean: Any,
    var: Any,
    saved_mean: Any,
    saved_inv_std: Any,
    training: bool,
    eps: float,
    wanted: Any = (True, True, True),
) -> tuple[Any, ...]:
    if any(statistic is None for statistic in ((saved_mean, saved_inv_std) if training else (mean, var))):
        raise UnsupportedError("the statistics of the forward call are missing")
    if not training and any(wanted[1:]) and (saved_mean is None or not saved_mean.numel()):
        saved_mean, saved_inv_std = _running_statistics(x, mean, var, eps)
    last, scale = is_channels_last(x), _filled(x, 1, mean) if weight is None else weight
    dy, dx, others = in_layout(dy, last), None, [None, None]
    if training or any(wanted[1:]):
        statistics = saved_mean.to(_wide(x)), saved_inv_std.to(_wide(x))
        dx, *others = apply(batch_norm_backward, dy, in_layout(x, last), scale, *statistics)
    if not training and wanted[0]:  # the statistics do not depend on x, so dx is dy scaled
        zeros = torch.zeros_like(var)
        dx = apply(batch_norm, dy, scale, zeros.to(scale.dtype), zeros, var, eps=eps)
    dweight, dbias = (gradient if is_wanted else None for gradient, is_wanted in zip(others, wanted[1:], strict=True))
    return laid_out(dx, last) if wanted[0] else None, dweight, dbias


def _library_backward(apply: Apply, x: Any, dy: Any, *rest: Any) -> tuple[Any, ...]:
    """Autograd calls MIOpen's and cuDNN's only after training. cuDNN's has one more argument, its reserve space."""
    weight, mean, var, saved_mean, saved_inv_std, eps = rest[:6]
    return _native_backward(apply, dy, x, weight, mean, var, saved_mean, saved_inv_std, True, eps)


OVERRIDES = [
    Override("batch_norm", "batch_norm", _in_eval_mode, "shortcut", hand_down=_in_training),
    Override("batch_norm", "native_batch_norm", _native, "forward"),
    Override("batch_norm", "miopen_batch_norm", _miopen, "forward"),
    Override("batch_norm", "cudnn_batch_norm", _cudnn, "forward"),
    Override("batch_norm", "native_batch_norm_backward", _native_backward, "backward"),
    Override("batch_norm", "miopen_batch_norm_backward", _library_backward, "backward"),
    Override("batch_norm", "cudnn_batch_norm_backward", _library_backward, "backward"),
]
