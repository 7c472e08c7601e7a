"""For a family's `reference.part`, which cuts a problem that is too large for the reference down to a slice of it."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..layouts import Ints, ceil_div
from .problem import Problem

ELEMENTS = 4096  # enough to tell a bias from rounding
EVERYTHING = slice(None)


class Part(NamedTuple):
    problem: Problem  # with the part's parameters; the caller gives it the part's tensors
    slices: Sequence[tuple[slice, ...]]  # of each of the problem's tensors


def around(at: Ints, shape: Ints, whole_axes: Collection[int] = (), elements: int = ELEMENTS) -> tuple[slice, ...]:
    """A block of about this many elements, which holds the one at `at`, and does not cut `whole_axes`."""
    size, slices = math.prod(shape[axis] for axis in whole_axes), [EVERYTHING] * len(shape)
    for axis in reversed(range(len(shape))):
        if axis not in whole_axes:
            length = min(ceil_div(elements, size), shape[axis])
            start = min(at[axis], shape[axis] - length)
            slices[axis] = slice(start, start + length)
            size *= length
    return tuple(slices)
