"""Scaled dot-product attention."""

from ...engine import run
from ...family import Array, ArrayT, Backend, Family, Operand, Operation, documented_like
from . import problem


def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    mask: Array = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> ArrayT:
    """softmax(q @ k.T * scale + mask) @ v, for each head. The scores are never stored.

    Args:
        q: The queries, (batch, heads, queries, width). A width is at most 512.
        k: The keys, (batch, key heads, keys, width). If it has fewer heads than `q`, each serves a run of those.
        v: The values, (batch, key heads, keys, value width).
        mask: It is broadcast to (batch, heads, queries, keys). A boolean one is True where a query may see a key. One
            of `q`'s dtype, or of float32, is added to the scores. A query that sees no key gives zeros.
        causal: Whether query i sees only the keys up to i. A mask may hide more.
        scale: The scores' factor. The default is 1 / sqrt(width).

    Returns:
        y, of shape (batch, heads, queries, value width). Its first three axes lie in memory in the order of `q`'s.

    Raises:
        ShapeError: The shapes do not fit together, or `scale` is not finite.
        DTypeError: An array is not float16, bfloat16, float32 or float64, or the dtypes differ.
        UnsupportedError: A width is above 512.
    """
    return run(attention, (q, k, v, mask), (causal, scale), out, backend, stream)


@documented_like(attention)
def attention_backward(
    dy: ArrayT,
    q: Array,
    k: Array,
    v: Array,
    mask: Array = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Array = None,
    backend: Backend | None = None,
    stream: object = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `attention`'s q, k and v. It needs nothing from the forward pass.

    Args:
        dy: The gradient of y.

    Returns:
        (dq, dk, dv), like `q`, `k` and `v`.
    """
    return run(attention_backward, (dy, q, k, v, mask), (causal, scale), out, backend, stream)


OPERANDS = [Operand("q"), Operand("k"), Operand("v"), Operand("mask", optional=True)]

FAMILY = Family(
    __name__,
    [
        Operation(attention, problem.forward, OPERANDS, ["y"], shapes=problem.forward_shapes),
        Operation(
            attention_backward,
            problem.backward,
            [Operand("dy"), *OPERANDS],
            ["dq", "dk", "dv"],
            shapes=problem.backward_shapes,
        ),
    ],
)
