"""Checks the folders and files that MIOpen and we write to. It changes none of them."""

import contextlib
import functools
import os
from pathlib import Path
from typing import NamedTuple

from .. import system
from ..checks import verdicts
from ..engine import tuning
from ..family.text import printable
from ..logs.databases import WHOLE_ITEM
from ..logs.lines import MAX_LINE_LENGTH
from ..runtime import files
from .formatting import counted


class Folder(NamedTuple):
    name: str
    works: bool
    variable: str  # that moves it
    path: str


def check_folders(faults: list[str]) -> list[Folder]:
    """Adds a sentence to `faults` for each that cannot be used."""

    def miopens(variable: str, default: str) -> tuple[Path, str]:
        return Path(os.path.expanduser(os.environ.get(variable) or default)), variable

    places = {
        "our kernel cache": (files.cache_folder(), "MIOPEN_PY_CACHE_DIR"),
        "our tuning file": (tuning.path(), "MIOPEN_PY_TUNING_FILE"),
        "our verdict file": (verdicts.FILE.path(), "MIOPEN_PY_VERDICT_FILE"),
        "MIOpen's user database": miopens("MIOPEN_USER_DB_PATH", system.MIOPEN_DATABASE_FOLDER),
        "MIOpen's kernel cache": miopens("MIOPEN_CUSTOM_CACHE_DIR", system.MIOPEN_CACHE_FOLDER),
    }
    folders = []
    for name, (path, variable) in places.items():
        trouble = _trouble(path, is_file=variable.endswith("FILE"))
        damage = [] if trouble or variable.startswith("MIOPEN_PY") else damage_in(path)
        folders.append(Folder(name, not (trouble or damage), variable, str(path)))
        faults += map(printable, damage)
        if trouble:
            faults.append(printable(f"{name}, {path}, cannot be used: {trouble}. Set {variable} to another place."))
    return folders


def _trouble(path: Path, is_file: bool) -> str | None:
    """What keeps us from writing in the folder, or where it would be made."""
    try:
        folder = path.parent if is_file else path
        _probe(next((place for place in (folder, *folder.absolute().parents) if os.path.lexists(place)), folder))
        # Files that another user left, as after a run as root in a container.
        for file in [path] if is_file else [*path.glob("*.u*db*"), *path.glob("*/*.ukdb")]:
            if file.exists():
                if not os.access(file, os.R_OK | os.W_OK):
                    return f"{file.name} is not writable"
                file.open("rb").close()
    except OSError as error:
        return error.strerror
    return None


def _probe(folder: Path) -> None:
    """Write, lock and flush a file, as a database would. Leaves nothing."""
    path = folder / f".probe-{os.urandom(8).hex()}"  # on Windows, `tempfile` tries without end in a forbidden folder
    try:
        with path.open("xb", buffering=0) as probe:
            system.try_lock(probe, exclusive=True)
            probe.write(bytes(4096))
            os.fsync(probe.fileno())
    finally:
        with contextlib.suppress(OSError):
            path.unlink()


def damage_in(folder: Path) -> list[str]:
    """A sentence for each of MIOpen's databases in a folder that is damaged. This only reads."""
    sentences = []
    for pattern, damage in (
        ("*.ufdb.txt", _damage_to_text),
        ("*.udb", _damage_to_sqlite),
        ("*.ukdb", _damage_to_sqlite),
    ):
        for file in sorted([*folder.glob(pattern), *folder.glob(f"*/{pattern}")]):
            if file.is_file() and (why := damage(file)):
                sentences.append(f"{file} is damaged: {why}. Move it away, and MIOpen makes a new one.")
    return sentences


def _damage_to_text(file: Path) -> str | None:
    try:
        with file.open("rb") as stream:
            lines = iter(functools.partial(stream.readline, MAX_LINE_LENGTH), b"")
            flaws = ((number, why) for number, line in enumerate(lines, 1) if (why := _flaw(line)))
            first, others = next(flaws, None), sum(1 for _ in flaws)
    except OSError as error:
        return error.strerror
    return first and f"line {first[0]} {first[1]}" + (f", and {counted(others, 'more line')} fail" if others else "")


def _flaw(line: bytes) -> str:
    """Why a line is no record. Keys of any form are allowed, as MIOpen has several."""
    text = line.decode("ascii", errors="replace").rstrip("\r\n")
    key, equals, items = text.partition("=")
    if not text.isascii() or not text.isprintable():
        return "holds bytes that are not text"
    if text and not (key and equals):
        return "has no key"
    if text and not all(map(WHOLE_ITEM.fullmatch, items.split(";"))):
        return "has solvers or times that cannot be read"
    return "" if line.endswith(b"\n") else "is cut short"


def _damage_to_sqlite(file: Path) -> str | None:
    if any(Path(f"{file}-{suffix}").exists() for suffix in ("journal", "wal")):
        return None  # a program is writing to it, or MIOpen will mend it
    try:
        import sqlite3  # only now, since some builds of Python lack it
    except ImportError:
        return None
    try:
        with contextlib.closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as database:
            (answer,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        answer = str(error)
    return None if answer == "ok" else f"SQLite says {' '.join(answer.split())!r}"
