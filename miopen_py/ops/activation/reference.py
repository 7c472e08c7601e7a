"""Activations in NumPy."""

import math
from collections.abc import Callable

import numpy as np

from ...arrays.view import Array
from ...descriptors import ActivationDescriptor

_erf = np.vectorize(math.erf, otypes=[float])

FUNCTIONS: dict[str, Callable[[Array, ActivationDescriptor], Array]] = {
    "identity": lambda x, a: x,
    "sigmoid": lambda x, a: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, a: a.beta * np.tanh(a.alpha * x),
    "relu": lambda x, a: np.maximum(x, 0),
    "softplus": lambda x, a: np.logaddexp(x, 0),
    "abs": lambda x, a: np.abs(x),
    "power": lambda x, a: (a.alpha + a.beta * x) ** a.gamma,
    "clipped_relu": lambda x, a: np.clip(x, 0, a.alpha),
    "leaky_relu": lambda x, a: np.where(x > 0, x, a.alpha * x),
    "elu": lambda x, a: np.where(x > 0, x, a.alpha * np.expm1(x)),
    "clamp": lambda x, a: np.clip(x, a.alpha, a.beta),
    "gelu": lambda x, a: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, a: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x, a: x / (1 + np.exp(-x)),
}


def activate(x: Array, activation: ActivationDescriptor) -> Array:
    return FUNCTIONS[activation.kind](x, activation)
