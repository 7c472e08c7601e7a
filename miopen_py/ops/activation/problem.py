"""Activation problems. All their tensors lie alike, so the kernels see flat memory."""

import math
from dataclasses import dataclass
from typing import Any

from ...descriptors.activation import MODES, ActivationDescriptor, as_activation
from ...descriptors.tensor import TensorDescriptor, packed_like
from ...dtypes import FLOATS, DType
from ..problem import DRIVER_SUFFIXES, Problem, require_dtype, require_like


@dataclass(frozen=True)
class Activation(Problem):
    function: ActivationDescriptor

    @property
    def dtype(self) -> DType:
        return self.outputs[0].dtype

    @property
    def backward(self) -> bool:
        return len(self.inputs) == 2

    @property
    def in_place(self) -> tuple[int, ...]:
        return (0, 1)[: len(self.inputs)]

    @property
    def positive(self) -> tuple[int, ...]:
        return (len(self.inputs) - 1,) if self.function.kind == "power" else ()

    @property
    def flops(self) -> int:
        return self.outputs[0].size

    @property
    def driver_command(self) -> str | None:
        function = self.function
        if self.dtype not in (DType.float32, DType.float16) or function.kind not in MODES or self.vanishes:
            return None
        n, c, h, *rest = (*self.outputs[0].shape, 1, 1, 1)
        return (
            f"MIOpenDriver activ{DRIVER_SUFFIXES[self.dtype]} -n {n} -c {c} -H {h} -W {math.prod(rest)} "
            f"-m {MODES.index(function.kind)} -A {function.alpha!r} -B {function.beta!r} -G {function.gamma!r} "
            f"-F {2 if self.backward else 1} -t 1"
        )

    def magnitude(self, *largest: float) -> float:
        return largest[0] if self.backward else min(largest[0], 1.0)  # in the tails, 1 - tanh(x) and its like cancel


def forward(x: TensorDescriptor, kind: object, parameters: Any) -> Activation:
    require_dtype("x", x, FLOATS)
    return Activation((packed_like(x),), (packed_like(x),), as_activation(kind, **dict(parameters)))


def backward(dy: TensorDescriptor, x: TensorDescriptor, kind: object, parameters: Any) -> Activation:
    require_dtype("dy", dy, FLOATS)
    require_like("x", x, dy.shape, dy.dtype)
    tensor = packed_like(dy if any(dy.strides) else x)  # one broadcast value has no layout
    return Activation((tensor, tensor), (tensor,), as_activation(kind, **dict(parameters)))
