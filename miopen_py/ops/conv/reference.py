"""Convolution in NumPy: one matrix product for each tap of the window."""

import numpy as np

from ...arrays.view import Array
from ..activation.reference import activate
from .problem import DATA, FORWARD, Axis, BiasGradient, Convolution


def run(problem: Convolution | BiasGradient, first: Array, *others: Array | None) -> list[Array]:
    if isinstance(problem, BiasGradient):
        return [first.sum((0, *range(2, first.ndim)))]
    second, bias, residual = (*others, None, None)[:3]
    assert second is not None
    result = np.zeros(problem.outputs[0].shape)
    if problem.has_products:
        x, w, y = {FORWARD: (first, second, result), DATA: (result, second, first)}.get(
            problem.direction, (second, result, first)
        )
        _accumulate(problem, x, w, y)
    if bias is not None:
        result += bias.reshape(-1, *[1] * len(problem.axes))
    return [activate(result if residual is None else result + residual, problem.activation)]


def _accumulate(problem: Convolution, x: Array, w: Array, y: Array) -> None:
    """Add the products of two of the tensors to the third."""
    batch, groups = len(x), problem.groups
    for tap in np.ndindex(*w.shape[2:]):
        ys, xs = zip(*map(_met, problem.axes, tap), strict=True)
        x_part, w_part, y_part = x[(..., *xs)], w[(..., *tap)], y[(..., *ys)]
        if not y_part.size:
            continue
        by_pixel, by_weight = (batch, groups, -1, y_part[0, 0].size), (groups, -1, w.shape[1])
        if problem.direction == FORWARD:
            y_part += (w_part.reshape(by_weight).copy() @ x_part.reshape(by_pixel)).reshape(y_part.shape)
        elif problem.direction == DATA:
            x_part += (w_part.reshape(by_weight).swapaxes(1, 2).copy() @ y_part.reshape(by_pixel)).reshape(x_part.shape)
        else:
            for image, gradient in zip(x_part.reshape(by_pixel), y_part.reshape(by_pixel), strict=True):
                w_part += (gradient @ image.swapaxes(1, 2)).reshape(w_part.shape)


def _met(axis: Axis, tap: int) -> tuple[slice, slice]:
    """The elements of y whose window has this tap inside x, and the elements of x that it meets."""
    shift = tap * axis.dilation - axis.pad
    start = max(-(shift // axis.stride), 0)
    count = max(min((axis.x - 1 - shift) // axis.stride + 1, axis.y) - start, 0)
    origin = start * axis.stride + shift
    return slice(start, start + count), slice(origin, origin + count * axis.stride, axis.stride)
