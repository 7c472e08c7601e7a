"""One use of an op: its arguments; and the same with descriptors for arrays, which is all that planning needs."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..descriptors import TensorDescriptor
from ..errors import DTypeError, ShapeError
from ..layouts import MAX_AXES
from .described import described
from .operation import COMMON_KEYWORDS, Integers, Nesting, Operand, Operation, flatten, operation_of
from .problem import Problem, Tensors

MAX_RANK = 32


class Arguments(NamedTuple):
    """An op's arguments, sorted by their part."""

    op: Operation
    arrays: tuple[Any, ...]  # one item for each operand
    parameters: tuple[Any, ...]  # those of `**parameters` are one tuple of (name, value)
    scalars: tuple[Any, ...]
    out: Any = None
    backend: Any = None
    stream: Any = None
    descriptor: Any = None

    def spelled_out(self) -> "Arguments":
        """With the descriptor's values among the parameters."""
        if self.descriptor is None:
            return self
        given = {parameter.name: value for parameter, value in zip(self.op.parameters, self.parameters, strict=True)}
        return self._replace(parameters=tuple((given | described(self.op, self.descriptor, given)).values()))


def sort_arguments(function: object, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Arguments:
    """Do what the op's own body does."""
    op = operation_of(function)
    bound = op.signature.bind(*arguments, **keywords)
    bound.apply_defaults()
    given = bound.arguments
    return Arguments(
        op,
        tuple(given[operand.name] for operand in op.operands),
        frozen(
            tuple(tuple(given[p.name].items()) if p.kind is p.VAR_KEYWORD else given[p.name] for p in op.parameters)
        ),
        tuple(given[scalar.name] for scalar in op.scalars),
        *map(given.get, COMMON_KEYWORDS),
    ).spelled_out()


def frozen(value: Any, depth: int = 4) -> Any:
    """A parameter with its lists and small arrays as tuples of Python's own numbers, which cannot change later.

    A parameter that is so already is returned itself.
    """
    if hasattr(type(value), "tolist") and math.prod(getattr(value, "shape", ())) <= MAX_AXES:
        plain = value.tolist()
        value = value if hasattr(plain, "tolist") else plain  # Python has no long double
    if isinstance(value, list | tuple) and depth:
        items = tuple(frozen(item, depth - 1) for item in value)
        return value if type(value) is tuple and all(map(operator.is_, items, value)) else items
    return value


def array_names(op: Operation, nesting: Nesting) -> list[tuple[str, Operand]]:
    """The name of each array, such as "weights[0][1]", and the operand that it belongs to."""
    pairs = zip(op.operands, nesting, strict=True)
    return [(name, operand) for operand, level in pairs for name in _item_names(operand.name, level)]


def _item_names(name: str, level: Nesting | None) -> Iterator[str]:
    if level is None:
        yield name
    for index, inner in enumerate(level or ()):
        yield from _item_names(f"{name}[{index}]", inner)


@dataclass(frozen=True)
class Call:
    op: Operation
    tensors: Tensors  # as the caller's arrays lie, with lists laid flat
    nesting: Nesting
    parameters: tuple[Any, ...]
    scalars: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled without what it has cached."""
        return Call, (self.op, self.tensors, self.nesting, self.parameters, self.scalars)

    @cached_property
    def names(self) -> list[str]:
        """Of each tensor."""
        return [name for name, _ in array_names(self.op, self.nesting)]

    @cached_property
    def operands(self) -> list[Operand]:
        """The one that each tensor belongs to."""
        return [operand for _, operand in array_names(self.op, self.nesting)]

    @cached_property
    def problem(self) -> Problem:
        """Raises if the call is not valid."""
        self.problem_of_shapes.check(*self.scalars)
        return self.problem_of_shapes

    @cached_property
    def problem_of_shapes(self) -> Problem:
        """The same, but the values of its Integers are not checked."""
        for name, operand, tensor in zip(self.names, self.operands, self.tensors, strict=True):
            if tensor is None and (not operand.optional or name != operand.name):
                raise DTypeError(f"{name} must be an array, not None")
            if tensor is not None and tensor.ndim > MAX_RANK:
                raise ShapeError(f"{name} has {tensor.ndim} axes, and {MAX_RANK} is the most")
        return self.op.problem(**self.by_operand(self.tensors), **self.named_parameters, **self.named_integers)

    @cached_property
    def updated(self) -> list[int]:
        """The indices of the tensors that are written too."""
        return [index for index, operand in enumerate(self.operands) if operand.updated and self.tensors[index]]

    @property
    def written(self) -> list[int]:
        """The indices into `problem.tensors` of the outputs, and then of the updated inputs."""
        return [*range(len(self.tensors), len(self.tensors) + len(self.op.results)), *self.updated]

    @property
    def named_parameters(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for parameter, value in zip(self.op.parameters, self.parameters, strict=True):
            named |= dict(value) if parameter.kind is parameter.VAR_KEYWORD else {parameter.name: value}
        return named

    @property
    def named_scalars(self) -> dict[str, Any]:
        return {scalar.name: value for scalar, value in zip(self.op.scalars, self.scalars, strict=True)}

    @property
    def named_integers(self) -> dict[str, Any]:
        return {name: self.named_scalars[name] for name in self.op.integers}

    @property
    def scalar_forms(self) -> tuple[object, ...]:
        """All that a plan depends on of the scalars."""
        return tuple(scalar.form(value) for scalar, value in zip(self.op.scalars, self.scalars, strict=True))

    @cached_property
    def packed_tensors(self) -> Mapping[str, TensorDescriptor]:
        """The problem's tensors, by name."""
        named = zip([*self.names, *self.op.results], self.problem.tensors, strict=True)
        return {name: tensor for name, tensor in named if tensor}

    @cached_property
    def text(self) -> str:
        """The problem in the verdict file. It uses only public names, so that it means the same to a later release."""
        words = [self.op.name]
        words += [f"{name}={t.dtype}{t.shape}{t.strides}" for name, t in self.packed_tensors.items()]
        words += [f"{name}={value!r}" for name, value in self.named_parameters.items()]
        words += [s.described(form) for s, form in zip(self.op.scalars, self.scalar_forms, strict=True) if form]
        return " ".join(words)

    @property
    def stages(self) -> Sequence["Stage"]:
        """The calls that run on a GPU, in order: this one alone, unless its family is made of other families' ops."""
        if self.op.family.has("stages"):
            return list(self.op.family.module("stages").of(self.problem))
        return [Stage(self, range(len(self.problem.tensors)))]

    @property
    def driver_command(self) -> str | None:
        """None if MIOpenDriver has no command for this problem. Of several stages, it is the first one's."""
        family = self.op.family
        if family.has("stages"):
            return self.stages[0].call.driver_command
        return family.module("driver").command(self.problem, **self.named_integers) if family.has("driver") else None

    def with_scalars(self, scalars: Sequence[Any]) -> "Call":
        return self if tuple(scalars) == self.scalars else replace(self, scalars=tuple(scalars))

    def by_operand(self, items: Sequence[Any]) -> dict[str, Any]:
        return self.op.by_operand(items, self.nesting)

    def keywords(self, arrays: Sequence[Any]) -> dict[str, Any]:
        """What makes this call on these arrays, of which there is one for each tensor."""
        return self.by_operand(arrays) | self.named_parameters | self.named_scalars


class Stage(NamedTuple):
    """A call that does all or part of another's work, on the same memory."""

    call: Call
    places: Sequence[int]  # for each of its problem's tensors, the index of the other problem's that lies there


def call_with(arguments: Arguments, tensors: Tensors, nesting: Nesting) -> Call:
    op = arguments.op
    scalars = tuple(
        scalar.read(value, arguments.stream) if isinstance(scalar, Integers) else scalar.read(value)
        for scalar, value in zip(op.scalars, arguments.scalars, strict=True)
    )
    return Call(op, tensors, nesting, arguments.parameters, scalars)


def call_of(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Call:
    """A call whose arrays are given as descriptors."""
    given = sort_arguments(function, arguments, keywords)
    return call_with(given, *flatten(given.op.operands, given.arrays))
