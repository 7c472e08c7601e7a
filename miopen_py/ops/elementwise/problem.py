"""Elementwise problems. The axes of all their tensors lie in the order of y's."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ...descriptors.base import one_of
from ...descriptors.tensor import TensorDescriptor, packed, same_elements
from ...dtypes import FLOATS
from ...errors import ShapeError
from ...family import Problem, Shaped, require_dtype, require_like
from ...layouts import Ints, memory_order
from ..reduce.problem import Reduction, Run

KINDS = ("add", "sub", "mul", "div", "max", "min")
OPERATORS = {"add": 0, "sub": 0, "mul": 1, "min": 2, "max": 3}  # miopenTensorOp_t. "sub" adds -1 times b


@dataclass(frozen=True)
class Elementwise(Problem):
    kind: str
    is_strided: bool = False  # whether the caller's a or b lies otherwise than the problem's

    @property
    def backward(self) -> bool:
        return len(self.inputs) == 3

    a = property(lambda self: self.inputs[-2])
    b = property(lambda self: self.inputs[-1])
    y = property(lambda self: self.inputs[0] if self.backward else self.outputs[0])  # or dy

    def runs(self, operand: TensorDescriptor) -> list[Run]:
        """y's axes in memory order, with those along which this operand is broadcast as the reduced ones."""
        return Reduction((self.y,), (operand,), "sum", broadcast_axes(operand.shape, self.y.shape)).runs

    @property
    def positive(self) -> tuple[str, ...]:
        return ("b",) if self.kind == "div" else ()

    @property
    def amplified(self) -> tuple[int, ...]:
        return (0,) if self.backward or self.kind in ("mul", "div") else (0, 1)

    @property
    def layer(self) -> Hashable:
        """Neither operand need be a parameter."""
        return self.kind

    @property
    def is_empty(self) -> bool:
        return not self.y.size

    @property
    def flops(self) -> int:
        return int(self.y.size) * len(self.outputs)

    def magnitude(self, *largest: float) -> float:
        """Only a gradient has sums."""
        if not self.backward or self.a.size == self.b.size == self.y.size:
            return 0.0
        return largest[0] * (max(largest[1:]) if self.kind in ("mul", "div") else 1)


def forward(a: TensorDescriptor, b: TensorDescriptor, kind: object) -> Elementwise:
    shape, larger = _result_shape(a, b), max(a, b, key=_stored_elements)
    order = memory_order(shape, broadcast_strides(larger, len(shape)))
    inputs = (_in_order(a, order), _in_order(b, order))
    is_strided = not all(map(same_elements, (a, b), inputs))
    return Elementwise(inputs, (packed(shape, a.dtype, order),), one_of("kind", kind, KINDS), is_strided)


def backward(dy: TensorDescriptor, a: TensorDescriptor, b: TensorDescriptor, kind: object) -> Elementwise:
    require_dtype("dy", dy, FLOATS)
    problem = forward(a, b, kind)
    require_like("dy", dy, problem.y.shape, a.dtype)
    return Elementwise((problem.y, *problem.inputs), (problem.a, problem.b), problem.kind)


def _result_shape(a: TensorDescriptor, b: TensorDescriptor) -> Ints:
    require_dtype("a", a, FLOATS)
    require_like("b", b, b.shape, a.dtype)
    for axis in range(-min(a.ndim, b.ndim), 0):
        if a.shape[axis] != b.shape[axis] and 1 not in (a.shape[axis], b.shape[axis]):
            raise ShapeError(
                f"a has shape {a.shape} and b has {b.shape}, which cannot be broadcast on axis {axis}",
                "Counted from the last axis, each pair of lengths must be equal or have a 1.",
            )
    return tuple(forward_shapes(a, b)[0].shape)


def _stored_elements(tensor: TensorDescriptor) -> int:
    return math.prod(length for length, stride in zip(tensor.shape, tensor.strides, strict=True) if stride)


def _in_order(tensor: TensorDescriptor, order: Ints) -> TensorDescriptor:
    missing = len(order) - tensor.ndim
    return packed(tensor.shape, tensor.dtype, tuple(axis - missing for axis in order if axis >= missing))


def padded(shape: Sequence[Any], rank: int) -> tuple[Any, ...]:
    return (*[1] * (rank - len(shape)), *shape)


def broadcast_strides(tensor: TensorDescriptor, rank: int) -> Ints:
    pairs = zip(padded(tensor.shape, rank), padded(tensor.strides, rank), strict=True)
    return tuple(0 if length == 1 else stride for length, stride in pairs)


def broadcast_axes(shape: Sequence[Any], whole: Sequence[Any]) -> Ints:
    """Those of `whole` along which an operand of this shape is repeated."""
    return tuple(axis for axis, length in enumerate(padded(shape, len(whole))) if length != whole[axis])


def forward_shapes(a: Any, b: Any, **others: object) -> list[Shaped]:
    rank = max(len(a.shape), len(b.shape))
    pairs = zip(padded(a.shape, rank), padded(b.shape, rank), strict=True)
    return [Shaped([right if left == 1 else left for left, right in pairs], a.dtype)]


def backward_shapes(a: Shaped, b: Shaped, **others: object) -> list[Shaped]:
    return [a, b]
