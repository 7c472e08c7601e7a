"""Problems of local response normalization. All their tensors lie alike."""

from dataclasses import dataclass, replace
from typing import Any

from ...descriptors.base import real
from ...descriptors.tensor import TensorDescriptor, is_channels_last, laid_out
from ...dtypes import FLOATS
from ...errors import ShapeError
from ...family import Problem, integer, require_dtype, require_like


@dataclass(frozen=True)
class ResponseNorm(Problem):
    size: int
    alpha: float
    beta: float
    k: float

    @property
    def backward(self) -> bool:
        return len(self.inputs) == 2

    @property
    def folded(self) -> tuple[int, int, int]:
        """The shape in memory, as (outer, channels, inner)."""
        x = self.outputs[0]
        return x.size // max(x.shape[1] * x.strides[1], 1), x.shape[1], x.strides[1]

    @property
    def reach(self) -> tuple[int, int]:
        """How many channels of a window lie before its own, and after."""
        channels = self.outputs[0].shape[1]
        return min(self.size // 2, channels), min((self.size - 1) // 2, channels)

    @property
    def flops(self) -> int:
        return 2 * len(self.inputs) * (sum(self.reach) + 1) * self.outputs[0].size


def forward(x: TensorDescriptor, size: object, alpha: object, beta: object, k: object) -> ResponseNorm:
    require_dtype("x", x, FLOATS)
    if x.ndim < 3:
        raise ShapeError(f"x must be (N, C) and at least one spatial axis, not {x.shape}", "Add an axis of length 1.")
    x = laid_out(x, is_channels_last(x))
    return ResponseNorm((x,), (x,), integer("size", size, 1), real("alpha", alpha), real("beta", beta), real("k", k))


def backward(dy: TensorDescriptor, x: TensorDescriptor, **parameters: Any) -> ResponseNorm:
    require_dtype("dy", dy, FLOATS)
    problem = forward(x, **parameters)
    require_like("dy", dy, x.shape, x.dtype)
    return replace(problem, inputs=problem.inputs * 2)
