"""Text for people: tables, amounts and a progress bar."""

import itertools
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def table(rows: Sequence[Sequence[object]], right: Collection[int] = ()) -> str:
    """Columns two spaces apart; those in `right` align right. A cell of the last column may have several lines."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row[:-1])]
        start = "  ".join([*padded, ""])
        last = row[-1].rjust(widths[-1]) if len(row) - 1 in right else row[-1]
        lines.append((start + last.replace("\n", "\n" + " " * len(start))).rstrip())
    return "\n".join(lines)


def indented(text: str) -> str:
    return "\n".join(line and f"  {line}" for line in text.splitlines())


def amount(value: float, unit: str) -> str:
    """Three digits and a decimal prefix, as in "1.85 GB"."""
    for prefix in ("", "k", "M", "G", "T", "P"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:.3g} E{unit}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plain_warning(message: object, *place: object, **line: object) -> str:
    """For `warnings.formatwarning`. A line of our source would tell the command's user nothing."""
    return f"{message}\n"


def progress(items: Iterable[Item], total: int) -> Iterator[Item]:
    """Shows a bar on stderr while the next item is awaited, if that is a terminal and the list is long."""
    if total < 4 or not sys.stderr.isatty():
        yield from items
        return
    start, waiting = time.monotonic(), iter(items)
    for done in range(total + 1):  # the last step lets `items` finish
        bar = "#" * (30 * done // total)
        line = f"[{bar:.<30}] {done}/{total}, {time.monotonic() - start:.0f} s"
        print(f"\r{line}", end="", file=sys.stderr, flush=True)
        try:
            arrived = list(itertools.islice(waiting, 1))
        finally:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)  # not every terminal knows escapes
        yield from arrived
