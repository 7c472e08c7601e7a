"""Dropout on our kernel."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...family import Context, Route, Runner, strides
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from .problem import Dropout, signed
from .reference import STEP, start, threshold_and_scale

THREADS, PACKS = 256, 2  # as in dropout.hip


def routes(problem: Dropout, context: Context) -> Iterator[Route]:
    yield Route("dropout_map", lambda: _runner(problem.outputs[0], context.device))


def _runner(y: TensorDescriptor, device: GPU) -> Runner:
    index = strides.axes_along(y, TensorDescriptor(y.shape, y.dtype).strides)
    counter = [axis._replace(stride=signed(axis.stride * STEP)) for axis in index]
    rows = strides.rows_in_a_pack(index, 16 // y.dtype.itemsize)
    macros = {"T": y.dtype, "COUNTER_RANK": len(index), "COUNTER_ROWS": rows, "HUGE_COUNT": strides.is_huge(y)}
    variant = kernels.source(__file__, "dropout.hip", **macros)
    blocks = ceil_div(y.nbytes, 16 * PACKS * THREADS)
    launch = kernels.bind(
        device, variant, "dropout_map", blocks, THREADS, count=y.size, counter=strides.fields(counter)
    )

    def run(stream: int, source: int, result: int, p: float, seed: int) -> None:
        launch(stream, source, result, *divmod(start(seed), 2**32), *threshold_and_scale(p))

    return run
