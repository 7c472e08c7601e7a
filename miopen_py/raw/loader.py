"""Finds MIOpen, and the HIP runtime that goes with it."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import DeviceError, LibraryNotFoundError
from . import process
from ._ffi import ffi
from .process import mapped as mapped

PREFIXES = ("/opt/rocm", "/opt/rocm-*")
SONAMES = {
    "MIOpen": ("libMIOpen.so.1", "libMIOpen.so"),
    "amdhip64": ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"),
    "hiprtc": ("libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"),
}
IN_PROCESS = "already in the process"
BESIDE_RUNTIME = "beside the HIP runtime"


class Candidate(NamedTuple):
    origin: str
    path: str | None
    why_no_path: str = "not set"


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


def _beside(library: str, name: str) -> str | None:
    pattern = os.path.join(glob.escape(os.path.dirname(library)), f"lib{name}.so*")
    return min(glob.glob(pattern), default=None)


def in_pytorch(name: str) -> str | None:
    """The copy of the library inside PyTorch's wheel, if it has one. PyTorch is not imported."""
    import importlib.util

    try:
        spec = importlib.util.find_spec("torch")
    except (ImportError, ValueError):  # something else has been put in its place
        return None
    if spec is None or spec.origin is None:
        return None
    path = _inside(os.path.dirname(spec.origin), name)
    return path if os.path.exists(path) else None


def _from_rocm_sdk(name: str) -> Candidate:
    try:
        import rocm_sdk

        return Candidate("rocm_sdk", str(rocm_sdk.find_libraries(name.lower())[0]))
    except ImportError:
        return Candidate("rocm_sdk", None, "not installed")
    except Exception as error:  # without its libraries, each release fails in its own way
        return Candidate("rocm_sdk", None, f"{type(error).__name__}: {error}")


def _from_pytorch(name: str) -> Candidate:
    """PyTorch will load its own ROCm whenever it is imported, so that is the one to share."""
    runtime = in_pytorch("amdhip64")
    if runtime and not all(process.same_library(runtime, loaded) for loaded in mapped("amdhip64")):
        return Candidate("PyTorch", None, "another HIP runtime than its own is loaded")
    return Candidate("PyTorch", in_pytorch(name), "not installed with a ROCm inside")


def _candidates(name: str) -> Iterator[Candidate]:
    for path in mapped(name):
        yield Candidate(IN_PROCESS, path)
    if name == "MIOpen":
        chosen = os.environ.get("MIOPEN_PY_LIBRARY")
        yield Candidate("MIOPEN_PY_LIBRARY", _inside(chosen, name) if chosen and os.path.isdir(chosen) else chosen)
        if chosen:
            return  # another copy than the one asked for would be a surprise
    yield _from_rocm_sdk(name)
    yield _from_pytorch(name)
    for variable in ("ROCM_PATH", "ROCM_HOME"):
        root = os.environ.get(variable)
        yield Candidate(variable, root and _inside(root, name))
    for runtime in mapped("amdhip64"):
        yield Candidate(BESIDE_RUNTIME, _beside(runtime, name), "none")
    for pattern in PREFIXES:
        newest_first = sorted(glob.glob(pattern), key=lambda path: [-int(n) for n in re.findall(r"\d+", path)])
        for prefix in newest_first or [pattern]:
            yield Candidate("usual prefix", _inside(prefix, name))
    for soname in SONAMES[name]:
        yield Candidate("system loader", soname)


def _load(name: str, candidates: Iterable[Candidate]) -> Library:
    tried = []
    for origin, path, why_no_path in candidates:
        if not path:
            tried.append(f"{origin}: {why_no_path}")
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
    library = _load("MIOpen", _candidates("MIOpen"))
    require_one_runtime()
    return library


@functools.cache
def hip_runtime() -> Library:
    """The HIP runtime. MIOpen goes first, where there is one, so that it brings in the copy it was built for."""
    with contextlib.suppress(LibraryNotFoundError):
        miopen()
    library = _load("amdhip64", _candidates("amdhip64"))
    require_one_runtime()
    return library


@functools.cache
def hiprtc() -> Library:
    """The hipRTC that goes with the HIP runtime."""
    candidates = [
        Candidate(BESIDE_RUNTIME, _beside(hip_runtime().path, "hiprtc"), "none"),
        *(Candidate(IN_PROCESS, path) for path in mapped("hiprtc")),
        *(Candidate("system loader", soname) for soname in SONAMES["hiprtc"]),
    ]
    return _load("hiprtc", candidates)


def require_one_runtime() -> None:
    """Two HIP runtimes work on the default stream, then fail on any other, and can crash at exit."""
    copies = mapped("amdhip64")
    if len(copies) > 1:
        raise DeviceError(
            "\n  ".join(["this process has loaded more than one HIP runtime, and they cannot share streams:", *copies]),
            "Import your framework first, and put the folder of the copy that it uses first in LD_LIBRARY_PATH.",
        )
