"""Arithmetic on shapes and strides. Shapes are (N, C, *spatial), and strides count elements."""

import functools
import itertools
import numbers
import operator
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from .errors import ShapeError

Ints = tuple[int, ...]

INT_MAX = 2**31 - 1
MAX_AXES = 64  # as in NumPy


def integer(name: str, value: Any, least: int | None = None) -> int:
    """`value` as an int, or a ShapeError that names the parameter."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ShapeError(f"{name} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ShapeError(f"{name} must be at least {least}, not {number}", f"Pass a {name} of {least} or more.")
    if abs(number) >= 2**63:
        raise ShapeError(f"{name} must fit in 64 bits, and {number} does not")
    return number


def flag(name: str, value: object) -> bool:
    """`value` as a bool. A string is refused, since even "False" would be true."""
    if not isinstance(value, numbers.Integral | np.bool_ | None):
        raise ShapeError(f"{name} must be True or False, not {value!r:.200}")
    return bool(value)


def integers(name: str, values: Any, least: int | None = None) -> Ints:
    is_plain = isinstance(values, tuple) and len(values) <= MAX_AXES and set(map(type, values)) == {int}
    if is_plain and min(values) >= (least or 0) and max(values) <= INT_MAX:  # the usual case, and much quicker
        return tuple(values)
    try:
        items = list(itertools.islice(values, MAX_AXES + 1))
    except TypeError:
        items = None
    if items is None or len(items) > MAX_AXES or isinstance(values, str | bytes | bytearray | Set | Mapping):
        raise ShapeError(f"{name} must be a sequence of at most {MAX_AXES} integers, not {values!r:.200}")
    return tuple(integer(name, value, least) for value in items)


def is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) or (hasattr(type(value), "__len__") and getattr(value, "ndim", 0) > 0)


def per_axis(name: str, value: Any, axes: int, least: int) -> Ints:
    """A parameter given once for all spatial axes, or once for each. MIOpen and our kernels hold them in an int."""
    if type(value) is int and least <= value <= INT_MAX:
        return (value,) * axes
    values = integers(name, value if is_sequence(value) else [value], least)
    if len(values) not in (1, axes):
        raise ShapeError(f"{name}={values} does not fit {axes} spatial axes", f"Pass one integer, or {axes}.")
    if max(values) > INT_MAX:
        raise ShapeError(f"{name} must be below 2**31, not {max(values)}")
    return values * axes if len(values) == 1 else values


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_share(count: int, most: int) -> int:
    """The size of the fewest equal shares of `count` that are no larger than `most`."""
    return ceil_div(count, ceil_div(count, most))


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


@functools.lru_cache(maxsize=64)
def axis_order(rank: int, channels_last: bool = False) -> Ints:
    """The axes from outermost to innermost."""
    return (0, *range(2, rank), 1) if channels_last and rank > 2 else tuple(range(rank))


def packed_strides(shape: Ints, order: Ints) -> Ints:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def memory_order(shape: Ints, strides: Ints) -> Ints:
    """The axes from outermost to innermost. One of the two usual layouts wins wherever the strides fit it.

    The strides of broadcast axes, and of axes of length 1, say nothing of where the elements lie. When the rest fit
    both layouts, only the exact strides of a channels-last tensor count as channels-last.
    """
    telling = [axis for axis, length in enumerate(shape) if length != 1 and strides[axis]]
    order = sorted(telling, key=lambda axis: -abs(strides[axis]))
    first, last = axis_order(len(shape)), axis_order(len(shape), channels_last=True)
    if order == telling:
        return last if strides == packed_strides(shape, last) != packed_strides(shape, first) else first
    if order == [axis for axis in last if axis in telling]:
        return last
    moved = iter(order)
    return tuple(next(moved) if axis in telling else axis for axis in first)


def axis_letters(rank: int) -> str:
    """The name of the contiguous layout, such as NCHW; empty where MIOpen has no such letters."""
    return "NC" + "DHW"[5 - rank :] if 3 <= rank <= 5 else ""


def order_named(layout: object, rank: int) -> Ints:
    """The axis order of "contiguous", "channels_last" or letters such as "NHWC"."""
    name, letters = str(layout).upper(), axis_letters(rank)
    if name in ("CONTIGUOUS", "CHANNELS_LAST"):
        return axis_order(rank, name == "CHANNELS_LAST")
    name = name.replace("L", "W") if rank == 3 else name
    if not letters or sorted(name) != sorted(letters):
        also = f", or the letters {letters} in memory order" if letters else ""
        raise ShapeError(f"layout {layout!r} does not fit rank {rank}", f"Use 'contiguous' or 'channels_last'{also}.")
    return tuple(map(letters.index, name))


def reach(shape: Ints, strides: Ints) -> tuple[int, int]:
    """The element offsets that a view touches, as a half-open range."""
    if 0 in shape:
        return 0, 0
    low, high = 0, 1
    for length, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return low, high


def may_overlap_itself(shape: Ints, strides: Ints) -> bool:
    """False when each axis steps over all the axes inside it, as in any slice or permutation of a packed array."""
    covered = 0
    for stride, length in sorted((abs(s), n) for n, s in zip(shape, strides, strict=True) if n > 1):
        if stride <= covered:
            return 0 not in shape
        covered += stride * (length - 1)
    return False
