"""Files of records that many processes share.

Each is JSON Lines: a header with the format's name and version, then one line for each record. Writers only append,
under a lock, so that a crash or a full disk can spoil one line at most. No trouble with a file is ever an error.
"""

import contextlib
import dataclasses
import json
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

from .. import system
from . import files

Value = TypeVar("Value")

DAMAGE = (KeyError, OverflowError, RecursionError, TypeError, ValueError)  # what reading a bad line can raise
HEADER_BYTES = 4096  # at most
LIMIT_BYTES = 64 << 20  # a larger file is neither read nor written


@dataclasses.dataclass
class _Read:
    """How much of a file has been read."""

    path: Path | None = None
    stamp: tuple[int, int] = (0, 0)  # its time and size
    offset: int = 0  # of the last line
    last_line: bytes = b""  # while this is still at `offset`, the file has only grown
    lines: int = 0


class RecordFile(Generic[Value]):
    def __init__(
        self,
        kind: str,
        version: int,
        variable: str,
        name: str,
        parse: Callable[[Any], tuple[Hashable, Value]],
        max_bytes: int | None = None,
    ) -> None:
        """The file is `name` in our cache folder, unless the environment's `variable` names another.

        `parse` makes a key and a value of a line's fields, in this version or an earlier one. A file of an earlier one
        gets the new header when it is first extended. A file that outgrows `max_bytes` loses its older half.
        """
        self._kind, self._version, self._variable, self._name = kind, version, variable, name
        self._parse, self._max_bytes = parse, max_bytes
        self._header = _line({"format": f"miopen_py {kind}", "version": version})
        self._lock = threading.RLock()
        self.forget()

    def path(self) -> Path:
        chosen = os.environ.get(self._variable)
        return files.path_of(chosen) if chosen else files.path_of(files.cache_folder(), self._name)

    def is_missing(self) -> bool:
        try:
            os.stat(self.path())
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def forget(self) -> None:
        self._read = _Read()
        self._records: dict[Hashable, Value] = {}

    def lookup(self, key: Hashable) -> Value | None:
        """The last record with this key."""
        return self.records().get(key)

    def records(self) -> Mapping[Hashable, Value]:
        """What the file holds now."""
        file = self.path()
        with self._lock:
            try:
                status = file.stat()
                if self._is_too_large(file, status.st_size):
                    return {}
                if (file, (status.st_mtime_ns, status.st_size)) != (self._read.path, self._read.stamp):
                    self._catch_up(file)
                    self._read.path, self._read.stamp = file, (status.st_mtime_ns, status.st_size)
                return self._records
            except (FileNotFoundError, NotADirectoryError):
                return {}
            except OSError as error:
                files.warn_once(f"the {self._kind} file {file} cannot be read ({error.strerror})")
                return {}

    def append(self, *records: Mapping[str, object]) -> bool:
        """Returns whether they were saved."""
        file = self.path()
        try:
            files.make_folder(file.parent)
            with open(file, "a+b", opener=files.private_opener) as stream, system.locked(stream, exclusive=True):
                stream.seek(0)
                start = stream.read(HEADER_BYTES)
                if self._is_too_large(file, stream.seek(0, os.SEEK_END)) or not self._is_ours(file, start):
                    return False
                if not start.startswith(self._header):
                    stream.seek(0)
                    self._restart(stream, stream.read().lstrip().partition(b"\n")[2])
                if self._max_bytes and stream.seek(0, os.SEEK_END) > self._max_bytes:
                    stream.seek(-self._max_bytes // 2, os.SEEK_END)
                    self._restart(stream, stream.read().partition(b"\n")[2])
                stream.seek(-1, os.SEEK_END)
                after_damage = stream.read(1) != b"\n"
                stream.write(b"\n" * after_damage + b"".join(map(_line, records)))
            return True
        except OSError as error:
            files.warn_once(
                f"the {self._kind} file {file} cannot be written ({error.strerror}); {self._variable} moves it"
            )
            return False

    def _restart(self, stream: BinaryIO, lines: bytes) -> None:
        stream.truncate(0)
        stream.write(self._header + lines)

    def _catch_up(self, file: Path) -> None:
        """Read what was appended since the last time; or everything, if the file has changed in another way."""
        with file.open("rb") as stream, system.locked(stream, exclusive=False):
            if not self._has_only_grown(file, stream):
                self.forget()
                stream.seek(0)
            start, content = stream.tell(), stream.read(LIMIT_BYTES)
        if not start and not self._is_ours(file, content):
            return
        read, lines, damaged = self._read, content.splitlines(keepends=True), []
        records = [(number, line) for number, line in enumerate(lines, read.lines + 1) if line.strip()]
        for number, line in records if start else records[1:]:
            try:
                key, value = self._parse(json.loads(line))
                self._records[key] = value
            except DAMAGE:
                damaged.append(number)
        if lines:
            read.last_line, read.offset = lines[-1], start + len(content) - len(lines[-1])
            read.lines += len(lines)
        if damaged:
            files.warn_once(
                f"the {self._kind} file {file} has damaged lines, which are ignored; the first is line {damaged[0]}"
            )

    def _has_only_grown(self, file: Path, stream: BinaryIO) -> bool:
        """If so, the stream is left at the first new line."""
        read = self._read
        if file != read.path or os.fstat(stream.fileno()).st_size <= read.stamp[1] or not read.offset:
            return False
        stream.seek(read.offset)
        return read.last_line.endswith(b"\n") and stream.read(len(read.last_line)) == read.last_line

    def _is_too_large(self, file: Path, nbytes: int) -> bool:
        if nbytes > LIMIT_BYTES:
            self._warn_of_unusable(file, f"is larger than the limit of {LIMIT_BYTES >> 20} MB for a {self._kind} file")
        return nbytes > LIMIT_BYTES

    def _warn_of_unusable(self, file: Path, why: str) -> None:
        files.warn_once(f"{file} {why}, so it is neither read nor written; {self._variable} names another")

    def _is_ours(self, file: Path, content: bytes) -> bool:
        """Whether we may read and extend a file that starts so. One that ends within the header is still ours."""
        if content.startswith(self._header) or self._header.startswith(content.strip()):
            return True
        what = f"is not a {self._kind} file"
        with contextlib.suppress(*DAMAGE):
            header = json.loads(content.lstrip().partition(b"\n")[0])
            if header["format"] == f"miopen_py {self._kind}":
                if header["version"] in range(1, self._version + 1):
                    return True
                what = f"has format version {header['version']!r}, and this release knows none after {self._version}"
        self._warn_of_unusable(file, what)
        return False


def _line(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields).encode() + b"\n"
