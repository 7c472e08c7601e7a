"""The shapes and strides of views: NumPy's basic indexing, `transpose` and `reshape`."""

import math
import operator
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

from .. import layouts
from ..descriptors import TensorDescriptor
from ..errors import BadIndexError, ShapeError
from ..layouts import Ints

Index = SupportsIndex | slice | EllipsisType | None


def indexed(tensor: TensorDescriptor, index: Any) -> tuple[TensorDescriptor, int]:
    """The view that an index picks, and the offset of its first element."""
    axes = iter(enumerate(zip(tensor.shape, tensor.strides, strict=True)))
    shape, strides, offset = [], [], 0
    for item in _without_ellipsis(index if isinstance(index, tuple) else (index,), tensor.ndim):
        if item is None:
            shape.append(1)
            strides.append(1)
            continue
        axis, (length, stride) = next(axes)
        if isinstance(item, slice):
            picked = _range(item, length)
            shape.append(len(picked))
            strides.append(stride * picked.step if len(picked) > 1 else stride)
            offset += stride * picked.start
        else:
            offset += stride * _position(item, axis, length)
    return TensorDescriptor(shape, tensor.dtype, strides), 0 if 0 in shape else offset


def _without_ellipsis(items: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    """The index with one item for each axis, besides any None."""
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    used = sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise BadIndexError("an index may have only one `...`")
    if used > rank:
        raise BadIndexError(f"{used} indices are too many for an array with {rank} axes")
    at = ellipses[0] if ellipses else len(items)
    return (*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :])


def _range(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError) as error:
        raise BadIndexError(f"{item} is no valid slice: {error}") from None


def _position(item: Any, axis: int, length: int) -> int:
    if isinstance(item, bool) or not isinstance(item, int | np.integer):
        raise BadIndexError(
            f"a DeviceArray is indexed by integers, slices, None and `...`, not by {type(item).__name__}",
            "For a mask or a list of indices, index its `.numpy()`.",
        )
    position = operator.index(item)
    if not -length <= position < length:
        raise BadIndexError(f"index {position} is out of range for axis {axis}, whose length is {length}")
    return position % length


def transposed(tensor: TensorDescriptor, arguments: tuple[Any, ...]) -> TensorDescriptor:
    given = _integers("axis", arguments) if arguments else tuple(reversed(range(tensor.ndim)))
    order = [axis + tensor.ndim if axis < 0 else axis for axis in given]
    if sorted(order) != list(range(tensor.ndim)):
        raise ShapeError(f"axes {given} are not an order of the {tensor.ndim} axes of shape {tensor.shape}")
    shape, strides = [tensor.shape[axis] for axis in order], [tensor.strides[axis] for axis in order]
    return TensorDescriptor(shape, tensor.dtype, strides)


def resolve_shape(tensor: TensorDescriptor, arguments: tuple[Any, ...]) -> Ints:
    """The shape that the arguments of `reshape` mean, with any -1 worked out."""
    given = _integers("length", arguments)
    known = math.prod(length for length in given if length != -1)
    shape = given
    if given.count(-1) == 1 and known > 0:
        shape = tuple(tensor.size // known if length == -1 else length for length in given)
    if math.prod(shape) != tensor.size or min(shape, default=0) < 0:
        raise ShapeError(f"an array of shape {tensor.shape} cannot be reshaped to {given}")
    return shape


def reshaped(tensor: TensorDescriptor, shape: Ints) -> TensorDescriptor | None:
    """The same memory in another shape, or None if no strides describe that."""
    if tensor.size <= 1:
        return TensorDescriptor(shape, tensor.dtype)
    runs = _evenly_spaced_runs(tensor)
    remaining, stride = runs.pop()
    strides = []
    for length in reversed(shape):
        if remaining == 1 and length > 1:
            remaining, stride = runs.pop()
        if remaining % length:
            return None
        strides.append(stride)
        remaining, stride = remaining // length, stride * length
    return TensorDescriptor(shape, tensor.dtype, strides[::-1])


def _evenly_spaced_runs(tensor: TensorDescriptor) -> list[tuple[int, int]]:
    """(length, stride) of each axis, outermost first, with neighbours merged where one stride serves both."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(tensor.shape, tensor.strides, strict=True):
        if length == 1:
            continue
        if runs and runs[-1][1] == length * stride:
            runs[-1] = (runs[-1][0] * length, stride)
        else:
            runs.append((length, stride))
    return runs


def broadcast(tensor: TensorDescriptor, shape: Ints) -> TensorDescriptor:
    """The tensor repeated to fill `shape`."""
    rank = max(tensor.ndim, len(shape))
    lengths, strides = (1,) * (rank - tensor.ndim) + tensor.shape, (0,) * (rank - tensor.ndim) + tensor.strides
    wanted = (1,) * (rank - len(shape)) + shape
    if any(length not in (1, other) for length, other in zip(lengths, wanted, strict=True)):
        raise ShapeError(f"an array of shape {tensor.shape} cannot be broadcast to {shape}")
    repeated = [stride if length > 1 else 0 for length, stride in zip(lengths, strides, strict=True)]
    return TensorDescriptor(shape, tensor.dtype, repeated[rank - len(shape) :])


def _integers(name: str, arguments: tuple[Any, ...]) -> Ints:
    """Integers that are given one by one, or as one sequence."""
    as_sequence = len(arguments) == 1 and layouts.is_sequence(arguments[0])
    return layouts.integers(name, arguments[0] if as_sequence else arguments)
