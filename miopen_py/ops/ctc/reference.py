"""CTC in NumPy."""

from typing import Any

import numpy as np

from ...arrays.view import Array
from ...layouts import Ints
from .problem import CTC


def run(problem: CTC, *inputs: Array, targets: Any, input_lengths: Ints, target_lengths: Ints) -> list[Array]:
    log_probs, result = inputs[-1], np.zeros(problem.outputs[0].shape)
    for index, (steps, labels) in enumerate(zip(input_lengths, problem.labels(targets, target_lengths), strict=True)):
        states = np.full(2 * len(labels) + 1, problem.blank)
        states[1::2] = labels
        emitted = log_probs[:steps, index, states]
        before = _paths(emitted, states)
        log_likelihood = before[-1, -1]
        if not problem.backward:
            result[index] = -log_likelihood
            continue
        after = _paths(emitted[::-1, ::-1], states[::-1])[:-1][::-1, ::-1]
        gradient = np.exp(log_probs[:steps, index])
        np.subtract.at(gradient.T, states, np.exp(before[:-1] + emitted + after - log_likelihood).T)
        result[:steps, index] = gradient * inputs[0][index] if np.isfinite(log_likelihood) else np.nan
    return [result]


def _paths(emitted: Array, states: Array) -> Array:
    """For each step, and one more: the log of the probability of arriving in each state, before it emits."""
    may_skip = states[2:] != states[:-2]
    paths = np.full((len(emitted) + 1, len(states)), -np.inf)
    paths[0, :2] = 0 if len(emitted) or len(states) == 1 else -np.inf
    for step, row in enumerate(emitted):
        here, following = paths[step] + row, paths[step + 1]
        following[:] = here
        following[1:] = np.logaddexp(following[1:], here[:-1])
        following[2:] = np.logaddexp(following[2:], np.where(may_skip, here[:-2], -np.inf))
    return paths
