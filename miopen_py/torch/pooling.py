"""Max and average pooling."""

from collections.abc import Callable, Sequence
from typing import Any

from ..errors import UnsupportedError
from ..ops import pool as ops
from .arguments import PerAxis, autocasting, batched, batched_like, is_channels_last, named, per_axis, require_floats
from .library import Run, define, empty

WINDOW = "SymInt[] window, SymInt[] stride, SymInt[] padding, bool ceil_mode, bool channels_last"
MAX = f"{WINDOW}, SymInt[] dilation"
AVERAGE = f"{WINDOW}, bool count_include_pad, int? divisor_override"


def _compute(op: Callable[..., Any], run: Run, leading: Sequence[Any], geometry: Sequence[Any]) -> Any:
    window, stride, padding, ceil_mode, channels_last, *own = geometry
    keywords = {"stride": tuple(stride), "padding": tuple(padding), "ceil_mode": ceil_mode}
    if op in (ops.max_pool, ops.max_pool_backward):
        keywords["dilation"] = tuple(own[0])
    else:
        keywords["count_include_pad"], keywords["divisor_override"] = own
    return run(op, channels_last, *leading, tuple(window), **keywords)


def _result(x: Any, geometry: Sequence[Any], dilation: Sequence[Any]) -> Any:
    window, stride, padding, ceil_mode, channels_last = geometry[:5]
    spatial = []
    for n, taps, step, pad, gap in zip(x.shape[2:], window, stride, padding, dilation, strict=True):
        count = (n + 2 * pad - gap * (taps - 1) - 1 + (step - 1 if ceil_mode else 0)) // step + 1
        spatial.append(count - 1 if ceil_mode and (count - 1) * step >= n + pad else count)  # none starts in padding
    return empty(x, (*x.shape[:2], *spatial), channels_last)


def _save_max(ctx: Any, arguments: Sequence[Any], result: Any) -> None:
    ctx.save_for_backward(arguments[0])
    ctx.geometry = arguments[1:]


def _save_average(ctx: Any, arguments: Sequence[Any], result: Any) -> None:
    ctx.shape, ctx.geometry = arguments[0].shape, arguments[-7:]


_max = define(
    f"max_pool(Tensor x, {MAX}) -> Tensor",
    lambda run, x, *geometry: _compute(ops.max_pool, run, [x], geometry),
    lambda x, *geometry: _result(x, geometry, geometry[5]),
    _save_max,
    lambda ctx, dy: [_max_backward(dy, *ctx.saved_tensors, *ctx.geometry)],
)
_max_backward: Any = define(
    f"max_pool_backward(Tensor dy, Tensor x, {MAX}) -> Tensor",
    lambda run, dy, x, *geometry: _compute(ops.max_pool_backward, run, [dy, x], geometry),
    lambda dy, x, *geometry: empty(dy, x.shape, geometry[4]),
)
_average = define(
    f"avg_pool(Tensor x, {AVERAGE}) -> Tensor",
    lambda run, x, *geometry: _compute(ops.avg_pool, run, [x], geometry),
    lambda x, *geometry: _result(x, geometry, [1] * (x.ndim - 2)),
    _save_average,
    lambda ctx, dy: [_average_backward(dy, ctx.shape, *ctx.geometry)],
)
_average_backward: Any = define(
    f"avg_pool_backward(Tensor dy, SymInt[] x_shape, {AVERAGE}) -> Tensor",
    lambda run, dy, shape, *geometry: _compute(ops.avg_pool_backward, run, [dy, tuple(shape)], geometry),
    lambda dy, shape, *geometry: empty(dy, shape, geometry[4]),
    _save_average,
    lambda ctx, ddx: [_average(ddx, *ctx.geometry)],
)


def _pool(operator: Any, name: str, rank: int, input: Any, window: Any, stride: Any, padding: Any, *rest: Any) -> Any:
    require_floats(name, input)
    x = batched(name, input, rank)
    if rank == 3 and autocasting(x, "cpu"):
        x = x.float()  # as PyTorch's own do
    if stride is None or (isinstance(stride, (list, tuple)) and not stride):
        stride = window
    axes = per_axis("kernel_size", window, rank), per_axis("stride", stride, rank), per_axis("padding", padding, rank)
    return batched_like(operator(x, *axes, rest[0], is_channels_last(x), *rest[1:]), input)


def _max_function(name: str, rank: int) -> Callable[..., Any]:
    def function(
        input: Any,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """As in `torch.nn.functional`, but `return_indices` must be False."""
        if return_indices:
            raise UnsupportedError(f"{name}: our pooling keeps no indices", f"Use torch.nn.functional.{name} for them.")
        dilations = per_axis("dilation", dilation, rank)
        return _pool(_max, name, rank, input, kernel_size, stride, padding, ceil_mode, dilations)

    return named(name, function)


def _average_function(name: str, rank: int) -> Callable[..., Any]:
    def function(
        input: Any,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        """As in `torch.nn.functional`."""
        return _pool(
            _average, name, rank, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )

    return named(name, function)


def avg_pool1d(
    input: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    """As in `torch.nn.functional`."""
    return _pool(_average, "avg_pool1d", 1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


avg_pool2d = _average_function("avg_pool2d", 2)
avg_pool3d = _average_function("avg_pool3d", 3)
max_pool1d = _max_function("max_pool1d", 1)
max_pool2d = _max_function("max_pool2d", 2)
max_pool3d = _max_function("max_pool3d", 3)
