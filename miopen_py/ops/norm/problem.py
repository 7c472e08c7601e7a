"""Norm problems. A forward op and its gradient share one function here: the gradient's operands start with dy."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...descriptors import ActivationDescriptor
from ...descriptors.activation import as_activation
from ...descriptors.tensor import TensorDescriptor, is_channels_last, packed, packed_like
from ...dtypes import FLOATS, DType, accumulator
from ...errors import ShapeError
from ...family import Problem, Runner, Tensors, integer, integers, require_dtype, require_like
from ...layouts import Ints, axis_order, is_sequence, memory_order

IDENTITY = ActivationDescriptor("identity")
EVERY_TENSOR = ("dy", "x", "weight", "bias", "out", "dweight", "dbias")  # `out` is y or dx

Operands = Mapping[str, TensorDescriptor | None]


@dataclass(frozen=True)
class Norm(Problem):
    names: tuple[str, ...]  # of its tensors, from EVERY_TENSOR
    parameter: TensorDescriptor  # what the weight and the bias are like, or would be

    @property
    def x(self) -> TensorDescriptor:
        return self.outputs[0]

    @property
    def backward(self) -> bool:
        return "dy" in self.names

    def has(self, name: str) -> bool:
        return name in self.names and self.tensors[self.names.index(name)] is not None

    @property
    def default_eps(self) -> float:
        return 2.0**-52 if self.dtype == DType.float64 else 2.0**-23

    @property
    def amplified(self) -> tuple[int, ...]:
        return (0,) if self.backward else (0, 1, 2)

    @property
    def spreads_infinities(self) -> bool:
        return True

    @property
    def is_empty(self) -> bool:
        return not self.x.size

    @property
    def flops(self) -> int:
        return (14 if self.backward else 7) * self.x.size

    def magnitude(self, *largest: float) -> float:
        return largest[0] if self.backward else max(largest[1:])

    def laid_out(self, order: Ints, parameter_order: Ints | None = None) -> Tensors:
        """Its tensors, with their axes in these orders."""
        data = packed(self.x.shape, self.dtype, order)
        parameter = packed(self.parameter.shape, self.parameter.dtype, parameter_order)
        pairs = zip(self.names, self.tensors, strict=True)
        return tuple(tensor and (data if name in ("dy", "x", "out") else parameter) for name, tensor in pairs)

    def with_own_operands(self, run: Runner, has_workspace: bool) -> Runner:
        """Fit `run(stream, *EVERY_TENSOR, workspace, eps)` to this op, which has fewer."""
        given = [*self.names, "workspace"] if has_workspace else [*self.names]
        places = [given.index(name) if name in given else -1 for name in (*EVERY_TENSOR, "workspace")]
        addresses = operator.itemgetter(*places)
        default = self.default_eps

        def fitted(stream: int, *arguments: Any) -> None:
            eps = arguments[-1]
            run(stream, *addresses((*arguments, 0)), default if eps is None else eps)

        return fitted


@dataclass(frozen=True)
class LayerNorm(Norm):
    centred: bool  # RMS norm is not

    @property
    def length(self) -> int:
        return self.parameter.size

    @property
    def rows(self) -> int:
        return self.x.size // self.length

    @cached_property
    def as_rows(self) -> Tensors:
        """Its tensors with the normalized axes innermost, and otherwise as `x` lies."""
        first = self.x.ndim - self.parameter.ndim
        order = sorted(memory_order(self.x.shape, self.x.strides), key=lambda axis: axis >= first)
        return self.laid_out(tuple(order), tuple(axis - first for axis in order[first:]))


@dataclass(frozen=True)
class GroupNorm(Norm):
    groups: int
    activation: ActivationDescriptor

    @property
    def plane(self) -> int:
        """The values in one channel of one image."""
        return math.prod(self.x.shape[2:])

    @property
    def channels_last(self) -> bool:
        return is_channels_last(self.x) and self.plane > 1

    def in_layout(self, channels_last: bool) -> Tensors:
        return self.laid_out(axis_order(self.x.ndim, channels_last))


def layer(normalized_shape: object, centred: bool = True, **operands: TensorDescriptor | None) -> LayerNorm:
    shape = integers("normalized_shape", normalized_shape if is_sequence(normalized_shape) else [normalized_shape], 0)

    def parameter_shape(x: TensorDescriptor) -> Ints:
        if not shape or x.shape[-len(shape) :] != shape:
            raise ShapeError(
                f"normalized_shape is {shape}, but x has shape {x.shape}", "Pass the lengths of one or more last axes."
            )
        return shape

    return LayerNorm(*_fields(operands, parameter_shape, has_bias=centred), centred)


def rms(**arguments: Any) -> LayerNorm:
    return layer(centred=False, **arguments)


def group(groups: object, activation: object, **operands: TensorDescriptor | None) -> GroupNorm:
    count = integer("groups", groups, 1)
    fields = _fields(operands, _channels)
    if (channels := fields[-1].size) % count:
        raise ShapeError(f"groups={count} does not divide the {channels} channels of x", "Pass a divisor of those.")
    return GroupNorm(*fields, count, IDENTITY if activation is None else as_activation(activation))


def instance(**operands: TensorDescriptor | None) -> GroupNorm:
    fields = _fields(operands, _channels)
    problem = GroupNorm(*fields, fields[-1].size, IDENTITY)
    if problem.plane == 1:
        raise ShapeError(
            f"instance norm needs more than 1 value in each channel of an image, but x has shape {problem.x.shape}",
            "Pass x as (N, C, *spatial).",
        )
    return problem


def _channels(x: TensorDescriptor) -> Ints:
    if x.ndim < 2:
        raise ShapeError(f"x must have at least 2 axes, not {x.ndim}", "Pass it as (N, C, *spatial).")
    return x.shape[1:2]


def _fields(
    operands: Operands, parameter_shape: Callable[[TensorDescriptor], Ints], has_bias: bool = True
) -> tuple[Tensors, tuple[TensorDescriptor, ...], tuple[str, ...], TensorDescriptor]:
    """Those of a Norm."""
    x, dy = operands["x"], operands.get("dy")
    assert x
    require_dtype("dy" if dy else "x", dy or x, FLOATS)
    if dy:
        require_like("x", x, dy.shape, dy.dtype)
    given = {name: tensor for name in ("weight", "bias") if (tensor := operands.get(name))}
    for name, tensor in given.items():
        require_dtype(name, tensor, list(dict.fromkeys([accumulator(x.dtype), x.dtype])))
    parameter = TensorDescriptor(parameter_shape(x), next((t.dtype for t in given.values()), accumulator(x.dtype)))
    for name, tensor in given.items():
        require_like(name, tensor, parameter.shape, parameter.dtype)
    x, gradients = packed_like(x), ("dweight", "dbias")[: 1 + has_bias] if dy else ()
    inputs = tuple(tensor and (parameter if name in given else x) for name, tensor in operands.items())
    return inputs, (x, *[parameter] * len(gradients)), (*operands, "out", *gradients), parameter
