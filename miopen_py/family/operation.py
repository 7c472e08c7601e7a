"""What a family declares of itself and of its ops."""

import importlib
import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import adapter_for, dlpack
from ..arrays.view import as_ndarray
from ..descriptors.base import real
from ..dtypes import DType
from ..errors import DTypeError, ShapeError, UnsupportedError
from ..runtime import GPU, as_stream
from .docstrings import document_op
from .problem import Problem

if TYPE_CHECKING:
    from .rule import Rule

COMMON_KEYWORDS = ("out", "backend", "stream", "descriptor")  # the last is only for some ops
MAX_LIST_DEPTH = 2

# For each operand: None for one array, and for a list a tuple that says the same of each item.
Nesting = tuple[Any, ...]


class Operand(NamedTuple):
    """An array parameter of an op."""

    name: str
    optional: bool = False
    updated: bool = False  # in place
    may_be_out: bool = False  # the first result may be written over it, element for element
    is_list: bool = False  # a list of arrays, or a list of such lists


class Scalar(NamedTuple):
    """A number that is handed to the kernels at each launch, so that a new value needs no new plan."""

    name: str
    may_be_negative: bool = True
    special: float = math.nan  # a value that a rule looks for, and which therefore does get a plan of its own
    optional: bool = False  # whether it may be None, for a default that depends on the problem
    most: float = math.inf

    def read(self, value: object) -> Any:
        if value is None and self.optional:
            return None
        number = value if type(value) is float and value == value else real(self.name, value)
        if number < 0 and not self.may_be_negative:
            raise ShapeError(f"{self.name} must not be negative, and is {number}", "Pass 0 or more.")
        if number > self.most:
            raise ShapeError(f"{self.name} must be at most {self.most}, not {number}")
        return number

    def form(self, value: object) -> object:
        """All that a plan depends on of a value that was read."""
        return value == self.special

    def described(self, form: object) -> str:
        return f"{self.name}={self.special}" if form else ""


class Integers(NamedTuple):
    """A small array of integers, such as lengths, that is read on the host and handed over like a Scalar.

    A plan depends only on its shape. The op's `problem` function is given it, and `Problem.check` sees each new value.
    """

    name: str
    optional: bool = False

    def read(self, value: Any, stream: object = None) -> Any:
        """As a tuple, or a tuple of tuples. `stream` is that of the call."""
        if value is None and self.optional:
            return None
        if _is_out_of_reach(value, stream):
            raise UnsupportedError(
                f"{self.name} is on the GPU, and cannot be read while a graph is being captured",
                "Pass a list, or an array on the CPU. The graph keeps the values that it has now.",
            )
        is_frameworks = hasattr(type(value), "tolist") and not isinstance(value, np.ndarray)  # it may be on a GPU
        try:
            array = as_ndarray(value.tolist() if is_frameworks else value)
        except ValueError:
            raise ShapeError(f"the rows of {self.name} differ in length", "Pad them to one length.") from None
        if array.size and array.dtype.kind not in "iu":
            raise DTypeError(f"{self.name} must hold integers, not {array.dtype}", "Pass a list, or an integer array.")
        if array.ndim not in (1, 2):
            raise ShapeError(f"{self.name} has {array.ndim} axes", "Pass a vector, or for labels a matrix.")
        return tuple(map(tuple, array.tolist())) if array.ndim == 2 else tuple(array.tolist())

    def form(self, value: Any) -> object:
        return None if value is None else shape_of(value)

    def described(self, form: object) -> str:
        return f"{self.name} of shape {form}" if form else ""


def _is_out_of_reach(array: Any, stream: object) -> bool:
    """Whether it is on a GPU, where a copy to the host would now spoil a capture."""
    if not hasattr(array, "__dlpack_device__"):
        return False
    device = dlpack.device_of(*array.__dlpack_device__())
    if not isinstance(device, GPU):
        return False
    current = adapter_for(array).stream_getter(device)
    return any(map(device.capturing, (as_stream(stream or 0), current() if current else 0)))


def shape_of(integers: tuple[Any, ...]) -> tuple[int, ...]:
    """Of what `Integers.read` gave."""
    return (len(integers), len(integers[0])) if integers and isinstance(integers[0], tuple) else (len(integers),)


class Shaped(NamedTuple):
    """A tensor whose sizes may be a framework's symbolic integers."""

    shape: Sequence[Any]
    dtype: DType


@dataclass(eq=False)
class Operation:
    """One public function. Its body hands `engine.run` its operands, parameters and scalars, each in this order.

    Parameters are all its other arguments but the COMMON_KEYWORDS, in the order of its signature.
    """

    function: Callable[..., Any]
    problem: Callable[..., Problem]  # takes a descriptor for each operand, and the parameters, all by name
    operands: Sequence[Operand]
    results: Sequence[str]
    scalars: Sequence[Scalar | Integers] = ()
    # Takes the same with a Shaped for each operand, and gives one for each result, by arithmetic alone. Without it,
    # every result is like the first operand.
    shapes: Callable[..., Sequence[Shaped]] | None = None
    # For an op with the keyword `descriptor`: takes one, and gives the parameters that it stands for, by name.
    described: Callable[[Any], dict[str, Any]] | None = None
    family: "Family" = field(init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """There is one for each function, so it is pickled as that function's name."""
        return operation_of, (self.function,)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def integers(self) -> list[str]:
        """The names of the scalars that are Integers."""
        return [scalar.name for scalar in self.scalars if isinstance(scalar, Integers)]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def arguments(self) -> dict[str, inspect.Parameter]:
        """All but the COMMON_KEYWORDS."""
        return {name: p for name, p in self.signature.parameters.items() if name not in COMMON_KEYWORDS}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: p.default for name, p in self.arguments.items() if p.default is not p.empty}

    def by_operand(self, items: Iterable[Any], nesting: Nesting) -> dict[str, Any]:
        """One item for each array, as the op takes its arrays: by name, and in their lists. `items` may go on."""
        return {operand.name: item for operand, item in zip(self.operands, nested(items, nesting), strict=True)}

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        others = {*(operand.name for operand in self.operands), *(s.name for s in self.scalars), *COMMON_KEYWORDS}
        return [parameter for parameter in self.signature.parameters.values() if parameter.name not in others]


def flatten(operands: Sequence[Operand], arrays: Sequence[Any]) -> tuple[tuple[Any, ...], Nesting]:
    """One item for each operand, as one for each array; and how to undo that."""
    for operand, item in zip(operands, arrays, strict=True):
        if operand.is_list and not isinstance(item, list | tuple | None):
            raise DTypeError(f"{operand.name} must be a list of arrays, not {type(item).__name__}")
    flat: list[Any] = []
    depths = [MAX_LIST_DEPTH if operand.is_list else 0 for operand in operands]
    nesting = tuple(_lay_flat(item, depth, flat) for item, depth in zip(arrays, depths, strict=True))
    return tuple(flat), nesting


def _lay_flat(item: Any, depth: int, flat: list[Any]) -> Nesting | None:
    if depth and isinstance(item, list | tuple):
        return tuple(_lay_flat(inner, depth - 1, flat) for inner in item)
    flat.append(item)
    return None


def nested(flat: Iterable[Any], nesting: Nesting) -> tuple[Any, ...]:
    """The inverse of `flatten`."""
    items = iter(flat)
    return tuple(next(items) if inner is None else nested(items, inner) for inner in nesting)


FAMILIES: list["Family"] = []
OPERATIONS: dict[Callable[..., Any], Operation] = {}


class Family:
    """The ops of the folder `package`. Making one registers it with the engine, the tools and the frameworks.

    It also adds `out`, `backend`, `stream` and the errors that every op can raise to each op's docstring.
    """

    def __init__(self, package: str, operations: Sequence[Operation]) -> None:
        self.package, self.name, self.operations = package, package.rpartition(".")[2], operations
        FAMILIES.append(self)
        for operation in operations:
            operation.family = self
            OPERATIONS[operation.function] = operation
            may_be_out = [operand.name for operand in operation.operands if operand.may_be_out]
            document_op(operation.function, len(operation.results), may_be_out)

    def module(self, name: str) -> Any:
        """One of the folder's modules, such as "hip"."""
        return importlib.import_module(f"{self.package}.{name}")

    def has(self, name: str) -> bool:
        """Whether the folder has one of the optional modules."""
        return name in self._modules

    @cached_property
    def _modules(self) -> set[str]:
        """They are listed once. A search at each plan would take the import lock, which Ctrl-C can leave held."""
        import pkgutil

        return {module.name for module in pkgutil.iter_modules(importlib.import_module(self.package).__path__)}

    @property
    def rules(self) -> Sequence["Rule"]:
        """MIOpen's faults in these ops."""
        return self.module("rules").RULES if self.has("rules") else ()


def operation_of(function: object) -> Operation:
    if not inspect.isfunction(function) or function not in OPERATIONS:
        raise DTypeError(f"{function!r} is not one of the ops", "Pass the function itself, such as mi.conv2d.")
    return OPERATIONS[function]
