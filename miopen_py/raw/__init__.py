"""MIOpen's C API: every function, enum type and enumerator under its C name.

Functions keep C's argument order and raise MIOpenError on a bad status. A pointer parameter takes a descriptor, a
Handle, a DeviceArray, a NumPy array (host memory), a list, None, an int, or a cffi, ctypes or hip-python pointer.
`ffi` makes structs and out-parameters. As in C, a wrong pointer can end the process.
"""

from typing import Any

from . import binding
from ._ffi import ffi as ffi


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        if name in binding.enums():
            return globals().setdefault(name, binding.enums()[name])
        if name in binding.functions():
            return globals().setdefault(name, binding.bind(name))
    raise AttributeError(f"MIOpen {binding.dotted(binding.DECLARED)} declares no {name!r}")


def __dir__() -> list[str]:
    return ["ffi", *binding.enums(), *binding.functions()]
