"""Pooling in NumPy, one axis at a time."""

import functools

import numpy as np

from ...arrays.view import Array
from ...family.parts import Part, around
from ...layouts import Ints
from .problem import Axis, Pool


def run(problem: Pool, first: Array, x: Array | None = None) -> list[Array]:
    if problem.mode != "max":
        return [_average(problem, first)]
    largest, places = _largest(problem, first if x is None else x)
    if x is None:
        return [largest]
    return [np.bincount(places[places >= 0], first[places >= 0], x.size).reshape(x.shape)]


def _taps(axis: Axis) -> Array:
    """Each window's coordinates in x, as a row. Rows are filled up with `axis.length`, one past the end."""
    starts = np.arange(axis.windows)[:, None] * axis.stride - axis.padding
    firsts = np.where(starts < 0, starts % axis.dilation, starts)
    taps = firsts + np.arange(min(axis.window, axis.length)) * axis.dilation
    return np.where(taps < np.minimum(starts + axis.extent, axis.length), taps, axis.length)


def _windows(array: Array, number: int, axis: Axis, filler: float) -> Array:
    """The array with spatial axis `number` cut into windows, whose elements lie along a new last axis."""
    padding = [(0, int(index == number + 2)) for index in range(array.ndim)]
    return np.moveaxis(np.pad(array, padding, constant_values=filler).take(_taps(axis), number + 2), number + 3, -1)


def _largest(problem: Pool, values: Array) -> tuple[Array, Array]:
    """Each window's value, and its flat index in x: -1 where dilation steps over the whole of x."""
    places = np.arange(values.size).reshape(values.shape)
    for number, axis in reversed(list(enumerate(problem.axes))):  # so ties go to the first in row-major order
        values, places = _windows(values, number, axis, -np.inf), _windows(places, number, axis, -1)
        last_nan = values.shape[-1] - 1 - np.isnan(values[..., ::-1]).argmax(-1)
        best = np.where(np.isnan(values).any(-1), last_nan, values.argmax(-1))[..., None]
        values, places = (np.take_along_axis(array, best, -1)[..., 0] for array in (values, places))
    return values, places


def _average(problem: Pool, values: Array) -> Array:
    counts = [_counts(axis, problem.mode == "average_inclusive") for axis in problem.axes]
    divisors = problem.divisor or functools.reduce(np.multiply.outer, counts)
    values = values / divisors if problem.backward else values
    for number, axis in enumerate(problem.axes):
        if problem.backward:
            rows = np.moveaxis(values, number + 2, 0)
            sums = np.zeros((axis.length + 1, *rows.shape[1:]))
            np.add.at(sums, _taps(axis), rows[:, None])
            values = np.moveaxis(sums[:-1], 0, number + 2)
        else:
            values = _windows(values, number, axis, 0).sum(-1)
    return values if problem.backward else values / divisors


def _counts(axis: Axis, with_padding: bool) -> Array:
    starts = np.arange(float(axis.windows)) * axis.stride - axis.padding
    first, end = (-axis.padding, axis.length + axis.after) if with_padding else (0, axis.length)
    return np.asarray(np.minimum(starts + axis.window, end) - np.maximum(starts, first))


def part(problem: Pool, result: int, at: Ints) -> Part:
    planes = around(at, problem.x.shape, range(2, len(at)))
    return Part(problem, [planes] * len(problem.tensors))
