"""Fills a C struct by field name, from its declaration. Nested structs and arrays take sequences."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

SCALARS = {"int": "i", "u32": "I", "i64": "q", "float": "f", "double": "d"}


class Shape(NamedTuple):
    codes: str  # the `struct` module's
    pattern: str  # unpacks a value, with {} for each scalar


def packer(text: str, name: str) -> Callable[[Mapping[str, object]], bytes]:
    """It is written out as one assignment, which is several times quicker than a walk over the values."""
    fields = dict(_fields(re.sub(r"//.*", "", text), name))
    whole = _joined(list(fields.values()))
    scalars = [f"v{index}" for index in range(whole.pattern.count("{}"))]
    names: dict[str, Any] = {"pack": struct.Struct(whole.codes).pack}
    values = "".join(f"fields[{field!r}], " for field in fields)
    exec(f"def fill(fields): {whole.pattern.format(*scalars)} = {values}; return pack({', '.join(scalars)})", names)
    fill = names["fill"]

    def checked(given: Mapping[str, object]) -> bytes:
        if given.keys() != fields.keys():
            raise TypeError(f"{name} has the fields {tuple(fields)}, not {tuple(given)}")
        return fill(given)  # type: ignore[no-any-return]

    return checked


def _fields(text: str, name: str) -> Iterator[tuple[str, Shape]]:
    body = re.findall(rf"struct {name} \{{(.*?)\}};", text, re.DOTALL)[0]
    for kind, names in re.findall(r"(\w+) ([^;]+);", body):
        one = Shape(SCALARS[kind], "{}") if kind in SCALARS else _joined([shape for _, shape in _fields(text, kind)])
        for field, length in re.findall(r"(\w+)(?:\[(\d+)\])?", names):
            yield field, _joined([one] * int(length)) if length else one


def _joined(members: list[Shape]) -> Shape:
    """As in C, it starts and ends on the alignment of its widest member."""
    codes = "".join(member.codes for member in members)
    alignment = "0q" if {"q", "d"} & set(codes) else "0i"
    return Shape(f"{alignment}{codes}{alignment}", f"({''.join(f'{member.pattern}, ' for member in members)})")
