"""What is mapped into this process."""

import ctypes
import os
import re


def _maps() -> str:
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            return maps.read()
    except OSError:
        return ""


def mapped(name: str) -> list[str]:
    """The path of each copy of lib<name>.so in this process.

    Wheels put a hash before the ".so", and builds put any kind of version after it, such as ".6.3.42134-9a63ab0".
    """
    file = rf"lib{name}(?:-[0-9a-f]+)*\.so(?:\.[^/\s]+)?"
    return list(dict.fromkeys(re.findall(rf" (/(?:.*/)?{file})$", _maps(), re.MULTILINE)))


def accessible(start: int, end: int, write: bool = True) -> bool:
    """Whether the host can touch every byte of a range. Without /proc there is no telling, and the answer is yes."""
    maps = _maps()
    for low, high in re.findall(rf"^(\w+)-(\w+) {'rw' if write else 'r'}", maps, re.MULTILINE):
        if int(low, 16) <= start < int(high, 16):
            start = int(high, 16)
            if start >= end:
                return True
    return not maps


def could_be_object(address: int) -> bool:
    """Whether a C library could keep an object here. That catches most garbage, but no well-chosen forgery."""
    return address % 8 == 0 and accessible(address, address + 8)


def same_library(request: str, loaded: str) -> bool:
    """Whether the system loader would answer `request` with the library at `loaded`. This loads nothing."""
    try:
        return ctypes.CDLL(request, os.RTLD_NOLOAD)._handle == ctypes.CDLL(loaded, os.RTLD_NOLOAD)._handle
    except OSError:
        return False


class _SymbolInfo(ctypes.Structure):  # Dl_info
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def file_defining(symbol: str, loaded: str) -> str | None:
    """The file that gives `symbol` to the library at `loaded`: itself, or one that it depends on."""
    function = getattr(ctypes.CDLL(loaded, os.RTLD_NOLOAD), symbol, None)
    info = _SymbolInfo()
    if function is None or not ctypes.CDLL(None).dladdr(function, ctypes.byref(info)):
        return None
    return os.fsdecode(info.file)
