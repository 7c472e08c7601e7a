"""What `FlopCounterMode` counts for our operators. As for PyTorch's own, that is the products alone."""

import logging
import math
from typing import Any

import torch

Shape = Any  # the counter gives a shape for each tensor


def _products(y: Shape, weight: Shape) -> int:
    """Each element of y takes one from each element of one filter."""
    return 2 * math.prod(y) * math.prod(weight[1:])


def _of_forward(x: Shape, weight: Shape, *others: object, out_shape: Shape) -> int:
    return _products(out_shape, weight)


def _of_transposed(y: Shape, weight: Shape, *others: object, out_shape: Shape) -> int:
    return _products(y, weight)


def _of_weights(dy: Shape, *others: object, out_shape: Shape) -> int:
    return _products(dy, out_shape)


def _of_linear_backward(dy: Shape, x: Shape, weight: Shape, *others: object, out_shape: Shape) -> int:
    return 2 * _products(dy, weight)


def _of_recurrent(x: Shape, weights: list[Shape], *others: object, out_shape: Shape) -> int:
    return 2 * math.prod(x[:2]) * sum(math.prod(weight) for weight in weights if len(weight) == 2)


def _of_recurrent_backward(dy: Shape, *others: Any, out_shape: Shape) -> int:
    return 2 * _of_recurrent(*others, out_shape=out_shape)


def _of_attention(q: Shape, k: Shape, v: Shape, *others: object, out_shape: Shape) -> int:
    return 2 * math.prod(q[:3]) * int(k[2] * (q[3] + v[3]))


def _of_attention_backward(dy: Shape, *others: Any, out_shape: Shape) -> int:
    return 2 * _of_attention(*others, out_shape=out_shape)


FORMULAS = {
    _of_attention: ["attention"],
    _of_attention_backward: ["attention_backward"],
    _of_forward: ["conv", "conv1d", "conv2d", "conv3d", "linear"],
    _of_linear_backward: ["linear_backward"],
    _of_transposed: ["conv_transpose", "conv_backward_data"],
    _of_weights: ["conv_backward_weights"],
    _of_recurrent: ["lstm", "gru", "rnn"],
    _of_recurrent_backward: ["lstm_backward", "gru_backward", "rnn_backward"],
}


def register() -> None:
    log = logging.getLogger("torch.utils.flop_counter")
    was_disabled, log.disabled = log.disabled, True  # its import complains where there is no Triton
    try:
        from torch.utils.flop_counter import register_flop_formula
    finally:
        log.disabled = was_disabled
    for formula, names in FORMULAS.items():
        register_flop_formula([getattr(torch.ops.miopen_py, name) for name in names])(formula)
