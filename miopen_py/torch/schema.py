"""An op's arguments as a `torch.library` schema has them. The types follow from the op's own annotations."""

import ast
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ..descriptors.activation import ActivationDescriptor, fields_of
from ..family import Operand, Operation, Padding, PerAxis


def _same(value: Any) -> Any:
    return value


class Codec(NamedTuple):
    """One kind of argument. `torch.compile` traces `encode`."""

    type: str
    encode: Callable[[Any], Any] = _same
    decode: Callable[[Any], Any] = _same


def _as_list(value: Any) -> Any:
    return None if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def _as_tuple(values: Any) -> Any:
    return None if values is None else tuple(values)


SAME_PADDING = [-1]  # any other has an even length


def _ends(padding: Any) -> list[Any]:
    """The padding before and after each axis, in one list."""
    if isinstance(padding, str):
        return {"valid": [0, 0], "same": SAME_PADDING}[padding.lower()]
    pairs = [pad if isinstance(pad, (list, tuple)) else (pad, pad) for pad in _as_list(padding)]
    return [end for before, after in pairs for end in (before, after)]


def _pairs(ends: Sequence[Any]) -> Any:
    return "same" if len(ends) == 1 else tuple(zip(ends[::2], ends[1::2], strict=True))


ENDS_FOLLOW = -(2**31)


def _numbers_or_ends(padding: Any) -> Any:
    """Pooling's padding. Programs that were exported before it took pairs hold a plain number for each axis."""
    are_numbers = not any(isinstance(pad, (str, list, tuple)) for pad in _as_list(padding))
    return _as_list(padding) if are_numbers else [ENDS_FOLLOW, *_ends(padding)]


def _numbers_or_pairs(values: Sequence[Any]) -> Any:
    return _pairs(values[1:]) if values and values[0] == ENDS_FOLLOW else tuple(values)


def _as_text(value: Any) -> str:
    if isinstance(value, ActivationDescriptor):
        value = {"kind": value.kind, **{field: getattr(value, field) for field in fields_of(value.kind)}}
    return repr(value)


@functools.lru_cache(maxsize=256)
def _from_text(text: str) -> Any:
    value = ast.literal_eval(re.sub(r"\binf\b", "1e999", text))  # infinity has no literal of its own
    return ActivationDescriptor(**value) if isinstance(value, dict) and "kind" in value else value


CODECS = {
    bool: Codec("bool"),
    int: Codec("SymInt"),
    int | None: Codec("SymInt?"),
    float: Codec("float"),
    float | None: Codec("float?"),
    str: Codec("str"),
    Sequence[int]: Codec("SymInt[]", _as_list, _as_tuple),
    PerAxis: Codec("SymInt[]", _as_list, _as_tuple),
    PerAxis | None: Codec("SymInt[]?", _as_list, _as_tuple),
    Padding: Codec("SymInt[]", _ends, _pairs),
}
LITERAL = Codec("str", _as_text, _from_text)  # for any other


def _flat_list(arrays: Any) -> list[Any]:
    """An absent list is an empty one."""
    return [array for item in _as_list(arrays) or [] for array in _as_list(item)]


def _as_tensor(integers: Any) -> Any:
    return None if integers is None else torch.as_tensor(integers)


def _codec_of(operand: Operand) -> Codec:
    if not operand.is_list:
        return Codec("Tensor?" if operand.optional else "Tensor")
    return Codec("Tensor[]", _flat_list, (lambda arrays: arrays or None) if operand.optional else _same)


class Schema:
    def __init__(self, op: Operation) -> None:
        parameters = list(op.arguments.values())
        operands = {operand.name: _codec_of(operand) for operand in op.operands}
        operands |= dict.fromkeys(op.integers, Codec("Tensor?", _as_tensor))
        self._op_name = op.name
        self.names = [parameter.name for parameter in parameters]
        self.scalars = [scalar.name for scalar in op.scalars]
        self._lists = [operand.name for operand in op.operands if operand.is_list]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self._defaults = op.defaults
        self._codecs = [operands.get(p.name) or CODECS.get(p.annotation, LITERAL) for p in parameters]
        if self._rest:
            self._codecs[-1] = LITERAL
        if op.family.name == "pool":
            self._codecs[self.names.index("padding")] = Codec("SymInt[]", _numbers_or_ends, _numbers_or_pairs)

    def text(self, results: int) -> str:
        arguments = [f"{codec.type} {name}" for name, codec in zip(self.names, self._codecs, strict=True)]
        returned = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
        return f"{self._op_name}({', '.join(arguments)}, bool? channels_last) -> {returned}"

    def by_name(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        given = {**self._defaults, **dict(zip(self.names, arguments, strict=False)), **keywords}
        if self._rest:
            given[self._rest] = {name: value for name, value in keywords.items() if name not in self.names}
        return given

    def encode(self, given: Mapping[str, Any]) -> list[Any]:
        return [codec.encode(given[name]) for name, codec in zip(self.names, self._codecs, strict=True)]

    def gradients(self, by_operand: Mapping[str, Any]) -> list[Any]:
        """One for each argument, as autograd takes them."""
        return [list(by_operand[name] or ()) if name in self._lists else by_operand.get(name) for name in self.names]

    def decode(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """As keywords for the op."""
        given = {
            name: codec.decode(value) for name, codec, value in zip(self.names, self._codecs, arguments, strict=True)
        }
        if self._rest:
            given |= given.pop(self._rest)
        return given
