"""Dropout."""

from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, Scalar, documented_like
from . import problem


def dropout(
    x: ArrayT, p: float, *, seed: int, out: Array = None, backend: Backend | None = None, stream: object = None
) -> ArrayT:
    """Multiply each element by 0 with probability p, and else by 1 / (1 - p).

    Args:
        x: An array of any rank.
        p: From 0 to 1.
        seed: Any 64-bit integer. The mask depends only on it, on `p` and on each element's index in C order.

    Returns:
        An array like `x`.

    Raises:
        ShapeError: `p` or `seed` is out of range.
        DTypeError: The array is not of a float type.
    """
    return run(dropout, (x,), (), out, backend, stream, (p, seed))


@documented_like(dropout)
def dropout_backward(
    dy: ArrayT, p: float, *, seed: int, out: Array = None, backend: Backend | None = None, stream: object = None
) -> ArrayT:
    """The gradient of `dropout`'s x. It draws the same mask again.

    Args:
        dy: The gradient of `dropout(x, p, seed=seed)`.

    Returns:
        dx, an array like `dy`.
    """
    return run(dropout_backward, (dy,), (), out, backend, stream, (p, seed))


_SCALARS = [Scalar("p", may_be_negative=False, most=1), problem.Seed("seed")]

FAMILY = Family(
    __name__,
    [
        Operation(dropout, problem.forward, [Operand("x", may_be_out=True)], ["y"], _SCALARS),
        Operation(dropout_backward, problem.backward, [Operand("dy", may_be_out=True)], ["dx"], _SCALARS),
    ],
)
