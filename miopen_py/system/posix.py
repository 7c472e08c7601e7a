"""Linux, and macOS, which has no /proc and no ROCm."""

import contextlib
import ctypes
import fcntl
import multiprocessing
import os
import re
import signal
import sys
import threading
from pathlib import Path
from typing import BinaryIO

ROOT_VARIABLES = ("ROCM_PATH", "ROCM_HOME")
MIOPEN_DATABASE_FOLDER, MIOPEN_CACHE_FOLDER = "~/.config/miopen", "~/.cache/miopen"
# A fork keeps whatever loader and libraries this process was started with. macOS's own libraries do not survive one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_PR_SET_PDEATHSIG = 1


def try_database_lock(file: BinaryIO) -> None:
    """Take the kind of lock that MIOpen's databases take, until the file is closed. Raises OSError if there is none."""
    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def free_memory() -> int:
    """In bytes. Ask beforehand, since Linux grants any allocation and then kills the process that fills it."""
    limits = [sys.maxsize]
    with contextlib.suppress(OSError, ValueError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            limits.append(pages * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, IndexError):
        limits.append(1024 * int(re.findall(rb"MemAvailable: +(\d+)", Path("/proc/meminfo").read_bytes())[0]))
    for container in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(container).read_bytes()))
    return min(limits)


def is_broken_pipe(error: BaseException) -> bool:
    return isinstance(error, BrokenPipeError)


def end_with_parent() -> None:
    """Have this process, which `multiprocessing` started, end as soon as its parent does."""
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.platform != "linux":
        threading.Thread(target=watch, daemon=True).start()
        return
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))  # unlike a thread, it needs no GIL
    if not parent.is_alive():
        os._exit(1)


def crash_name(status: int) -> str | None:
    """What ended a process with this exit code of `multiprocessing`; None if it exited by itself."""
    if status >= 0:
        return None
    hint = "; the system does that when memory runs out" if status == -signal.SIGKILL else ""
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"{name} ({signal.strsignal(-status)}){hint}"
