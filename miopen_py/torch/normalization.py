"""Softmax and batch norm."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from ..errors import ShapeError, UnsupportedError
from ..ops import batch_norm as norm_ops
from ..ops import softmax as softmax_ops
from .arguments import autocasting, is_channels_last, require_floats
from .library import Run, define, empty


def _save_softmax(ctx: Any, arguments: Sequence[Any], y: Any) -> None:
    ctx.save_for_backward(y)
    ctx.axis, ctx.log = arguments[1:]


def _save_softmax_gradient(ctx: Any, arguments: Sequence[Any], dx: Any) -> None:
    ctx.save_for_backward(*arguments[:2])
    ctx.axis, ctx.log = arguments[2:]


def _softmax_second(ctx: Any, ddx: Any) -> Sequence[Any]:
    dy, y = ctx.saved_tensors

    def total(terms: Any) -> Any:
        return terms.sum(ctx.axis, keepdim=True)

    if ctx.log:  # dx = dy - exp(y) * total(dy)
        weighted = ddx * y.exp()
        return ddx - total(weighted), -weighted * total(dy)
    # dx = y * (dy - total(dy * y))
    return _softmax_gradient(ddx, y, ctx.axis, False), ddx * (dy - total(dy * y)) - dy * total(ddx * y)


# The results are contiguous, as PyTorch's are: models go on to `view` them.
_softmax = define(
    "softmax(Tensor x, int axis, bool log) -> Tensor",
    lambda run, x, axis, log: run(softmax_ops.softmax, False, x, axis, log=log),
    lambda x, axis, log: x.new_empty(x.shape),
    _save_softmax,
    lambda ctx, dy: [_softmax_gradient(dy, *ctx.saved_tensors, ctx.axis, ctx.log)],
)
_softmax_gradient: Any = define(
    "softmax_backward(Tensor dy, Tensor y, int axis, bool log) -> Tensor",
    lambda run, dy, y, axis, log: run(softmax_ops.softmax_backward, False, dy, y, axis, log=log),
    lambda dy, y, axis, log: dy.new_empty(dy.shape),
    _save_softmax_gradient,
    _softmax_second,
)


def _either_softmax(name: str, input: Any, dim: int | None, stacklevel: int, dtype: Any) -> Any:
    x = input.to(dtype) if dtype is not None and isinstance(input, torch.Tensor) else input
    require_floats(name, x)
    if dtype is None and autocasting(x, "cuda"):
        x = x.float()  # as PyTorch's own does
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        if not torch.compiler.is_compiling():
            warnings.warn(f"{name} without dim is deprecated in PyTorch; pass dim={dim}", stacklevel=stacklevel)
    return _softmax(x, dim, name == "log_softmax")


def softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    """As in `torch.nn.functional`."""
    return _either_softmax("softmax", input, dim, _stacklevel, dtype)


def log_softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    """As in `torch.nn.functional`."""
    return _either_softmax("log_softmax", input, dim, _stacklevel, dtype)


def _statistic(x: Any) -> Any:
    return x.new_empty(x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))


def _copies(scale: Any, *running: Any) -> list[Any]:
    return [scale.new_empty(0) if t is None else t.clone(memory_format=torch.contiguous_format) for t in running]


def _train(
    run: Run, x: Any, scale: Any, bias: Any, mean: Any, var: Any, momentum: float, eps: float, last: bool
) -> Any:
    """An operator with a derivative may not write its operands, so this one returns the new running statistics."""
    running = _copies(scale, mean, var)
    updated = () if mean is None else running
    results = run(norm_ops.batch_norm_training, last, x, scale, bias, *updated, momentum=momentum, eps=eps)
    return results and (*results, *running)


def _training_results(x: Any, scale: Any, bias: Any, mean: Any, var: Any, *parameters: Any) -> Any:
    return empty(x, x.shape, parameters[-1]), _statistic(x), _statistic(x), *_copies(scale, mean, var)


def _save_training(ctx: Any, arguments: Sequence[Any], results: Any) -> None:
    ctx.mark_non_differentiable(*results[1:])
    ctx.save_for_backward(*arguments[:2], *results[1:3])
    ctx.channels_last = arguments[-1]


def _save_inference(ctx: Any, arguments: Sequence[Any], y: Any) -> None:
    x, scale, _, mean, var, ctx.eps, ctx.channels_last = arguments
    ctx.save_for_backward(x if any(ctx.needs_input_grad[1:3]) else None, scale, mean, var)


def _inference_backward(ctx: Any, dy: Any) -> Sequence[Any]:
    """The statistics are constants here, so dx is dy scaled; the parameters' gradients are as in training."""
    x, scale, mean, var = ctx.saved_tensors
    dx = dscale = dbias = None
    if ctx.needs_input_grad[0]:
        dx = _inference(dy, scale, torch.zeros_like(scale), torch.zeros_like(mean), var, ctx.eps, ctx.channels_last)
    if x is not None:
        wide = torch.promote_types(x.dtype, torch.float32)
        inv_std = (var.to(wide) + ctx.eps).rsqrt()
        _, dscale, dbias = _norm_gradients(dy, x, scale, mean.to(wide), inv_std, ctx.channels_last)
    return dx, dscale, dbias


_inference = define(
    "batch_norm(Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor var, float eps, bool channels_last) -> Tensor",
    lambda run, *arguments: run(norm_ops.batch_norm, arguments[6], *arguments[:5], eps=arguments[5]),
    lambda x, *rest: empty(x, x.shape, rest[-1]),
    _save_inference,
    _inference_backward,
)
_training = define(
    "batch_norm_training(Tensor x, Tensor scale, Tensor bias, Tensor? running_mean, Tensor? running_var, "
    "float momentum, float eps, bool channels_last) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _train,
    _training_results,
    _save_training,
    lambda ctx, dy: _norm_gradients(dy, *ctx.saved_tensors, ctx.channels_last),
)
_norm_gradients: Any = define(
    "batch_norm_backward(Tensor dy, Tensor x, Tensor scale, Tensor saved_mean, Tensor saved_inv_std, "
    "bool channels_last) -> (Tensor, Tensor, Tensor)",
    lambda run, *arguments: run(norm_ops.batch_norm_backward, arguments[5], *arguments[:5]),
    lambda dy, x, scale, *rest: (
        empty(x, x.shape, rest[-1]),
        scale.new_empty(scale.shape),
        scale.new_empty(scale.shape),
    ),
)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """As in `torch.nn.functional`."""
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
    if training:
        y, _, _, *updated = _training(x, scale, bias, running_mean, running_var, momentum, eps, is_channels_last(x))
        for index, tensor in enumerate(running):
            tensor.detach().copy_(updated[index])
    else:
        y = _inference(x, scale, bias, running_mean, running_var, eps, is_channels_last(x))
    return y if x is input else y.view(input.shape)
