"""Problems of the linear layer. All their tensors are contiguous."""

import math
from dataclasses import dataclass
from typing import Any

from ...descriptors import ActivationDescriptor, TensorDescriptor
from ...descriptors.activation import as_activation
from ...dtypes import DType
from ...errors import DTypeError, ShapeError
from ...family import Problem, Shaped, require_dtype, require_like
from ..conv.problem import DTYPES, IDENTITY
from ..conv.shapes import result_dtype


@dataclass(frozen=True)
class Linear(Problem):
    rows: int
    in_features: int
    out_features: int
    activation: ActivationDescriptor = IDENTITY

    @property
    def backward(self) -> bool:
        return len(self.outputs) > 1

    @property
    def dtype(self) -> DType:
        """Of the two factors."""
        assert self.inputs[0]
        return self.inputs[0].dtype

    def precision(self, arch: str, tf32: bool) -> DType:
        """As in convolution."""
        is_cut = arch == "gfx90a" and self.dtype == DType.float16 and self.backward
        return DType.bfloat16 if is_cut else super().precision(arch, tf32)

    @property
    def spreads_infinities(self) -> bool:
        return True

    @property
    def flops(self) -> int:
        return (4 if self.backward else 2) * self.rows * self.in_features * self.out_features


def forward(
    x: TensorDescriptor,
    weight: TensorDescriptor,
    bias: TensorDescriptor | None,
    residual: TensorDescriptor | None,
    activation: object,
) -> Linear:
    sizes, (y,) = _sizes(x, weight), forward_shapes(x, weight)
    if bias:
        require_like("bias", bias, weight.shape[:1], y.dtype)
    if residual:
        require_like("residual", residual, *y)
    function = IDENTITY if activation is None else as_activation(activation)
    if y.dtype == DType.int32 and function.kind not in ("identity", "relu"):
        raise DTypeError(f"{function.kind} has no meaning for an int32 result", "Use relu, or no activation.")
    return Linear(_contiguous(x, weight, bias, residual), _contiguous(y), *sizes, function)


def backward(dy: TensorDescriptor, x: TensorDescriptor, weight: TensorDescriptor) -> Linear:
    require_dtype("dy", dy, DTYPES)
    sizes, (y,) = _sizes(x, weight), forward_shapes(x, weight)
    require_like("dy", dy, y.shape, x.dtype)
    return Linear(_contiguous(dy, x, weight), _contiguous(*backward_shapes(dy, x, weight)), *sizes)


def _sizes(x: TensorDescriptor, weight: TensorDescriptor) -> tuple[int, int, int]:
    require_dtype("x", x, DTYPES)
    require_like("weight", weight, weight.shape, x.dtype)
    if not x.ndim or weight.ndim != 2:
        raise ShapeError(
            f"x must be (..., in_features) and weight (out_features, in_features), not {x.shape} and {weight.shape}"
        )
    if x.shape[-1] != weight.shape[1]:
        raise ShapeError(
            f"x has {x.shape[-1]} features, but weight expects {weight.shape[1]}",
            "Pass weight.T." if x.shape[-1] == weight.shape[0] else "A weight is (out_features, in_features).",
        )
    return math.prod(x.shape[:-1]), weight.shape[1], weight.shape[0]


def _contiguous(*tensors: Any) -> tuple[Any, ...]:
    return tuple(tensor and TensorDescriptor(tensor.shape, tensor.dtype) for tensor in tensors)


def forward_shapes(x: Any, weight: Any, **others: object) -> list[Shaped]:
    return [Shaped((*x.shape[:-1], weight.shape[0]), result_dtype(x.dtype))]


def backward_shapes(dy: Any, x: Any, weight: Any) -> list[Shaped]:
    return [Shaped(shape, result_dtype(dy.dtype)) for shape in (x.shape, weight.shape, weight.shape[:1])]
