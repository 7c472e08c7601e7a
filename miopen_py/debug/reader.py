"""Reads logs into a tally. It tells each line's form and thread, and hands it to the module that knows that form."""

import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ..family.driver import CommandError, NoOpError
from ..family.trace import CutShort
from ..raw import solvers
from ..raw.binding import Version
from . import commands, databases, lines, logs, workloads
from .follower import Follower
from .lines import Numbered, Unreadable
from .logs import Written
from .messages import Incident, Messages
from .numerics import Hunt
from .tally import MAX_PROBLEMS, Entry, Place, Tally, TooManyProblems
from .traces import Dtypes, Finished, Traced, Tracer
from .workloads import Workload

MAX_THREADS = 1 << 10
MAX_RECORDS_REMEMBERED = 1 << 13
MAX_REMEMBERED_LENGTH = 1000
LOOKAHEAD = 50  # lines. MIOpen names its release within the first call, and so after that call's command

# MIOpen's prefix, with the milliseconds since the line before; and for a message, its level and its function.
_LOGGER = re.compile(r"MIOpen\(\w+\) *([0-9]{1,12}\.[0-9]{3})? ?: ?(?:(Info2?|Trace|Warning|Error) \[([^\]]*)\] ?)?")
# What tells processes and threads apart before that prefix: a container's name, a rank, and a thread's id.
_SPEAKER = re.compile(r"^[\w.-]+(?= +\| )|^ *\d+(?=: )|\[[a-z_ ]*\d+\]|(?<![\w:.,/-])\d+(?= $)")
_JSON_STRING_END = re.compile(r'(?:\\r)?\\n"|"(?:[,}]|$)')
_RELEASE = re.compile(r"MIOpen version (\d{1,3})\.(\d{1,3})\.(\d{1,3})")
_ARCH = re.compile(r"Raw device name: (gfx[0-9a-f]{3,5})")
_FIND_MODE = re.compile(r"MIOPEN_FIND_MODE = (\w+)")

Outcome = tuple[Entry, str] | CommandError  # a problem, and the solver that its command names


Key = TypeVar("Key")
Value = TypeVar("Value")


class _Memo(dict[Key, Value]):
    """A cache that starts again when it is full. A problem's search and its runs are logged in two texts."""

    def __init__(self, size: int = 2 * MAX_PROBLEMS) -> None:
        self._size = size

    def keep(self, key: Key, value: Value, text: str) -> Value:
        """`text` is the longest in the key."""
        if len(self) >= self._size:
            self.clear()
        if len(text) < MAX_REMEMBERED_LENGTH:
            self[key] = value
        return value


@dataclass
class _Thread:
    tracer: Tracer
    follower: Follower
    traced: Finished | None = None  # it waits for the command that MIOpen may write for the same call
    unspent_ms: float = 0  # that passed meanwhile


class Reader:
    def __init__(self, refuse: Callable[[Place, str], None], with_files: bool = False) -> None:
        """`refuse(place, cause)` hears of each line that cannot be read, at once, so that none need be kept.

        Only `with_files` do the data files count that a command names.
        """
        self._tally, self._refuse, self._with_files = Tally(), refuse, with_files
        self._finder, self._messages, self._hunt = logs.Finder(), Messages(), Hunt()
        self._line = 0  # counted through all the files
        self._call_line = 0  # the first of the call that is being counted
        self._last_command = -1
        self._bare_command = (-1, "")  # the latest with no program name, and its line
        self._waiting: dict[Incident, int] = {}  # those that came while no problem was at hand
        self._counts: dict[Incident, int] = {}
        self._start_process()

    def _start_process(self) -> None:
        self._release: Version | None = None
        self._guesses = False
        self._dtypes = Dtypes()
        # Most lines repeat an earlier one, if not to the letter then in the flags that matter.
        self._written = _Memo[str, list[Written]]()
        self._by_text = _Memo[Written, Outcome]()
        self._by_flags = _Memo[str, Outcome]()
        self._by_trace = _Memo[tuple[Traced, str], Outcome]()
        self._by_record = _Memo[str, Entry](MAX_RECORDS_REMEMBERED)
        self._threads: dict[object, _Thread] = {}
        self._thread = self._new_thread(())  # the one that spoke last

    def read(self, stream: io.BufferedReader, name: str = "") -> None:
        lines_before = self._line
        self._tally.start_file(name, lines_before)
        self._start_process()
        try:
            for number, line in self._looking_ahead(self._finder.joined(lines.read(stream))):
                self._line = lines_before + number
                if isinstance(line, Unreadable):
                    self._refused(self._line, line.cause)
                elif "MIOpen(" in line and (prefix := _LOGGER.search(line)):
                    self._read_logged(line, prefix)
                elif line:
                    self._read_other(line)
            for thread in self._threads.values():
                self._hold(thread, thread.tracer.finish(is_whole=False))
                self._settle(thread)
        except TooManyProblems as error:
            self._refused(self._line, str(error))
        self._waiting.clear()

    def read_saved(self, path: str, name: str = "") -> None:
        """A file of `verify`'s. It counts as one line."""
        self._tally.start_file(name, self._line)
        self._line += 1
        self._tally.with_workload(workloads.of_saved_file(path), self._line).occurrences += 1

    def read_argument(self, text: str) -> None:
        """A command or a key that the user typed. It is an error if we have no op for it."""
        tally = self._tally
        self.read(io.BufferedReader(io.BytesIO(text.encode(errors="replace"))))
        if not (tally.entries or tally.refused or tally.no_op or self._counts):
            self._line = 1
            self._command(self._thread, Written(text.rpartition(logs.PROGRAM)[2]))
        while tally.no_op and not tally.entries:
            self._refused(1, tally.no_op.popitem()[0])

    def finish(self) -> Tally:
        self._tally.incidents = [*self._hunt.incidents.values(), *self._messages.incidents()]
        for entry in self._tally.entries:
            if entry.incidents:  # one that a later line has named better is counted no more
                entry.incidents = tuple(pair for pair in entry.incidents if pair[0].count)
        return self._tally

    def _looking_ahead(self, numbered: Numbered) -> Numbered:
        for number, line in numbered:
            if isinstance(line, str) and "Command [" in line:
                ahead = list(itertools.islice(numbered, LOOKAHEAD))
                for _, later in ahead:
                    self._note_machine(str(later))
                yield from itertools.chain([(number, line)], ahead, numbered)
                return
            yield number, line

    def _new_thread(self, speaker: object) -> _Thread:
        if len(self._threads) >= MAX_THREADS:
            self._settle(self._threads.pop(next(iter(self._threads))))
        thread = self._threads[speaker] = _Thread(Tracer(self._dtypes), Follower(self._tally.nameless))
        return thread

    def _thread_of(self, before: str, starts_call: bool) -> _Thread:
        """An unknown speaker in the midst of a call is one of MIOpen's own workers, or a prefix that counts lines."""
        speaker = tuple(_SPEAKER.findall(before, 0, 200)) if before else ()
        self._thread = self._threads.get(speaker) or (self._new_thread(speaker) if starts_call else self._thread)
        return self._thread

    def _read_logged(self, line: str, prefix: re.Match[str]) -> None:
        elapsed, level, function = prefix.groups()
        before, text = line[: prefix.start()], line[prefix.end() :]
        if '"' in before:
            text = _JSON_STRING_END.split(text, 1)[0].replace("\\t", "\t")
            text = text.replace("\\u003c", "<").replace("\\u003e", ">")
        is_command = "Command [" in text
        if level:
            starts_call = function.startswith(("FindConv", "Convolution")) and text.startswith(("req", "algo", "solv"))
            starts_call = starts_call and not (self._thread.follower.is_announced or self._thread.traced)
        else:
            starts_call = not self._thread.traced if is_command else text.startswith("miopenStatus_t")
        thread = self._thread_of(before, starts_call)
        if elapsed:
            thread.unspent_ms += float(elapsed)
        if (level and thread.traced) or (thread.unspent_ms and not thread.traced):
            self._settle(thread)
        if logs.PROGRAM in text and (found := self._commands_in(text)):
            for written in found:
                if self._bare_command != (self._line - 1, written.text):
                    self._command(thread, written)
        elif level:
            self._read_message(thread, level, function, text, line)
        else:
            self._hold(thread, thread.tracer.read(self._line, text.strip()))

    def _commands_in(self, text: str) -> list[Written]:
        return self._written.get(text) or self._written.keep(text, self._finder.named(text), text)

    def _read_message(self, thread: _Thread, level: str, function: str, text: str, line: str) -> None:
        if function == "checkNumericsImpl":
            return self._read_check(thread, text)
        is_information = level.startswith("Info")
        if len(text) > 40 and (key := _key_in(text)):
            self._keyed(thread, text, *key, is_record=False)
        elif "version" in text or "device name" in text or "FIND_MODE" in text:
            self._note_machine(text)
        if is_information:
            thread.follower.guesses = self._guesses
            thread.follower.read(self._line, function, text)
        if not is_information or "xception" in text or "MIOpen" in text:
            self._read_failure(thread, line)

    def _read_other(self, line: str) -> None:
        thread = self._thread
        if line.lstrip().startswith("#") and (logs.PROGRAM in line or "MIOpen" not in line):
            return
        if logs.PROGRAM in line and (found := self._finder.named(line)):
            for written in found:
                self._command(thread, written)
        elif ",miopenConvolution" in line and "=" in line and "MIOpen" not in line:
            self._read_record(thread, line)
        elif command := self._finder.bare(line):
            if not thread.traced:  # MIOpen prints one kind of command bare, just before it logs it
                self._command(thread, Written(command))
                self._bare_command = (self._line, command)
        elif "checkNumerics" in line:
            self._read_check(thread, line)
        elif self._line == self._last_command + 1 and logs.ONLY_FLAGS.match(line):
            self._refused(self._line, "flags with no command: if the line before was wrapped, end it with a backslash")
        elif thread.tracer.is_inside and " : " in line:
            thread.tracer.continue_argument(line)
        elif key := _key_in(line):
            self._settle(thread)
            self._keyed(thread, line, *key, is_record="MIOpen" not in line[: key[1]])
            if "rror" in line:
                self._read_failure(thread, line)
        else:
            self._read_failure(thread, line)

    def _read_record(self, thread: _Thread, line: str) -> None:
        """A line of a find database."""
        record = line[line.rfind(" ", 0, line.rindex("=")) + 1 :]
        if entry := self._by_record.get(record):
            return thread.follower.name(entry)
        if not (key := databases.find_key(record)):
            return self._refused(self._line, "the key of this record of a find database cannot be read")
        self._keyed(thread, record, *key, is_record=True)
        if thread.follower.entry:
            self._by_record.keep(record, thread.follower.entry, record)

    def _note_machine(self, text: str) -> None:
        if found := _RELEASE.search(text):
            release = (int(found[1]), int(found[2]), int(found[3]))
            if self._release is None:  # some flags now mean something else
                self._by_text.clear()
                self._by_flags.clear()
            self._release = release
            self._tally.machine = self._tally.machine._replace(release=self._release)
        elif found := _ARCH.search(text):
            self._tally.machine = self._tally.machine._replace(arch=found[1])
        elif found := _FIND_MODE.search(text):
            self._guesses = found[1] == "FAST"

    def _read_check(self, thread: _Thread, text: str) -> None:
        self._settle(thread)
        follower = thread.follower
        follower.checks, incident = self._hunt.read(self._line, text, follower.checks)
        if incident and follower.entry:
            self._tally.attach(incident, follower.entry, self._line)

    def _read_failure(self, thread: _Thread, line: str) -> None:
        if self._hunt.has_thrown and "miopenStatusInternalError" in line:  # a framework's echo of that
            return
        incident = self._messages.read(self._line, line)
        if incident is None or self._counts.get(incident) == incident.count:  # the line only adds to a known failure
            return
        self._counts[incident] = incident.count
        self._settle(thread)
        if thread.follower.entry:
            self._tally.attach(incident, thread.follower.entry, self._line)
        elif incident.severity != "fatal":  # a warning about a call can come before the call's command
            self._waiting.setdefault(incident, self._line)

    def _keyed(self, thread: _Thread, text: str, key: str, end: int, is_record: bool) -> None:
        entry = thread.follower.entry
        if is_record or not entry or key not in entry.keys:
            try:
                entry = self._tally.with_key(key, self._line)
            except CommandError as error:
                thread.follower.entry = None
                return self._failed(error, self._line) if is_record else None
        thread.follower.name(entry)
        if text.count(",", end) > 1 and (times := databases.times(text[end:])):
            entry.activity.add_times(times)

    def _hold(self, thread: _Thread, traced: Finished | None) -> None:
        if traced:
            self._settle(thread)
            thread.traced = traced

    def _settle(self, thread: _Thread) -> None:
        """No command has come for the traced call."""
        if traced := thread.traced:
            thread.traced, problem, self._call_line = None, traced.problem, traced.line
            if isinstance(problem, CommandError):
                self._announce(thread, problem, traced.purpose)
            elif traced.purpose != "query" or problem.has_dtype:  # or else the call itself may yet tell the dtype
                self._announce(thread, self._of_trace(problem, ""), traced.purpose, traced.solver)
        if thread.unspent_ms:
            thread.follower.spend(thread.unspent_ms)
            thread.unspent_ms = 0

    def _command(self, thread: _Thread, written: Written) -> None:
        self._last_command = self._line
        traced = thread.traced
        if traced and written.logged and traced.purpose != "query":  # they are one call
            thread.traced, self._call_line = None, traced.line
            outcome, solver = self._of_both(traced.problem, written), traced.solver
        else:
            if traced:
                self._settle(thread)
            self._call_line = self._line
            outcome, solver = self._of_command(written), 0
        self._announce(thread, outcome, "search" if written.at_search else "run" if written.logged else "typed", solver)

    def _of_both(self, traced: Traced | CommandError, written: Written) -> Outcome:
        """A trace shows more than a command, unless it is not whole."""
        if isinstance(traced, CommandError):
            return self._of_command(written)
        if traced.guessed and not isinstance(outcome := self._of_command(written), CommandError):
            return outcome
        return self._of_trace(traced, written.text)

    def _of_command(self, written: Written) -> Outcome:
        return self._by_text.get(written) or self._by_text.keep(written, self._of_words(written), written.text)

    def _of_words(self, written: Written) -> Outcome:
        try:
            command = commands.parse(logs.words(written.text))
        except CommandError as error:
            return _bare(error)
        flags = "\0".join([command.name, str(written.logged), *itertools.chain.from_iterable(command.flags)])
        if outcome := self._by_flags.get(flags):
            return outcome
        outcome = self._entered(
            lambda: workloads.of(command, written.logged, self._release, with_files=self._with_files)
        )
        return self._by_flags.keep(flags, outcome, flags)

    def _of_trace(self, traced: Traced, logged: str) -> Outcome:
        """`logged` is the text of the command for the same call, or ""."""
        outcome = self._by_trace.get((traced, logged))
        return outcome or self._by_trace.keep((traced, logged), self._entered(lambda: traced.workload(logged)), logged)

    def _entered(self, read: Callable[[], Workload]) -> Outcome:
        try:
            workload = read()
        except CommandError as error:
            return _bare(error)
        return self._tally.with_workload(workload, self._call_line), workload.solver

    def _announce(self, thread: _Thread, outcome: Outcome, purpose: str, traced_solver: int = 0) -> None:
        if isinstance(outcome, CommandError):
            thread.follower.announce(None)
            return self._failed(outcome, self._call_line)
        entry, solver = outcome
        thread.follower.announce(entry, is_search=purpose == "search")
        entry.occurrences += purpose != "query"
        entry.activity.finds += purpose == "search"
        if solver := solvers.name_of(traced_solver) if traced_solver else solver:
            entry.ask_for(solver)
            if purpose != "typed":
                entry.activity.chose(solver, self._call_line)
        while self._waiting:
            incident, line = self._waiting.popitem()
            self._tally.attach(incident, entry, line)

    def _failed(self, error: CommandError, line: int) -> None:
        if isinstance(error, NoOpError):
            self._tally.leave_out(error.rule, line)
        elif isinstance(error, CutShort):
            self._tally.cut_short += 1
        else:
            self._refused(line, error.rule)

    def _refused(self, line: int, cause: str) -> None:
        self._tally.refused += 1
        self._thread.follower.entry = None
        self._refuse(self._tally.place(line), cause)


def _bare(error: CommandError) -> CommandError:
    """The error without its traceback, which a cache would keep alive."""
    return type(error)(error.rule)


def _key_in(text: str) -> tuple[str, int] | None:
    if "-N" in text or "-C" in text or "xN" in text:  # the start of a layout
        return databases.find_key(text)
    return None
