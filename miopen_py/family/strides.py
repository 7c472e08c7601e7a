"""How strides look along a packed result, for the kernels that include strides.h."""

from typing import NamedTuple

from ..descriptors import TensorDescriptor
from ..layouts import INT_MAX, Ints, memory_order
from ..runtime import kernels
from .call import MAX_RANK


class Axis(NamedTuple):
    length: int
    stride: int


def axes_along(result: TensorDescriptor, strides: Ints) -> list[Axis]:
    """The result's axes with these strides: innermost first, and merged where the strides run on."""
    axes: list[Axis] = []
    for index in reversed(memory_order(result.shape, result.strides)):
        if (length := result.shape[index]) == 1:
            continue
        if axes and strides[index] == axes[-1].length * axes[-1].stride:
            axes[-1] = axes[-1]._replace(length=axes[-1].length * length)
        else:
            axes.append(Axis(length, strides[index]))
    return axes or [Axis(1, 1)]


def rows_in_a_pack(axes: list[Axis], width: int) -> int:
    """The most runs of the innermost axis that a pack of the result touches."""
    if len(axes) == 1 or axes[0].length % width == 0:
        return 1
    return 2 if axes[0].length > width else width


def is_huge(result: TensorDescriptor) -> bool:
    return result.size > INT_MAX


def fields(axes: list[Axis]) -> list[object]:
    """Of the struct Axes."""
    used = [(kernels.divisor(min(length, INT_MAX)), length, stride) for length, stride in axes]
    return [used + [((0, 0, 0), 0, 0)] * (MAX_RANK - len(axes))]
