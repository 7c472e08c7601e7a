"""Reductions on MIOpen, which is shown the runs of axes in memory order, and so always a contiguous tensor."""

from collections.abc import Iterator

from ... import raw
from ...descriptors import TensorDescriptor
from ...dtypes import DType, accumulator
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from ...raw import ffi
from .problem import OPERATORS, Reduction


def routes(problem: Reduction, context: Context) -> Iterator[Route]:
    runs, dtype = problem.runs, problem.dtype
    x = TensorDescriptor([run.length for run in runs], dtype).native
    y = TensorDescriptor([1 if run.reduced else run.length for run in runs], dtype).native
    how = raw.miopenCreateReduceTensorDescriptor()
    raw.miopenSetReduceTensorDescriptor(
        how,
        OPERATORS[problem.kind],
        accumulator(dtype),
        raw.MIOPEN_PROPAGATE_NAN,
        raw.MIOPEN_REDUCE_TENSOR_NO_INDICES,
        raw.MIOPEN_32BIT_INDICES,
    )
    nbytes = raw.miopenGetReductionWorkspaceSize(context.handle, how, x, y)
    one, zero = (ffi.new("double *", 1), ffi.new("double *", 0)) if dtype == DType.float64 else (ONE, ZERO)

    def build() -> Runner:
        call = c_call(context.handle, "miopenReduceTensor")

        def run(stream: int, source: int, result: int, workspace: int = 0) -> None:
            call(stream, how.native, ffi.NULL, 0, void(workspace), nbytes, one, x, void(source), zero, y, void(result))

        return run

    yield Route("miopenReduceTensor", build, nbytes, needs_trial=True)
