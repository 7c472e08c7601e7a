"""Pooling problems."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...descriptors import PoolingDescriptor
from ...descriptors.tensor import TensorDescriptor, in_layout, is_channels_last
from ...dtypes import FLOATS, DType
from ...errors import ShapeError
from ...family import Problem, Shaped, each_axis, flag, integer, integers, per_axis, require_dtype, require_like
from ...family.padding import padding_pairs
from ...layouts import Ints


class Axis(NamedTuple):
    length: int  # of x
    windows: int  # the length of y
    window: int
    stride: int
    dilation: int
    padding: int = 0  # before the first element
    after: int = 0  # the padding after the last

    @property
    def extent(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.padding + self.length + self.after

    @property
    def overhangs(self) -> bool:
        """Whether the last window runs past the padding, as `ceil_mode` allows."""
        return (self.windows - 1) * self.stride + self.extent > self.padded


UNIT_AXIS = Axis(1, 1, 1, 1, 1)


@dataclass(frozen=True)
class Pool(Problem):
    x: TensorDescriptor  # dx lies the same
    y: TensorDescriptor  # and so does dy
    axes: tuple[Axis, ...]
    mode: str  # PoolingDescriptor's
    divisor: int  # 0 unless the caller chose one
    backward: bool

    @property
    def folded(self) -> tuple[int, int]:
        """In memory order the tensors are (outer, *spatial, inner). This is (outer, inner)."""
        batch, channels = self.x.shape[:2]
        inside = is_channels_last(self.x) and math.prod(self.x.shape[2:]) * math.prod(self.y.shape[2:]) > 1
        return (batch, channels) if inside else (batch * channels, 1)

    @property
    def taps(self) -> int:
        """The most elements that one window holds."""
        return math.prod(min(axis.window, axis.length) for axis in self.axes)

    @property
    def beyond_miopen(self) -> str | None:
        """The argument that MIOpen has no way to say, if one is in effect."""
        if any(axis.extent > axis.window for axis in self.axes):
            return "dilation"
        if any(axis.padding != axis.after for axis in self.axes):
            return "unequal padding"
        if any(axis.overhangs for axis in self.axes):
            return "ceil_mode"
        return "divisor_override" if self.divisor else None

    def padded_axes(self, rank: int) -> tuple[Axis, ...]:
        return (UNIT_AXIS,) * (rank - len(self.axes)) + self.axes

    @property
    def flops(self) -> int:
        return self.y.size * self.taps

    def magnitude(self, *largest: float) -> float:
        return 0.0 if self.mode == "max" and not self.backward else largest[0] / abs(self.divisor or self.taps)


def max_pool(x: TensorDescriptor, **window: object) -> Pool:
    require_dtype("x", x, FLOATS)
    x, y, axes = _geometry(x.shape, x.dtype, is_channels_last(x), **window)
    return Pool((x,), (y,), x, y, axes, "max", 0, backward=False)


def max_pool_backward(dy: TensorDescriptor, x: TensorDescriptor, **window: object) -> Pool:
    require_dtype("dy", dy, FLOATS)
    require_like("x", x, x.shape, dy.dtype)
    x, y, axes = _geometry(x.shape, x.dtype, is_channels_last(x) or is_channels_last(dy), **window)
    require_like("dy", dy, y.shape, y.dtype)
    return Pool((y, x), (x,), x, y, axes, "max", 0, backward=True)


def avg_pool(x: TensorDescriptor, **parameters: object) -> Pool:
    require_dtype("x", x, FLOATS)
    return _average(x.shape, x, False, **parameters)


def avg_pool_backward(dy: TensorDescriptor, x_shape: object, **parameters: object) -> Pool:
    require_dtype("dy", dy, FLOATS)
    problem = _average(integers("x_shape", x_shape, least=0), dy, True, **parameters)
    require_like("dy", dy, problem.y.shape, dy.dtype)
    return problem


def described_max(descriptor: PoolingDescriptor) -> dict[str, Any]:
    return _described(descriptor, "max")


def described_avg(descriptor: PoolingDescriptor) -> dict[str, Any]:
    window = _described(descriptor, "average", "average_inclusive")
    return window | {"count_include_pad": descriptor.mode == "average_inclusive"}


def _described(descriptor: PoolingDescriptor, *modes: str) -> dict[str, Any]:
    if descriptor.mode not in modes:
        raise ShapeError(
            f"descriptor's mode is {descriptor.mode}, but this op needs {' or '.join(modes)}",
            "Pass the mode max to max_pool, and the others to avg_pool.",
        )
    return {"window": descriptor.window, "stride": descriptor.stride, "padding": descriptor.padding}


def _average(
    shape: Ints,
    given: TensorDescriptor,
    backward: bool,
    count_include_pad: object,
    divisor_override: object,
    **window: object,
) -> Pool:
    x, y, axes = _geometry(shape, given.dtype, is_channels_last(given), **window)
    divisor = 0 if divisor_override is None else integer("divisor_override", divisor_override)
    if divisor_override is not None and not divisor:
        raise ShapeError("divisor_override must not be 0", "Pass None to divide by the size of the window.")
    mode = "average_inclusive" if flag("count_include_pad", count_include_pad) else "average"
    source, result = (y, x) if backward else (x, y)
    return Pool((source,), (result,), x, y, axes, mode, divisor, backward)


def _geometry(
    shape: Ints,
    dtype: DType,
    channels_last: bool,
    window: object,
    stride: object,
    padding: object,
    ceil_mode: object,
    dilation: object = 1,
) -> tuple[TensorDescriptor, TensorDescriptor, tuple[Axis, ...]]:
    """x, y and the axes."""
    rank = len(shape) - 2
    if not 1 <= rank <= 3:
        raise ShapeError(f"x must have 3 to 5 axes, not {len(shape)}", "Pass it as (N, C, *spatial).")
    if 0 in shape[2:]:
        raise ShapeError(f"x has shape {shape}, which leaves nothing to pool", "Only N and C may be 0.")
    if window is None:
        raise ShapeError("there is no window", "Pass window, or descriptor.")
    given = zip(
        shape[2:],
        per_axis("window", window, rank, least=1),
        per_axis("stride", window if stride is None else stride, rank, least=1),
        per_axis("dilation", dilation, rank, least=1),
        strict=True,
    )
    bare = [Axis(length, 0, *rest) for length, *rest in given]
    pairs = padding_pairs(padding, [(axis.length, axis.extent, axis.stride) for axis in bare])
    axes = tuple(
        _counted(axis._replace(padding=before, after=after), flag("ceil_mode", ceil_mode))
        for axis, (before, after) in zip(bare, pairs, strict=True)
    )
    y_shape = (*shape[:2], *(axis.windows for axis in axes))
    return in_layout(shape, dtype, channels_last), in_layout(y_shape, dtype, channels_last), axes


def _counted(axis: Axis, ceil_mode: bool) -> Axis:
    if axis.padding == axis.after > axis.extent // 2:
        raise ShapeError(
            f"padding {axis.padding} is more than half of a window that spans {axis.extent}",
            f"Pass a padding of at most {axis.extent // 2}.",
        )
    if axis.padding + axis.after > axis.extent or axis.extent in (axis.padding, axis.after):
        raise ShapeError(
            f"padding {axis.padding, axis.after} is too much for a window that spans {axis.extent}",
            f"Pass at most {axis.extent} for both ends together, and less than that for each.",
        )
    if (windows := _windows(axis, ceil_mode)) < 1:
        raise ShapeError(
            f"a window that spans {axis.extent} does not fit an axis of x that is {axis.padded} long with its padding",
            "Pass a smaller window, or more padding.",
        )
    return axis._replace(windows=windows)


def _windows(axis: Axis, ceil_mode: bool) -> int:
    room = axis.padded - axis.extent
    windows = (room + (axis.stride - 1 if ceil_mode else 0)) // axis.stride + 1
    starts_in_padding = ceil_mode and (windows - 1) * axis.stride >= axis.length + axis.padding
    return windows - 1 if starts_in_padding else windows


def pooled_shapes(
    x: Shaped, window: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any = 1, **others: object
) -> list[Shaped]:
    rank = len(x.shape) - 2
    sizes = [each_axis(size, rank) for size in (window, stride or window, dilation)]
    axes = [Axis(length, 0, *rest) for length, *rest in zip(x.shape[2:], *sizes, strict=True)]
    if padding == "same":
        spatial = [(axis.length + axis.stride - 1) // axis.stride for axis in axes]
    else:
        items = each_axis(padding, rank)
        pairs = [items] if len(items) > rank else [each_axis(item, 2) for item in items]
        padded = [axis._replace(padding=pair[0], after=pair[1]) for axis, pair in zip(axes, pairs, strict=True)]
        spatial = [_windows(axis, ceil_mode) for axis in padded]
    return [Shaped((*x.shape[:2], *spatial), x.dtype)]


def gradient_shapes(dy: Shaped, x: Shaped | None = None, x_shape: Any = (), **others: object) -> list[Shaped]:
    return [Shaped(x.shape if x else x_shape, dy.dtype)]
