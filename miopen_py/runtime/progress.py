"""Shows a line on a terminal while the program waits long for the compiler."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 2.0  # a shorter wait shows nothing
PAUSE_SECONDS = 5.0  # waits that are nearer than this count as one


class Waiting:
    """The program's latest run of waits."""

    def __init__(self) -> None:
        self._seconds, self._kernels, self._ended = 0.0, 0, -math.inf

    def is_under_way(self) -> bool:
        return time.monotonic() - self._ended < PAUSE_SECONDS

    @contextlib.contextmanager
    def for_kernel(self) -> Iterator[None]:
        if not self.is_under_way():
            self._seconds, self._kernels = 0.0, 0
        self._kernels += 1
        line = f"miopen_py: compiling kernel {self._kernels}; later runs will not have to"
        start = time.monotonic()
        try:
            with _shown(line, after=QUIET_SECONDS - self._seconds) if _is_terminal() else contextlib.nullcontext():
                yield
        finally:
            self._ended = time.monotonic()
            self._seconds += self._ended - start


@contextlib.contextmanager
def _shown(line: str, after: float) -> Iterator[None]:
    """The line is rubbed out at the block's end, so that the program's own output starts on a clean one."""
    has_ended = threading.Event()

    def show() -> None:
        if not has_ended.wait(after):
            _write(f"\r{line}")
            has_ended.wait()
            _write(f"\r{' ' * len(line)}\r")

    thread = threading.Thread(target=show, name="miopen_py progress", daemon=True)
    with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
        thread.start()
    try:
        yield
    finally:
        has_ended.set()
        if thread.is_alive():
            thread.join()


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is missing, or closed
        return False


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        print(text, end="", file=sys.stderr, flush=True)
