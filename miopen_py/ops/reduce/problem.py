"""Reduction problems. In memory order, a packed tensor is a few runs of axes, each of which is reduced or kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...descriptors.base import one_of
from ...descriptors.tensor import TensorDescriptor, packed, packed_like
from ...dtypes import FLOATS, DType
from ...errors import ShapeError
from ...family import Problem, Shaped, axis_index, each_axis, flag, integers, require_dtype, require_like
from ...layouts import Ints, is_sequence, memory_order, packed_strides

INDICES = ("argmax", "argmin")
EXTREMES = ("max", "min", *INDICES)
KINDS = ("sum", "mean", "prod", "norm1", "norm2", *EXTREMES)
OPERATORS = {"sum": 0, "prod": 1, "min": 2, "max": 3, "mean": 5, "norm1": 6, "norm2": 7}  # miopenReduceTensorOp_t


class Run(NamedTuple):
    """Axes that are neighbours in memory, taken as one."""

    length: int
    reduced: bool
    index_step: int  # what a step along it adds to the index that "argmax" gives; 0 if none is wanted


@dataclass(frozen=True)
class Reduction(Problem):
    kind: str
    axes: Ints  # in increasing order

    @property
    def backward(self) -> bool:
        return len(self.inputs) == 2

    @property
    def x(self) -> TensorDescriptor:
        assert self.inputs[-1]
        return self.inputs[-1]

    @property
    def dtype(self) -> DType:
        return self.x.dtype

    @property
    def population(self) -> int:
        """The elements behind each result."""
        return math.prod(self.x.shape[axis] for axis in self.axes)

    @property
    def runs(self) -> list[Run]:
        """From outermost to innermost. At least one is reduced."""
        if not self.population:
            return [Run(self.outputs[0].size, False, 0), Run(0, True, 0)]
        shape, runs = self.x.shape, list[Run]()
        lengths = tuple(shape[axis] for axis in self.axes)
        steps = dict(zip(self.axes, packed_strides(lengths, tuple(range(len(lengths)))), strict=True))
        for axis in memory_order(shape, self.x.strides):
            run = Run(shape[axis], axis in self.axes, steps.get(axis, 0) if self.kind in INDICES else 0)
            if run.length == 1:
                continue
            if runs and runs[-1].reduced == run.reduced and runs[-1].index_step == run.length * run.index_step:
                run = run._replace(length=runs.pop().length * run.length)
            runs.append(run)
        return runs if any(run.reduced for run in runs) else [Run(1, True, 0), *runs]

    @property
    def spreads_infinities(self) -> bool:
        return self.kind == "prod"

    @property
    def flops(self) -> int:
        return self.x.size

    def magnitude(self, *largest: float) -> float:
        if self.backward or self.kind not in ("sum", "mean"):
            return 0.0
        return largest[0] / max(self.population, 1) if self.kind == "mean" else largest[0]


def forward(x: TensorDescriptor, kind: Any, axis: object, keepdims: object) -> Reduction:
    require_dtype("x", x, FLOATS)
    x, kind, axes = packed_like(x), one_of("kind", kind, KINDS), _axes(axis, x.ndim)
    if kind in EXTREMES and (empty := [axis for axis in axes if not x.shape[axis]]):
        raise ShapeError(f"x has no elements along axis {empty[0]}, so it has no {kind}", "Leave that axis out.")
    keepdims = flag("keepdims", keepdims)
    ((shape, dtype),) = forward_shapes(Shaped(x.shape, x.dtype), kind, axes, keepdims)
    staying = [axis for axis in range(x.ndim) if keepdims or axis not in axes]
    order = tuple(staying.index(axis) for axis in memory_order(x.shape, x.strides) if axis in staying)
    return Reduction((x,), (packed(tuple(shape), dtype, order),), kind, axes)


def backward(dy: TensorDescriptor, x: TensorDescriptor, **parameters: Any) -> Reduction:
    require_dtype("dy", dy, FLOATS)
    problem = forward(x, **parameters)
    if problem.kind in INDICES:
        raise ShapeError(f"{problem.kind} gives indices, which have no gradient", "Pass the kind without its 'arg'.")
    require_like("dy", dy, problem.outputs[0].shape, x.dtype)
    return Reduction((problem.outputs[0], problem.x), (problem.x,), problem.kind, problem.axes)


def _axes(axis: object, rank: int) -> Ints:
    given = () if axis is None else integers("axis", axis if is_sequence(axis) else [axis])
    if len({axis_index(index, rank) for index in given}) < len(given):
        raise ShapeError(f"axis={given} names an axis twice", "Name each once.")
    return reduced_axes(given, rank)


def reduced_axes(axis: Any, rank: int) -> Ints:
    named = {index % max(rank, 1) for index in each_axis(() if axis is None else axis, 1)}
    return tuple(index for index in range(rank) if index in named or not named)


def forward_shapes(x: Shaped, kind: str, axis: Any, keepdims: bool) -> Sequence[Shaped]:
    axes = reduced_axes(axis, len(x.shape))
    shape = [1 if index in axes else length for index, length in enumerate(x.shape) if keepdims or index not in axes]
    return [Shaped(shape, DType.int64 if kind.lower() in INDICES else x.dtype)]


def backward_shapes(x: Shaped, **others: object) -> Sequence[Shaped]:
    return [x]
