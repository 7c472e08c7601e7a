"""Compiles, caches and launches our own kernels.

A kernel is `KERNEL(threads) name(pointers..., doubles..., SomeStruct a)`. The pointers and doubles are given at each
launch. The struct carries its shapes, and is filled by field name from the declaration in the source, so that Python
and C cannot disagree about it.
"""

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from ..layouts import ceil_div
from . import files, structs
from .device import GPU, CompileError, Kernel
from .device import Launch as Launch

ALIGNMENT = 16  # what a kernel may assume of every pointer
HEADER_FOLDERS = [Path(__file__).parents[1] / name for name in ("runtime", "family")]
CACHE_FORMAT = 1
CACHE_BYTES = 256 << 20
MAX_FAILURES = 2  # the first failure to compile a variant may be temporary; after the second, nobody tries again
GRID_WIDTH = 1 << 21  # AMD counts a grid's threads in 32 bits on each axis, so long grids fold; see block_id()


class Source(NamedTuple):
    """A .hip file and the macros that pick one variant of it."""

    path: Path
    defines: tuple[tuple[str, object], ...]

    def number(self, macro: str) -> int:
        """0 if it is not defined."""
        return cast(int, dict(self.defines).get(macro, 0))

    def text(self, wave: int) -> str:
        """The macros go in the text, since options would also reach the compiler's own header."""
        macros = [(name, int(value) if isinstance(value, bool) else value) for name, value in self.defines]
        prelude = "".join(f"#define {name} {value}\n" for name, value in [("WAVE", wave), *macros])
        return f'{prelude}#line 1 "{self.path.name}"\n{read(self.path)[0]}'


@functools.cache  # bounded by the number of variants
def source(beside: str, name: str, **defines: object) -> Source:
    return Source(Path(beside).with_name(name), tuple(sorted(defines.items())))


@functools.cache
def read(path: Path) -> tuple[str, dict[str, str]]:
    """A file's text and all its headers, which lie beside it or in the HEADER_FOLDERS."""
    text, headers = path.read_text("utf-8"), dict[str, str]()
    for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE):
        places = [folder / name for folder in (path.parent, *HEADER_FOLDERS)]
        header, nested = read(next(filter(Path.exists, places)))
        headers |= {**nested, name: header}
    return text, headers


@functools.lru_cache(maxsize=1024)
def divisor(d: int) -> tuple[int, int, int]:
    """The fields of common.h's Divisor, which divides by a multiplication and a shift."""
    d = max(d, 1)
    shift = (d - 1).bit_length()
    return d, (2**32 * (2**shift - d)) // d + 1, shift


@functools.cache
def _signature(path: Path, name: str) -> tuple[str, Callable[[Mapping[str, object]], bytes]]:
    """The `struct` module's codes for the kernel's pointers and doubles, and what fills its struct."""
    text, headers = read(path)
    *leading, last = re.findall(rf"^KERNEL\(.*\)\s+{name}\(([^)]*)\)", text, re.MULTILINE)[0].split(",")
    codes = "".join("Q" if "*" in parameter else "d" for parameter in leading)
    return codes, structs.packer("\n".join([text, *headers.values()]), last.split()[-2])


def _code(device: GPU, variant: Source) -> bytes:
    """The code object, from disk if a whole one is there. Each file starts with a digest of its key and its code."""
    import hashlib  # slow to import

    text, headers, options = variant.text(device.wave), read(variant.path)[1], ["-std=c++17"]
    key = hashlib.sha256(repr((CACHE_FORMAT, device.compiler, options, text, headers)).encode()).hexdigest()
    path = files.cache_folder() / "kernels" / f"{variant.path.stem}-{key[:32]}.bin"
    stored = files.read_private(path)
    if stored and stored[:32] == hashlib.sha256(key.encode() + stored[32:]).digest():
        return stored[32:]
    code = device.compile(text, headers, options)
    try:
        files.replace(path, hashlib.sha256(key.encode() + code).digest() + code)
        _prune(path.parent)
    except OSError as error:
        files.warn_once(f"kernels cannot be cached in {path.parent} ({error.strerror}); MIOPEN_PY_CACHE_DIR moves it")
    return code


def _prune(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):  # another process is pruning, or has a file open
        total = 0
        paths = folder.glob("*.bin*")  # with the drafts that killed processes left
        for _, size, path in sorted((-p.stat().st_mtime, p.stat().st_size, p) for p in paths):
            total += size
            if total > CACHE_BYTES:
                path.unlink()


_loading = threading.RLock()
_failures: dict[tuple[GPU, Source], list[str]] = {}  # the compiler's messages


@functools.cache  # bounded by the number of variants, since shapes are arguments
def _module(device: GPU, variant: Source) -> tuple[Any, bytes]:
    failures = _failures.setdefault((device, variant), [])
    if len(failures) >= MAX_FAILURES:
        raise CompileError(failures[-1])
    try:
        code = _code(device, variant)
    except CompileError as error:
        failures.append(error.rule)
        raise
    return device.call("ModuleLoadData", code), code  # HIP may read the image later, so it is kept


@functools.cache
def _function(device: GPU, variant: Source, name: str) -> tuple[int, int]:
    """Its handle, and the size of its BLOCK_SHARED."""
    with _loading:
        function = int(device.call("ModuleGetFunction", _module(device, variant)[0], name.encode()))
    if shared_bytes := variant.number("SHARED_BYTES"):
        device.allow_shared(function, shared_bytes)
    return function, shared_bytes


def bind(
    device: GPU, variant: Source, name: str, blocks: int, threads: int, series: Sequence[int] = (), /, **fields: object
) -> Launch:
    """A launch with only the stream, pointers and doubles left open. One thread at a time may use it."""
    codes, pack = _signature(variant.path, name)
    rows = ceil_div(blocks, GRID_WIDTH)
    grid, (function, shared_bytes) = (ceil_div(blocks, rows), rows), _function(device, variant, name)
    return device.launcher(Kernel(name, function, grid, threads, codes, pack(fields), shared_bytes, series))
