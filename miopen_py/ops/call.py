"""One use of an op, with its arrays reduced to descriptors: all that planning and explaining need."""

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ..errors import DTypeError, Error, ShapeError
from ..layouts import MOST_AXES
from ..settings import Options
from .problem import Problem, Tensors

Function = TypeVar("Function", bound=Callable[..., Any])

COMMON = ("out", "backend", "stream")


class Operation(NamedTuple):
    function: Callable[..., Any]
    problem: Callable[..., Problem]  # (*descriptors, *parameters), each in the order of the function's signature
    arrays: tuple[str, ...]
    outputs: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    def operand_names(self, count: int) -> list[str]:
        """The names of the arrays, and of as many `out` arrays as make up `count`."""
        extra = count - len(self.arrays)
        return [*self.arrays, *(["out"] if extra == 1 else [f"out[{index}]" for index in range(extra)])]

    def require_outs(self, outs: Sequence[object]) -> None:
        if len(outs) not in (0, len(self.outputs)) or any(out is None for out in outs):
            wanted = f"a tuple ({', '.join(self.outputs)})" if len(self.outputs) > 1 else "one array"
            raise ShapeError(f"out must be {wanted}", "Pass an array for every result, or for none.")

    @property
    def parameters(self) -> list[inspect.Parameter]:
        return [p for p in _signature(self.function).parameters.values() if p.name not in self.arrays + COMMON]


OPERATIONS: dict[Callable[..., Any], Operation] = {}

_signature = functools.cache(inspect.signature)


def operation(problem: Callable[..., Problem], arrays: str, outputs: str) -> Callable[[Function], Function]:
    """Register a public op, with the names of its array parameters and of its results."""

    def register(function: Function) -> Function:
        OPERATIONS[function] = Operation(function, problem, tuple(arrays.split()), tuple(outputs.split()))
        return function

    return register


def split(
    function: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Operation, list[Any], tuple[Any, ...], dict[str, Any]]:
    """Sort an op's arguments into its arrays, its parameters, and `out`, `backend` and `stream`."""
    if not inspect.isfunction(function) or function not in OPERATIONS:
        raise DTypeError(f"{function!r} is not one of the ops", "Pass the function itself, such as mi.conv2d.")
    op = OPERATIONS[function]
    bound = _signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    given = bound.arguments
    parameters = tuple(
        tuple(given[p.name].items()) if p.kind is p.VAR_KEYWORD else given[p.name] for p in op.parameters
    )
    return op, [given[name] for name in op.arrays], parameters, {name: given[name] for name in COMMON}


def frozen(value: Any, depth: int = 4) -> Any:
    """A parameter with its lists and small arrays as tuples of Python's own numbers, fit to be part of a cache key.

    A parameter that is so already is returned itself.
    """
    if hasattr(type(value), "tolist") and math.prod(getattr(value, "shape", ())) <= MOST_AXES:
        plain = value.tolist()
        value = value if hasattr(plain, "tolist") else plain  # Python has no long double
    if isinstance(value, list | tuple) and depth:
        items = tuple(frozen(item, depth - 1) for item in value)
        return value if type(value) is tuple and all(map(operator.is_, items, value)) else items
    return value


@dataclass(frozen=True)
class Call:
    op: Operation
    tensors: Tensors  # as the caller's arrays lie
    parameters: tuple[Any, ...]

    @functools.cached_property
    def problem(self) -> Problem:
        """Raises if the call is not valid."""
        for name, tensor in zip(self.op.arrays, self.tensors, strict=True):
            if tensor is None and _signature(self.op.function).parameters[name].default is not None:
                raise DTypeError(f"{name} must be an array, not None")
            if tensor is not None and tensor.ndim > 32:
                raise ShapeError(f"{name} has {tensor.ndim} axes, and 32 is the most")
        return self.op.problem(*self.tensors, *self.parameters)

    def source(self) -> str:
        """The call as Python, with each array under its parameter's name."""
        words, given = [], dict(zip(self.op.arrays, self.tensors, strict=True))
        values = dict(zip((p.name for p in self.op.parameters), self.parameters, strict=True))
        for name, parameter in _signature(self.op.function).parameters.items():
            prefix = "" if parameter.default is parameter.empty else f"{name}="
            if parameter.kind is parameter.VAR_KEYWORD:
                words += [f"{key}={_literal(value)}" for key, value in values[name]]
            elif given.get(name):
                words.append(prefix + name)
            elif name in values and values[name] != parameter.default:
                words.append(prefix + _literal(values[name]))
        return f"mi.{self.op.name}({', '.join(words)})"

    def repro(self, options: Options) -> str:
        """A program that makes this call on seeded data, and checks the result."""
        lines = [_PREAMBLE]
        for index, (name, tensor) in enumerate(zip(self.op.arrays, self.problem.inputs, strict=True)):
            if tensor:
                positive = ", low=0.5" if index in self.problem.positive else ""
                lines.append(f"{name} = seeded({tensor.shape}, {tensor.dtype!r}, {tensor.strides}{positive})")
        changed = options._replace(verify=True, handle=None)._asdict()
        settings = [
            f"{name}={sorted(value) if name == 'exclude' else value!r}"
            for name, value in changed.items()
            if value != Options._field_defaults[name] and value != "auto"
        ]
        return "\n".join([*lines, f"with mi.options({', '.join(settings)}):", f"    result = {self.source()}", ""])


def _literal(value: object) -> str:
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


_PREAMBLE = """\
import ml_dtypes
import numpy as np
import miopen_py as mi

random = np.random.default_rng(0)

def seeded(shape, dtype, strides, low=-1):
    array = np.ndarray(shape, dtype, strides=[s * np.dtype(dtype).itemsize for s in strides])
    array[...] = random.uniform(low, 1, shape) * (8 if "int" in dtype else 1)
    return array
"""


@contextlib.contextmanager
def blaming(op: Operation, operands: Callable[[], dict[str, str]]) -> Iterator[None]:
    """Add the op's name and its operands to an error from the block."""
    try:
        yield
    except Error as error:
        if not error.op:
            error.op, error.operands = op.name, operands()
        raise
