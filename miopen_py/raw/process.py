"""What is mapped into this process, and ways to steer the system loader."""

import ctypes
import functools
import os
import re
import struct
from typing import BinaryIO


def _maps() -> str:
    try:
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            return maps.read()
    except OSError:
        return ""


def mapped(name: str) -> list[str]:
    """The path of each copy of lib<name>.so in this process."""
    return list(dict.fromkeys(re.findall(rf" (/(?:.*/)?lib{name}(?:-\w+)?\.so[.\d]*)$", _maps(), re.MULTILINE)))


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


def nameless_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):  # builds of Python for old systems, such as conda's, lack it
        return open(os.memfd_create("miopen_py"), "w+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


@functools.cache
def alias(name: str, path: str) -> ctypes.CDLL:
    """Make `dlopen(name)` lead to the library at `path`, wherever that lies.

    The loader tries the sonames of what is loaded before it searches, and `dlsym` looks through dependencies. So
    this loads an empty library that has that soname and depends on `path`.
    """
    with open(path, "rb") as library:
        identity = library.read(24)  # the ELF class and the machine
    strings = b"\0%b\0%b\0" % (os.fsencode(name), os.fsencode(path))
    dynamic_at, symbols_at, strings_at = 232, 344, 368  # after the header and three segments; seven tags; one symbol
    size = strings_at + len(strings)
    # SONAME, NEEDED, STRTAB, STRSZ, SYMTAB, SYMENT and the end
    tags = (14, 1, 1, len(name) + 2, 5, strings_at, 10, len(strings), 6, symbols_at, 11, 24, 0, 0)
    parts = (
        identity + struct.pack("3QI6H", 0, 64, 0, 0, 64, 56, 3, 64, 0, 0),
        struct.pack("2I6Q", 1, 6, 0, 0, 0, size, size, os.sysconf("SC_PAGESIZE")),  # LOAD
        struct.pack("2I6Q", 2, 6, dynamic_at, dynamic_at, dynamic_at, 112, 112, 8),  # DYNAMIC
        struct.pack("2I6Q", 0x6474E551, 6, 0, 0, 0, 0, 0, 16),  # GNU_STACK, or the stack would become executable
        struct.pack("14Q24x", *tags) + strings,
    )
    with nameless_file() as file:
        file.write(b"".join(parts))
        # The loader also remembers this path, so its number stays taken.
        return ctypes.CDLL(f"/proc/self/fd/{os.dup(file.fileno())}")
