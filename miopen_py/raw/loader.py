"""Finds MIOpen, and the HIP runtime that goes with it."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import DeviceError, LibraryNotFoundError
from ._ffi import ffi
from .process import mapped as mapped

PREFIXES = ("/opt/rocm", "/opt/rocm-*")
SONAMES = {
    "MIOpen": ("libMIOpen.so.1", "libMIOpen.so"),
    "amdhip64": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"),
}


class Library(NamedTuple):
    symbols: Any
    path: str
    origin: str


def exports(symbols: Any, name: str) -> bool:
    try:
        return hasattr(symbols, name)
    except ffi.error:  # declared, but not in this build
        return False


def _inside(folder: str, name: str) -> str:
    """The library in a folder or under a prefix; if there is none, where it would usually be."""
    paths = [os.path.join(folder, sub, soname) for sub in ("lib", "lib64", "") for soname in SONAMES[name]]
    return next(filter(os.path.exists, paths), paths[0])


def _candidates(name: str) -> Iterator[tuple[str, str | None]]:
    for path in mapped(name):
        yield "already in the process", path
    if name == "MIOpen":
        chosen = os.environ.get("MIOPEN_PY_LIBRARY")
        yield "MIOPEN_PY_LIBRARY", _inside(chosen, name) if chosen and os.path.isdir(chosen) else chosen
        if chosen:
            return  # another copy than the one asked for would be a surprise
    try:
        import rocm_sdk

        wheels = [str(path) for path in rocm_sdk.find_libraries(name.lower())]
    except (ImportError, OSError):
        wheels = []
    yield "rocm_sdk", next(iter(wheels), None)
    for variable in ("ROCM_PATH", "ROCM_HOME"):
        root = os.environ.get(variable)
        yield variable, root and _inside(root, name)
    for pattern in PREFIXES:
        newest_first = sorted(glob.glob(pattern), key=lambda path: [-int(n) for n in re.findall(r"\d+", path)])
        for prefix in newest_first or [pattern]:
            yield "usual prefix", _inside(prefix, name)
    for soname in SONAMES[name]:
        yield "system loader", soname


def _load(name: str) -> Library:
    tried = []
    for origin, path in _candidates(name):
        if not path:
            tried.append(f"{origin}: not {'installed' if origin == 'rocm_sdk' else 'set'}")
        elif os.sep in path and not os.path.exists(path):
            tried.append(f"{origin}: {path} does not exist")
        else:
            try:
                symbols = ffi.dlopen(path, ffi.RTLD_NOW | ffi.RTLD_NODELETE)
            except OSError as error:
                tried.append(f"{origin}: {str(error).removeprefix(f'cannot load library {path!r}: ')}")
                continue
            if name == "MIOpen" and not exports(symbols, "miopenGetVersion"):
                tried.append(f"{origin}: {path} is not MIOpen")
                continue
            return Library(symbols, path if os.sep in path else next(iter(mapped(name)), path), origin)
    raise LibraryNotFoundError(
        "\n  ".join([f"lib{name} was not found. Tried:", *tried]),
        "Install ROCm, or set ROCM_PATH to its root or MIOPEN_PY_LIBRARY to libMIOpen.so.",
    )


@functools.cache
def miopen() -> Library:
    library = _load("MIOpen")
    require_one_runtime()
    return library


@functools.cache
def hip_runtime() -> Library:
    """The HIP runtime. MIOpen goes first, where there is one, so that it brings in the copy it was built for."""
    with contextlib.suppress(LibraryNotFoundError):
        miopen()
    return _load("amdhip64")


def compiler() -> str | None:
    """The path of the hipRTC that goes with the HIP runtime."""
    beside = glob.glob(os.path.join(glob.escape(os.path.dirname(hip_runtime().path)), "libhiprtc.so*"))
    return next(iter(sorted(beside) + mapped("hiprtc")), None)


def require_one_runtime() -> None:
    """Two HIP runtimes work on the default stream, then fail on any other, and can crash at exit."""
    copies = mapped("amdhip64")
    if len(copies) > 1:
        raise DeviceError(
            "\n  ".join(["this process has loaded more than one HIP runtime, and they cannot share streams:", *copies]),
            "Import your framework first, and put the folder of the copy that it uses first in LD_LIBRARY_PATH.",
        )
