"""Arithmetic on two arrays, element by element."""

from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def elementwise(
    a: ArrayT, b: Array, kind: str, *, out: Array = None, backend: Backend | None = None, stream: object = None
) -> ArrayT:
    """Combine two arrays, which are broadcast against each other as in NumPy. NaN wins a maximum or a minimum.

    Args:
        a: The left operand, of any rank.
        b: The right operand, in the dtype of `a`.
        kind: "add", "sub", "mul", "div", "max" or "min".

    Returns:
        An array of the broadcast shape, in the layout of the larger operand.

    Raises:
        ShapeError: `kind` is unknown, or the shapes do not go together.
        DTypeError: An array is not of a float type, or the dtypes differ.
    """
    return run(elementwise, (a, b), (kind,), out, backend, stream)


@documented_like(elementwise)
def elementwise_backward(
    dy: ArrayT,
    a: Array,
    b: Array,
    kind: str,
    *,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> tuple[ArrayT, ArrayT]:
    """The gradients of `elementwise`. At a tie, each side of a maximum or a minimum gets half, as in PyTorch.

    Args:
        dy: The gradient of `elementwise(a, b, kind)`.

    Returns:
        da and db, each summed over the axes along which its operand is broadcast.
    """
    return run(elementwise_backward, (dy, a, b), (kind,), out, backend, stream)


FAMILY = Family(
    __name__,
    [
        Operation(
            elementwise,
            problem.forward,
            [Operand("a", may_be_out=True), Operand("b", may_be_out=True)],
            ["y"],
            shapes=problem.forward_shapes,
        ),
        Operation(
            elementwise_backward,
            problem.backward,
            [Operand("dy"), Operand("a"), Operand("b")],
            ["da", "db"],
            shapes=problem.backward_shapes,
        ),
    ],
)
