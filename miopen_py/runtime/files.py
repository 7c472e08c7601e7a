"""The files that we keep for the user: private, replaced whole, and never worth an error."""

import contextlib
import functools
import os
import stat
from pathlib import Path

from ..errors import warn

path_of = functools.lru_cache(maxsize=16)(Path)  # each new problem asks, and a Path is slow to make


def cache_folder() -> Path:
    if chosen := os.environ.get("MIOPEN_PY_CACHE_DIR"):
        return path_of(chosen)
    return path_of(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "miopen_py")


warn_once = functools.lru_cache(maxsize=64)(warn)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def read_private(path: Path) -> bytes | None:
    """The file's bytes, unless it is missing or somebody else could have written it."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return file.read()
    except OSError:
        pass
    return None


def replace(path: Path, content: bytes) -> None:
    """Write so that a reader sees the old file or the new one, never a part."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
