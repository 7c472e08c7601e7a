"""Layer, RMS, group and instance norm. PyTorch's lower operators pass on statistics, which ours do not keep.

The dispatcher leaves out trailing arguments that have their defaults, so the defaults here are its own.
"""

from functools import partial
from typing import Any

import torch

from ...errors import ShapeError
from ...ops import norm as ops
from ..arguments import copies, in_layout, is_channels_last, is_recorded
from ..norms import run_instance_norm, run_rms_norm
from .dispatcher import Override
from .recording import with_gradient
from .running import Apply


def _layer_norm(
    apply: Apply, x: Any, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn: bool = True
) -> Any:
    return with_gradient(apply, ops.layer_norm, x.contiguous(), tuple(shape), weight, bias, eps=eps)


def _rms_norm(apply: Apply, x: Any, shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    return run_rms_norm(partial(with_gradient, apply, ops.rms_norm), x, shape, weight, eps, is_channels_last(x))


def _group_norm(
    apply: Apply, x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn: bool = True
) -> Any:
    last = not x.is_cuda and is_channels_last(x)
    return with_gradient(apply, ops.group_norm, in_layout(x, last), groups, weight, bias, eps=eps, channels_last=last)


def _instance_norm(apply: Apply, x: Any, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any) -> Any:
    use_input_stats, momentum, eps, cudnn = rest
    if use_input_stats:
        op = partial(with_gradient, apply, ops.instance_norm)
        return run_instance_norm(op, x, weight, bias, mean, var, momentum, eps)
    if mean is None or var is None:
        raise ShapeError("there are no running statistics to normalize by")
    if is_recorded(x, weight, bias):
        weight, mean, var = copies(weight, mean, var)
    return torch.batch_norm(x.contiguous(), weight, bias, mean, var, False, momentum, eps, cudnn)


OVERRIDES = [
    Override("layer_norm", "layer_norm", _layer_norm, "composite"),
    Override("rms_norm", "rms_norm", _rms_norm, "composite"),
    Override("group_norm", "group_norm", _group_norm, "composite"),
    Override("instance_norm", "instance_norm", _instance_norm, "composite"),
]
