"""The gradients of the recurrent layers. Each runs its layer again, so nothing has to be saved."""

from collections.abc import Sequence

from ...engine import run
from ...family import Array, ArrayT, Backend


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
        x: As in that call.
        weights: As in that call.
        state: As in that call.
        dstate: The gradients of the last (h, c). The default is zeros.
        bidirectional: As in that call.
        batch_first: As in that call.
        lengths: As in that call.
        out: Where to write the four results.
        backend: "auto", or the one backend that may run it. The default comes from `mi.options`.
        stream: A framework's stream, or a native handle. The default is the framework's current one.

    Returns:
        dx; dweights, a vector that has the gradients of all `weights` end to end; and dh and dc, of the first state.

    Raises:
        ShapeError: That call is not valid, or `dy` or `dstate` does not have the shape of its results.
        DTypeError: `x` is not of a float type, another array is of another, or `lengths` does not hold integers.
        DeviceError: The arrays are on different devices, or the device failed.
        UnsupportedError: The backend that was named cannot run this problem.
    """
    return run(
        lstm_backward, (dy, x, weights, state, dstate), (bidirectional, batch_first), out, backend, stream, (lengths,)
    )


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
        x: As in that call.
        weights: As in that call.
        state: As in that call.
        dstate: The gradient of the last h. The default is zeros.
        bidirectional: As in that call.
        batch_first: As in that call.
        lengths: As in that call.
        out: Where to write the three results.
        backend: "auto", or the one backend that may run it. The default comes from `mi.options`.
        stream: A framework's stream, or a native handle. The default is the framework's current one.

    Returns:
        dx; dweights, a vector that has the gradients of all `weights` end to end; and dh, of the first state.

    Raises:
        ShapeError: That call is not valid, or `dy` or `dstate` does not have the shape of its results.
        DTypeError: `x` is not of a float type, another array is of another, or `lengths` does not hold integers.
        DeviceError: The arrays are on different devices, or the device failed.
        UnsupportedError: The backend that was named cannot run this problem.
    """
    return run(
        gru_backward, (dy, x, weights, state, dstate), (bidirectional, batch_first), out, backend, stream, (lengths,)
    )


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
        dy: The gradient of y.
        x: As in that call.
        weights: As in that call.
        state: As in that call.
        dstate: The gradient of the last h. The default is zeros.
        bidirectional: As in that call.
        batch_first: As in that call.
        lengths: As in that call.
        nonlinearity: As in that call.
        out: Where to write the three results.
        backend: "auto", or the one backend that may run it. The default comes from `mi.options`.
        stream: A framework's stream, or a native handle. The default is the framework's current one.

    Returns:
        dx; dweights, a vector that has the gradients of all `weights` end to end; and dh, of the first state.

    Raises:
        ShapeError: That call is not valid, or `dy` or `dstate` does not have the shape of its results.
        DTypeError: `x` is not of a float type, another array is of another, or `lengths` does not hold integers.
        DeviceError: The arrays are on different devices, or the device failed.
        UnsupportedError: The backend that was named cannot run this problem.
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
