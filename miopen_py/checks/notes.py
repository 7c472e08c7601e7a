"""Note files: each process keeps one, which says what it is in the middle of.

The process holds the file's lock, which the system releases however the process ends. So a note in a file that is not
locked tells what a process was doing when it died. No clock and no process id takes part. No trouble with a file is
ever an error.
"""

import atexit
import contextlib
import functools
import json
import os
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .. import system
from ..runtime import files
from ..runtime.records import DAMAGE
from . import verdicts

HEADER = {"format": "miopen_py crash", "version": 1}
RESERVED_BYTES = 4096  # written at the start, so that a disk which fills up later still takes the notes
MAX_BYTES = 1 << 20

Note = Mapping[str, Any]


def folders() -> tuple[Path, ...]:
    """The usual folder, which is beside the verdict file, and the one for when that cannot be written."""
    return _folders_for(verdicts.FILE.path())


@functools.lru_cache(maxsize=16)
def _folders_for(verdict_file: Path) -> tuple[Path, ...]:
    usual = verdict_file.parent / "crashes"
    try:
        temporary = Path(tempfile.gettempdir())
    except OSError:
        return (usual,)
    return usual, temporary / f"miopen_py-crashes-{zlib.crc32(os.fsencode(f'{system.user_id()} {usual}')):08x}"


class OwnFile:
    """This process's file. It is blank, or holds a note for each thread that has one."""

    def __init__(self) -> None:
        self._start()
        system.after_fork(self._start_in_child)
        atexit.register(self._end)

    def _start(self) -> None:
        self.name = _new_name()
        self._lock = threading.RLock()
        self._notes: dict[int, bytes] = {}  # by thread
        self._folders: tuple[Path, ...] = ()  # those that were tried for the file
        self._file: BinaryIO | None = None
        self._size = RESERVED_BYTES
        self._has_ended = False

    def _start_in_child(self) -> None:
        """The file and its lock stay the parent's."""
        if self._file:
            self._file.close()
        self._start()

    def set(self, thread: int, note: Note | None) -> None:
        with self._lock:
            if note:
                self._notes[thread] = _line(note)
            else:
                self._notes.pop(thread, None)
            if self._has_ended:
                return
            if note and (self._folders != folders() or self._was_removed()):
                self._move()
            if self._file:
                content = _HEADER_LINE + b"".join(self._notes.values()) if self._notes else b""
                self._size = max(self._size, len(content))
                with contextlib.suppress(OSError):
                    self._file.seek(0)
                    self._file.write(content.ljust(self._size))  # shortening a file costs far more

    def _was_removed(self) -> bool:
        try:
            return bool(self._file and not os.fstat(self._file.fileno()).st_nlink)
        except OSError:
            return True

    def _move(self) -> None:
        self._remove()
        self._file, self._folders = _create(self.name, b" " * RESERVED_BYTES), folders()

    def _remove(self) -> None:
        file, self._file, self._folders = self._file, None, ()
        if file:
            with contextlib.suppress(OSError), file:  # blank first, since Windows must unlock it to remove it
                file.truncate(0)
            with contextlib.suppress(OSError):
                os.unlink(file.name)

    def _end(self) -> None:
        """A daemon thread may still be at work, but it is not what ends this process."""
        with self._lock:
            self._has_ended = True
            self._remove()


def _new_name() -> str:
    return f"{os.urandom(8).hex()}.jsonl"


def _line(fields: Note) -> bytes:
    return json.dumps(fields).encode() + b"\n"


_HEADER_LINE = _line(HEADER)
OWN = OwnFile()


def _create(name: str, content: bytes) -> BinaryIO | None:
    """A new, locked file in the first folder that takes it."""
    for folder in folders():
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            files.make_folder(folder)
            undo.callback((folder / name).unlink)
            file = undo.enter_context(open(folder / name, "xb", buffering=0, opener=files.private_opener))
            system.try_lock(file, exclusive=True)
            if file.write(content) == len(content):
                undo.pop_all()
                return file
    places = " or ".join(map(str, folders()))
    files.warn_once(f"no file can be kept in {places}, so a crash in MIOpen would be forgotten")
    return None


def leave(note: Note) -> None:
    """Save a note as if its process had died."""
    if file := _create(_new_name(), _HEADER_LINE + _line(note)):
        file.close()


def remove(name: str) -> None:
    """Remove the file of a process that we have stopped ourselves."""
    for folder in folders():
        with contextlib.suppress(OSError):
            (folder / name).unlink()


def left_behind() -> Iterator[tuple[Path, list[Any]]]:
    """Each file whose process is gone, and its notes. Blank files are removed."""
    usual, *others = folders()
    for folder in (usual, *others):
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        for name in names:
            if name.endswith(".jsonl") and name != OWN.name:  # to close our own file here would release its lock
                with contextlib.suppress(OSError):
                    if notes := _read(folder / name, must_be_private=folder != usual):
                        yield folder / name, notes


def _read(path: Path, must_be_private: bool) -> list[Any]:
    """Raises OSError while the file's process lives."""
    if not path.stat().st_size:  # its process has yet to lock it
        return []
    with path.open("rb") as file:
        if must_be_private and not system.is_private(file):
            return []
        system.try_lock(file, exclusive=False)
        lines = file.read(MAX_BYTES).strip().splitlines()
    if not lines:
        path.unlink()
        return []
    with contextlib.suppress(*DAMAGE):
        header, *notes = map(json.loads, lines)
        if header == HEADER:
            return notes
    files.warn_once(f"{path} is damaged or from a later release, so it is ignored")
    return []
