"""Pooling problems."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...descriptors.tensor import TensorDescriptor, in_layout, is_channels_last
from ...dtypes import FLOATS, DType
from ...errors import ShapeError
from ...layouts import Ints, integer, integers, per_axis
from ..problem import DRIVER_SUFFIXES, Problem, require_dtype, require_like


class Axis(NamedTuple):
    length: int  # of x
    windows: int  # the length of y
    window: int
    stride: int
    padding: int
    dilation: int

    @property
    def extent(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def overhangs(self) -> bool:
        """Whether the last window runs past the padding, as `ceil_mode` allows."""
        return (self.windows - 1) * self.stride + self.extent > self.length + 2 * self.padding


UNIT_AXIS = Axis(1, 1, 1, 1, 0, 1)


@dataclass(frozen=True)
class Pool(Problem):
    x: TensorDescriptor  # dx lies the same
    y: TensorDescriptor  # and so does dy
    axes: tuple[Axis, ...]
    mode: str  # PoolingDescriptor's
    divisor: int  # 0 unless the caller chose one
    backward: bool

    @property
    def dtype(self) -> DType:
        return self.x.dtype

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
        if any(axis.overhangs for axis in self.axes):
            return "ceil_mode"
        return "divisor_override" if self.divisor else None

    def padded_axes(self, rank: int) -> tuple[Axis, ...]:
        return (UNIT_AXIS,) * (rank - len(self.axes)) + self.axes

    @property
    def flops(self) -> int:
        return self.y.size * self.taps

    @property
    def driver_command(self) -> str | None:
        if self.dtype not in (DType.float32, DType.float16) or self.beyond_miopen or self.vanishes:
            return None
        axes = self.padded_axes(2)
        x = in_layout((*self.x.shape[:2], *(axis.length for axis in axes)), self.dtype, self.folded[1] > 1)
        *depth, h, w = axes
        flags = [f"-Z {d.window} -o {d.padding} -s {d.stride} " for d in depth]
        mode = {"max": "max -M 1 -I miopenIndexUint32", "average": "avg", "average_inclusive": "avg_in"}[self.mode]
        return (
            f"MIOpenDriver pool{DRIVER_SUFFIXES[self.dtype]} --input {'x'.join(map(str, x.shape))},"
            f"{'x'.join(map(str, x.strides))} {''.join(flags)}-y {h.window} -x {w.window} -p {h.padding} "
            f"-q {w.padding} -v {h.stride} -u {w.stride} -m {mode} -F {2 if self.backward else 1} -t 1"
        )

    def magnitude(self, *largest: float) -> float:
        return 0.0 if self.mode == "max" and not self.backward else largest[0] / abs(self.divisor or self.taps)


def max_pool(
    x: TensorDescriptor, window: object, stride: object, padding: object, dilation: object, ceil_mode: object
) -> Pool:
    require_dtype("x", x, FLOATS)
    x, y, axes = _geometry(x.shape, x.dtype, is_channels_last(x), window, stride, padding, dilation, ceil_mode)
    return Pool((x,), (y,), x, y, axes, "max", 0, backward=False)


def max_pool_backward(dy: TensorDescriptor, x: TensorDescriptor, *parameters: object) -> Pool:
    require_dtype("dy", dy, FLOATS)
    require_like("x", x, x.shape, dy.dtype)
    x, y, axes = _geometry(x.shape, x.dtype, is_channels_last(x) or is_channels_last(dy), *parameters)
    require_like("dy", dy, y.shape, y.dtype)
    return Pool((y, x), (x,), x, y, axes, "max", 0, backward=True)


def avg_pool(x: TensorDescriptor, *parameters: object) -> Pool:
    require_dtype("x", x, FLOATS)
    return _average(x.shape, x, False, *parameters)


def avg_pool_backward(dy: TensorDescriptor, x_shape: object, *parameters: object) -> Pool:
    require_dtype("dy", dy, FLOATS)
    problem = _average(integers("x_shape", x_shape, least=0), dy, True, *parameters)
    require_like("dy", dy, problem.y.shape, dy.dtype)
    return problem


def _average(shape: Ints, given: TensorDescriptor, backward: bool, *parameters: object) -> Pool:
    window, stride, padding, count_include_pad, ceil_mode, divisor_override = parameters
    x, y, axes = _geometry(shape, given.dtype, is_channels_last(given), window, stride, padding, 1, ceil_mode)
    divisor = 0 if divisor_override is None else integer("divisor_override", divisor_override)
    if divisor_override is not None and not divisor:
        raise ShapeError("divisor_override must not be 0", "Pass None to divide by the size of the window.")
    mode, (source, result) = "average_inclusive" if count_include_pad else "average", (y, x) if backward else (x, y)
    return Pool((source,), (result,), x, y, axes, mode, divisor, backward)


def _geometry(
    shape: Ints, dtype: DType, channels_last: bool, *parameters: object
) -> tuple[TensorDescriptor, TensorDescriptor, tuple[Axis, ...]]:
    """x, y and the axes."""
    window, stride, padding, dilation, ceil_mode = parameters
    rank = len(shape) - 2
    if not 1 <= rank <= 3:
        raise ShapeError(f"x must have 3 to 5 axes, not {len(shape)}", "Pass it as (N, C, *spatial).")
    if 0 in shape[2:]:
        raise ShapeError(f"x has shape {shape}, which leaves nothing to pool", "Only N and C may be 0.")
    given = zip(
        shape[2:],
        per_axis("window", window, rank, least=1),
        per_axis("stride", window if stride is None else stride, rank, least=1),
        per_axis("padding", padding, rank, least=0),
        per_axis("dilation", dilation, rank, least=1),
        strict=True,
    )
    axes = tuple(_counted(Axis(length, 0, *rest), bool(ceil_mode)) for length, *rest in given)
    y_shape = (*shape[:2], *(axis.windows for axis in axes))
    return in_layout(shape, dtype, channels_last), in_layout(y_shape, dtype, channels_last), axes


def _counted(axis: Axis, ceil_mode: bool) -> Axis:
    if axis.padding > axis.extent // 2:
        raise ShapeError(
            f"padding {axis.padding} is more than half of a window that spans {axis.extent}",
            f"Pass a padding of at most {axis.extent // 2}.",
        )
    padded = axis.length + 2 * axis.padding
    windows = (padded - axis.extent + ceil_mode * (axis.stride - 1)) // axis.stride + 1
    if ceil_mode and (windows - 1) * axis.stride >= axis.length + axis.padding:
        windows -= 1  # it would start in the padding
    if windows < 1:
        raise ShapeError(
            f"a window that spans {axis.extent} does not fit an axis of x that is {padded} long with its padding",
            "Pass a smaller window, or more padding.",
        )
    return axis._replace(windows=windows)
