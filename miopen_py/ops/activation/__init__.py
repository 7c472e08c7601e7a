"""Activation functions."""

from typing import Any

from ...descriptors import ActivationDescriptor
from ..call import operation
from ..dispatch import run
from . import problem


@operation(problem.forward, "x", "y")
def activation(
    x: Any,
    kind: str | ActivationDescriptor,
    *,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
    **parameters: Any,
) -> Any:
    """Apply a function to each element. `out` may be `x`. The kinds, with their parameters' defaults:

    identity, relu, sigmoid, softplus, abs, silu, gelu(approximate="none"), leaky_relu(negative_slope=0.01),
    elu(alpha=1), clipped_relu(ceiling=6), clamp(min=-1, max=1), tanh(alpha=1, beta=1) for beta * tanh(alpha * x), and
    power(shift=0, scale=1, exponent=1) for (shift + scale * x) ** exponent.
    """
    return run(activation, (x,), (kind, tuple(parameters.items())), out, backend, stream)


@operation(problem.backward, "dy x", "dx")
def activation_backward(
    dy: Any,
    x: Any,
    kind: str | ActivationDescriptor,
    *,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
    **parameters: Any,
) -> Any:
    """The gradient of x, from the gradient `dy` of `activation(x, kind, **parameters)`. `out` may be `dy` or `x`."""
    return run(activation_backward, (dy, x), (kind, tuple(parameters.items())), out, backend, stream)
