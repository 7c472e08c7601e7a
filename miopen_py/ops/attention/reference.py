"""Attention in NumPy."""

from typing import Any

import numpy as np

from ...arrays.view import Array
from ...dtypes import DType
from ...family.parts import EVERYTHING, Part
from ...layouts import Ints
from .problem import Attention

SCORES_AT_ONCE = 1 << 22


def run(problem: Attention, *inputs: Any) -> list[Array]:
    dy, (q, k, v, mask) = inputs[0], inputs[-4:]
    queries, keys = q.shape[2], k.shape[2]
    is_boolean = (described := problem.inputs[-1]) and described.dtype == DType.bool
    mask = np.broadcast_to(0.0 if mask is None else mask, (*q.shape[:3], keys))
    results = [np.zeros(tensor.shape) for tensor in problem.outputs]
    count = max(SCORES_AT_ONCE // keys, 1)
    for batch, head in np.ndindex(*q.shape[:2]):
        shared = batch, head // (q.shape[1] // k.shape[1])
        for first in range(0, queries, count):
            rows = batch, head, slice(first, first + count)
            scores = q[rows] @ k[shared].T * problem.scale + (np.log(mask[rows]) if is_boolean else mask[rows])
            if problem.causal:
                scores[~np.tri(len(scores), keys, first, dtype=bool)] = -np.inf
            p = _softmax(scores)
            if not problem.backward:
                results[0][rows] = p @ v[shared]
                continue
            (dq, dk, dv), dp = results, dy[rows] @ v[shared].T
            ds = p * (dp - (p * dp).sum(1, keepdims=True)) * problem.scale
            dq[rows] = ds @ k[shared]
            dk[shared] += ds.T @ q[rows]
            dv[shared] += p.T @ dy[rows]
    return results


def _softmax(scores: Array) -> Array:
    """A row of nothing but -inf gives zeros."""
    largest = scores.max(1, keepdims=True)
    weights = np.exp(scores - largest)
    return np.where(largest == -np.inf, 0, weights / weights.sum(1, keepdims=True))


def part(problem: Attention, result: int, at: Ints) -> Part:
    """One head of k and v, and those of q that it serves."""
    q, k, _ = problem.qkv
    group = q.shape[1] // k.shape[1]
    batch, head = slice(at[0], at[0] + 1), at[1] if result else at[1] // group
    of_q, of_k = (batch, slice(head * group, (head + 1) * group)), (batch, slice(head, head + 1))
    lengths = mask.shape[:-2] if (mask := problem.inputs[-1]) else ()
    of_mask = tuple(EVERYTHING if n == 1 else cut for n, cut in zip(lengths, of_q[2 - len(lengths) :], strict=True))
    inputs = [of_q, of_k, of_k, of_mask]
    return Part(problem, [of_q, *inputs, of_q, of_k, of_k] if problem.backward else [*inputs, of_q])
