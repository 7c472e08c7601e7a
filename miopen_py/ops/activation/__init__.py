"""Activation functions."""

from ...descriptors import ActivationDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation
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
            sigmoid, softplus, abs, silu, gelu(approximate="none"), leaky_relu(negative_slope=0.01), elu(alpha=1),
            clipped_relu(ceiling=6), clamp(min=-1, max=1), tanh(alpha=1, beta=1) for beta * tanh(alpha * x), and
            power(shift=0, scale=1, exponent=1) for (shift + scale * x) ** exponent.
        out: Where to write the result. It may be `x`.
        backend: "auto", or the one backend that may run it. The default comes from `mi.options`.
        stream: A framework's stream, or a native handle. The default is the framework's current one.
        **parameters: The function's own parameters.

    Returns:
        An array like `x`.

    Raises:
        ShapeError: There is no such kind or parameter, or the shapes differ.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
        DeviceError: The arrays are on different devices, or the device failed.
        UnsupportedError: The backend that was named cannot run this problem.
    """
    return run(activation, (x,), (kind, tuple(parameters.items())), out, backend, stream)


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
        x: As in that call.
        kind: As in that call.
        out: Where to write the result. It may be `dy` or `x`.
        backend: "auto", or the one backend that may run it. The default comes from `mi.options`.
        stream: A framework's stream, or a native handle. The default is the framework's current one.
        **parameters: As in that call.

    Returns:
        dx, an array like `dy`.

    Raises:
        ShapeError: There is no such kind or parameter, or the shapes differ.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
        DeviceError: The arrays are on different devices, or the device failed.
        UnsupportedError: The backend that was named cannot run this problem.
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
