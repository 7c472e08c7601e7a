"""Compiles, caches and launches our own kernels.

A kernel is `KERNEL(threads) name(pointers..., doubles..., SomeStruct a)`. The pointers and doubles are given at each
launch. The struct carries its shapes, and is filled by field name from the declaration in the source, so that Python
and C cannot disagree about it.
"""

import contextlib
import contextvars
import functools
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from ..layouts import ceil_div
from . import files, progress, structs
from .compilation import Compilation
from .device import GPU, Kernel
from .device import Launch as Launch

ALIGNMENT = 16  # what a kernel may assume of every pointer
HEADER_FOLDERS = [Path(__file__).parents[1] / name for name in ("runtime", "family")]
OPTIONS = ["-std=c++17"]
CACHE_FORMAT = 1
CACHE_BYTES = 256 << 20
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


def _digest(content: bytes) -> bytes:
    import hashlib  # slow to import

    return hashlib.sha256(content).digest()


def _cache_entry(device: GPU, variant: Source) -> tuple[Path, bytes]:
    """Its file, and its key. The file starts with a digest of the key and the code."""
    identity = CACHE_FORMAT, device.compiler, OPTIONS, variant.text(device.wave), read(variant.path)[1]
    key = _digest(repr(identity).encode()).hex()
    return files.cache_folder() / "kernels" / f"{variant.path.stem}-{key[:32]}.bin", key.encode()


def _stored(device: GPU, variant: Source) -> bytes | None:
    """The code object, if a whole one is on disk."""
    path, key = _cache_entry(device, variant)
    stored = files.read_private(path)
    return stored[32:] if stored and stored[:32] == _digest(key + stored[32:]) else None


def _code(device: GPU, variant: Source) -> bytes:
    """The code object, from disk or else from the compiler."""
    if stored := _stored(device, variant):
        return stored
    code = device.compile(variant.text(device.wave), read(variant.path)[1], OPTIONS)
    path, key = _cache_entry(device, variant)
    try:
        files.replace(path, _digest(key + code) + code)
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


waiting = progress.Waiting()
is_rehearsal = contextvars.ContextVar("is_rehearsal", default=False)
_compilations: dict[tuple[GPU, Source], Compilation] = {}  # bounded by the number of variants
_loading = threading.RLock()


@contextlib.contextmanager
def rehearsal() -> Iterator[None]:
    """In this block, `bind` only has another thread compile the variant, and gives no launch."""
    token = is_rehearsal.set(True)
    try:
        yield
    finally:
        is_rehearsal.reset(token)


def _compilation(device: GPU, variant: Source) -> Compilation:
    return _compilations.setdefault((device, variant), Compilation(lambda: _code(device, variant)))


def _awaited(device: GPU, variant: Source) -> bytes:
    compilation = _compilation(device, variant)
    if code := compilation.code or _stored(device, variant):
        return code
    with waiting.for_kernel():
        return compilation.result()


@functools.cache  # bounded by the number of variants, since shapes are arguments
def _module(device: GPU, code: bytes) -> Any:
    """HIP may read the code later, and this cache keeps it."""
    return device.call("ModuleLoadData", code)


@functools.cache
def _function(device: GPU, variant: Source, name: str) -> tuple[int, int]:
    """Its handle, and the size of its BLOCK_SHARED."""
    with device.current():  # this raises in a child of fork, which may have inherited locks that are held
        code = _awaited(device, variant)
        with _loading:
            function = int(device.call("ModuleGetFunction", _module(device, code), name.encode()))
    if shared_bytes := variant.number("SHARED_BYTES"):
        device.allow_shared(function, shared_bytes)
    return function, shared_bytes


def bind(
    device: GPU, variant: Source, name: str, blocks: int, threads: int, series: Sequence[int] = (), /, **fields: object
) -> Launch:
    """A launch with only the stream, pointers and doubles left open. One thread at a time may use it."""
    if is_rehearsal.get():
        _compilation(device, variant).start()
        return cast(Launch, None)
    codes, pack = _signature(variant.path, name)
    rows = ceil_div(blocks, GRID_WIDTH)
    grid, (function, shared_bytes) = (ceil_div(blocks, rows), rows), _function(device, variant, name)
    return device.launcher(Kernel(name, function, grid, threads, codes, pack(fields), shared_bytes, series))
