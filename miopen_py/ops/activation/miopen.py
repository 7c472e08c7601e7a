"""Activations on MIOpen, which is always shown (1, 1, 1, size): it reads out of bounds on other ranks."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...descriptors.activation import MODES
from ...dtypes import DType
from ...layouts import INT_MAX
from ...raw.binding import Version
from ...runtime.handle import c_call
from ..context import ONE, ZERO, Context, void
from ..problem import Route, Runner
from . import hip
from .problem import Activation

# The kinds that are PyTorch's for every input. For the rest, see `doubtful` in activation.hip.
RIGHT_BACKWARD = ("identity", "sigmoid", "tanh", "leaky_relu")
RIGHT_FORWARD = (*RIGHT_BACKWARD, "abs", "softplus")
NEEDS_Y = ("sigmoid", "tanh", "elu")


def objection(problem: Activation, version: Version) -> str | None:
    function = problem.function
    if function.kind not in MODES or (function.kind == "clamp" and version < (3, 5, 0)):
        return f"MIOpen has no {function.kind} activation"
    if problem.dtype == DType.float64:
        return "MIOpen has no float64 activations, and does not check for them"
    if problem.outputs[0].size > INT_MAX:
        return "MIOpen's activations index elements with 32 bits, and this is larger"
    if function.kind == "power" and problem.backward:
        return "MIOpen's gradient of power ignores dy"
    if function.kind == "tanh" and problem.backward and not 1e-2 <= abs(function.beta) <= 1e2:
        return "MIOpen's gradient of tanh squares y and divides by beta, which fails for a beta far from 1"
    if problem.dtype == DType.float16:
        if function.kind == "power":
            return "MIOpen computes float16 powers in float16, and the exponent multiplies the base's rounding error"
        if any(value and not 2**-14 <= abs(value) <= 65504 for value in (function.alpha, function.beta)):
            return "MIOpen rounds an activation's parameters to float16, and these are outside its range"
    return None


def routes(problem: Activation, context: Context) -> Iterator[Route]:
    name = "miopenActivationBackward" if problem.backward else "miopenActivationForward"

    def build() -> Runner:
        runner = context.probed(problem, _runner(problem, context))
        if problem.function.kind in (RIGHT_BACKWARD if problem.backward else RIGHT_FORWARD):
            return runner
        mend, count = hip.launcher(problem, context.device, mend=True), len(problem.tensors)

        def run(stream: int, *pointers: int) -> None:
            runner.run(stream, *pointers)
            mend(stream, *pointers[:count])

        note = "a launch of ours then corrects it at special values"
        return Runner(run, runner.workspace_bytes, in_place=False, note=note)

    yield Route(name, build)


def _runner(problem: Activation, context: Context) -> Runner:
    apply, derive = (c_call(context.handle, f"miopenActivation{way}") for way in ("Forward", "Backward"))
    function, tensor = (
        problem.function.native,
        TensorDescriptor((1, 1, 1, problem.outputs[0].size), problem.dtype).native,
    )

    def forward(stream: int, x: int, y: int) -> None:
        apply(stream, function, ONE, tensor, void(x), ZERO, tensor, void(y))

    def backward(stream: int, dy: int, x: int, dx: int, y: int = 0) -> None:
        if y:
            forward(stream, x, y)
        derive(stream, function, ONE, tensor, void(y or x), tensor, void(dy), tensor, void(x), ZERO, tensor, void(dx))

    if problem.backward:
        return Runner(backward, problem.outputs[0].nbytes * (problem.function.kind in NEEDS_Y))
    return Runner(forward)
