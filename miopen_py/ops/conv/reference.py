"""Convolution in NumPy: one matrix product for each tap of the window."""

import dataclasses

import numpy as np

from ...arrays.view import Array
from ...family.parts import EVERYTHING, Part, around
from ...layouts import Ints, ceil_div
from ..activation.reference import activate
from ..reduce import reference as reductions
from .problem import DATA, FORWARD, ROLES, Axis, BiasGradient, Convolution

CHANNELS_OF_A_PART = 8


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


def part(problem: Convolution | BiasGradient, result: int, at: Ints) -> Part:
    """A few of the result's channels, in one group. Of x or y, it is also one patch of one image."""
    if isinstance(problem, BiasGradient):
        return reductions.part(problem, result, at)
    role, axes = ROLES[problem.direction][-1], problem.axes
    filters, channels = problem.w.shape[0] // problem.groups, problem.w.shape[1]  # in each group
    some_filters, some_channels = slice(0, filters), slice(0, channels)
    images, xs, ys = slice(at[0], at[0] + 1), tuple[slice, ...](), tuple[slice, ...]()
    if role == "y":
        group, some_filters = at[1] // filters, _few(at[1], filters)
        ys = around(at[2:], problem.y.shape[2:])
        xs = tuple(map(_under, axes, ys))
    elif role == "x":
        group, some_channels = at[1] // channels, _few(at[1], channels)
        xs = around(at[2:], problem.x.shape[2:])
        ys = tuple(map(_windows_over, axes, xs))
    else:
        group, some_filters, some_channels = at[0] // filters, _few(at[0], filters), _few(at[1], channels)
        images = EVERYTHING
    x = (images, _shifted(some_channels, group * channels), *xs)
    y = (images, _shifted(some_filters, group * filters), *ys)
    first, second, out = ({"x": x, "w": (y[1], some_channels), "y": y}[name] for name in ROLES[problem.direction])
    inputs = [first, second, out[1:2], out][: len(problem.inputs)]  # the last two are the bias and the residual
    narrowed = dataclasses.replace(problem, groups=1, axes=tuple(map(_narrowed, axes, xs, ys)) or axes)
    return Part(narrowed, [*inputs, out])


def _few(channel: int, in_a_group: int) -> slice:
    """Counted from the start of the channel's group."""
    return around((channel % in_a_group,), (in_a_group,), elements=CHANNELS_OF_A_PART)[0]


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def _under(axis: Axis, ys: slice) -> slice:
    """The elements of x that these windows cover."""
    start = ys.start * axis.stride - axis.pad
    return _clipped(start, start + (ys.stop - ys.start - 1) * axis.stride + axis.reach, axis.x)


def _windows_over(axis: Axis, xs: slice) -> slice:
    start = ceil_div(xs.start + axis.pad - axis.reach + 1, axis.stride)
    return _clipped(start, (xs.stop - 1 + axis.pad) // axis.stride + 1, axis.y)


def _clipped(start: int, stop: int, length: int) -> slice:
    return slice(min(max(start, 0), length), min(max(stop, start, 0), length))


def _narrowed(axis: Axis, xs: slice, ys: slice) -> Axis:
    return axis._replace(x=xs.stop - xs.start, y=ys.stop - ys.start, pad=axis.pad + xs.start - ys.start * axis.stride)
