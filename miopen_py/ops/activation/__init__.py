"""Activation functions."""

from ...descriptors import ActivationDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def activation(
    x: ArrayT,
    kind: str | ActivationDescriptor,
    *,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
    **parameters: float | str,
) -> ArrayT:
    """Apply a function to each element.

    Args:
        x: An array of any rank.
        kind: An ActivationDescriptor, or a name. With their parameters' defaults, the names are identity, relu,
            sigmoid, softplus, abs, silu, hardsigmoid, hardswish, mish, quick_gelu for x * sigmoid(1.702 * x),
            gelu(approximate="none"), leaky_relu(negative_slope=0.01), elu(alpha=1), clipped_relu(ceiling=6),
            clamp(min=-1, max=1), tanh(alpha=1, beta=1) for beta * tanh(alpha * x), and
            power(shift=0, scale=1, exponent=1) for (shift + scale * x) ** exponent.
        **parameters: The function's own parameters.

    Returns:
        An array like `x`.

    Raises:
        ShapeError: There is no such kind or parameter, or the shapes differ.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
    """
    return run(activation, (x,), (kind, tuple(parameters.items())), out, backend, stream)


@documented_like(activation)
def activation_backward(
    dy: ArrayT,
    x: Array,
    kind: str | ActivationDescriptor,
    *,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
    **parameters: float | str,
) -> ArrayT:
    """The gradient of `activation`'s x.

    Args:
        dy: The gradient of `activation(x, kind, **parameters)`.

    Returns:
        dx, an array like `dy`.
    """
    return run(activation_backward, (dy, x), (kind, tuple(parameters.items())), out, backend, stream)


FAMILY = Family(
    __name__,
    [
        Operation(activation, problem.forward, [Operand("x", may_be_out=True)], ["y"]),
        Operation(
            activation_backward,
            problem.backward,
            [Operand("dy", may_be_out=True), Operand("x", may_be_out=True)],
            ["dx"],
        ),
    ],
)
