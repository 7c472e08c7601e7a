"""Checks of a call's tensors and parameters. Each error names the argument."""

from collections.abc import Sequence
from typing import Any

from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..errors import DTypeError, ShapeError
from ..layouts import flag as flag
from ..layouts import integer as integer
from ..layouts import integers as integers
from ..layouts import per_axis as per_axis


def require_dtype(name: str, tensor: TensorDescriptor, allowed: Sequence[DType]) -> None:
    if tensor.dtype not in allowed:
        raise DTypeError(
            f"{name} is {tensor.dtype}, which this op does not take", f"Cast it to {' or '.join(allowed)}."
        )


def require_like(name: str, tensor: TensorDescriptor, shape: Sequence[int], dtype: DType) -> None:
    if tensor.dtype != dtype:
        raise DTypeError(f"{name} is {tensor.dtype}, but must be {dtype} here", f"Cast {name} to {dtype}.")
    if tensor.shape != tuple(shape):
        raise ShapeError(
            f"{name} has shape {tensor.shape}, but must have {tuple(shape)} here",
            f"Pass {name} in that shape; nothing is broadcast.",
        )


def each_axis(value: Any, axes: int) -> list[Any]:
    """Like `per_axis`, but it checks nothing, and so leaves a framework's symbolic integers as they are."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * axes if len(values) == 1 else values
