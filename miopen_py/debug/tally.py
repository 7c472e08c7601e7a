"""Counts a log's distinct problems."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass, field

from ..family import Finding
from ..family.driver import Command, CommandError
from . import commands, logs, workloads
from .workloads import Workload

MAX_FINDINGS = 20  # for one problem; a log can hold any number of different messages


@dataclass
class Entry:
    workload: Workload
    line: int  # the first
    count: int = 0
    findings: dict[Finding, int] = field(default_factory=dict)  # the line of MIOpen's message; 0 if it is ours


class Tally:
    def __init__(self, refuse: Callable[[int, str], None]) -> None:
        """`refuse(line, cause)` hears of each line that cannot be read, at once, so that none need be kept."""
        self._refuse = refuse
        self._entries: dict[object, Entry] = {}
        self._last: Entry | None = None
        self._line = 0
        self.refused = 0
        self.messages: dict[Finding, int] = {}  # MIOpen's, while there is no command for them to go with
        # Most lines repeat an earlier one, if not to the letter then in the flags that matter.
        self._by_text = functools.lru_cache(maxsize=1 << 14)(self._from_text)
        self._by_flags = functools.lru_cache(maxsize=1 << 13)(self._from_flags)

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def read(self, stream: io.BufferedReader) -> None:
        for line, item in logs.read(stream):
            if isinstance(item, logs.Written):
                self.add(line, item)
            elif isinstance(item, Finding):
                _note(self._last.findings if self._last else self.messages, item, line)
            else:
                self._refused(line, item.cause)

    def add(self, line: int, written: logs.Written) -> None:
        self._line = line
        entry = self._by_text(written) if len(written.text) < 1000 else self._from_text(written)
        if isinstance(entry, str):
            return self._refused(line, entry)
        entry.count += 1
        self._last = entry
        while self.messages:
            _note(entry.findings, *self.messages.popitem())

    def _refused(self, line: int, cause: str) -> None:
        self.refused += 1
        self._last = None
        self._refuse(line, cause)

    def _from_text(self, written: logs.Written) -> Entry | str:
        try:
            command = commands.parse(logs.words(written.text))
        except CommandError as error:
            return error.rule
        return (self._by_flags if len(written.text) < 1000 else self._from_flags)(command, written.logged)

    def _from_flags(self, command: Command, logged: bool) -> Entry | str:
        try:
            workload = workloads.of(command, logged)
        except CommandError as error:
            return error.rule
        entry = self._entries.setdefault((workload.calls, *workload.tensors.values()), Entry(workload, self._line))
        for finding in workload.findings:
            _note(entry.findings, finding, 0)
        return entry


def _note(findings: dict[Finding, int], finding: Finding, line: int) -> None:
    if len(findings) < MAX_FINDINGS:
        findings.setdefault(finding, line)
