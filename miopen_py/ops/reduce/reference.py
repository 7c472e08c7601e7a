"""Reductions in NumPy."""

import numpy as np

from ...arrays.view import Array
from ...family.parts import Part, around
from ...layouts import Ints
from .problem import Reduction


def run(problem: Reduction, *inputs: Array) -> list[Array]:
    x, axes = inputs[-1], problem.axes
    if problem.backward:
        dy = inputs[0].reshape([1 if axis in axes else length for axis, length in enumerate(x.shape)])
        return [np.broadcast_to(dy * _slope(problem, x), x.shape)]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(*kept, *axes).reshape(*problem.outputs[0].shape, problem.population)
    match problem.kind:
        case "mean":
            return [rows.sum(-1) / problem.population]
        case "norm1":
            return [np.abs(rows).sum(-1)]
        case "norm2":
            return [np.sqrt(np.square(rows).sum(-1))]
    return [getattr(np, problem.kind)(rows, -1)]


def _slope(problem: Reduction, x: Array) -> Array:
    """Of each result by each of its elements. At a kink, and for NaN, it is PyTorch's."""

    def total(terms: Array) -> Array:
        return np.asarray(terms.sum(problem.axes, keepdims=True))

    match problem.kind:
        case "sum" | "mean":
            return np.array(1 / problem.population if problem.kind == "mean" else 1)
        case "norm1":
            return np.asarray(np.sign(np.nan_to_num(x)))
        case "norm2":
            norm = np.sqrt(total(x * x))
            return np.where(norm == 0, 0, x / norm)
        case "prod":
            factors = np.where(x == 0, 1, x)
            others = factors.prod(problem.axes, keepdims=True) / factors
            return np.where(total(x == 0) > (x == 0), 0 * others, others)
    is_extreme = x == getattr(np, problem.kind)(x, problem.axes, keepdims=True)
    return np.asarray(is_extreme / total(is_extreme))


def part(problem: Reduction, result: int, at: Ints) -> Part:
    shape = problem.x.shape
    kept = [axis for axis in range(len(shape)) if axis not in problem.axes]
    places = dict(zip(kept, at, strict=True)) if len(at) < len(shape) else dict(enumerate(at))
    rows = around(tuple(places.get(axis, 0) for axis in range(len(shape))), shape, problem.axes)
    reduced = tuple(rows[axis] for axis in kept)
    return Part(problem, [rows if tensor and tensor.ndim == len(shape) else reduced for tensor in problem.tensors])
