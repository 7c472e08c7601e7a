"""The keyword `descriptor`, which stands for some of an op's parameters. Nothing after this step knows of it."""

from collections.abc import Mapping
from typing import Any, get_args

from ..errors import DTypeError, Error, ShapeError
from ..settings import Options
from .operation import Operation


def described(op: Operation, descriptor: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that a descriptor stands for. Those of them that are `given` must be at their defaults."""
    assert op.described
    kind = get_args(op.signature.parameters["descriptor"].annotation)[0]
    try:
        if not isinstance(descriptor, kind):
            raise DTypeError(
                f"descriptor must be a {kind.__name__}, not a {type(descriptor).__name__}",
                f"Make one with mi.{kind.__name__}(...), or from a pointer with its from_native.",
            )
        parameters = op.described(descriptor)
        for name in parameters:
            default = op.defaults[name]
            if type(value := given.get(name, default)) is not type(default) or value != default:
                raise ShapeError(f"{name} is given both by itself and by descriptor", "Leave out one of them.")
    except Error as error:
        error.op = op.name
        raise
    return parameters


def options_with(descriptor: object, options: Options) -> Options:
    """A convolution's descriptor can also ask for determinism."""
    return options._replace(deterministic=True) if getattr(descriptor, "deterministic", False) else options
