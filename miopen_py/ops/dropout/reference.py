"""Dropout in NumPy, and the definition of its mask. Programs rely on the mask, so it must not change.

As in SplitMix64, element i has the counter start + i * STEP, modulo 2**64. A 32-bit hash of that is the element's draw.
GPUs have no 64-bit multiplier, so the hash has the two rounds of Chris Wellons's lowbias32, with the low word added
between them.
"""

import numpy as np

from ...arrays.view import Array
from .problem import Dropout

STEP = 0x9E3779B97F4A7C15


def start(seed: int) -> int:
    """SplitMix64's first number, which puts the counters of neighbouring seeds far apart."""
    bits = (seed + STEP) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def threshold_and_scale(p: float) -> tuple[int, float]:
    """An element is multiplied by the scale if its draw reaches the threshold, and else by 0."""
    return (int(p * 2**32), 1 / (1 - p)) if p < 1 else (0, 0.0)


def draws(seed: int, count: int) -> Array:
    counters = np.arange(count, dtype=np.uint64) * np.uint64(STEP) + np.uint64(start(seed))
    high, low = (counters >> np.uint64(32)).astype(np.uint32), counters.astype(np.uint32)
    bits = (high ^ high >> 16) * np.uint32(0x7FEB352D) + low
    return np.asarray((bits ^ bits >> 15) * np.uint32(0x846CA68B))


def run(problem: Dropout, x: Array, p: float, seed: int) -> list[Array]:
    threshold, scale = threshold_and_scale(p)
    return [x * np.where(draws(seed, x.size) >= threshold, scale, 0).reshape(x.shape)]
