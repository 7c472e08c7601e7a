"""Finds the commands in a log, and what MIOpen said about them. It streams, in bounded memory."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..family import Finding
from ..family.text import printable
from . import commands, findings

MAX_LINE_LENGTH = 1 << 16
PROGRAM = "MIOpenDriver"

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B|\][^\x07\x1b]*\x07)")
_SPELLED_ESCAPE = re.compile(r"\\(?:u001b|033|x1b)|\^\[(?=\[)")  # by JSON, repr or a pager
_AFTER_PROGRAM = re.compile(r"""(?:\.exe)?["']?[,:]?\s+""")
# With no program name, a command may follow only what cannot be another program: a prompt, a rank, a time, a setting.
_PREFIX = r"""\[[^\]]*\]:?|\S*[$>#:|%]|\w+=\S*|["']?\$\S+|[-*•]|\d[\d:.,/TZ+-]*"""
_PREFIXES = re.compile(rf"(?:\s*(?=((?:{_PREFIX})\s))\1){{0,12}}")  # the lookahead keeps it from backtracking
_ONLY_FLAGS = re.compile(r"\s*--?[A-Za-z]\w*\s+(?:\d+|[A-Z]+)(?:\s+-|$)")
_CONTINUED = ("\\", " `", " ^")  # in sh, PowerShell and cmd
_PLAIN = re.compile(r"(?:[A-Za-z0-9_ .+-]* )?")  # whole words that need only splitting
_TOKEN = re.compile(
    r"""(?P<end>\d?[<>]|[;|&\#`)\]]|\\[nr]|["'](?:[,}\]]|\s*$)|MIOpen\()
    | '(?P<single>[^']*)' | "(?P<double>[^"]*)"
    | -\\?(?P<symbol>[!@$\#^%&])(?=\s)
    | (?P<plain>(?:\$\([^()]*\)|,(?=\w)|(?!MIOpen\(|\\[nr]["'])[^\s<>;|&`)\]"',])+)""",
    re.VERBOSE,
)
_WORKSPACE = re.compile(r"Solver <(\w+)>, workspace required: (\d{1,20}), provided ptr: \S+ size: (\d{1,20})")
_CHOSEN = re.compile(r"Chosen Algorithm: (\w+)")
_ERROR = re.compile(r"MIOpen Error: (?:\S*:\d+: )?(.+)|MIOpen\(\w+\)[ \d.]*: Error (.+)")


class Written(NamedTuple):
    """A command's text after the program's name, and whether MIOpen's logger wrote it."""

    text: str
    logged: bool


class Unreadable(NamedTuple):
    cause: str


class _Patterns(NamedTuple):
    """Those that depend on the names of the commands."""

    after_program: re.Pattern[str]  # the start of a command
    bare: re.Pattern[str]  # a command with no program name


def _patterns() -> _Patterns:
    names = [*(grammar.name for grammar in commands.grammars()), *commands.OTHER_COMMANDS]
    op = rf"(?:{'|'.join(names)})(?:b?fp\d+|int\d+)*"
    return _Patterns(
        re.compile(rf"""["']?(?:{op}\b|\$)|[^\s-]\S*\s+["']?--?\w"""),
        re.compile(rf"""\s*["'`\[]*({op}(?:["']?,?\s+(?:["']?--?[^\s-]|\\$)|(?<=\d)$))"""),
    )


def decoded(stream: io.BufferedReader) -> io.TextIOWrapper:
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


def _lines(stream: io.BufferedReader) -> Iterator[tuple[int, str | Unreadable]]:
    """Numbered as grep does: a progress bar's carriage return ends a line, but is not counted.

    Only in a file that starts with no line feeds at all do carriage returns count.
    """
    number, overlong = 1, False
    try:
        text = decoded(stream)
        while line := text.readline(MAX_LINE_LENGTH):
            cut = len(line) == MAX_LINE_LENGTH and line[-1] not in "\r\n"
            if not overlong:
                yield number, Unreadable(f"the line is too long: over {MAX_LINE_LENGTH:,} characters") if cut else line
            overlong = cut
            number += line[-1] == "\n"
    except (OSError, EOFError, zlib.error) as error:
        yield number, Unreadable(f"the log cannot be read from here on: {error}")


def _joined(
    lines: Iterator[tuple[int, str | Unreadable]], bare: re.Pattern[str]
) -> Iterator[tuple[int, str | Unreadable]]:
    """Lines without colours, and with a continued command under the number of its first line."""
    start, held = 0, ""
    for number, line in lines:
        if isinstance(line, str):
            line = _plain(line)
        if held:
            if isinstance(line, str) and PROGRAM not in line and (PROGRAM in held[-20:] or not _bare(line, bare)):
                number, line = start, f"{held} {line.lstrip('> ')}"
                if len(line) > MAX_LINE_LENGTH:
                    line = Unreadable(f"the continued line is too long: over {MAX_LINE_LENGTH:,} characters")
            else:
                yield start, held
            held = ""
        if isinstance(line, str) and line.endswith(_CONTINUED) and (PROGRAM in line or _bare(line, bare)):
            start, held = number, line[:-1]
        else:
            yield number, line
    if held:
        yield start, held


def _plain(line: str) -> str:
    if "\\" in line or "^" in line:
        line = _SPELLED_ESCAPE.sub("\x1b", line)
    if "\x1b" in line:
        line = _COLOUR.sub("", line)
    return line.replace("\ufeff", "").replace("\0", "").replace("\xa0", " ").rstrip()


def _bare(line: str, bare: re.Pattern[str]) -> str | None:
    """The command on a line that has no program name."""
    if found := bare.match(line):
        return line[found.start() :].lstrip(" \t`") if "[" in found[0] else line[found.start(1) :]
    prefixes = _PREFIXES.match(line) if " -" in line else None
    found = prefixes and bare.match(line, prefixes.end())
    return line[found.start(1) :] if found else None


def read(stream: io.BufferedReader) -> Iterator[tuple[int, Written | Finding | Unreadable]]:
    """Whatever matters in a log, with its line number."""
    last_command, (opening, bare) = -1, _patterns()
    for number, line in _joined(_lines(stream), bare):
        if not isinstance(line, str):
            yield number, line
        elif line.lstrip().startswith("#") and "MIOpen(" not in line:
            continue
        elif PROGRAM in line:
            before, *pieces = line.split(PROGRAM)
            for piece in pieces:
                if gap := _AFTER_PROGRAM.match(piece):
                    logged = "Command [" in before
                    if logged or opening.match(piece, gap.end()):
                        last_command = number
                        yield number, Written(piece[gap.end() :], logged)
                before = piece
        elif ("MIOpen" in line or "workspace" in line) and (finding := _message(line)):
            yield number, finding
        elif command := _bare(line, bare):
            last_command = number
            yield number, Written(command, False)
        elif number == last_command + 1 and _ONLY_FLAGS.match(line):
            yield number, Unreadable("flags with no command: if the line before was wrapped, end it with a backslash")


def words(text: str) -> list[str]:
    """A command's words, from a shell's line or a printed list, up to a redirection, a comment or the next command."""
    plain = _PLAIN.match(text)
    found = plain[0].split() if plain else []
    rest = text[plain.end() :] if plain and found else re.sub(r"""^(\w+)["'],""", r"\1", text)
    for token in _TOKEN.finditer(rest):
        if token.lastgroup == "end":
            break
        found.append("-" * (token.lastgroup == "symbol") + token[token.lastgroup or 0])
    return found


def _message(line: str) -> Finding | None:
    if found := _WORKSPACE.search(line):
        return Finding(
            "solver-skipped",
            f"MIOpen skipped the solver {found[1]}, which needs {found[2]} bytes of workspace and was given "
            f"{found[3]}. This warning is no failure: another solver is used, which may be slower",
            f"To let that solver compete, give the call a workspace of {found[2]} bytes.",
        )
    if (found := _CHOSEN.search(line)) and (rule := findings.last_resort(found[1])):
        return rule.finding(f"MIOpen chose {found[1]}: {rule.message}")
    if "MIOpen" in line and re.search("disk I/O error|database is locked|readonly database|open database", line):
        return Finding(
            "database",
            "MIOpen could not use its user database or its kernel cache",
            "Point MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR at a local folder; `miopen-py doctor` tests both.",
        )
    if found := _ERROR.search(line):
        return Finding(
            "miopen-error",
            f"MIOpen reported an error: {printable(found[1] or found[2], 300)}",
            "`miopen-py run --backend all --verify` on the command shows who can run it.",
        )
    return None
