"""Activations on MIOpen, which is always shown (1, 1, 1, size): it reads out of bounds on other ranks."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from . import hip, rules
from .problem import Activation

NEEDS_Y = ("sigmoid", "tanh", "elu")


def routes(problem: Activation, context: Context) -> Iterator[Route]:
    name = "miopenActivationBackward" if problem.backward else "miopenActivationForward"
    needs_y = problem.backward and problem.function.kind in NEEDS_Y
    route = Route(
        name, lambda: _runner(problem, context), problem.outputs[0].nbytes if needs_y else 0, needs_trial=True
    )
    if rules.SPECIAL_VALUES in context.rules:
        note = "a launch of ours then corrects it at special values"
        route = route._replace(build=lambda: _corrected(problem, context), in_place=False, note=note)
    yield route


def _corrected(problem: Activation, context: Context) -> Runner:
    apply, correct = _runner(problem, context), hip.launcher(problem, context.device, correcting=True)
    count = len(problem.tensors)

    def run(stream: int, *pointers: int) -> None:
        apply(stream, *pointers)
        correct(stream, *pointers[:count])

    return run


def _runner(problem: Activation, context: Context) -> Runner:
    apply, derive = (c_call(context.handle, f"miopenActivation{way}") for way in ("Forward", "Backward"))
    function = problem.function.native
    tensor = TensorDescriptor((1, 1, 1, problem.outputs[0].size), problem.dtype).native

    def forward(stream: int, x: int, y: int) -> None:
        apply(stream, function, ONE, tensor, void(x), ZERO, tensor, void(y))

    def backward(stream: int, dy: int, x: int, dx: int, y: int = 0) -> None:
        if y:
            forward(stream, x, y)
        derive(stream, function, ONE, tensor, void(y or x), tensor, void(dy), tensor, void(x), ZERO, tensor, void(dx))

    return backward if problem.backward else forward
