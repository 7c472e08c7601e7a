"""Recurrent layers: LSTM, GRU and the plain RNN."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...family import Family, Integers, Operand, Operation
from . import problem, shapes
from .backward import gru_backward, lstm_backward, rnn_backward
from .forward import gru, lstm, rnn

__all__ = ["FAMILY", "gru", "gru_backward", "lstm", "lstm_backward", "rnn", "rnn_backward"]


def _operations(forward: Callable[..., Any], backward: Callable[..., Any], *states: str) -> list[Operation]:
    cell, lengths = forward.__name__, [Integers("lengths", optional=True)]
    state, dstate = (Operand(name, optional=True, is_list=len(states) > 1) for name in ("state", "dstate"))
    operands, validate = [Operand("x"), Operand("weights", is_list=True), state], partial(problem.of, cell)
    gradients = ["dx", "dweights", *(f"d{name}" for name in states)]
    return [
        Operation(forward, validate, operands, ["y", *states], lengths, partial(shapes.forward, len(states))),
        Operation(
            backward,
            validate,
            [Operand("dy"), *operands, dstate],
            gradients,
            lengths,
            partial(shapes.backward, len(states)),
        ),
    ]


FAMILY = Family(
    __name__,
    [
        *_operations(lstm, lstm_backward, "h", "c"),
        *_operations(gru, gru_backward, "h"),
        *_operations(rnn, rnn_backward, "h"),
    ],
)
