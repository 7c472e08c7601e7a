"""Names the cause of each error in a log. The lines of one failure, and its repeats, become one incident."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from ..family.text import printable
from .failures import FAILURES, IGNORED
from .failures.calls import NO_CONVOLUTION_SOLVER, STATUS_ALONE
from .failures.entry import Failure, Origin, Severity
from .failures.kernels import BUILD_FAILED, COMPILE_ERROR

MAX_VARIANTS = 32  # of one failure; further ones share an incident
MAX_MESSAGE_LENGTH = 1000
MAX_TEXT_LENGTH = 300
# How many lines may lie between two lines of one failure.
NEAR = 50
NEAR_WITH_TRACEBACK = 1000

UNKNOWN = Failure("unknown", "unknown", [], "MIOpen reported an error: {text}", "", "")

_HEADER = re.compile(
    r"MIOpen(?: Error: ?|(?:\(\w{1,9}\))?[ \d.]{0,20}: (Error|Fatal|Warning) (?:\[([^\]]{0,400})\] ?)?)"
)
_LOCATION = re.compile(r".*\.[ch]pp:\d+:(?: |$)")
_CAUGHT = "Caught exception: ("
_UNCAUGHT = "what():"
_BUILD_STEP = re.compile(r"(?:'(?:hiprtc|amd_comgr)|HIPRTC status|comgr status)(?:.*? ([\w.-]+\.(?:cpp|cl|s))\b)?")
_COMPILER_ERROR = re.compile(r"(?:[Ff]atal )?error: ")
_STATUS = re.compile(
    r"(?:miopenStatus|MIOPEN_STATUS_)(Not_?Initialized|Invalid_?Value|Bad_?Para?m|Alloc_?Failed|Internal_?Error"
    r"|Not_?Implemented|Unknown_?Error|Unsupported_?Op|Gpu_?Operations_?Skipped|Version_?Mismatch)",
    re.IGNORECASE,
)
_VOLATILE = re.compile(r"0x[0-9a-fA-F]+|comgr-[\w-]+|miopen-[\w.-]+|/tmp/[\w.-]+")  # pointers and temporary folders
_FIELD = re.compile(r"\{(\w+)\}")
_FIELD_PATTERNS = {"file": r"[\w./+-]{1,200}", "non_ascii": r"[^\x00-\x7f]"}

# What a line says about its failure. One failure has at most one line in each role.
_LOGGED = "logged"  # it happened, and the outcome is not given
_CAUGHT_ROLE = "caught"  # MIOpen went on
_DROPPED = "dropped"  # MIOpen went on without one solver
_RETURNED = "returned"  # the call failed
_RAISED = "raised"  # a framework turned the status into an exception
_REPORTED = "reported"  # an app printed the status


@dataclass(eq=False)
class Incident:
    """A failure in a log, with its repeats. Later lines may update it.

    Attributes:
        id: The id of the known failure, or "unknown".
        code: The code of its `Finding`.
        severity: That of its worst repeat. It is "unknown" if the log does not show the outcome.
        line: The number of the line that matters.
        text: That line, without prefixes, and safe to print.
        cause: What happened, with no final full stop.
        fix: The way out, or "".
        source: A public URL, or "".
        count: How often the failure happened.
    """

    id: str
    code: str
    severity: Severity
    line: int
    text: str
    cause: str
    fix: str
    source: str
    count: int = 1


class _Match(NamedTuple):
    failure: Failure
    fields: tuple[tuple[str, str], ...]


class _Matcher:
    """The patterns of some failures, as one regular expression."""

    def __init__(self, *origins: Origin) -> None:
        self._by_last_group: dict[int | None, tuple[Failure, list[tuple[str, int]]]] = {}
        expressions, groups = [], 0
        for failure in FAILURES:
            if failure.origin in origins and failure is not STATUS_ALONE:
                used = _FIELD.findall(failure.cause + failure.fix)
                for pattern in failure.patterns:
                    names = _FIELD.findall(pattern)
                    fields = [(name, group) for group, name in enumerate(names, groups + 1) if name in used]
                    groups += len(names) + 1
                    self._by_last_group[groups] = failure, fields
                    expressions.append(_expression(pattern) + "()")
        self.regex = re.compile("|".join(expressions))

    def match(self, message: str) -> _Match | None:
        found = self.regex.match(message)
        if not found:
            return None
        failure, fields = self._by_last_group[found.lastindex]
        return _Match(failure, tuple([(name, found[group]) for name, group in fields]))


def _expression(pattern: str) -> str:
    expression = ""
    for piece in re.split(r"(\*|\{\w+\})", pattern):
        if piece == "*":
            expression += ".{0,300}?"
        elif piece.startswith("{"):
            expression += "(" + _FIELD_PATTERNS.get(piece[1:-1], r"\w{1,100}") + ")"
        else:
            expression += re.escape(piece)
    return expression


@functools.cache
def _matcher(*origins: Origin) -> _Matcher:
    return _Matcher(*origins)


class _Tally:
    """An incident, and the lines from which its count and severity follow."""

    def __init__(self, failure: Failure, number: int, text: str, cause: str, fix: str) -> None:
        self.failure, self.cause, self.fix = failure, cause, fix
        self.incident = Incident(failure.id, failure.code, failure.severity, number, text, cause, fix, failure.source)
        self.lines = dict.fromkeys([_LOGGED, _CAUGHT_ROLE, _DROPPED, _RETURNED, _RAISED, _REPORTED], 0)
        self.call_failed = False
        self.last_line = number

    def add(self, number: int, role: str | None) -> Incident:
        """Takes one more line. With no role, the line is not counted."""
        lines, incident = self.lines, self.incident
        self.last_line = number
        if role:
            lines[role] += 1
        survived = lines[_CAUGHT_ROLE] + lines[_DROPPED]
        outcomes = survived + lines[_RETURNED]
        incident.count = max(lines[_LOGGED], outcomes, lines[_RAISED], lines[_REPORTED], 1)
        severity, remark, fix = self.failure.severity, "", self.fix
        if self.call_failed or lines[_RETURNED]:
            if lines[_DROPPED] and not lines[_RETURNED]:
                remark = ". No other solver worked, so the call failed"
            elif severity in ("slow", "harmless"):
                remark = ". Here the call failed"
            severity = "fatal"
        elif survived >= incident.count and not lines[_DROPPED]:
            severity, remark, fix = "harmless", ". MIOpen caught the error, so it is harmless", ""
        elif severity == "harmless":
            remark = ". This is harmless"
        elif survived >= incident.count:
            severity, remark = "slow", ". This is not fatal: MIOpen went on without that solver"
        incident.severity, incident.cause, incident.fix = severity, self.cause + remark, fix
        return incident


@dataclass
class _FailedBuilds:
    """MIOpen's lines about failed compiles, while the compiler's own line has yet to come."""

    line: int
    text: str
    last_line: int
    kernel: str = ""
    steps: Counter[bool] = field(default_factory=Counter)  # a compile logs one failed call, and then one status


class Messages:
    """Reads the lines of a log in order, in bounded memory."""

    def __init__(self) -> None:
        self._any = _matcher("miopen", "other")
        self._compiler = _matcher("compiler")
        self._other = _matcher("other")
        self._tallies: dict[object, _Tally] = {}
        self._variants: dict[tuple[str, bool], list[_Tally]] = {}
        self._latest: _Tally | None = None
        self._latest_serious: _Tally | None = None
        self._latest_dropped: _Tally | None = None
        self._waiting: _FailedBuilds | None = None
        self._build: _Tally | None = None  # the latest compiler error
        self._build_ended = False

    def read(self, number: int, line: str) -> Incident | None:
        """The incident that this line started or joined.

        A failed compile becomes an incident at the compiler's `error:` line, so the lines before that give None.
        """
        if not (
            "rror" in line
            or "arning" in line
            or "miopenStatus" in line
            or "_STATUS_" in line
            or "by GPU" in line
            or "libMIOpen" in line
            or "what():" in line
            or ("MIOpen" in line and "Fatal" in line)
        ):
            return None
        if line[0] != "{":
            return self._read_text(number, line)
        incident = None
        for text in _json_lines(line):
            incident = self._read_text(number, text) or incident
        return incident

    def incidents(self) -> list[Incident]:
        """Most severe first, and then by line. Call it at the end of the log."""
        self._stop_waiting()
        order = get_args(Severity)
        incidents = [tally.incident for tally in self._tallies.values()]
        return sorted(incidents, key=lambda incident: (order.index(incident.severity), incident.line))

    def _read_text(self, number: int, line: str) -> Incident | None:
        if self._waiting and number - self._waiting.last_line > NEAR_WITH_TRACEBACK:
            self._stop_waiting()
        if _CAUGHT in line and "MIOpen" in line:
            message = line.partition(_CAUGHT)[2]
            return self._read_message(number, message.rpartition("), ")[0] or message.removesuffix(")"), _CAUGHT_ROLE)
        pieces = _HEADER.split(line) if "MIOpen" in line else [line]
        if len(pieces) == 1:
            return self._read_other(number, line)
        incident = None
        for start in range(1, len(pieces), 3):  # several threads may write to one line
            level, place, message = pieces[start : start + 3]
            incident = self._read_logged(number, level, place or "", message) or incident
        return incident

    def _read_logged(self, number: int, level: str | None, place: str, message: str) -> Incident | None:
        if level is None:
            return self._read_message(number, message, _RETURNED)
        message = message[:MAX_MESSAGE_LENGTH]
        if step := _BUILD_STEP.match(message):
            return self._read_build_step(number, message, step[1])
        if place.startswith("Build"):
            return self._read_compiler(number, message, from_miopen=True)
        # A function that logs an exception, with its source location, has caught it.
        if place == "EvaluateInvokers" or ("pp:" in message and _LOCATION.match(message)):
            return self._read_message(number, message, _DROPPED)
        if level == "Warning" and not self._any.regex.match(message):
            return None
        return self._read_message(number, message if message.strip() else place + ":", _LOGGED)

    def _read_other(self, number: int, line: str) -> Incident | None:
        """A line without MIOpen's prefix."""
        if _UNCAUGHT in line and ("miopen" in line.lower() or "MLOpen" in line):
            return self._read_message(number, line.partition(_UNCAUGHT)[2], _RETURNED)
        if found := self._other.regex.search(line):
            return self._read_message(number, line[found.start() :], _LOGGED)
        if ("miopenStatus" in line or "MIOPEN_STATUS_" in line) and (found := _STATUS.search(line)):
            return self._read_status(number, line, found)
        if "error: " in line:
            return self._read_compiler(number, line, from_miopen=False)
        return None

    def _read_message(self, number: int, message: str, role: str) -> Incident | None:
        text = _without_location(message[:MAX_MESSAGE_LENGTH].strip())
        if not text or text.startswith(IGNORED):
            return None
        latest = self._latest
        if latest and text.startswith(latest.failure.sequels) and number - latest.last_line <= NEAR:
            latest.call_failed |= role == _RETURNED
            return self._add(latest, number, None)
        match = self._any.match(text)
        if match and match.failure is BUILD_FAILED:
            return self._read_build_end(number, text, match, role)
        if match and match.failure is NO_CONVOLUTION_SOLVER:
            dropped = self._latest_dropped
            if dropped and number - dropped.last_line <= NEAR:
                dropped.call_failed = True
                return self._add(dropped, number, None)
        return self._add(self._tally(number, text, match, role), number, role)

    def _read_status(self, number: int, line: str, found: re.Match[str]) -> Incident:
        """A framework's echo of the status that MIOpen returned."""
        self._stop_waiting()
        tally = self._latest_serious
        if tally and tally.failure is not STATUS_ALONE and number - tally.last_line <= NEAR_WITH_TRACEBACK:
            tally.call_failed = True
            return self._add(tally, number, None)
        status = found[1].title().replace("_", "") if found[1].isupper() else found[1]
        tally = self._tally(number, found[0], _Match(STATUS_ALONE, (("status", status),)), _RAISED)
        return self._add(tally, number, _RAISED if "RuntimeError" in line else _REPORTED)

    def _read_build_step(self, number: int, message: str, kernel: str | None) -> Incident | None:
        waiting = self._waiting = self._waiting or _FailedBuilds(number, message, number)
        waiting.last_line = number
        waiting.kernel = kernel or waiting.kernel
        waiting.steps[message.startswith("'")] += 1
        match = self._compiler.match(message)
        return self._start_build(number, message, match) if match else None

    def _read_compiler(self, number: int, line: str, from_miopen: bool) -> Incident | None:
        """The first error of a compile names its cause, and the later ones join it."""
        found = _COMPILER_ERROR.search(line)
        if not found:
            return None
        place = line[: found.start()]
        text = line[found.start()].lower() + line[found.start() + 1 : found.start() + MAX_MESSAGE_LENGTH]
        in_kernel = from_miopen or "comgr-" in place or "<inline asm>" in place
        build = self._build
        if not self._waiting and build and not self._build_ended and number - build.last_line <= NEAR:
            return self._add(build, number, None) if in_kernel or place.endswith(": ") else None
        if not (in_kernel or (self._waiting and number - self._waiting.last_line <= NEAR)):
            return None
        match = self._compiler.match(text)
        if not match or (match.failure is COMPILE_ERROR and not (self._waiting or "miopen" in line.lower())):
            return None
        return self._start_build(number, text, match)

    def _start_build(self, number: int, text: str, match: _Match) -> Incident:
        self._build, self._build_ended = self._tally(number, text, match, _LOGGED), False
        return self._add_waiting(self._build, number)

    def _read_build_end(self, number: int, text: str, match: _Match, role: str) -> Incident:
        build = self._build
        if not build or number - build.last_line > NEAR_WITH_TRACEBACK or (self._waiting and self._build_ended):
            build = self._build = self._tally(number, text, match, role)
        self._build_ended = True
        self._add_waiting(build, number)
        return self._add(build, number, None if role == _LOGGED else role)

    def _stop_waiting(self) -> None:
        """The compiler's line has not come, or it came before MIOpen's lines."""
        if waiting := self._waiting:
            build = self._build
            if not build or self._build_ended or waiting.line - build.last_line > NEAR:
                match = _Match(BUILD_FAILED, (("file", waiting.kernel or "source"),))
                build = self._tally(waiting.line, waiting.text, match, _LOGGED)
            self._add_waiting(build, waiting.last_line)

    def _add_waiting(self, tally: _Tally, number: int) -> Incident:
        if self._waiting:
            tally.lines[_LOGGED] += self._waiting.steps[False]
            self._waiting = None
        return self._add(tally, number, None)

    def _add(self, tally: _Tally, number: int, role: str | None) -> Incident:
        incident = tally.add(number, role)
        self._latest = tally
        if role == _DROPPED:
            self._latest_dropped = tally
        elif incident.severity == "fatal" or (incident.severity == "unknown" and not self._call_just_failed(number)):
            self._latest_serious = tally
        elif tally is self._latest_serious:
            self._latest_serious = None
        return incident

    def _call_just_failed(self, number: int) -> bool:
        tally = self._latest_serious
        return tally is not None and tally.incident.severity == "fatal" and number - tally.last_line <= NEAR

    def _tally(self, number: int, text: str, match: _Match | None, role: str) -> _Tally:
        """The tally of this failure with these details. Failed calls have their own share of the memory."""
        failure, fields = match or (UNKNOWN, ())
        details = _VOLATILE.sub("", text) if failure is UNKNOWN or failure is COMPILE_ERROR else fields
        key: object = (failure.id, details)
        if tally := self._tallies.get(key):
            return tally
        kind = (failure.id, role == _RETURNED)
        variants = self._variants.setdefault(kind, [])
        if len(variants) > MAX_VARIANTS:
            return variants[-1]
        text = printable(text, MAX_TEXT_LENGTH)
        if len(variants) == MAX_VARIANTS:
            key = kind
            cause, fix = f"More messages like that on line {variants[0].incident.line} follow, with other details", ""
        else:
            values = {name: printable(value) for name, value in fields}
            cause, fix = failure.cause.format(text=text.rstrip("."), **values), failure.fix.format(**values)
        tally = self._tallies[key] = _Tally(failure, number, text, cause, fix)
        variants.append(tally)
        return tally


def _without_location(message: str) -> str:
    """The text after the host and the source path. If there is none, the name of the source file."""
    location = _LOCATION.match(message) if "pp:" in message else None
    if not location:
        return message
    return message[location.end() :] or message.replace("\\", "/").rpartition("/")[2]


def _json_lines(line: str) -> Iterator[str]:
    """The lines of text in a JSON log record."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        yield line
        return
    values = [record]
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield from value.splitlines()
        elif isinstance(value, dict):
            values.extend(reversed(value.values()))
        elif isinstance(value, list):
            values.extend(reversed(value))
