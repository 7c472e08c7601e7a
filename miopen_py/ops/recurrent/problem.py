"""Recurrent problems. All their tensors are contiguous. A unit is one direction of one layer."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...descriptors.base import one_of
from ...descriptors.tensor import TensorDescriptor, packed
from ...dtypes import FLOATS, accumulator
from ...errors import ShapeError
from ...family import Problem, flag, require_dtype, require_lengths, require_like
from ...layouts import INT_MAX, Ints

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}


class Operands(NamedTuple):
    """Something for each of a problem's inputs, such as its address. What is absent is as the caller gave it."""

    dy: Any
    x: Any
    weights: list[Sequence[Any]]  # for each unit: weight_ih, weight_hh, and any bias_ih and bias_hh
    state: Sequence[Any]  # h, and for an LSTM c
    dstate: Sequence[Any]


@dataclass(frozen=True)
class Recurrent(Problem):
    cell: str  # one of GATES
    backward: bool
    steps: int
    batch: int
    width: int
    hidden: int
    layers: int
    directions: int
    has_bias: bool
    batch_first: bool
    has_lengths: bool

    @property
    def gates(self) -> int:
        return GATES[self.cell]

    @property
    def states(self) -> int:
        return 2 if self.cell == "lstm" else 1

    @property
    def y_bytes(self) -> int:
        return self.steps * self.batch * self.directions * self.hidden * self.dtype.itemsize

    @property
    def gate_bytes(self) -> int:
        """Of a layer's gates at all the steps."""
        return self.gates * self.y_bytes

    @property
    def saved_bytes(self) -> int:
        """Of what a layer's cells keep for their gradient; see cells.h."""
        return (5 if self.gates > 1 else 1) * self.y_bytes // self.dtype.itemsize * accumulator(self.dtype).itemsize

    @property
    def row_sizes(self) -> dict[str, int]:
        """How the rows of x and y lie, as the kernels' structs have it."""
        step_rows, sequence_rows = (1, self.steps) if self.batch_first else (self.batch, 1)
        return {"steps": self.steps, "batch": self.batch, "step_rows": step_rows, "sequence_rows": sequence_rows}

    def width_of(self, layer: int) -> int:
        """Of its input."""
        return self.directions * self.hidden if layer else self.width

    def weight_shapes(self, layer: int) -> list[Ints]:
        return weight_shapes(self.cell, self.width_of(layer), self.hidden, self.has_bias)

    def sorted(self, inputs: Sequence[Any]) -> Operands:
        """`inputs` has an item for each input, and may go on."""
        items = iter(zip(inputs, self.inputs, strict=False))

        def take(count: int) -> list[Any]:
            return [item for item, _ in itertools.islice(items, count)]

        def state() -> list[Any]:
            first, tensor = next(items)
            return [first, *take(self.states - 1)] if tensor else [first] * self.states

        dy, (x,) = take(1)[0] if self.backward else None, take(1)
        weights: list[Sequence[Any]] = [take(4 if self.has_bias else 2) for _ in range(self.layers * self.directions)]
        return Operands(dy, x, weights, state(), state() if self.backward else ())

    @property
    def spreads_infinities(self) -> bool:
        return True

    @property
    def is_empty(self) -> bool:
        return not self.batch

    @property
    def flops(self) -> int:
        widths = self.width + (self.layers - 1) * self.width_of(1) + self.layers * self.hidden
        return (
            (6 if self.backward else 2) * self.steps * self.batch * self.directions * self.gates * self.hidden * widths
        )

    def value_range(self, operand: str) -> tuple[float, float] | None:
        """Larger weights would make the layer chaotic, and larger gradients overflow in their sums over the steps."""
        bound = self.hidden**-0.5
        return {"weights": (-bound, bound), "dy": (-1 / 64, 1 / 32), "dstate": (-1 / 64, 1 / 32)}.get(
            operand, (-0.5, 1)
        )

    @property
    def amplified(self) -> tuple[int, ...]:
        """A large x would only saturate the gates. An LSTM's cell state passes through them."""
        if self.backward or self.cell == "relu":
            return (0,)
        return (len(self.inputs) - 1,) if self.cell == "lstm" else ()

    def magnitude(self, *largest: float) -> float:
        return largest[0] if self.backward else 0.0

    def check(self, *scalars: Any) -> None:
        if (lengths := scalars[0]) is not None:
            require_lengths("lengths", lengths, self.batch, 1, self.steps, "steps of x")


def weight_shapes(cell: str, width: int, hidden: int, has_bias: bool) -> list[Ints]:
    """Of one unit."""
    rows = GATES[cell] * hidden
    return [(rows, width), (rows, hidden), *[(rows,)] * (2 if has_bias else 0)]


def of(
    kind: str,
    x: TensorDescriptor,
    weights: Sequence[Any],
    bidirectional: object,
    batch_first: object,
    lengths: object,
    nonlinearity: object = None,
    dy: TensorDescriptor | None = None,
    **states: Any,
) -> Recurrent:
    """`kind` is the forward op's name. `states` has `state`, and for a gradient `dstate`."""
    cell = one_of("nonlinearity", nonlinearity, ("tanh", "relu")) if kind == "rnn" else kind
    directions, batch_first = 2 if flag("bidirectional", bidirectional) else 1, flag("batch_first", batch_first)
    require_dtype("x", x, FLOATS)
    if x.ndim != 3:
        raise ShapeError(f"x must have 3 axes, not {x.ndim}", "Pass it as (steps, batch, width), or use batch_first.")
    (steps, batch), width = x.shape[1::-1] if batch_first else x.shape[:2], x.shape[2]
    if not (0 < steps <= INT_MAX and width):
        raise ShapeError(f"x has {steps} steps of width {width}", "Pass from 1 to 2**31 - 1 steps, of width 1 or more.")
    units = _units(weights, directions)
    hidden, has_bias = _hidden(*units[0][1]), len(units[0]) == 4

    def checked(name: str, tensor: TensorDescriptor, shape: Ints) -> TensorDescriptor:
        require_like(name, tensor, shape, x.dtype)
        return packed(shape, x.dtype)

    y, state = packed((*x.shape[:2], directions * hidden), x.dtype), packed((len(units), batch, hidden), x.dtype)
    inputs: list[TensorDescriptor | None] = [*([checked("dy", dy, y.shape)] if dy else []), packed(x.shape, x.dtype)]
    for index, unit in enumerate(units):
        shapes = weight_shapes(cell, width if index < directions else directions * hidden, hidden, has_bias)
        inputs += [checked(*named, shape) for named, shape in zip(unit, shapes, strict=True)]
    dweights = packed((sum(math.prod(weight.shape) for unit in units for _, weight in unit),), x.dtype)
    count = 2 if cell == "lstm" else 1
    for name, given in states.items():
        inputs += [checked(*named, state.shape) for named in _state(name, given, count)] or [None]
    outputs = (*((packed(x.shape, x.dtype), dweights) if dy else (y,)), *[state] * count)
    sizes = steps, batch, width, hidden, len(units) // directions, directions
    return Recurrent(tuple(inputs), outputs, cell, bool(dy), *sizes, has_bias, batch_first, lengths is not None)


def _units(weights: Sequence[Any], directions: int) -> list[list[tuple[str, TensorDescriptor]]]:
    """Each unit's weights, with their names. One flat list is taken too, as PyTorch's operators have it."""
    if all(isinstance(item, TensorDescriptor) for item in weights):
        named = [(f"weights[{index}]", weight) for index, weight in enumerate(weights)]
        size = 4 if len(weights) > 2 and weights[2].ndim == 1 else 2
        units = [named[start : start + size] for start in range(0, len(named), size)]
    else:
        lists = [item if isinstance(item, tuple) else (item,) for item in weights]
        units = [[(f"weights[{i}][{j}]", weight) for j, weight in enumerate(unit)] for i, unit in enumerate(lists)]
    if not units or len(units) % directions:
        raise ShapeError(
            f"weights has {len(units)} lists, for {directions} in each layer", "Pass one for each layer and direction."
        )
    for index, unit in enumerate(units):
        if len(unit) not in (2, 4) or len(unit) != len(units[0]):
            raise ShapeError(
                f"weights[{index}] has {len(unit)} arrays",
                "Give each list weight_ih and weight_hh, and all or none bias_ih and bias_hh. There is no projection.",
            )
    return units


def _hidden(name: str, weight_hh: TensorDescriptor) -> int:
    if weight_hh.ndim != 2 or not weight_hh.size:
        raise ShapeError(f"{name} has shape {weight_hh.shape}", "Pass weight_hh as (gates * hidden, hidden).")
    return weight_hh.shape[1]


def _state(name: str, given: Any, count: int) -> Iterator[tuple[str, TensorDescriptor]]:
    if given is not None and count == 1:
        yield name, given
    elif given is not None:
        if len(given) != count or not all(isinstance(item, TensorDescriptor) for item in given):
            raise ShapeError(f"{name} must be a pair of arrays, for h and c", "Pass both, or None.")
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(given))
