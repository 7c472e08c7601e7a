"""Elementwise arithmetic on our kernels."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...descriptors import TensorDescriptor
from ...dtypes import DType, accumulator
from ...family import Context, Route, Runner, Tensors, strides
from ...layouts import ceil_div, round_up
from ...runtime import GPU, kernels
from ..reduce.passes import Method, Passes
from .problem import Elementwise, broadcast_strides

THREADS = 256  # as in elementwise.hip


def routes(problem: Elementwise, context: Context) -> Iterator[Route]:
    yield _route(problem, context.device)._replace(for_strides=partial(_for_strides, problem, context.device))


def _for_strides(problem: Elementwise, device: GPU, given: Tensors) -> Route:
    """a and b are read as they lie, unless one is whole and in another layout: a transposing copy is then faster."""

    def taken(tensor: Any, packed: TensorDescriptor) -> Any:
        return packed if tensor.size == problem.y.size and tensor.layout != "strided" else tensor

    inputs = (*problem.inputs[:-2], taken(given[-2], problem.a), taken(given[-1], problem.b))
    return _route(dataclasses.replace(problem, inputs=inputs), device)._replace(tensors=(*inputs, *problem.outputs))


def _route(problem: Elementwise, device: GPU) -> Route:
    if not problem.backward:

        def build_forward() -> Runner:
            launch = _map(problem, "Y", problem.dtype, device)
            return lambda stream, a, b, y: launch(stream, 0, a, b, y)

        return Route("elementwise_map", build_forward)
    builders, sizes = zip(*(_gradient(problem, side, device) for side in (0, 1)), strict=True)

    def build() -> Runner:
        of_a, of_b = (builder() for builder in builders)

        def run(stream: int, dy: int, a: int, b: int, da: int, db: int, workspace: int = 0) -> None:
            of_a(stream, dy, a, b, da, workspace)
            of_b(stream, dy, a, b, db, workspace)

        return run

    return Route("elementwise_map", build, max(sizes))


def _gradient(problem: Elementwise, side: int, device: GPU) -> tuple[Callable[[], Runner], int]:
    """What builds `run(stream, dy, a, b, gradient, workspace)`, and the size of that workspace.

    The terms of a sum wait there, in the accumulator's type. Those of "add" and "sub" are dy itself.
    """
    y, gradient, what = problem.y, problem.outputs[side], ("DA", "DB")[side]
    if gradient.size == y.size:

        def build_alone() -> Runner:
            launch = _map(problem, what, y.dtype, device)
            return lambda stream, dy, a, b, out, workspace: launch(stream, dy, a, b, out)

        return build_alone, 0
    sums_dy, sign = problem.kind in ("add", "sub"), -1 if (problem.kind, what) == ("sub", "DB") else 1
    terms = y.dtype if sums_dy else accumulator(y.dtype)
    passes = Passes(problem.runs(gradient), Method("SUM", divisor=sign), terms, y.dtype, device)
    terms_bytes = 0 if sums_dy else round_up(y.size * terms.itemsize, kernels.ALIGNMENT)

    def build() -> Runner:
        write_terms, add = None if sums_dy else _map(problem, what, terms, device), passes.runner()

        def run(stream: int, dy: int, a: int, b: int, out: int, workspace: int) -> None:
            if write_terms:
                write_terms(stream, dy, a, b, workspace)
            add(stream, workspace if write_terms else dy, out, 0, workspace + terms_bytes)

        return run

    return build, terms_bytes + passes.workspace_bytes


def _map(problem: Elementwise, what: str, result: DType, device: GPU) -> kernels.Launch:
    y, width = problem.y, 16 // result.itemsize
    a, b = (strides.axes_along(y, broadcast_strides(operand, y.ndim)) for operand in (problem.a, problem.b))
    packs = 2 if y.size in (problem.a.size, problem.b.size) else 4  # with little to read, threads would be too brief
    macros = {"T": y.dtype, "RESULT": result, "KIND": problem.kind.upper(), "WHAT": what, "PACKS": packs}
    macros |= {"A_READING": _reading(a, width), "B_READING": _reading(b, width), "HUGE_COUNT": strides.is_huge(y)}
    variant, blocks = kernels.source(__file__, "elementwise.hip", **macros), ceil_div(y.size, width * packs * THREADS)
    fields = {"count": y.size, "a": strides.fields(a), "b": strides.fields(b)}
    return kernels.bind(device, variant, "elementwise_map", blocks, THREADS, **fields)


def _reading(axes: list[strides.Axis], width: int) -> str:
    """The template arguments of `fetch`."""
    rows, (inner, *outer) = strides.rows_in_a_pack(axes, width), axes
    if rows == 1 and inner.stride == 0:
        how = "REPEATED"
    elif rows == 1 and inner.stride == 1 and all(axis.stride % width == 0 for axis in outer):
        how = "WHOLE_PACKS" if outer else "FLAT"
    else:
        how = "ONE_BY_ONE"
    return f"{how}, {len(axes)}, {rows}"
