"""The activation descriptor."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import raw
from ..errors import ShapeError, UnsupportedError
from ..raw import binding, ffi
from .base import Descriptor, named, one_of, real

FIELDS = ("alpha", "beta", "gamma")


class Kind(NamedTuple):
    defaults: tuple[float, ...] = ()  # of the leading FIELDS, which are all that it takes
    names: tuple[str, ...] = ()  # what those are usually called


KINDS = {  # the first eleven in the order of MIOpen's enum
    "identity": Kind(),
    "sigmoid": Kind(),
    "tanh": Kind((1.0, 1.0)),  # beta * tanh(alpha * x)
    "relu": Kind(),
    "softplus": Kind(),
    "abs": Kind(),
    "power": Kind((0.0, 1.0, 1.0), ("shift", "scale", "exponent")),  # (shift + scale * x) ** exponent
    "clipped_relu": Kind((6.0,), ("ceiling",)),
    "leaky_relu": Kind((0.01,), ("negative_slope",)),
    "elu": Kind((1.0,)),
    "clamp": Kind((-1.0, 1.0), ("min", "max")),
    "gelu": Kind(),
    "gelu_tanh": Kind(),
    "silu": Kind(),
    "hardsigmoid": Kind(),
    "hardswish": Kind(),
    "mish": Kind(),
    "quick_gelu": Kind(),  # x * sigmoid(1.702 * x)
}
MODES = tuple(KINDS)[:11]
ALIASES = {
    "pasthru": "identity",
    "logistic": "sigmoid",
    "softrelu": "softplus",
    "clippedrelu": "clipped_relu",
    "relu6": "clipped_relu",
    "leakyrelu": "leaky_relu",
    "swish": "silu",
}


@dataclass(frozen=True, init=False)
class ActivationDescriptor(Descriptor):
    """An activation function. Its parameters go by their usual names, or by MIOpen's alpha, beta and gamma."""

    kind: str
    alpha: float
    beta: float
    gamma: float

    _kind = "Activation"

    def __init__(self, /, kind: str, **parameters: object) -> None:
        kind = one_of("activation", ALIASES.get(kind.lower(), kind) if isinstance(kind, str) else kind, tuple(KINDS))
        if kind == "gelu" and one_of("approximate", parameters.pop("approximate", "none"), ("none", "tanh")) == "tanh":
            kind = "gelu_tanh"
        defaults, usual = KINDS[kind]
        values = dict(zip(FIELDS, defaults, strict=False))
        fields = {**{field: field for field in values}, **dict(zip(usual, FIELDS, strict=False))}
        for name, value in parameters.items():
            if name not in fields:
                raise ShapeError(f"{kind} has no parameter {name}", f"It takes {', '.join(usual or values) or 'none'}.")
            values[fields[name]] = real(name, value)
        self._assign(kind=kind, **{field: values.get(field, 0.0) for field in FIELDS})

    @classmethod
    def from_native(cls, pointer: object) -> "ActivationDescriptor":
        """Read a `miopenActivationDescriptor_t`. Parameters that its mode ignores read as 0."""
        mode, values = ffi.new("miopenActivationMode_t *"), ffi.new("double[3]")
        raw.miopenGetActivationDescriptor(cls._borrow(pointer), mode, values, values + 1, values + 2)
        kind = named("mode", mode[0], MODES)
        return cls(kind, **dict(zip(fields_of(kind), values, strict=False)))

    def _fill(self, native: Any) -> None:
        if self.kind not in MODES or (self.kind == "clamp" and binding.version() < (3, 5, 0)):
            raise UnsupportedError(f"MIOpen {binding.dotted(binding.version())} has no {self.kind} activation")
        raw.miopenSetActivationDescriptor(native, MODES.index(self.kind), self.alpha, self.beta, self.gamma)


def fields_of(kind: str) -> tuple[str, ...]:
    """Those of alpha, beta and gamma that a kind takes."""
    return FIELDS[: len(KINDS[kind].defaults)]


def as_activation(kind: Any, **parameters: object) -> ActivationDescriptor:
    if isinstance(kind, ActivationDescriptor) and not parameters:
        return kind
    return ActivationDescriptor(kind, **parameters)
