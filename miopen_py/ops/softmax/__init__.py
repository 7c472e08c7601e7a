"""Softmax and log-softmax."""

from ...descriptors import SoftmaxDescriptor
from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def softmax(
    x: ArrayT,
    axis: int = -1,
    *,
    log: bool = False,
    descriptor: SoftmaxDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """exp(x) / sum(exp(x)) along one axis, or its logarithm.

    Args:
        x: An array of any rank. An element of -inf gives 0, and a row of nothing else gives NaN.
        axis: The axis to sum over.
        log: Whether to give the logarithm.
        descriptor: In place of `axis` and `log`. Its mode must be "channel", which is axis 1, and it must not scale.

    Returns:
        An array like `x`.

    Raises:
        ShapeError: `axis` is out of range, or the shapes differ.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
    """
    return run(softmax, (x,), (axis, log), out, backend, stream, descriptor=descriptor)


@documented_like(softmax)
def softmax_backward(
    dy: ArrayT,
    y: Array,
    axis: int = -1,
    *,
    log: bool = False,
    descriptor: SoftmaxDescriptor | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """The gradient of `softmax`'s x.

    Args:
        dy: The gradient of y.
        y: The result of `softmax(x, axis, log=log)`.

    Returns:
        dx, an array like `dy`.
    """
    return run(softmax_backward, (dy, y), (axis, log), out, backend, stream, descriptor=descriptor)


FAMILY = Family(
    __name__,
    [
        Operation(softmax, problem.forward, [Operand("x", may_be_out=True)], ["y"], described=problem.described),
        Operation(
            softmax_backward,
            problem.backward,
            [Operand("dy", may_be_out=True), Operand("y", may_be_out=True)],
            ["dx"],
            described=problem.described,
        ),
    ],
)
