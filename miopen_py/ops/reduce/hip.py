"""Reductions on our kernels."""

import math
from collections.abc import Iterator, Sequence

from ...dtypes import accumulator
from ...family import Context, Route, Runner, lines
from ...layouts import ceil_div, round_up
from ...runtime import GPU, kernels
from .passes import TAG_BYTES, Method, Passes
from .problem import INDICES, Reduction, Run

METHODS = {
    "sum": Method("SUM"),
    "mean": Method("SUM"),
    "prod": Method("PRODUCT"),
    "max": Method("MAXIMUM"),
    "min": Method("MINIMUM"),
    "norm1": Method("SUM", "MAGNITUDE"),
    "norm2": Method("SUM", "SQUARE", root=True),
    "argmax": Method("MAXIMUM", tag="INDEX"),
    "argmin": Method("MINIMUM", tag="INDEX"),
}
# What a gradient must first learn of each result's elements.
FOR_GRADIENTS = {
    "prod": Method("PRODUCT", tag="ZEROS"),
    "max": Method("MAXIMUM", tag="TIES"),
    "min": Method("MINIMUM", tag="TIES"),
    "norm2": METHODS["norm2"],
}
MAX_RUNS = 33  # as in spread.hip


def routes(problem: Reduction, context: Context) -> Iterator[Route]:
    yield _backward(problem, context.device) if problem.backward else forward(problem, context.device)


def forward(problem: Reduction, device: GPU) -> Route:
    """It also sums integers, in int32."""
    gives_indices = problem.kind in INDICES
    method = METHODS[problem.kind]._replace(divisor=problem.population if problem.kind == "mean" else 1)
    result = problem.dtype if gives_indices else problem.outputs[0].dtype
    passes = Passes(problem.runs, method, problem.dtype, result, device)

    def build() -> Runner:
        run = passes.runner()
        if gives_indices:
            return lambda stream, x, y, workspace=0: run(stream, x, 0, y, workspace)
        return lambda stream, x, y, workspace=0: run(stream, x, y, 0, workspace)

    return Route("reduce_lines", build, passes.workspace_bytes)


def _backward(problem: Reduction, device: GPU) -> Route:
    if problem.kind not in FOR_GRADIENTS:

        def build_alone() -> Runner:
            spread = _spread(problem, device)
            return lambda stream, dy, x, dx: spread(stream, dy, x, 0, 0, dx)

        return Route("reduce_spread", build_alone)
    wide, results = accumulator(problem.dtype), problem.x.size // problem.population
    passes = Passes(problem.runs, FOR_GRADIENTS[problem.kind], problem.dtype, wide, device)
    values_at = passes.workspace_bytes
    tags_at = values_at + round_up(results * wide.itemsize, kernels.ALIGNMENT)

    def build() -> Runner:
        summarize, spread = passes.runner(), _spread(problem, device)

        def run(stream: int, dy: int, x: int, dx: int, workspace: int) -> None:
            summarize(stream, x, workspace + values_at, workspace + tags_at, workspace)
            spread(stream, dy, x, workspace + values_at, workspace + tags_at, dx)

        return run

    return Route("reduce_spread", build, tags_at + results * TAG_BYTES)


def _spread(problem: Reduction, device: GPU) -> kernels.Launch:
    runs = problem.runs[::-1]
    width = lines.pack_width(runs[0].length, problem.dtype)
    macros = {"T": problem.dtype, "KIND": problem.kind.upper(), "WIDTH": width, "COLUMNS": not runs[0].reduced}
    strides = [0 if run.reduced else _results_in(runs[:index]) for index, run in enumerate(runs)]
    unused = [0] * (MAX_RUNS - len(runs))
    return kernels.bind(
        device,
        kernels.source(__file__, "spread.hip", **macros),
        "reduce_spread",
        ceil_div(problem.x.size, width * lines.THREADS),
        lines.THREADS,
        count=problem.x.size,
        lengths=[run.length for run in runs] + unused,
        result_strides=strides + unused,
        population=problem.population,
        rank=len(runs),
    )


def _results_in(runs: Sequence[Run]) -> int:
    return math.prod(run.length for run in runs if not run.reduced)
