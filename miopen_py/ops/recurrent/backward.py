"""The gradients of the recurrent layers. Each runs its layers again, unless it is lent a reserve (reserve.py)."""

from collections.abc import Sequence

from ...engine import run
from ...family import Array, ArrayT, Backend, documented_like
from .forward import gru, lstm


@documented_like(lstm)
def lstm_backward(
    dy: ArrayT,
    x: Array,
    weights: Sequence[Sequence[Array]],
    state: Sequence[Array] | None = None,
    dstate: Sequence[Array] | None = None,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array = None,
    out: tuple[Array, ...] | None = None,
    backend: Backend | None = None,
    stream: object = None,
) -> tuple[ArrayT, ArrayT, ArrayT, ArrayT]:
    """The gradients of `lstm`.

    Args:
        dy: The gradient of y.
        dstate: The gradients of the last (h, c). The default is zeros.

    Returns:
        dx; dweights, a vector that has the gradients of all `weights` end to end; and dh and dc, of the first state.

    Raises:
        ShapeError: That call is not valid, or `dy` or `dstate` does not have the shape of its results.
    """
    return run(
        lstm_backward, (dy, x, weights, state, dstate), (bidirectional, batch_first), out, backend, stream, (lengths,)
    )


@documented_like(gru)
def gru_backward(
    dy: ArrayT,
    x: Array,
    weights: Sequence[Sequence[Array]],
    state: Array = None,
    dstate: Array = None,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array = None,
    out: tuple[Array, ...] | None = None,
    backend: Backend | None = None,
    stream: object = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `gru`.

    Args:
        dy: The gradient of y.
        dstate: The gradient of the last h. The default is zeros.

    Returns:
        dx; dweights, a vector that has the gradients of all `weights` end to end; and dh, of the first state.

    Raises:
        ShapeError: That call is not valid, or `dy` or `dstate` does not have the shape of its results.
    """
    return run(
        gru_backward, (dy, x, weights, state, dstate), (bidirectional, batch_first), out, backend, stream, (lengths,)
    )


@documented_like(gru_backward)
def rnn_backward(
    dy: ArrayT,
    x: Array,
    weights: Sequence[Sequence[Array]],
    state: Array = None,
    dstate: Array = None,
    *,
    bidirectional: bool = False,
    batch_first: bool = False,
    lengths: Array = None,
    nonlinearity: str = "tanh",
    out: tuple[Array, ...] | None = None,
    backend: Backend | None = None,
    stream: object = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """The gradients of `rnn`.

    Args:
        nonlinearity: "tanh" or "relu".
    """
    return run(
        rnn_backward,
        (dy, x, weights, state, dstate),
        (bidirectional, batch_first, nonlinearity),
        out,
        backend,
        stream,
        (lengths,),
    )
