"""The norms in NumPy."""

from typing import Any

import numpy as np

from ...arrays.view import Array
from ...family.parts import Part, around
from ...layouts import Ints
from ..activation import reference as activations
from .problem import IDENTITY, GroupNorm, LayerNorm


def run(problem: LayerNorm | GroupNorm, *inputs: Any, eps: float | None) -> list[Array]:
    given, shape = dict(zip(problem.names, inputs, strict=False)), problem.x.shape
    if isinstance(problem, LayerNorm):
        sets, centred, function = problem.rows, problem.centred, IDENTITY
        spread = (1,) * (len(shape) - problem.parameter.ndim) + problem.parameter.shape
    else:
        sets, centred, function = shape[0] * problem.groups, True, problem.activation
        spread = (1, shape[1]) + (1,) * (len(shape) - 2)

    def mean(values: Array) -> Array:
        """Over each set of elements that is normalized together."""
        rows = values.reshape(sets, -1)
        return np.broadcast_to(rows.mean(1, keepdims=True), rows.shape).reshape(shape)

    def without_mean(values: Array) -> Array:
        return values - mean(values) if centred else values

    weight, bias = (
        np.array(absent) if given.get(name) is None else given[name].reshape(spread)
        for name, absent in (("weight", 1.0), ("bias", 0.0))
    )
    deviation = without_mean(without_mean(given["x"]))  # the second removes the first mean's rounding error
    inv_std = 1 / np.sqrt(mean(deviation**2) + (problem.default_eps if eps is None else eps))
    normal = deviation * inv_std
    if not problem.backward:
        return [activations.activate(normal * weight + bias, function)]
    dy = activations.GRADIENTS[function.kind](given["dy"], normal * weight + bias, function)
    dx = (without_mean(dy * weight) - normal * mean(dy * weight * normal)) * inv_std
    shared = tuple(axis for axis, length in enumerate(spread) if length == 1)
    sums = [terms.sum(shared).reshape(problem.parameter.shape) for terms in (dy * normal, dy)]
    return [dx, *sums][: len(problem.outputs)]


def part(problem: LayerNorm | GroupNorm, result: int, at: Ints) -> Part:
    """Some rows or images. The parameters' gradients need them all."""
    rank = problem.x.ndim
    first = rank - problem.parameter.ndim if isinstance(problem, LayerNorm) else 1
    sets = around(at, problem.x.shape, range(first, rank)) if result == 0 else ()
    return Part(problem, [sets if name in ("dy", "x", "out") else () for name in problem.names])
