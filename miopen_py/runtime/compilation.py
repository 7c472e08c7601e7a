"""One variant's compilation, which any thread may do, and which happens once."""

import contextlib
import os
import threading
from collections.abc import Callable

from .device import CompileError

MAX_FAILURES = 2  # the first may be temporary; after the second, nobody tries again
MAX_THREADS = 8

_cores = threading.Semaphore(min(max((os.cpu_count() or 1) - 1, 1), MAX_THREADS))


class Compilation:
    def __init__(self, make: Callable[[], bytes]) -> None:
        self._make, self._lock, self._failures = make, threading.Lock(), list[str]()
        self._is_started = False
        self.code: bytes | None = None

    def result(self) -> bytes:
        """Waits if another thread is at work on it. If not, this one does the work, and so never waits in a queue."""
        with self._lock:
            if len(self._failures) >= MAX_FAILURES:
                raise CompileError(self._failures[-1])
            try:
                self.code = self.code or self._make()
            except CompileError as error:
                self._failures.append(error.rule)
                raise
            return self.code

    def start(self) -> None:
        """The thread is no daemon, since a compiler crashes if the process exits around it."""
        if not (self._is_started or self.code):
            self._is_started = True
            with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
                threading.Thread(target=self._run_when_a_core_is_free, name="miopen_py compiler", daemon=False).start()

    def _run_when_a_core_is_free(self) -> None:
        with _cores, contextlib.suppress(Exception):  # whoever needs the code tries again, and sees the error
            if threading.main_thread().is_alive():
                self.result()
