"""Batch norm in NumPy."""

from typing import Any

import numpy as np

from ...arrays.view import Array
from ...family.parts import EVERYTHING, Part, around
from ...layouts import Ints
from .problem import BatchNorm


def run(problem: BatchNorm, *inputs: Any, eps: float = 0.0, momentum: float = 0.0) -> list[Array]:
    rank, count = problem.outputs[0].ndim, problem.population
    axes = (0, *range(2, rank))

    def spread(vector: Array) -> Array:
        return vector.reshape(-1, *[1] * (rank - 2))

    if problem.direction == "backward":
        dy, x, scale, mean, inv_std = inputs
        normal = (x - spread(mean)) * spread(inv_std)
        dscale, dbias = (dy * normal).sum(axes), dy.sum(axes)
        return [(dy - (spread(dbias) + normal * spread(dscale)) / count) * spread(scale * inv_std), dscale, dbias]
    x, scale, bias, known_mean, known_var = inputs
    if problem.direction == "inference":
        return [(x - spread(known_mean)) * spread(scale / np.sqrt(known_var + eps)) + spread(bias)]
    mean = x.mean(axes)
    deviation = x - spread(mean)
    deviation -= spread(deviation.mean(axes))  # the mean's own rounding error
    var = (deviation**2).mean(axes)
    inv_std = np.where(var + eps == 0, 0, 1 / np.sqrt(var + eps))
    results = [deviation * spread(scale * inv_std) + spread(bias), mean, inv_std]
    if problem.updates_statistics:
        for old, new in ((known_mean, mean), (known_var, var * count / (count - 1))):
            results.append((1 - momentum) * old + momentum * new)
    return results


def part(problem: BatchNorm, result: int, at: Ints) -> Part:
    channel = at[1] if len(at) > 1 else at[0]
    _, channels = around((0, channel), (problem.population, problem.outputs[0].shape[1]), [0])
    return Part(problem, [(EVERYTHING, channels) if t and t.ndim > 1 else (channels,) for t in problem.tensors])
