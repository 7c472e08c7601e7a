"""Windows. `posix` says what each name is for; the words here say what is different."""

import contextlib
import ctypes
import errno
import glob
import msvcrt
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_uint64, c_void_p, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPWSTR
from pathlib import Path
from typing import Any, BinaryIO

assert sys.platform == "win32"  # a type checker for another system stops here

_kernel32, _advapi32 = (ctypes.WinDLL(name, use_last_error=True) for name in ("kernel32", "advapi32"))


def _declare(function: Any, result: Any, *parameters: Any) -> Any:
    function.restype, function.argtypes = result, parameters
    return function


def _require(success: object) -> None:
    if not success:
        raise ctypes.WinError(ctypes.get_last_error())


_THIS_PROCESS, _THIS_TOKEN = HANDLE(-1), HANDLE(-4)

# ---- Libraries

LIBRARY_PREFIX = ""
# A pattern is never handed to the system loader. That would find the display driver's HIP runtime, which has no hipRTC.
LIBRARY_FILES = {"MIOpen": ("MIOpen.dll",), "amdhip64": ("amdhip64*.dll",), "hiprtc": ("hiprtc[0-9]*.dll",)}
LIBRARY_FOLDERS = ("bin", "lib", "")
ROOT_VARIABLES = ("ROCM_PATH", "ROCM_HOME", "HIP_PATH")
USUAL_ROOTS = (os.path.join(os.environ.get("PROGRAMFILES", r"C:\Program Files"), "AMD", "ROCm", "*"),)
CUDA_DRIVER = "nvcuda.dll"
INSTALL_HINT = "Install AMD's ROCm wheels, or set HIP_PATH to ROCm's root or MIOPEN_PY_LIBRARY to MIOpen.dll."
ONE_RUNTIME_HINT = "Import your framework first, and set HIP_PATH to the ROCm that it uses."
_LOADED_LATER = ("amd_comgr*.dll", "hiprtc-builtins*.dll")  # HIP and hipRTC ask for these by their bare names

_list_modules = _declare(_kernel32.K32EnumProcessModules, BOOL, HANDLE, c_void_p, DWORD, c_void_p)
_module_named = _declare(_kernel32.GetModuleHandleW, HANDLE, LPCWSTR)
_module_file_name = _declare(_kernel32.GetModuleFileNameW, DWORD, HANDLE, LPWSTR, DWORD)
_LONGEST_PATH = 1 << 15


def is_library(file: str, name: str) -> bool:
    """A version may follow the name, as in "amdhip64_7.dll" and "hiprtc0702.dll"."""
    return bool(re.fullmatch(rf"{name}(_?\d+)?\.dll", file, re.IGNORECASE))


def load_library(path: str, runtime: str | None = None) -> ctypes.CDLL:
    """A DLL names no folder for what it needs, and the display driver has its own copies in the system's folder."""
    folder = os.path.dirname(runtime or path)
    if not folder:
        return ctypes.CDLL(path)
    with os.add_dll_directory(os.path.abspath(folder)):
        for pattern in _LOADED_LATER:
            for helper in glob.glob(os.path.join(glob.escape(folder), pattern)):
                with contextlib.suppress(OSError):  # whoever needs it will say so
                    ctypes.CDLL(helper)
        return ctypes.CDLL(path)


def _path_of(module: int) -> str:
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _module_file_name(module, path, len(path))
    return path.value


def loaded_files() -> list[str]:
    modules, needed_bytes = (HANDLE * 0)(), DWORD(1)
    while needed_bytes.value > sizeof(modules):  # another thread may load more between two calls
        modules = (HANDLE * (needed_bytes.value // sizeof(HANDLE) + 1))()
        _require(_list_modules(_THIS_PROCESS, modules, sizeof(modules), byref(needed_bytes)))
    return [_path_of(module) for module in modules if module]


def same_library(request: str, loaded: str) -> bool:
    module = _module_named(request)
    return bool(module and module == _module_named(loaded))


def rocblas_of(miopen: str) -> str | None:
    """A DLL's imports go to the first loaded DLL of that name."""
    module = _module_named("rocblas.dll")
    return _path_of(module) if module else None


# ---- C++'s streams, as Microsoft's library has them

_OF_CHAR = "@DU?$char_traits@D@std@@"
_STREAMBUF = f"?$basic_streambuf{_OF_CHAR}@std@@"
STREAM_SYMBOLS = {
    "cerr": f"?cerr@std@@3V?$basic_ostream{_OF_CHAR}@1@A",
    "rdbuf": f"?rdbuf@?$basic_ios{_OF_CHAR}@std@@QEBAPEAV?$basic_streambuf{_OF_CHAR}@2@XZ",
    "constructor": f"??0{_STREAMBUF}IEAA@XZ",
    "sputn": f"?sputn@{_STREAMBUF}QEAA_JPEBD_J@Z",
    "pubsync": f"?pubsync@{_STREAMBUF}QEAAHXZ",
    "xsputn": f"?xsputn@{_STREAMBUF}MEAA_JPEBD_J@Z",
    "overflow": f"?overflow@{_STREAMBUF}MEAAHH@Z",
}


def cpp_libraries(miopen: str) -> list[ctypes.CDLL]:
    module = _module_named("msvcp140.dll")
    return [ctypes.CDLL(_path_of(module))] if module else []


def virtual_base_offset(table: int) -> int:
    """`table` points to 32-bit offsets, of which the second is that of the first virtual base."""
    return ctypes.c_int32.from_address(table + 4).value


# ---- Memory


class _Region(ctypes.Structure):  # MEMORY_BASIC_INFORMATION
    _fields_ = (
        ("start", c_size_t),
        ("_allocation", c_uint64 * 2),
        ("size", c_size_t),
        ("state", DWORD),
        ("protection", DWORD),
        ("_type", DWORD),
    )


class _MemoryStatus(ctypes.Structure):  # MEMORYSTATUSEX
    _fields_ = (("length", DWORD), ("_load", DWORD), ("_total", c_uint64), ("free", c_uint64), ("_rest", c_uint64 * 5))


_query_region = _declare(_kernel32.VirtualQuery, c_size_t, c_void_p, c_void_p, c_size_t)
_COMMITTED, _GUARD = 0x1000, 0x100
_WRITABLE, _READABLE = 0xCC, 0xEE  # each is all the PAGE_ flags that allow it


def accessible(start: int, end: int, write: bool = True) -> bool:
    region = _Region()
    while 0 <= start < 2**64 and _query_region(start, byref(region), sizeof(region)):
        is_allowed = region.protection & (_WRITABLE if write else _READABLE)
        if region.state != _COMMITTED or region.protection & _GUARD or not is_allowed:
            return False
        start = region.start + region.size
        if start >= end:
            return True
    return False


def free_memory() -> int:
    status = _MemoryStatus(sizeof(_MemoryStatus))
    _require(_kernel32.GlobalMemoryStatusEx(byref(status)))
    return int(status.free)


# ---- Files

MIOPEN_DATABASE_FOLDER, MIOPEN_CACHE_FOLDER = r"~\.miopen\db", r"~\.miopen\cache"

_security_of = _declare(_advapi32.GetSecurityInfo, DWORD, HANDLE, DWORD, DWORD, *[c_void_p] * 5)
_TOKEN_USER, _FILE_OBJECT, _OWNER_INFORMATION, _ADMINISTRATORS = 1, 1, 1, 26
_REPLACE_PAUSES = (0.001, 0.004, 0.016, 0.064, 0.25, 1.0)  # seconds


class _Position(ctypes.Structure):  # OVERLAPPED
    _fields_ = (("_status", c_uint64 * 2), ("offset", c_uint64), ("_event", HANDLE))


_lock = _declare(_kernel32.LockFileEx, BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, c_void_p)
_unlock = _declare(_kernel32.UnlockFileEx, BOOL, HANDLE, DWORD, DWORD, DWORD, c_void_p)
_NO_WAITING, _EXCLUSIVE = 1, 2
_LOCKED_BYTE = 2**62  # nobody else may read or write what is locked, so it lies past the end of any file


def user_cache_folder() -> str:
    return os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def user_id() -> str:
    return os.environ.get("USERNAME", "")


def is_private(file: BinaryIO) -> bool:
    """Only its owner is checked. Who else may write it comes from its folder."""
    user = (c_void_p * 16)()  # a TOKEN_USER, which starts with the address of the user's SID
    _require(_advapi32.GetTokenInformation(_THIS_TOKEN, _TOKEN_USER, user, sizeof(user), byref(DWORD())))
    owner, description, handle = c_void_p(), c_void_p(), msvcrt.get_osfhandle(file.fileno())
    failure = _security_of(handle, _FILE_OBJECT, _OWNER_INFORMATION, byref(owner), None, None, None, byref(description))
    try:
        if failure or not owner:
            return False
        return bool(_advapi32.EqualSid(owner, c_void_p(user[0])) or _advapi32.IsWellKnownSid(owner, _ADMINISTRATORS))
    finally:
        _kernel32.LocalFree(description)


def replace(source: Path, target: Path) -> None:
    """That fails while either file is open, in a reader or a virus scanner, so it is tried for a second."""
    for pause in _REPLACE_PAUSES:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextlib.contextmanager
def locked(file: BinaryIO, exclusive: bool) -> Iterator[None]:
    """Closing a file may give its lock back late, so that is done here."""
    handle, position = msvcrt.get_osfhandle(file.fileno()), byref(_Position(offset=_LOCKED_BYTE))
    is_locked = _lock(handle, _EXCLUSIVE if exclusive else 0, 0, 1, 0, position)
    try:
        yield
        file.flush()
    finally:
        if is_locked:
            _unlock(handle, 0, 1, 0, position)


def try_lock(file: BinaryIO, exclusive: bool) -> None:
    handle, position = msvcrt.get_osfhandle(file.fileno()), byref(_Position(offset=_LOCKED_BYTE))
    _require(_lock(handle, (_EXCLUSIVE if exclusive else 0) | _NO_WAITING, 0, 1, 0, position))


def is_broken_pipe(error: BaseException) -> bool:
    """The C library reports a write to a closed pipe as an invalid argument."""
    is_invalid_write = isinstance(error, OSError) and error.errno == errno.EINVAL and error.filename is None
    return is_invalid_write or isinstance(error, BrokenPipeError)


# ---- Processes

START_METHOD = "spawn"


class _JobLimits(ctypes.Structure):  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    _fields_ = (("_times", c_uint64 * 2), ("flags", DWORD), ("_rest", c_uint64 * 15))


_create_job = _declare(_kernel32.CreateJobObjectW, HANDLE, c_void_p, LPCWSTR)
_limit_job = _declare(_kernel32.SetInformationJobObject, BOOL, HANDLE, DWORD, c_void_p, DWORD)
_join_job = _declare(_kernel32.AssignProcessToJobObject, BOOL, HANDLE, HANDLE)
_open_process = _declare(_kernel32.OpenProcess, HANDLE, DWORD, BOOL, DWORD)
_duplicate = _declare(_kernel32.DuplicateHandle, BOOL, HANDLE, HANDLE, HANDLE, c_void_p, DWORD, BOOL, DWORD)
_EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
_MAY_DUPLICATE, _CLOSE_SOURCE, _SAME_ACCESS = 0x40, 1, 2
_NO_ERROR_DIALOGS = 0x8003
_FIRST_FAILURE = 0x80000000
_CRASHES = {
    0x80000003: "STATUS_BREAKPOINT",
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC0000017: "STATUS_NO_MEMORY",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC0000135: "STATUS_DLL_NOT_FOUND",
    0xC0000139: "STATUS_ENTRYPOINT_NOT_FOUND",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",  # also from abort()
    0xE06D7363: "a C++ exception that nobody caught",
}


def after_fork(callback: Callable[[], object]) -> None:
    """No process is forked here."""


def become_worker() -> None:
    """It joins a job whose only handle is its parent's. Windows ends the job when that is closed."""
    import multiprocessing  # slow to import

    _kernel32.SetErrorMode(_NO_ERROR_DIALOGS)  # after a crash, nobody would answer one
    job, limits = _create_job(None, None), _JobLimits(flags=_KILL_ON_CLOSE)
    _require(job)
    _require(_limit_job(job, _EXTENDED_LIMITS, byref(limits), sizeof(limits)))
    _require(_join_job(job, _THIS_PROCESS))
    parent = multiprocessing.parent_process()
    assert parent
    owner = _open_process(_MAY_DUPLICATE, False, parent.pid)
    _require(owner)
    _require(_duplicate(_THIS_PROCESS, job, owner, byref(HANDLE()), 0, False, _CLOSE_SOURCE | _SAME_ACCESS))


def crash_name(status: int) -> str | None:
    """An exit code with its highest bit set is an NTSTATUS."""
    if status < _FIRST_FAILURE:
        return None
    return f"{_CRASHES.get(status, 'an NTSTATUS')} (0x{status:08X})"
