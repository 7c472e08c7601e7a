"""The first derivatives of the recurrent layers, through y and the last state alike."""

import math
from collections.abc import Callable
from typing import Any

from ...family.gradient import Gradient, Step
from . import gru, gru_backward, lstm, lstm_backward, rnn, rnn_backward

OPERANDS = ("x", "weights", "state")


def _by(backward: Callable[..., Any], states: int) -> Gradient:
    def gradients(step: Step, dy: Any, *dlast: Any) -> dict[str, Any]:
        dstate = list(dlast) if states > 1 else dlast[0]
        dx, flat, *dfirst = step.apply(backward, dy, **step.saved, dstate=dstate, **step.parameters)
        dweights, start = [], 0
        for shape in step.shapes["weights"]:
            dweights.append(step.xp.reshape(flat[start : start + math.prod(shape)], shape))
            start += math.prod(shape)
        return {"x": dx, "weights": dweights, "state": dfirst if states > 1 else dfirst[0]}

    return Gradient(gradients, uses=lambda parameters: dict.fromkeys(OPERANDS, OPERANDS), results=1 + states)


GRADIENTS = {lstm: _by(lstm_backward, 2), gru: _by(gru_backward, 1), rnn: _by(rnn_backward, 1)}
