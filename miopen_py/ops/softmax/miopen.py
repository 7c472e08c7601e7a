"""Softmax on MIOpen, which is always shown a contiguous (outer, length, inner, 1): it reads any layout as NCHW."""

from collections.abc import Iterator

from ... import raw
from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...layouts import INT_MAX
from ...raw.binding import Version
from ...runtime.handle import c_call
from ..context import ONE, ZERO, Context, void
from ..problem import Route, Runner
from . import hip
from .problem import Softmax

LONGEST_FLOAT16 = 256


def objection(problem: Softmax, version: Version) -> str | None:
    outer, length, _ = problem.folded
    if problem.dtype == DType.float64:
        return "MIOpen has no float64 softmax: it would read the bytes as float32 and report success"
    if problem.outputs[0].size > INT_MAX or outer * length >= 2**23:
        return "MIOpen's softmax indexes rows with a 24-bit multiply and elements with 32 bits, and this is larger"
    if problem.dtype == DType.float16 and version < (3, 2, 0):
        return "before 3.2, MIOpen caches softmax kernels without their dtype, so float16 could get float32's kernel"
    if problem.dtype == DType.float16 and length > LONGEST_FLOAT16:
        return f"MIOpen sums float16 softmax in float16, which loses accuracy on rows longer than {LONGEST_FLOAT16}"
    return None


def routes(problem: Softmax, context: Context) -> Iterator[Route]:
    name = "miopenSoftmaxBackward_V2" if problem.backward else "miopenSoftmaxForward_V2"

    def build() -> Runner:
        call, tensor = c_call(context.handle, name), TensorDescriptor((*problem.folded, 1), problem.dtype).native
        how = (raw.MIOPEN_SOFTMAX_LOG if problem.log else raw.MIOPEN_SOFTMAX_ACCURATE, raw.MIOPEN_SOFTMAX_MODE_CHANNEL)

        def forward(stream: int, x: int, y: int) -> None:
            call(stream, ONE, tensor, void(x), ZERO, tensor, void(y), *how)

        def backward(stream: int, dy: int, y: int, dx: int) -> None:
            call(stream, ONE, tensor, void(y), tensor, void(dy), ZERO, tensor, void(dx), *how)

        runner = context.probed(problem, Runner(backward if problem.backward else forward))
        return _mended(problem, context, runner) if problem.log and not problem.backward else runner

    yield Route(name, build)


def _mended(problem: Softmax, context: Context, runner: Runner) -> Runner:
    """MIOpen's log-softmax gives -inf for a row that is all masked, and hides a NaN from the rest of its row."""
    mend = hip.mender(problem, context.device)

    def run(stream: int, x: int, y: int) -> None:
        runner.run(stream, x, y)
        mend(stream, y)

    return Runner(run, note="a launch of ours then sets undefined rows to NaN")
