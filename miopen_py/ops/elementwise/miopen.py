"""Elementwise arithmetic on MIOpen. It is shown the runs of axes in memory order, and the larger operand first."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from ...raw import ffi
from .problem import OPERATORS, Elementwise, padded

MINUS_ONE = ffi.new("float *", -1)


def routes(problem: Elementwise, context: Context) -> Iterator[Route]:
    yield Route("miopenOpTensor", lambda: _runner(problem, context), needs_trial=True)


def _runner(problem: Elementwise, context: Context) -> Runner:
    is_swapped = problem.a.size < problem.b.size
    runs = problem.runs(problem.a if is_swapped else problem.b)
    shapes = [run.length for run in runs], [1 if run.reduced else run.length for run in runs]
    whole, smaller = (
        TensorDescriptor(padded(shape, 4), problem.dtype).native for shape in shapes
    )  # as its logger needs
    b_factor = MINUS_ONE if problem.kind == "sub" else ONE
    call, operator = c_call(context.handle, "miopenOpTensor"), OPERATORS[problem.kind]

    def run(stream: int, a: int, b: int, y: int) -> None:
        call(stream, operator, ONE, whole, void(a), b_factor, smaller, void(b), ZERO, whole, void(y))

    def run_swapped(stream: int, a: int, b: int, y: int) -> None:
        call(stream, operator, b_factor, whole, void(b), ONE, smaller, void(a), ZERO, whole, void(y))

    return run_swapped if is_swapped else run
