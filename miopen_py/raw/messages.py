"""MIOpen says why a call failed only by printing it. This moves that line into the exception."""

import re

from ..errors import MIOpenError
from . import cerr

MAX_CAUSE_LENGTH = 500

_PREFIX = b"MIOpen Error: "
_ERROR_LINE = re.compile(_PREFIX + rb"(?:\S*:\d+: )?(.*)\n?")
_COMPILER_ERROR = re.compile(rb"(?<!filesystem )\berror: .*")


class explained:
    """A block in which MIOpen's error lines join the MIOpenError that it raises. If it raises none, they are printed.

    MIOpen writes such a line just before it returns. Everything else reaches stderr as it is written.
    """

    interruption: BaseException | None = None
    _kept = b""
    _compiler_error = b""

    def __enter__(self) -> None:
        self._tap = cerr.tap()
        if self._tap:
            self._tap.add(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._tap:
            return
        self._tap.remove(self)
        if isinstance(error, MIOpenError):
            if (cause := self._cause()) not in error.rule:
                error.rule += f" ({cause})"
                error.cause = error.cause or cause
            self._kept = _ERROR_LINE.sub(b"", self._kept)
        if self._kept:
            self._tap.pass_on(self._kept)
        if self.interruption:
            raise self.interruption

    def keeps(self, text: bytes) -> bool:
        within_line = bool(self._kept) and not self._kept.endswith(b"\n")
        if within_line or text.startswith(_PREFIX):
            self._kept += text
            return True
        if not self._compiler_error and (found := _COMPILER_ERROR.search(text)):
            self._compiler_error = found[0]
        return False

    def _cause(self) -> str:
        lines = dict.fromkeys(line.strip() for line in [self._compiler_error, *_ERROR_LINE.findall(self._kept)])
        return b"; ".join(filter(None, lines)).decode(errors="replace")[:MAX_CAUSE_LENGTH]
