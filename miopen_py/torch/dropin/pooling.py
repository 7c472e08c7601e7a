"""Max and average pooling. PyTorch's lower operators for the maximum pass on indices, which ours do not keep."""

from functools import partial
from typing import Any

import torch

from ...errors import ShapeError
from ...ops.pool import avg_pool, avg_pool_backward, max_pool
from ..arguments import batched, batched_like, in_layout, is_channels_last, laid_out
from .dispatcher import Override
from .recording import with_gradient
from .running import Apply


def _maximum(
    rank: int,
    apply: Apply,
    input: Any,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    x, last = batched("max_pool", input, rank), input.ndim == rank + 2 and is_channels_last(input)
    parameters = {"stride": stride or window, "padding": padding, "dilation": dilation, "ceil_mode": ceil_mode}
    y = with_gradient(apply, max_pool, in_layout(x, last), window, **parameters, channels_last=last)
    return batched_like(y, input)


def _maximum_1d(
    apply: Apply,
    x: Any,
    window: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> Any:
    """As in PyTorch, it is a 2-D one, and so keeps a transposed layout; but not on the CPU with no gradient."""
    if x.ndim not in (2, 3):
        raise ShapeError(f"max_pool: input must have 2 or 3 axes, not {x.ndim}")
    x = x if x.is_cuda or (x.requires_grad and torch.is_grad_enabled()) else x.contiguous()
    sizes = (1, *window), (1, *(stride or window)), (0, *padding), (1, *dilation)
    return _maximum(2, apply, x.unsqueeze(-2), *sizes, ceil_mode).squeeze(-2)


def _average_parameters(window: Any, stride: Any = (), *rest: Any) -> dict[str, Any]:
    """The dispatcher leaves out trailing arguments that have their defaults, which are also those of our op."""
    names = "padding", "ceil_mode", "count_include_pad", "divisor_override"
    return {"window": window, "stride": stride or window, **dict(zip(names, rest, strict=False))}


def _average_is_channels_last(rank: int, input: Any) -> bool:
    return rank == 2 and input.ndim == 4 and is_channels_last(input)


def _average(rank: int, apply: Apply, input: Any, *rest: Any) -> Any:
    last = _average_is_channels_last(rank, input)
    y = apply(avg_pool, in_layout(batched("avg_pool", input, rank), last), **_average_parameters(*rest))
    return batched_like(laid_out(y, last), input)


def _average_backward(rank: int, apply: Apply, dy: Any, input: Any, *rest: Any) -> Any:
    last, shape = _average_is_channels_last(rank, input), batched("avg_pool", input, rank).shape
    dx = apply(avg_pool_backward, in_layout(batched("avg_pool", dy, rank), last), shape, **_average_parameters(*rest))
    return batched_like(laid_out(dx, last), input)


OVERRIDES = [
    Override("max_pool", "max_pool1d", _maximum_1d, "composite"),
    *(Override("max_pool", f"max_pool{rank}d", partial(_maximum, rank), "composite") for rank in (2, 3)),
    *(Override("avg_pool", f"avg_pool{rank}d", partial(_average, rank), "forward") for rank in (2, 3)),
    *(Override("avg_pool", f"avg_pool{n}d_backward", partial(_average_backward, n), "backward") for n in (2, 3)),
]
