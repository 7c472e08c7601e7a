"""Softmax in NumPy."""

import numpy as np

from ...arrays.view import Array
from ...family.parts import Part, around
from ...layouts import Ints
from .problem import Softmax


def run(problem: Softmax, first: Array, y: Array | None = None) -> list[Array]:
    axis = problem.axis if first.ndim else None
    if y is None:
        shifted = first - first.max(axis, keepdims=True)
        total = np.exp(shifted).sum(axis, keepdims=True)
        return [shifted - np.log(total) if problem.log else np.exp(shifted) / total]
    dy = first
    if problem.log:
        return [dy - np.exp(y) * dy.sum(axis, keepdims=True)]
    return [y * (dy - (dy * y).sum(axis, keepdims=True))]


def part(problem: Softmax, result: int, at: Ints) -> Part:
    rows = around(at, problem.outputs[0].shape, [problem.axis] if at else [])
    return Part(problem, [rows] * len(problem.tensors))
