"""Softmax on MIOpen, which is always shown a contiguous (outer, length, inner, 1): it reads any layout as NCHW."""

from collections.abc import Iterator

from ... import raw
from ...descriptors import TensorDescriptor
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from . import hip, rules
from .problem import Softmax


def routes(problem: Softmax, context: Context) -> Iterator[Route]:
    name = "miopenSoftmaxBackward_V2" if problem.backward else "miopenSoftmaxForward_V2"
    corrected = rules.UNDEFINED_ROWS in context.rules

    def build() -> Runner:
        call, tensor = c_call(context.handle, name), TensorDescriptor((*problem.folded, 1), problem.dtype).native
        how = (raw.MIOPEN_SOFTMAX_LOG if problem.log else raw.MIOPEN_SOFTMAX_ACCURATE, raw.MIOPEN_SOFTMAX_MODE_CHANNEL)
        correct = hip.correction(problem, context.device) if corrected else None

        def forward(stream: int, x: int, y: int) -> None:
            call(stream, ONE, tensor, void(x), ZERO, tensor, void(y), *how)
            if correct:
                correct(stream, y)

        def backward(stream: int, dy: int, y: int, dx: int) -> None:
            call(stream, ONE, tensor, void(y), tensor, void(dy), ZERO, tensor, void(dx), *how)

        return backward if problem.backward else forward

    note = "a launch of ours then sets undefined rows to NaN" if corrected else ""
    yield Route(name, build, note=note, needs_trial=True)
