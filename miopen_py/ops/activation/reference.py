"""Activations in NumPy."""

import math
from collections.abc import Callable

import numpy as np

from ...arrays.view import Array
from ...descriptors import ActivationDescriptor
from ...family.parts import Part, around
from ...layouts import Ints
from .problem import Activation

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
    "hardsigmoid": lambda x, a: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x, a: x * (np.clip(x + 3, 0, 6) / 6),
    "mish": lambda x, a: x * np.tanh(np.logaddexp(x, 0)),
    "quick_gelu": lambda x, a: x / (1 + np.exp(-1.702 * x)),
}


def _gelu_tanh_slope(x: Array) -> Array:
    root = math.sqrt(2 / math.pi)
    t = np.tanh(root * (x + 0.044715 * x**3))
    return np.asarray((1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)) / 2)


def _mish_slope(x: Array) -> Array:
    t = np.tanh(np.logaddexp(x, 0))
    return np.asarray(t + x / (1 + np.exp(-x)) * (1 - t * t))


# From dy and x. At a kink, and for NaN, they are PyTorch's.
GRADIENTS: dict[str, Callable[[Array, Array, ActivationDescriptor], Array]] = {
    "identity": lambda dy, x, a: dy,
    "sigmoid": lambda dy, x, a: dy / (2 + 2 * np.cosh(x)),
    "tanh": lambda dy, x, a: dy * a.alpha * a.beta / np.cosh(a.alpha * x) ** 2,
    "relu": lambda dy, x, a: np.where(x <= 0, 0, dy),
    "softplus": lambda dy, x, a: dy / (1 + np.exp(-x)),
    "abs": lambda dy, x, a: dy * np.sign(np.nan_to_num(x)),
    "power": lambda dy, x, a: np.where(a.gamma, dy * a.beta * a.gamma * (a.alpha + a.beta * x) ** (a.gamma - 1), 0),
    "clipped_relu": lambda dy, x, a: np.where((x <= 0) | (x >= a.alpha), 0, dy),
    "leaky_relu": lambda dy, x, a: np.where(x > 0, dy, a.alpha * dy),
    "elu": lambda dy, x, a: np.where(x <= 0, dy * a.alpha * np.exp(x), dy),
    "clamp": lambda dy, x, a: np.where((x >= a.alpha) & (x <= a.beta), dy, 0),
    "gelu": lambda dy, x, a: dy * ((1 + _erf(x / math.sqrt(2))) / 2 + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
    "gelu_tanh": lambda dy, x, a: dy * _gelu_tanh_slope(x),
    "silu": lambda dy, x, a: dy / (1 + np.exp(-x)) * (1 + x / (1 + np.exp(x))),
    "hardsigmoid": lambda dy, x, a: np.where(abs(x) < 3, dy / 6, 0),
    "hardswish": lambda dy, x, a: np.where(x <= -3, 0, np.where(x >= 3, dy, dy * (x / 3 + 0.5))),
    "mish": lambda dy, x, a: dy * _mish_slope(x),
    "quick_gelu": lambda dy, x, a: dy * (1 / (1 + np.exp(-1.702 * x)) + x / (2 + 2 * np.cosh(1.702 * x)) * 1.702),
}


def activate(x: Array, activation: ActivationDescriptor) -> Array:
    return FUNCTIONS[activation.kind](x, activation)


def run(problem: Activation, first: Array, x: Array | None = None) -> list[Array]:
    function = problem.function
    return [activate(first, function) if x is None else GRADIENTS[function.kind](first, x, function)]


def part(problem: Activation, result: int, at: Ints) -> Part:
    return Part(problem, [around(at, problem.outputs[0].shape)] * len(problem.tensors))
