"""Dropout problems. The gradient is the same work as the forward pass."""

import operator
from dataclasses import dataclass
from typing import Any

from ...descriptors.tensor import TensorDescriptor, packed_like
from ...dtypes import FLOATS
from ...errors import ShapeError
from ...family import Problem, Scalar, require_dtype


def signed(number: int) -> int:
    """The int64 that has the same low 64 bits."""
    return (number + 2**63) % 2**64 - 2**63


class Seed(Scalar):
    """A signed or unsigned integer of 64 bits. It is read as a signed one, which is all that PyTorch can record."""

    def read(self, value: Any) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            raise ShapeError(f"seed must be an integer, not {value!r}") from None
        if not -(2**63) <= number < 2**64:
            raise ShapeError("seed must fit in 64 bits", "Pass seed % 2**64.")
        return signed(number)


@dataclass(frozen=True)
class Dropout(Problem):
    backward: bool

    @property
    def flops(self) -> int:
        return self.outputs[0].size


def forward(x: TensorDescriptor) -> Dropout:
    require_dtype("x", x, FLOATS)
    return Dropout((packed_like(x),), (packed_like(x),), backward=False)


def backward(dy: TensorDescriptor) -> Dropout:
    require_dtype("dy", dy, FLOATS)
    return Dropout((packed_like(dy),), (packed_like(dy),), backward=True)
