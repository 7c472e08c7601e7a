"""CTC on our kernels."""

import itertools
from collections.abc import Iterator
from typing import Any

from ...family import Context, Route, Runner, scratch
from ...layouts import Ints, ceil_div
from ...runtime import GPU, kernels
from .problem import CTC

THREADS, GRADIENT_THREADS = 256, 64  # as in ctc.hip


def routes(problem: CTC, context: Context) -> Iterator[Route]:
    device, (steps, batch, classes), layout = context.device, problem.log_probs.shape, scratch.Layout()
    rows = 2 + steps if problem.backward else 2
    table_at = layout.reserve(4 * (3 * batch + problem.max_labels))
    paths_at = layout.reserve(8 * rows * problem.max_states)
    repeats_at = layout.reserve(8 * problem.max_labels if problem.backward else 0)

    def build() -> Runner:
        variant = kernels.source(__file__, "ctc.hip", T=problem.dtype, BACKWARD=problem.backward)
        shape = {"steps": steps, "batch": batch, "classes": classes, "rows": rows, "blank": problem.blank}
        paths = kernels.bind(device, variant, "ctc_paths", batch, THREADS, **shape)
        if problem.backward:
            gradient = kernels.bind(device, variant, "ctc_gradient", steps * batch, GRADIENT_THREADS, **shape)
        scratch.uploader(device, ())

        def run(stream: int, *arguments: Any) -> None:
            *dy, log_probs, out, workspace, targets, input_lengths, target_lengths = arguments
            table, *parts = workspace + table_at, workspace + paths_at, workspace + repeats_at
            scratch.upload(device, stream, table, _table(input_lengths, problem.labels(targets, target_lengths)))
            paths(stream, log_probs, table, *parts, out)
            if dy:
                gradient(stream, *dy, log_probs, table, *parts, out)

        return run

    yield Route("ctc_paths", build, layout.nbytes, tensors=problem.contiguous)


def _table(input_lengths: Ints, labels: list[Ints]) -> list[int]:
    """As ctc.hip's Sequence reads it."""
    lengths = list(map(len, labels))
    sequences = zip(input_lengths, lengths, itertools.accumulate(lengths, initial=0), strict=False)
    return list(itertools.chain(*sequences, *labels))


def correction(problem: CTC, device: GPU) -> kernels.Launch:
    """`correct(stream, dy, log_probs, input_lengths, dx)`, for after MIOpen."""
    count, (_, batch, classes) = problem.log_probs.size, problem.log_probs.shape
    variant, blocks = kernels.source(__file__, "mend.hip", T=problem.dtype), ceil_div(count, THREADS)
    return kernels.bind(device, variant, "ctc_mend", blocks, THREADS, count=count, batch=batch, classes=classes)
