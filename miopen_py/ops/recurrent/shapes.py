"""The shapes of the recurrent layers' results, by arithmetic alone."""

import math
from collections.abc import Sequence
from typing import Any

from ...family import Shaped


def _flat(weights: Sequence[Any]) -> list[Shaped]:
    return [weight for item in weights for weight in ([item] if isinstance(item, Shaped) else item)]


def forward(
    states: int, x: Shaped, weights: Sequence[Any], bidirectional: bool, batch_first: bool, **others: object
) -> Sequence[Shaped]:
    matrices = [weight for weight in _flat(weights) if len(weight.shape) == 2]
    hidden = matrices[1].shape[1]
    state = Shaped((len(matrices) // 2, x.shape[0 if batch_first else 1], hidden), x.dtype)
    return [Shaped((*x.shape[:2], hidden * (2 if bidirectional else 1)), x.dtype), *[state] * states]


def backward(states: int, x: Shaped, weights: Sequence[Any], **others: Any) -> Sequence[Shaped]:
    dweights = Shaped((sum(math.prod(weight.shape) for weight in _flat(weights)),), x.dtype)
    return [x, dweights, *forward(states, x, weights, **others)[1:]]
