"""Local response normalization."""

from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def local_response_norm(
    x: ArrayT,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """x / (k + alpha / size * s) ** beta, where s is the sum of squares over a window of neighbouring channels.

    Args:
        x: The data, of shape (N, C, *spatial), with at least one spatial axis.
        size: The channels in a window. It starts `size // 2` before the element's own.
        alpha: The factor.
        beta: The exponent.
        k: The addend.

    Returns:
        An array like `x`.

    Raises:
        ShapeError: `x` has fewer than 3 axes, `size` is below 1, or the shapes differ.
        DTypeError: An array is not of a float type, or the dtypes differ.
    """
    return run(local_response_norm, (x,), (size, alpha, beta, k), out, backend, stream)


@documented_like(local_response_norm)
def local_response_norm_backward(
    dy: ArrayT,
    x: Array,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `local_response_norm`'s x.

    Args:
        dy: The gradient of that call's result.

    Returns:
        dx, an array like `x`.
    """
    return run(local_response_norm_backward, (dy, x), (size, alpha, beta, k), out, backend, stream)


FAMILY = Family(
    __name__,
    [
        Operation(local_response_norm, problem.forward, [Operand("x")], ["y"]),
        Operation(local_response_norm_backward, problem.backward, [Operand("dy"), Operand("x")], ["dx"]),
    ],
)
