"""Batch norm problems. In memory order, any packed tensor is (outer, channels, inner), reduced over both ends."""

import math
from dataclasses import dataclass
from typing import Literal

from ...descriptors.tensor import TensorDescriptor, is_channels_last, packed_like
from ...dtypes import FLOATS, DType, accumulator
from ...errors import ShapeError
from ...family import Problem, Shaped, require_dtype, require_like


@dataclass(frozen=True)
class BatchNorm(Problem):
    direction: Literal["inference", "training", "backward"]

    @property
    def parameter_dtypes(self) -> tuple[DType, DType]:
        """That of scale and bias, and that of the statistics passed in."""
        scale, statistic = self.inputs[2:4]  # bias in the forward ops, which is like scale
        assert scale
        return scale.dtype, statistic.dtype if statistic else accumulator(self.dtype)

    @property
    def folded(self) -> tuple[int, int, int]:
        """(outer, channels, inner)"""
        x = self.outputs[0]
        channels = x.shape[1]
        inner = x.strides[1] if channels > 1 else math.prod(x.shape[2:])
        return x.size // max(channels * inner, 1), channels, inner

    @property
    def population(self) -> int:
        """The values in one channel."""
        shape = self.outputs[0].shape
        return shape[0] * math.prod(shape[2:])

    @property
    def channels_last(self) -> bool:
        """Whether it has spatial axes, and the channels lie inside them."""
        return self.folded[2] == 1 and self.population > self.outputs[0].shape[0]

    @property
    def updates_statistics(self) -> bool:
        return self.direction == "training" and self.inputs[3] is not None

    @property
    def positive(self) -> tuple[str, ...]:
        return ("var", "running_var", "saved_inv_std")

    @property
    def amplified(self) -> tuple[int, ...]:
        return (0, 1, 2) if self.direction == "training" else (0,)

    @property
    def spreads_infinities(self) -> bool:
        return self.direction != "inference"

    @property
    def is_empty(self) -> bool:
        return not self.outputs[0].size

    @property
    def flops(self) -> int:
        return {"inference": 3, "training": 7, "backward": 9}[self.direction] * self.outputs[0].size

    def magnitude(self, *largest: float) -> float:
        if self.direction == "backward":
            dy, _, scale, _, inv_std = largest
            return dy * max(scale * inv_std, 1.0)
        return max(largest[1:3])


def inference(
    x: TensorDescriptor,
    scale: TensorDescriptor,
    bias: TensorDescriptor,
    mean: TensorDescriptor,
    var: TensorDescriptor,
) -> BatchNorm:
    x = _data("x", x)
    inputs = (x, *_per_channel(x, scale=scale, bias=bias), *_per_channel(x, mean=mean, var=var))
    return BatchNorm(inputs, (x,), "inference")


def training(
    x: TensorDescriptor,
    scale: TensorDescriptor,
    bias: TensorDescriptor,
    running_mean: TensorDescriptor | None,
    running_var: TensorDescriptor | None,
) -> BatchNorm:
    x = _data("x", x)
    if (running_mean is None) != (running_var is None):
        raise ShapeError("running_mean and running_var are updated together", "Pass both, or neither.")
    running = (
        _per_channel(x, running_mean=running_mean, running_var=running_var) if running_mean and running_var else ()
    )
    inputs = (x, *_per_channel(x, scale=scale, bias=bias), *(running or (None, None)))
    saved = TensorDescriptor(x.shape[1:2], accumulator(x.dtype))
    problem = BatchNorm(inputs, (x, saved, saved), "training")
    if problem.population == 1:
        raise ShapeError(
            f"training needs more than 1 value per channel, but x has shape {x.shape}",
            "Pass a larger batch, or use mi.batch_norm with known statistics.",
        )
    return problem


def backward(
    dy: TensorDescriptor,
    x: TensorDescriptor,
    scale: TensorDescriptor,
    saved_mean: TensorDescriptor,
    saved_inv_std: TensorDescriptor,
) -> BatchNorm:
    require_like("x", x, _data("dy", dy).shape, dy.dtype)
    x = packed_like(dy if is_channels_last(dy) else x)
    (scale,), saved = _per_channel(x, scale=scale), TensorDescriptor(x.shape[1:2], accumulator(x.dtype))
    require_like("saved_mean", saved_mean, saved.shape, saved.dtype)
    require_like("saved_inv_std", saved_inv_std, saved.shape, saved.dtype)
    return BatchNorm((x, x, scale, saved, saved), (x, scale, scale), "backward")


def _data(name: str, x: TensorDescriptor) -> TensorDescriptor:
    require_dtype(name, x, FLOATS)
    if not 2 <= x.ndim <= 5:
        raise ShapeError(f"{name} must have 2 to 5 axes, not {x.ndim}", "Pass it as (N, C, *spatial).")
    return packed_like(x)


def _per_channel(x: TensorDescriptor, **tensors: TensorDescriptor) -> tuple[TensorDescriptor, ...]:
    """Vectors that share a dtype."""
    first_name, first = next(iter(tensors.items()))
    require_dtype(first_name, first, list(dict.fromkeys([accumulator(x.dtype), x.dtype])))
    for name, tensor in tensors.items():
        require_like(name, tensor, x.shape[1:2], first.dtype)
    return (packed_like(first),) * len(tensors)


def training_shapes(x: Shaped, **others: object) -> list[Shaped]:
    saved = Shaped(x.shape[1:2], accumulator(x.dtype))
    return [x, saved, saved]


def backward_shapes(x: Shaped, scale: Shaped, **others: object) -> list[Shaped]:
    return [x, scale, scale]
