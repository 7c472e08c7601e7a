"""Elementwise arithmetic in NumPy."""

from typing import Any

import numpy as np

from ...arrays.view import Array
from ...family.parts import EVERYTHING, Part, around
from ...layouts import Ints
from .problem import KINDS, Elementwise, broadcast_axes

FUNCTIONS = dict(zip(KINDS, (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum), strict=True))


def run(problem: Elementwise, *inputs: Array) -> list[Array]:
    if not problem.backward:
        return [FUNCTIONS[problem.kind](*inputs)]
    dy, *operands = inputs
    pairs = zip(_terms(problem.kind, *inputs), operands, strict=True)
    return [terms.sum(broadcast_axes(operand.shape, dy.shape)).reshape(operand.shape) for terms, operand in pairs]


def _terms(kind: str, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Of da and db, before they are summed."""
    match kind:
        case "add" | "sub":
            return dy, dy if kind == "add" else -dy
        case "mul":
            return dy * b, dy * a
        case "div":
            return dy / b, -dy * (a / b / b)
    share, (a_loses, b_loses) = np.where(a == b, dy / 2, dy), (a < b, a > b) if kind == "max" else (a > b, a < b)
    return np.where(a_loses, 0, share), np.where(b_loses, 0, share)


def part(problem: Elementwise, result: int, at: Ints) -> Part:
    shape = problem.y.shape
    cut = around((0,) * (len(shape) - len(at)) + at, shape, broadcast_axes(problem.outputs[result].shape, shape))

    def of(tensor: Any) -> tuple[slice, ...]:
        return tuple(EVERYTHING if tensor.shape[axis] == 1 else cut[axis] for axis in range(-tensor.ndim, 0))

    return Part(problem, list(map(of, problem.tensors)))
