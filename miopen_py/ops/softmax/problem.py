"""Softmax problems. In memory order, any packed tensor is (outer, length, inner), reduced over the middle."""

import math
from dataclasses import dataclass

from ...descriptors import SoftmaxDescriptor
from ...descriptors.tensor import TensorDescriptor, packed_like
from ...dtypes import FLOATS
from ...errors import ShapeError
from ...family import Problem, axis_index, flag, require_dtype, require_like


@dataclass(frozen=True)
class Softmax(Problem):
    axis: int
    log: bool

    @property
    def backward(self) -> bool:
        return len(self.inputs) == 2

    @property
    def folded(self) -> tuple[int, int, int]:
        """(outer, length, inner)"""
        tensor = self.outputs[0]
        length = math.prod(tensor.shape[self.axis : self.axis + 1])
        inner = tensor.strides[self.axis] if length > 1 else 1
        return tensor.size // max(length * inner, 1), length, inner

    @property
    def flops(self) -> int:
        return 4 * self.outputs[0].size

    @property
    def spreads_infinities(self) -> bool:
        return self.backward

    def magnitude(self, *largest: float) -> float:
        return largest[0] * (1 if self.log else largest[1]) if self.backward else float(self.log)


def forward(x: TensorDescriptor, axis: object, log: object) -> Softmax:
    require_dtype("x", x, FLOATS)
    return Softmax((packed_like(x),), (packed_like(x),), axis_index(axis, x.ndim), flag("log", log))


def backward(dy: TensorDescriptor, y: TensorDescriptor, axis: object, log: object) -> Softmax:
    require_dtype("dy", dy, FLOATS)
    require_like("y", y, dy.shape, dy.dtype)
    return Softmax((packed_like(dy),) * 2, (packed_like(dy),), axis_index(axis, dy.ndim), flag("log", log))


def described(descriptor: SoftmaxDescriptor) -> dict[str, object]:
    if descriptor.mode != "channel":
        raise ShapeError(
            f"descriptor's mode is {descriptor.mode}, but this op sums over one axis",
            'Reshape the data to (N, C * H * W), for which mode="channel" means the same.',
        )
    if (descriptor.alpha, descriptor.beta) != (1, 0):
        raise ShapeError(
            f"descriptor has alpha={descriptor.alpha} and beta={descriptor.beta}, but this op does not scale or blend",
            "Leave them at 1 and 0.",
        )
    return {"axis": 1, "log": descriptor.algorithm == "log"}
