"""The tuning file.

The file is JSON Lines: a header with the format's version, then one line for each result. Writers only append, under
a lock, so that a crash or a full disk can spoil one line at most.
"""

import contextlib
import fcntl
import functools
import json
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..errors import LibraryNotFoundError
from ..family import Problem
from ..raw import binding
from ..runtime import GPU, files
from ..settings import Options

FORMAT, VERSION = "miopen_py tuning", 1
DAMAGE = (KeyError, OverflowError, RecursionError, TypeError, ValueError)  # what reading a bad line can raise


class Key(NamedTuple):
    problem: str
    gpu: str
    miopen: str
    options: str


class Entry(NamedTuple):
    backend: str
    kernel: str
    ms: float


def path() -> Path:
    return Path(os.environ.get("MIOPEN_PY_TUNING_FILE") or files.cache_folder() / "tuning.jsonl")


def key(problem: Problem, device: GPU, options: Options) -> Key:
    version = "none"
    if device.kind == "rocm":
        with contextlib.suppress(LibraryNotFoundError):
            version = binding.dotted(binding.version())
    limits = [str(options.backend), *(name for name in ("deterministic", "tf32") if getattr(options, name))]
    limits += [f"workspace<={options.workspace_limit}"] * (options.workspace_limit is not None)
    limits += [f"-{name}" for name in sorted(options.exclude)]
    gpu = f"{device.name} {device.arch} x{device.multiprocessors}"
    return Key(str(problem.tuning_key), gpu, version, " ".join(limits))


def _is_ours(file: Path, content: bytes) -> bool:
    """Whether we may read and extend a file that starts so. One that ends within the header is still ours."""
    if _line(format=FORMAT, version=VERSION).startswith(content.strip()):
        return True
    what = "is not a tuning file"
    with contextlib.suppress(*DAMAGE):
        header = json.loads(content.lstrip().partition(b"\n")[0])
        if header["format"] == FORMAT:
            if header["version"] == VERSION:
                return True
            what = f"has format version {header['version']!r}, and this release knows only {VERSION}"
    files.warn_once(f"{file} {what}, so it is neither read nor written; MIOPEN_PY_TUNING_FILE names another")
    return False


def _lock(stream: BinaryIO, how: int) -> None:
    with contextlib.suppress(OSError):  # some network file systems have no locks; a torn line is only skipped
        fcntl.flock(stream, how)


def _line(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


@functools.lru_cache(maxsize=1)
def _entries(file: Path, stamp: tuple[int, int]) -> dict[Key, Entry]:
    with file.open("rb") as stream:
        _lock(stream, fcntl.LOCK_SH)
        content = stream.read()
    entries, damaged = {}, []
    for number, line in enumerate(content.strip().splitlines()[1:] if _is_ours(file, content) else (), 2):
        try:
            if line.strip():
                fields = json.loads(line)
                entry = Entry(str(fields["backend"]), str(fields["kernel"]), float(fields["ms"]))
                entries[Key(*(fields[name] for name in Key._fields))] = entry
        except DAMAGE:
            damaged.append(number)
    if damaged:
        files.warn_once(f"the tuning file {file} has damaged lines, which are ignored; the first is line {damaged[0]}")
    return entries


def lookup(key: Key) -> Entry | None:
    file = path()
    try:
        status = file.stat()
        return _entries(file, (status.st_mtime_ns, status.st_size)).get(key)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        files.warn_once(f"the tuning file {file} cannot be read ({error.strerror})")
        return None


def store(key: Key, entry: Entry) -> None:
    file = path()
    try:
        files.make_folder(file.parent)
        with open(os.open(file, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b") as stream:
            _lock(stream, fcntl.LOCK_EX)
            stream.seek(0)
            start = stream.read(4096)
            if not _is_ours(file, start):
                return
            if b"\n" not in start.lstrip():
                stream.truncate(0)
                stream.write(_line(format=FORMAT, version=VERSION))
            stream.seek(-1, os.SEEK_END)
            after_damage = stream.read(1) != b"\n"
            stream.write(b"\n" * after_damage + _line(**key._asdict(), **entry._asdict()))
    except OSError as error:
        files.warn_once(f"the tuning file {file} cannot be written ({error.strerror}); MIOPEN_PY_TUNING_FILE moves it")
