"""Recurrent layers and the CTC loss. PyTorch picks MIOpen inside these composite operators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ...errors import UnsupportedError
from ...ops.ctc import ctc_loss
from ...ops.recurrent import gru, gru_backward, lstm, lstm_backward, rnn, rnn_backward
from ..losses import run_ctc_loss
from ..recurrent import run_layers
from .dispatcher import Override
from .recording import Recorded
from .reserve import Reserving

REDUCTIONS = ("none", "mean", "sum")  # by PyTorch's numbers for them

_loss, _rnn = Recorded(ctc_loss), Reserving(rnn, rnn_backward)


def _packed(op: Callable[..., Any], x: Any, batch_sizes: Any, state: Any, weights: Any, *rest: Any) -> tuple[Any, ...]:
    _has_biases, layers, dropout, training, bidirectional = rest
    state = state if isinstance(state, list) else [state]
    if state[0].shape != state[-1].shape:
        raise UnsupportedError("our LSTM has no projections")
    if not x.is_cuda and torch.is_autocast_enabled("cpu"):
        raise UnsupportedError("the CPU's autocast casts each product of a recurrent layer by itself")
    rate = dropout if training else 0.0
    return run_layers(partial(op, training), x, batch_sizes, state, weights, layers, rate, bidirectional=bidirectional)


def _padded(op: Callable[..., Any], x: Any, *rest: Any) -> tuple[Any, ...]:
    """As in PyTorch, y lies with its steps first either way."""
    *others, batch_first = rest
    y, *last = _packed(op, x.transpose(0, 1) if batch_first else x, None, *others)
    return y.transpose_(0, 1) if batch_first else y, *last


def _recurrent(name: str, operator: str, op: Callable[..., Any]) -> Iterator[Override]:
    yield Override(name, f"{operator}.input", partial(_padded, op), "composite")
    yield Override(name, f"{operator}.data", partial(_packed, op), "composite")


def _ctc_loss(
    log_probs: Any,
    targets: Any,
    steps: Any,
    labels: Any,
    blank: int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> Any:
    if log_probs.is_cuda and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("ours reads the labels on the host, so a graph would keep those of its first call")
    return run_ctc_loss(_loss, log_probs, targets, (steps, labels), blank, REDUCTIONS[reduction], zero_infinity)


OVERRIDES = [
    *_recurrent("lstm", "lstm", Reserving(lstm, lstm_backward)),
    *_recurrent("gru", "gru", Reserving(gru, gru_backward)),
    *_recurrent("rnn", "rnn_tanh", partial(_rnn, nonlinearity="tanh")),
    *_recurrent("rnn", "rnn_relu", partial(_rnn, nonlinearity="relu")),
    Override("ctc_loss", "ctc_loss.IntList", _ctc_loss, "composite"),
    Override("ctc_loss", "ctc_loss.Tensor", _ctc_loss, "composite"),
]
