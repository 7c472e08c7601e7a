"""Linux; and macOS, which has no ROCm, and none of the files under /proc and /sys."""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

assert sys.platform != "win32"  # a type checker for Windows stops here

# ---- Libraries

LIBRARY_PREFIX = "lib"
LIBRARY_FILES = {
    "MIOpen": ("libMIOpen.so.1", "libMIOpen.so"),
    "amdhip64": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"),
    "hiprtc": ("libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"),
}
LIBRARY_FOLDERS = ("lib", "lib64", "")
ROOT_VARIABLES = ("ROCM_PATH", "ROCM_HOME")
USUAL_ROOTS = ("/opt/rocm", "/opt/rocm-*")
CUDA_DRIVER = "libcuda.so.1"
INSTALL_HINT = "Install ROCm, or set ROCM_PATH to its root or MIOPEN_PY_LIBRARY to libMIOpen.so."
ONE_RUNTIME_HINT = "Import your framework first, and put the folder of the copy that it uses first in LD_LIBRARY_PATH."


def is_library(file: str, name: str) -> bool:
    """Wheels put a hash before the ".so", and builds put any kind of version after it, such as ".6.3.42134-9a63ab0"."""
    return bool(re.fullmatch(rf"lib{name}(-[0-9a-f]+)*\.so(\.\S+)?", file))


def load_library(path: str, runtime: str | None = None) -> ctypes.CDLL:
    """It stays loaded. `runtime` is the HIP runtime that it was built for, which its own file leads to here."""
    return ctypes.CDLL(path)


def loaded_files() -> list[str]:
    return list(dict.fromkeys(re.findall(r"^(?:\S+ +){5}(/.*)$", _maps(), re.MULTILINE)))


def same_library(request: str, loaded: str) -> bool:
    """Whether the system loader would answer `request` with the library at `loaded`. This loads nothing."""
    try:
        return ctypes.CDLL(request, os.RTLD_NOLOAD)._handle == ctypes.CDLL(loaded, os.RTLD_NOLOAD)._handle
    except OSError:
        return False


def rocblas_of(miopen: str) -> str | None:
    """The file that gives rocBLAS's functions to the loaded MIOpen at this path."""
    function = getattr(ctypes.CDLL(miopen), "rocblas_create_handle", None)
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    if function is None or not ctypes.CDLL(None).dladdr(function, info):
        return None
    return os.fsdecode(info[0] or "")


# ---- C++'s streams, as libstdc++ has them

_STREAMBUF = "St15basic_streambufIcSt11char_traitsIcEE"
# The names under which it exports `std::cerr`, `std::ios::rdbuf`, and the members of `std::streambuf` that we use.
STREAM_SYMBOLS = {
    "cerr": "_ZSt4cerr",
    "rdbuf": "_ZNKSt9basic_iosIcSt11char_traitsIcEE5rdbufEv",
    "constructor": f"_ZN{_STREAMBUF}C2Ev",
    "sputn": f"_ZN{_STREAMBUF}5sputnEPKcl",
    "pubsync": f"_ZN{_STREAMBUF}7pubsyncEv",
    "xsputn": f"_ZN{_STREAMBUF}6xsputnEPKcl",
    "overflow": f"_ZN{_STREAMBUF}8overflowEi",
}


def cpp_libraries(miopen: str) -> list[ctypes.CDLL]:
    """Where the loaded MIOpen at this path got C++'s symbols, in order: the program's own copy comes first."""
    return [ctypes.CDLL(None), ctypes.CDLL(miopen)]


def virtual_base_offset(table: int) -> int:
    """`table` is an object's first word. It points into the vtable, which holds the offset three words earlier."""
    return ctypes.c_int64.from_address(table - 3 * 8).value


# ---- Memory


def _maps() -> str:
    try:
        return os.fsdecode(Path("/proc/self/maps").read_bytes())
    except OSError:
        return ""


def accessible(start: int, end: int, write: bool = True) -> bool:
    """Whether the host can touch every byte of a range. Without /proc there is no telling, and the answer is yes."""
    maps = _maps()
    for low, high in re.findall(rf"^(\w+)-(\w+) {'rw' if write else 'r'}", maps, re.MULTILINE):
        if int(low, 16) <= start < int(high, 16):
            start = int(high, 16)
            if start >= end:
                return True
    return not maps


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


# ---- Files

MIOPEN_DATABASE_FOLDER, MIOPEN_CACHE_FOLDER = "~/.config/miopen", "~/.cache/miopen"


def user_cache_folder() -> str:
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


def user_id() -> str:
    return str(os.getuid())


def is_private(file: BinaryIO) -> bool:
    """Whether only this user and the administrator could have written it."""
    status = os.fstat(file.fileno())
    return status.st_uid in (0, os.getuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def replace(source: Path, target: Path) -> None:
    source.replace(target)


@contextlib.contextmanager
def locked(file: BinaryIO, exclusive: bool) -> Iterator[None]:
    """Wait for the file's lock, and keep it until the end of the block at least. Close the file after that."""
    with contextlib.suppress(OSError):  # some network file systems have no locks
        fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
    yield


def try_lock(file: BinaryIO, exclusive: bool) -> None:
    """Take the kind of lock that MIOpen's databases take, or raise OSError.

    It lasts until this process ends, or closes any descriptor of the file. No child inherits it.
    """
    fcntl.lockf(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def is_broken_pipe(error: BaseException) -> bool:
    return isinstance(error, BrokenPipeError)


# ---- Processes

# A fork keeps whatever loader and libraries this process was started with. macOS's own libraries do not survive one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_PR_SET_PDEATHSIG = 1


def after_fork(callback: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=callback)


def become_worker() -> None:
    """Have this process, which `multiprocessing` started, end as soon as its parent does."""
    import multiprocessing  # slow to import

    parent = multiprocessing.parent_process()
    assert parent

    def end_after_parent() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.platform == "linux":  # native code that hangs may hold the GIL, so that no thread could run
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if not parent.is_alive():
            os._exit(1)
    else:
        threading.Thread(target=end_after_parent, daemon=True).start()


def crash_name(status: int) -> str | None:
    """What ended a process with this exit code of `multiprocessing`; None if it exited by itself."""
    if status >= 0:
        return None
    hint = "; the system does that when memory runs out" if status == -signal.SIGKILL else ""
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"{name} ({signal.strsignal(-status)}){hint}"
