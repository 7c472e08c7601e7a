"""Local response normalization in NumPy."""

import numpy as np

from ...arrays.view import Array
from ...family.parts import Part, around
from ...layouts import Ints
from .problem import ResponseNorm


def run(problem: ResponseNorm, *inputs: Array) -> list[Array]:
    dy, x = inputs[0], inputs[-1]
    (before, after), factor, beta = problem.reach, problem.alpha / problem.size, problem.beta
    base = problem.k + factor * _window_sums(x * x, before, after)
    if not problem.backward:
        return [x * base**-beta]
    return [dy * base**-beta - 2 * factor * beta * x * _window_sums(dy * x * base ** (-beta - 1), after, before)]


def _window_sums(terms: Array, before: int, after: int) -> Array:
    padded = np.pad(terms, [(0, 0), (before, after), *[(0, 0)] * (terms.ndim - 2)])
    return np.asarray(sum(padded[:, start : start + terms.shape[1]] for start in range(before + after + 1)))


def part(problem: ResponseNorm, result: int, at: Ints) -> Part:
    return Part(problem, [around(at, problem.outputs[0].shape, whole_axes=[1])] * len(problem.tensors))
