"""Convolution problems. Every direction is told in the forward one's terms, y = x * w.

A transposed convolution is the gradient of x, so there the caller's x is our y.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ...descriptors import ConvolutionDescriptor
from ...descriptors.activation import ActivationDescriptor, as_activation
from ...descriptors.tensor import TensorDescriptor, in_layout, is_channels_last, laid_out
from ...dtypes import FLOATS, DType
from ...errors import DTypeError, ShapeError
from ...family import Problem, Runner, integer, integers, per_axis, require_dtype, require_like
from ...family.padding import padding_pairs
from ...layouts import Ints
from ..reduce.problem import Reduction
from . import shapes

FORWARD, DATA, WEIGHTS = "forward", "data", "weights"
ROLES = {FORWARD: "xwy", DATA: "ywx", WEIGHTS: "yxw"}  # of the two factors and the result
IDENTITY = ActivationDescriptor("identity")
DTYPES = (*FLOATS, DType.int8)


class Axis(NamedTuple):
    """One spatial axis: y[i] takes x[i * stride - pad + tap * dilation] for each tap below `window`."""

    x: int = 1
    window: int = 1
    y: int = 1
    stride: int = 1
    pad: int = 0  # before the first element; the padding after the last follows from y
    dilation: int = 1

    @property
    def reach(self) -> int:
        return self.dilation * (self.window - 1) + 1

    @property
    def symmetric(self) -> bool:
        """Whether equal padding on both sides gives the same result."""
        return shapes.length(self.x, self.window, self.stride, (self.pad, self.pad), self.dilation) == self.y


@dataclass(frozen=True)
class Convolution(Problem):
    direction: str
    axes: tuple[Axis, ...]
    groups: int
    channels_last: bool
    activation: ActivationDescriptor = IDENTITY

    @cached_property
    def _roles(self) -> dict[str, Any]:
        names = ROLES[self.direction]
        optional = zip(("bias", "residual"), self.inputs[2:], strict=False)
        return dict([*zip(names, (*self.inputs[:2], *self.outputs), strict=True), *optional])

    x = property(lambda self: self._roles["x"])
    w = property(lambda self: self._roles["w"])
    y = property(lambda self: self._roles["y"])
    bias = property(lambda self: self._roles.get("bias"))
    residual = property(lambda self: self._roles.get("residual"))

    @property
    def dtype(self) -> DType:
        """Of the two factors."""
        return self._roles["x" if self.direction == FORWARD else "y"].dtype

    @property
    def has_epilogue(self) -> bool:
        return bool(self.bias or self.residual or self.activation != IDENTITY)

    @property
    def has_products(self) -> bool:
        return bool(self.x.size and self.w.size and self.y.size)

    def padded_axes(self, count: int) -> tuple[Axis, ...]:
        return (*[Axis()] * (count - len(self.axes)), *self.axes)

    def padded_tensors(self, count: int) -> dict[str, TensorDescriptor]:
        """x, w and y, with the same axes of length 1 in front as `padded_axes` has."""
        ones, tensors = [1] * (count - len(self.axes)), {"x": self.x, "w": self.w, "y": self.y}
        return {
            name: in_layout((*tensor.shape[:2], *ones, *tensor.shape[2:]), tensor.dtype, self.channels_last)
            for name, tensor in tensors.items()
        }

    def with_own_operands(self, run: Runner) -> Runner:
        """Fit a runner of (first, second, bias, residual, result) to an op that has fewer operands."""
        count, absent = len(self.inputs), (0,) * (4 - len(self.inputs))
        if not absent:
            return run
        return lambda stream, *pointers: run(stream, *pointers[:count], *absent, *pointers[count:])

    @property
    def layer(self) -> Hashable:
        return self.w.shape, self.groups, self.channels_last, tuple((axis.stride, axis.dilation) for axis in self.axes)

    def precision(self, arch: str, tf32: bool) -> DType:
        """To keep small float16 gradients on gfx90a, MIOpen cuts their factors to bfloat16, as it does in PyTorch."""
        is_cut = arch == "gfx90a" and self.dtype == DType.float16 and self.direction != FORWARD
        return DType.bfloat16 if is_cut else super().precision(arch, tf32)

    @property
    def spreads_infinities(self) -> bool:
        return True

    @property
    def is_empty(self) -> bool:
        return super().is_empty or not (self.has_products or self.has_epilogue)

    @property
    def flops(self) -> int:
        return 2 * int(self.y.size) * math.prod(self.w.shape[1:])

    @property
    def tuning_key(self) -> str:
        columns = zip(Axis._fields, zip(*self.padded_axes(2), strict=True), strict=True)
        words = ["conv", self.direction, str(self.dtype), "channels_last" if self.channels_last else "contiguous"]
        words += [f"n={self.x.shape[0]} c={self.x.shape[1]} k={self.w.shape[0]} groups={self.groups}"]
        words += [f"{name}={'x'.join(map(str, values))}" for name, values in columns]
        words += [name for name in ("bias", "residual") if self._roles.get(name)]
        if self.activation != IDENTITY:
            words.append(self.activation.kind)
        return " ".join(words)


@dataclass(frozen=True)
class BiasGradient(Reduction):
    channels_last: bool

    @property
    def is_empty(self) -> bool:
        return self.x.size == 0


def forward(
    x: TensorDescriptor,
    weight: TensorDescriptor,
    bias: TensorDescriptor | None,
    residual: TensorDescriptor | None,
    stride: object,
    padding: object,
    dilation: object,
    groups: object,
    activation: object,
    rank: int | None = None,
) -> Convolution:
    if rank and x.ndim != rank + 2:
        raise ShapeError(
            f"x must have {rank + 2} axes (N, C and {rank} spatial), not {x.ndim}", "mi.conv takes any rank."
        )
    result = _result_dtype(x=x, weight=weight)
    y_shape, axes, count = _geometry(x.shape, weight.shape, stride, padding, dilation, groups)
    if bias:
        require_like("bias", bias, y_shape[1:2], result)
    if residual:
        require_like("residual", residual, y_shape, result)
    function = IDENTITY if activation is None else as_activation(activation)
    if result == DType.int32 and function.kind not in ("identity", "relu"):
        raise DTypeError(f"{function.kind} has no meaning for an int32 result", "Use relu, or no activation.")
    last = is_channels_last(x, weight)
    inputs = tuple(t and laid_out(t, last) for t in (x, weight, bias, residual))
    return Convolution(inputs, (in_layout(y_shape, result, last),), FORWARD, axes, count, last, function)


def transposed(
    x: TensorDescriptor,
    weight: TensorDescriptor,
    bias: TensorDescriptor | None,
    stride: object,
    padding: object,
    output_padding: object,
    dilation: object,
    groups: object,
) -> Convolution:
    result, rank, count = _result_dtype(x=x, weight=weight), _rank(x.shape, weight.shape), integer("groups", groups, 1)
    if x.shape[1] != weight.shape[0] or x.shape[1] % count:
        raise ShapeError(
            f"x has {x.shape[1]} channels, but weight is for {weight.shape[0]} in {count} group(s)",
            "A transposed weight is (input channels, output channels / groups, *window), and groups divides the first.",
        )
    if isinstance(padding, str) and padding.lower() == "same":
        raise ShapeError('a transposed convolution has no padding="same"', "Pass the numbers, and output_padding.")
    axes = []
    extras = per_axis("output_padding", output_padding, rank, 0)
    for (axis, after), extra in zip(_axes(x.shape, weight.shape, stride, padding, dilation), extras, strict=True):
        length = shapes.transposed_length(axis.x, axis.window, axis.stride, (axis.pad, after), axis.dilation) + extra
        if extra >= max(axis.stride, axis.dilation):
            raise ShapeError(f"output_padding {extra} must be below the stride or the dilation", "Lower it.")
        if length < 1:
            raise ShapeError(f"the result would have length {length} on a spatial axis", "Pass less padding.")
        axes.append(axis._replace(x=length, y=axis.x))
    shape = (x.shape[0], weight.shape[1] * count, *(axis.x for axis in axes))
    if bias:
        require_like("bias", bias, shape[1:2], result)
    last = is_channels_last(x, weight)
    inputs = tuple(t and laid_out(t, last) for t in (x, weight, bias))
    return Convolution(inputs, (in_layout(shape, result, last),), DATA, tuple(axes), count, last)


def backward_data(dy: TensorDescriptor, weight: TensorDescriptor, x_shape: object, **geometry: object) -> Convolution:
    result, shape = _result_dtype(dy=dy, weight=weight), integers("x_shape", x_shape, 0)
    return _gradient(DATA, dy, weight, TensorDescriptor(shape, result), *_geometry(shape, weight.shape, **geometry))


def backward_weights(
    dy: TensorDescriptor, x: TensorDescriptor, weight_shape: object, **geometry: object
) -> Convolution:
    result, shape = _result_dtype(dy=dy, x=x), integers("weight_shape", weight_shape, 0)
    return _gradient(WEIGHTS, dy, x, TensorDescriptor(shape, result), *_geometry(x.shape, shape, **geometry))


def backward_bias(dy: TensorDescriptor) -> BiasGradient:
    require_dtype("dy", dy, (*DTYPES, DType.int32))
    if dy.ndim < 2:
        raise ShapeError(f"dy must have a batch axis and a channel axis, but has {dy.ndim} axes")
    last = is_channels_last(dy)
    result = TensorDescriptor(dy.shape[1:2], shapes.result_dtype(dy.dtype))
    return BiasGradient((laid_out(dy, last),), (result,), "sum", (0, *range(2, dy.ndim)), last)


def described(descriptor: ConvolutionDescriptor, transposed: bool) -> dict[str, Any]:
    if descriptor.transposed != transposed:
        raise ShapeError(
            f"descriptor has transposed={descriptor.transposed}, but this op needs {transposed}",
            "Only conv_transpose takes a transposed descriptor, and it takes no other.",
        )
    names = ["stride", "padding", "dilation", "groups", *["output_padding"] * transposed]
    return {name: getattr(descriptor, name) for name in names}


def _gradient(
    direction: str,
    dy: TensorDescriptor,
    other: TensorDescriptor,
    result: TensorDescriptor,
    y_shape: Ints,
    axes: tuple[Axis, ...],
    groups: int,
) -> Convolution:
    if dy.shape != y_shape:
        raise ShapeError(
            f"dy has shape {dy.shape}, but this convolution gives {y_shape}",
            "Pass the forward call's shapes, stride, padding, dilation and groups.",
        )
    last = is_channels_last(dy, other)
    dy, other, result = (laid_out(t, last) for t in (dy, other, result))
    return Convolution((dy, other), (result,), direction, axes, groups, last)


def _result_dtype(**factors: TensorDescriptor) -> DType:
    (name, first), (other_name, other) = factors.items()
    require_dtype(name, first, DTYPES)
    require_like(other_name, other, other.shape, first.dtype)
    return shapes.result_dtype(first.dtype)


def _rank(x: Ints, w: Ints) -> int:
    if not 3 <= len(x) <= 5:
        raise ShapeError(f"x must be (N, C) and 1 to 3 spatial axes, not {x}", "Add a batch axis if it has none.")
    if len(w) != len(x) or 0 in w[2:]:
        raise ShapeError(f"weight must be two channel axes and a window of {len(x) - 2} nonzero lengths, not {w}")
    return len(x) - 2


def _geometry(
    x: Ints, w: Ints, stride: object, padding: object, dilation: object, groups: object
) -> tuple[Ints, tuple[Axis, ...], int]:
    """The shape of y, the axes, and the number of groups."""
    _rank(x, w)
    groups = integer("groups", groups, 1)
    if x[1] != w[1] * groups:
        fits = f"groups={x[1] // w[1]}, or " if w[1] and x[1] and x[1] % w[1] == 0 else ""
        raise ShapeError(
            f"x has {x[1]} channels, but weight with groups={groups} expects {w[1] * groups}",
            _to_transpose(x, w, groups) or f"Pass {fits}a weight of shape {(w[0], x[1], *w[2:])} with groups=1.",
        )
    if w[0] % groups:
        raise ShapeError(
            f"weight's {w[0]} output channels do not divide into groups={groups}",
            _to_transpose(x, w, groups) or "Make them a multiple.",
        )
    axes = []
    for number, (axis, after) in enumerate(_axes(x, w, stride, padding, dilation), 2):
        padded = axis.x + axis.pad + after
        if axis.reach > padded:
            raise ShapeError(
                f"the window spans {axis.reach} on axis {number}, which is larger than the padded input, {padded}",
                _to_transpose(x, w, groups) or "Pass more padding, or a smaller window or dilation.",
            )
        axes.append(axis._replace(y=shapes.length(axis.x, axis.window, axis.stride, (axis.pad, after), axis.dilation)))
    return (x[0], w[0], *(axis.y for axis in axes)), tuple(axes), groups


def _to_transpose(x: Ints, w: Ints, groups: int) -> str:
    """A hint, if the weight looks like one of Flax's or TensorFlow's, whose shape is (*window, C/groups, K)."""
    rank, channels = len(w) - 2, w[-2] * groups
    if channels not in (x[1], x[-1]) or w[-1] % groups or max(w[:rank]) >= max(w[rank:]):
        return ""
    hint = f"If weight is (*window, C/groups, K), as in Flax, pass weight.transpose{(rank + 1, rank, *range(rank))}"
    if x[-1] == channels and x[1] != channels:
        hint += f"; and if x is (N, *spatial, C), pass x.transpose{(0, rank + 1, *range(1, rank + 1))}"
    return f"{hint}."


def _axes(x: Ints, w: Ints, stride: object, padding: object, dilation: object) -> list[tuple[Axis, int]]:
    """Each axis, with y not yet known, and its padding after the last element."""
    rank = len(x) - 2
    steps = zip(per_axis("stride", stride, rank, 1), per_axis("dilation", dilation, rank, 1), strict=True)
    axes = [Axis(n, window, stride=s, dilation=d) for n, window, (s, d) in zip(x[2:], w[2:], steps, strict=True)]
    pairs = padding_pairs(padding, [(axis.x, axis.reach, axis.stride) for axis in axes])
    return [(axis._replace(pad=before), after) for axis, (before, after) in zip(axes, pairs, strict=True)]
