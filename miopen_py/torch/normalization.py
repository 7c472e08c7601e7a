"""Softmax and batch norm, under `torch.nn.functional`'s signatures."""

import warnings
from typing import Any

import torch
from torch import Tensor

from ..errors import ShapeError, UnsupportedError
from ..ops import batch_norm as norm_ops
from ..ops import softmax as softmax_ops
from .arguments import autocasting, is_channels_last, require_floats
from .library import operator_for

_softmax = operator_for(softmax_ops.softmax)
_inference, _training = operator_for(norm_ops.batch_norm), operator_for(norm_ops.batch_norm_training)


def _either_softmax(name: str, input: Any, dim: int | None, stacklevel: int, dtype: Any) -> Any:
    x = input.to(dtype) if dtype is not None and isinstance(input, torch.Tensor) else input
    require_floats(name, x)
    if dtype is None and autocasting(x, "cuda"):
        x = x.float()  # as PyTorch's own does
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        if not torch.compiler.is_compiling():
            warnings.warn(f"{name} without dim is deprecated in PyTorch; pass dim={dim}", stacklevel=stacklevel)
    return _softmax(x, dim, log=name == "log_softmax")


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.nn.functional.softmax`, with derivatives of every order.

    Args:
        input: A tensor of any rank.
        dim: The axis to sum over. To leave it out is deprecated, as in PyTorch.
        _stacklevel: For that warning.
        dtype: A type to cast `input` to first.

    Returns:
        A contiguous tensor, as in PyTorch: models go on to `view` it.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    return _either_softmax("softmax", input, dim, _stacklevel, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.nn.functional.log_softmax`, with derivatives of every order.

    Args:
        input: A tensor of any rank.
        dim: The axis to sum over. To leave it out is deprecated, as in PyTorch.
        _stacklevel: For that warning.
        dtype: A type to cast `input` to first.

    Returns:
        A contiguous tensor.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    return _either_softmax("log_softmax", input, dim, _stacklevel, dtype)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.batch_norm`, with first derivatives.

    Args:
        input: Of shape (N, C, *spatial).
        running_mean: Of shape (C,), like the other parameters. Training updates it in place, and can do without it.
        running_var: Given with `running_mean`.
        weight: A factor for each channel.
        bias: An offset for each channel.
        training: Whether to normalize by the batch's own statistics.
        momentum: The share of the way that the running statistics move towards the batch's.
        eps: Added to the variance.

    Returns:
        A tensor like `input`.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: A tensor is not of a real floating type.
    """
    require_floats("batch_norm", input, running_mean, running_var, weight, bias)
    running = [tensor for tensor in (running_mean, running_var) if tensor is not None]
    if input.ndim < 2:
        if not input.numel():  # PyTorch lets this through
            return input.clone()
        raise ShapeError(f"batch_norm: input must have a batch axis and a channel axis, but has {input.ndim} axes")
    if len(running) == 1 or not (running or training):
        raise ShapeError("batch_norm: pass both running_mean and running_var; only training can do without them")
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in running):
        raise UnsupportedError("batch_norm: the running statistics have no gradient", "Detach them.")
    like = [*(tensor for tensor in (weight, bias) if tensor is not None), *running, input][0]
    scale = like.new_ones(input.shape[1]) if weight is None else weight
    bias = like.new_zeros(input.shape[1]) if bias is None else bias
    x = input if input.ndim <= 5 else input.flatten(2)
    operands, last = (x, scale, bias, running_mean, running_var), is_channels_last(x)
    if training:
        y = _training(*operands, momentum=momentum, eps=eps, channels_last=last)[0]
    else:
        y = _inference(*operands, eps=eps, channels_last=last)
    return y if x is input else y.view(input.shape)
