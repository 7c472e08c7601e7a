"""Local response normalization on MIOpen, which is shown (outer, channels, 1, inner), and so always NCHW."""

from collections.abc import Iterator

from ... import raw
from ...descriptors import TensorDescriptor
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from ...family.scratch import ALIGNMENT
from ...layouts import round_up
from .problem import ResponseNorm


def routes(problem: ResponseNorm, context: Context) -> Iterator[Route]:
    """The gradient needs y and the bases, so the forward pass runs again, into the workspace."""
    y, name = problem.outputs[0], "miopenLRNBackward" if problem.backward else "miopenLRNForward"
    bases_at = round_up(y.nbytes, ALIGNMENT)
    nbytes = bases_at + 4 * y.size if problem.backward else 0
    yield Route(name, lambda: _runner(problem, context, bases_at), nbytes, needs_trial=True)


def _runner(problem: ResponseNorm, context: Context, bases_at: int) -> Runner:
    outer, channels, inner = problem.folded
    tensor = TensorDescriptor((outer, channels, 1, inner), problem.dtype).native
    how = raw.miopenCreateLRNDescriptor()
    raw.miopenSetLRNDescriptor(how, raw.miopenLRNCrossChannel, problem.size, problem.alpha, problem.beta, problem.k)
    apply, derive = (c_call(context.handle, f"miopenLRN{way}") for way in ("Forward", "Backward"))

    def forward(stream: int, x: int, y: int, bases: int = 0) -> None:
        apply(stream, how.native, ONE, tensor, void(x), ZERO, tensor, void(y), bool(bases), void(bases))

    def backward(stream: int, dy: int, x: int, dx: int, y: int) -> None:
        forward(stream, x, y, y + bases_at)
        inputs = (tensor, void(y), tensor, void(dy), tensor, void(x))
        derive(stream, how.native, ONE, *inputs, ZERO, tensor, void(dx), void(y + bases_at))

    return backward if problem.backward else forward
