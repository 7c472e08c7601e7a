"""A log's lines as plain text, however the file was saved. It streams, in bounded memory."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_LINE_LENGTH = 1 << 16

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B|\][^\x07\x1b]*\x07)")
_SPELLED_ESCAPE = re.compile(r"\\(?:u001b|033|x1b)|\^\[(?=\[)")  # by JSON, repr or a pager
# What editors and chat windows put in: a byte order mark, spaces of no width or that do not break, and long dashes.
_LOOKALIKES = str.maketrans({"\ufeff": "", "\u200b": "", "\xa0": " ", "\u2011": "-", "\u2212": "-", "\u2014": "--"})


class Unreadable(NamedTuple):
    cause: str


Numbered = Iterator[tuple[int, str | Unreadable]]


def _decoded(stream: io.BufferedReader) -> io.TextIOWrapper:
    """Text from bytes that may be gzipped, and in UTF-8, -16 or -32."""
    source: Any = gzip.GzipFile(fileobj=stream) if stream.peek(4).startswith(b"\x1f\x8b") else stream
    start = source.peek(4096)
    head = start[:64]
    if head.startswith((b"PK\3\4", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")) or head[4:10] == b"1AY&SY":
        raise OSError("it is compressed, and not with gzip; unpack it first")
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif all(head[::2]) != all(head[1::2]) and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[0] else "utf-16-be"
    else:
        encoding = "utf-8-sig"
    return io.TextIOWrapper(source, encoding, errors="replace", newline="" if b"\n" in start else None)


def read(stream: io.BufferedReader) -> Numbered:
    """Numbered as grep does: a progress bar's carriage return ends a line, but is not counted.

    Only in a file that starts with no line feeds at all do carriage returns count.
    """
    number, overlong = 1, False
    try:
        text = _decoded(stream)
        while line := text.readline(MAX_LINE_LENGTH):
            cut = len(line) == MAX_LINE_LENGTH and line[-1] not in "\r\n"
            if cut and not overlong:
                yield number, Unreadable(f"the line is too long: over {MAX_LINE_LENGTH:,} characters")
            elif not overlong:
                yield number, _plain(line)
            overlong = cut
            number += line[-1] == "\n"
    except (OSError, EOFError, zlib.error) as error:
        yield number, Unreadable(f"the log cannot be read from here on: {error}")


def _plain(line: str) -> str:
    if "\\" in line or "^" in line:
        line = _SPELLED_ESCAPE.sub("\x1b", line)
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    if "&" in line:  # from a web page
        line = line.replace("&lt;", "<").replace("&gt;", ">")
    if not line.isascii():
        line = line.translate(_LOOKALIKES)
    return line.replace("\0", "").rstrip()
