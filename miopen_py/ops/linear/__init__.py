"""The linear layer."""

from ...descriptors import ActivationDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def linear(
    x: ArrayT,
    weight: Array,
    bias: Array = None,
    *,
    residual: Array = None,
    activation: str | ActivationDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """activation(x @ weight.T + bias + residual). It runs as a 1 x 1 convolution.

    Args:
        x: The data, of shape (..., in_features).
        weight: A matrix of shape (out_features, in_features).
        bias: A value to add for each of the out_features.
        residual: An array to add, of the result's shape.
        activation: A function to apply last, as for `mi.activation`.

    Returns:
        A contiguous array of shape (..., out_features), in the dtype of `x`. int8 operands give int32, which is then
        the dtype of `bias` and `residual`.

    Raises:
        ShapeError: The shapes do not go together.
        DTypeError: An array is not of a float type or int8, or the dtypes do not go together.
    """
    return run(linear, (x, weight, bias, residual), (activation,), out, backend, stream)


@documented_like(linear)
def linear_backward(
    dy: ArrayT, x: Array, weight: Array, *, out: Array = None, backend: Backend | None = None, stream: object = None
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `linear`.

    Args:
        dy: The gradient of `linear(x, weight, bias)`. After an activation, take it from `activation_backward`.

    Returns:
        dx, dweight and dbias.
    """
    return run(linear_backward, (dy, x, weight), (), out, backend, stream)


_X, _WEIGHT = Operand("x"), Operand("weight")
_EPILOGUE = [Operand("bias", optional=True), Operand("residual", optional=True, may_be_out=True)]

FAMILY = Family(
    __name__,
    [
        Operation(linear, problem.forward, [_X, _WEIGHT, *_EPILOGUE], ["y"], shapes=problem.forward_shapes),
        Operation(
            linear_backward,
            problem.backward,
            [Operand("dy"), _X, _WEIGHT],
            ["dx", "dweight", "dbias"],
            shapes=problem.backward_shapes,
        ),
    ],
)
