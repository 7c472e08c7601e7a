"""Layer, RMS, group and instance norm, under `torch.nn.functional`'s signatures."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import ShapeError
from ..ops import norm as ops
from .arguments import autocasting, is_channels_last, require_floats
from .library import operator_for
from .normalization import batch_norm

_layer, _rms = operator_for(ops.layer_norm), operator_for(ops.rms_norm)
_group, _instance = operator_for(ops.group_norm), operator_for(ops.instance_norm)

_WIDENED_BY_AUTOCAST = {  # on a GPU. It depends on PyTorch's version.
    name: getattr(torch.ops.aten, name).default.has_kernel_for_dispatch_key(torch.DispatchKey.AutocastCUDA)
    for name in ("layer_norm", "rms_norm", "group_norm")
}


def _operands(name: str, input: Any, *parameters: Any) -> list[Any]:
    """In float32 where PyTorch's autocast would make them so."""
    require_floats(name, input, *parameters)
    is_cast = autocasting(input, "cuda") and _WIDENED_BY_AUTOCAST[name]
    return [tensor.float() if is_cast and tensor is not None else tensor for tensor in (input, *parameters)]


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`, whose kernels serve for any derivative past the first.

    Args:
        input: A tensor of any rank.
        normalized_shape: The lengths of its last axes, over which it is normalized.
        weight: A factor of that shape.
        bias: An offset of that shape.
        eps: Added to the variance.

    Returns:
        A contiguous tensor.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    x, weight, bias = _operands("layer_norm", input, weight, bias)
    return _layer(x, normalized_shape, weight, bias, eps=eps)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """As `torch.nn.functional.rms_norm`, whose kernels serve for any derivative past the first.

    Args:
        input: A tensor of any rank.
        normalized_shape: The lengths of its last axes, over which it is normalized.
        weight: A factor of that shape.
        eps: Added to the mean square.

    Returns:
        A contiguous tensor.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    x, weight = _operands("rms_norm", input, weight)
    return _rms(x, normalized_shape, weight, eps=eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """As `torch.nn.functional.group_norm`, whose kernels serve for any derivative past the first.

    Args:
        input: Of shape (N, C, *spatial).
        num_groups: It must divide C.
        weight: A factor for each channel.
        bias: An offset for each channel.
        eps: Added to the variance.

    Returns:
        A tensor like `input`, which is channels-last if that is.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    x, weight, bias = _operands("group_norm", input, weight, bias)
    return _group(x, num_groups, weight, bias, eps=eps, channels_last=is_channels_last(x))


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.instance_norm`, whose kernels serve for any derivative past the first.

    Args:
        input: Of shape (N, C, *spatial).
        running_mean: Of shape (C,), like the other parameters. PyTorch's own ops update it in place.
        running_var: Given with `running_mean`.
        weight: A factor for each channel.
        bias: An offset for each channel.
        use_input_stats: Whether to normalize by each image's own statistics, and not by the running ones.
        momentum: The share of the way that the running statistics move towards the batch's.
        eps: Added to the variance.

    Returns:
        A contiguous tensor.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    require_floats("instance_norm", input, running_mean, running_var, weight, bias)
    if not use_input_stats:
        return batch_norm(input.contiguous(), running_mean, running_var, weight, bias, eps=eps)
    return with_running_statistics(_instance, input, running_mean, running_var, weight, bias, momentum, eps)


def with_running_statistics(
    op: Callable[..., Any],
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    momentum: float,
    eps: float,
) -> Any:
    """Call `op`, an instance norm, and move any running statistics towards the mean of the images' own."""
    if running_mean is None and running_var is None:
        return op(input, weight, bias, eps=eps)
    if any(tensor is None or tensor.shape != input.shape[1:2] for tensor in (running_mean, running_var)):
        raise ShapeError("instance_norm: pass running_mean and running_var together, with a value for each channel")
    y = op(input, weight, bias, eps=eps)
    if input.numel():
        wide = input.detach().flatten(2).to(torch.promote_types(input.dtype, torch.float32))
        pairs: Any = zip((running_var, running_mean), torch.var_mean(wide, 2), strict=True)
        for running, of_images in pairs:
            running.detach().lerp_(of_images.mean(0).to(running.dtype), momentum)
    return y
