"""Turns the declarations into checked Python functions and IntEnums."""

import ctypes
import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import DType, miopenDataType_t
from ..errors import MIOpenError, UnsupportedError
from . import loader
from ._ffi import ffi

Version = tuple[int, int, int]

DECLARED: Version = (3, 4, 0)  # the header that include/miopen.h was written from

# (enum, our values, the first MIOpen in which they mean what they mean to us). Builds of 3.3 differ among themselves.
RENUMBERED = (
    ("miopenTensorArgumentId_t", range(4, 36), (3, 2, 0)),
    ("miopenTensorArgumentId_t", range(36, 62), (3, 4, 0)),
    ("miopenBackendDescriptorType_t", range(22, 32), (3, 3, 0)),
)


@functools.cache
def version() -> Version:
    """The version of the loaded MIOpen. Needs no device."""
    parts = ffi.new("size_t[3]")
    loader.miopen().symbols.miopenGetVersion(parts, parts + 1, parts + 2)
    return parts[0], parts[1], parts[2]


def dotted(numbers: Version) -> str:
    return ".".join(map(str, numbers))


@functools.cache
def enums() -> dict[str, Any]:
    """Every enum type, and every enumerator, by name."""
    found: dict[str, Any] = {}
    for name in ffi.list_types()[0]:
        if (ctype := ffi.typeof(name)).kind == "enum":
            members = sorted(ctype.relements.items(), key=lambda item: (item[1], item[0].endswith("Default")))
            make: Any = enum.IntEnum
            kind = miopenDataType_t if name == "miopenDataType_t" else make(name, members, module=__package__)
            found |= {name: kind, **kind.__members__}
    return found


@functools.cache
def functions() -> frozenset[str]:
    return frozenset(dir(ffi.dlopen(None))) - enums().keys()


def symbol(name: str) -> Any:
    """The bare C function: no conversions, and no status check."""
    try:
        return getattr(loader.miopen().symbols, name)
    except (AttributeError, ffi.error):
        raise UnsupportedError(
            f"{name} is not in MIOpen {dotted(version())} ({loader.miopen().path})",
            f"It is declared by MIOpen {dotted(DECLARED)}.",
        ) from None


def exported(name: str) -> bool:
    return loader.exports(loader.miopen().symbols, name)


def failure(function: str, status: int) -> MIOpenError:
    known = {member.value: member for member in enums()["miopenStatus_t"]}
    if status in known:
        return MIOpenError(f"{function} returned {known[status].name}", function, known[status])
    return MIOpenError(f"{function} returned the unknown status {status}", function, status)


def address(value: Any) -> int:
    """The integer behind None, an int, or a cffi, ctypes or hip-python pointer."""
    if value is None or isinstance(value, int | np.integer):
        if not 0 <= int(value or 0) < 2**64:
            raise TypeError(f"{value} is not an address")
        return int(value or 0)
    if isinstance(value, ffi.CData):
        return int(ffi.cast("uintptr_t", value))
    if hasattr(value, "as_c_void_p"):
        value = value.as_c_void_p()
    if isinstance(value, ctypes.Structure):
        return ctypes.addressof(value)
    if isinstance(value, ctypes.c_void_p | ctypes.Array | ctypes._Pointer | type(ctypes.byref(ctypes.c_int()))):
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    raise TypeError(f"expected a pointer (an int, or a cffi, ctypes or hip-python pointer), not {type(value).__name__}")


def object_address(value: Any) -> int:
    """The same, where the pointer must be to an object that a library made, and not to numbers."""
    kind = ffi.typeof(value) if isinstance(value, ffi.CData) else None
    opaque = kind is None or (kind.kind == "pointer" and kind.item.kind in ("void", "struct"))
    if not opaque or isinstance(value, bool | ctypes.Array | ctypes.Structure):
        raise TypeError(f"expected a pointer to an object, not {kind.cname if kind else type(value).__name__}")
    return address(value)


def pointer(ctype: Any, value: Any) -> Any:
    """`value` as something that cffi takes for a parameter of the pointer type `ctype`."""
    value = getattr(value, "native", value)  # descriptors and handles
    if isinstance(value, ffi.CData):
        return ffi.cast(ctype, value) if ffi.typeof(value).cname == ctype.cname else value  # perhaps of another FFI
    if isinstance(value, list | tuple):
        return [getattr(item, "native", item) for item in value]
    if isinstance(value, bytes):
        return value
    return ffi.cast(
        ctype, value.ctypes.data if isinstance(value, np.ndarray) else address(getattr(value, "ptr", value))
    )


def _require_same_meaning(value: enum.IntEnum) -> None:
    for name, values, since in RENUMBERED:
        if type(value).__name__ == name and value in values and version() < since:
            raise UnsupportedError(
                f"{value.name} is {value.value} from MIOpen {dotted(since)} on; in {dotted(version())}, "
                "which is loaded, that number means something else or nothing",
                "Pass the value from that version's header as a plain int.",
            )


def bind(name: str) -> Callable[..., Any]:
    """A function that looks its symbol up when called, converts its arguments and checks the status."""

    def call(*arguments: Any) -> Any:
        function = symbol(name)
        signature = ffi.typeof(function)
        if len(arguments) != len(signature.args):
            raise TypeError(f"{name} takes {len(signature.args)} arguments, not {len(arguments)}")
        converted = []
        for ctype, value in zip(signature.args, arguments, strict=True):
            if ctype.kind in ("pointer", "function"):
                value = pointer(ctype, value)
            elif ctype.kind == "enum" and isinstance(value, enum.IntEnum):
                _require_same_meaning(value)
            elif ctype.cname == "miopenDataType_t" and isinstance(value, DType):
                value = value.miopen
            converted.append(value)
        result = function(*converted)
        if signature.result.kind == "pointer":
            return ffi.string(result).decode()
        if result:
            raise failure(name, result)
        return enums()["miopenStatusSuccess"]

    call.__name__ = call.__qualname__ = name
    return call
