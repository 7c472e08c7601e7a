"""MIOpen's databases. A line of a find database is `key=Solver:milliseconds,workspace,algorithm;Solver:...`."""

import contextlib
import functools
import re
import sys
from pathlib import Path
from typing import Any

from ..family.operation import FAMILIES
from . import commands, workloads
from .lines import MAX_LINE_LENGTH
from .text import counted
from .workloads import Workload

MAX_SOLVERS = 32  # of one record

SOLVER = r"[A-Za-z]\w{0,79}(?:<[0-9-]{1,12}>)?"  # such as ConvWinoFuryRxS<2-3>
MILLISECONDS = r"[0-9]{1,40}(?:\.[0-9]{1,40})?(?:e[-+][0-9]{1,2})?"
# Older releases put the algorithm first, and then the solver. A tuning database has other fields under the same keys.
_ITEM = re.compile(rf"[=;: ]({SOLVER})[:,]({MILLISECONDS}),[0-9]{{1,20}},(?:miopenConv|rocBlas)")
_WHOLE_ITEM = re.compile(rf"{SOLVER}:(?:{SOLVER},)?-?[0-9.e+-]+,[0-9]+,[ -:<-~]*")


@functools.cache
def _key_modules() -> list[Any]:
    return [family.module("keys") for family in FAMILIES if family.has("keys")]


def find_key(line: str) -> tuple[str, int] | None:
    """The first key in a line, and where it ends."""
    for module in _key_modules():
        if found := module.find(line):
            return found  # type: ignore[no-any-return]
    return None


def _module_of(key: str) -> Any:
    *others, last = _key_modules()
    for module in others:
        if module.find(key):
            return module
    return last


def check_key(key: str) -> None:
    """Raises CommandError unless `workload` takes the key. This is much quicker than that."""
    _module_of(key).checked(key)


def flops(key: str) -> int:
    return int(_module_of(key).checked(key).flops)


def workload(key: str) -> Workload:
    return workloads.of(commands.parse(_module_of(key).command(key).split()))


def times(text: str) -> dict[str, float]:
    """The solvers' milliseconds, in the text that follows a key."""
    if "," not in text:
        return {}
    return {sys.intern(solver): float(ms) for solver, ms in _ITEM.findall(text)[:MAX_SOLVERS] if float(ms) > 0}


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
    if text and not all(map(_WHOLE_ITEM.fullmatch, items.split(";"))):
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
