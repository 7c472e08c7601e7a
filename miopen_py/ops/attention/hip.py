"""Attention on our kernel: one launch, and four for the gradient."""

from collections.abc import Iterator

from ...family import Context, Route, Runner, Tensors
from ...family.matrix import has_matrix_cores
from . import passes, trial
from .problem import Attention


def routes(problem: Attention, context: Context) -> Iterator[Route]:
    if has_matrix_cores(context.device, problem.dtype):
        yield _route(problem, context, problem.inputs, cores=True)
    yield _route(problem, context, problem.inputs, cores=False)


def _route(problem: Attention, context: Context, inputs: Tensors, cores: bool) -> Route:
    name = "attention_matrix" if cores else "attention_plain"

    def build() -> Runner:
        variants = passes.variants(problem, inputs, context.device, cores)
        trial.require(name, variants, problem, context)
        return passes.runner(variants, problem, inputs, context.device)

    return Route(
        name,
        build,
        passes.workspace_bytes(problem),
        tensors=(*inputs, *problem.outputs),
        for_strides=lambda given: _route(problem, context, given, cores),
        unaligned=(len(inputs) - 1,),  # the mask, whose copy could be as large as the scores
    )
