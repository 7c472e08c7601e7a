"""AMD GPUs, through hip-python."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from ..errors import DeviceError, LibraryNotFoundError
from ..raw import loader
from .device import GPU, run_compiler

DEVICE_MEMORY = (2, 3)  # hipMemoryTypeDevice, hipMemoryTypeManaged


@contextlib.contextmanager
def _beside_runtime() -> Iterator[None]:
    """Have hip-python 10 look for a library beside the loaded runtime. Left alone, it prefers /opt/rocm."""
    before = os.environ.get("ROCM_PATH")
    os.environ["ROCM_PATH"] = os.path.dirname(os.path.dirname(loader.hip_runtime().path))
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, DeviceError):
            raise
        folder = os.path.dirname(loader.hip_runtime().path)
        raise LibraryNotFoundError(f"hip-python: {error}", f"Add {folder} to LD_LIBRARY_PATH.") from None
    finally:
        del os.environ["ROCM_PATH"]
        if before is not None:
            os.environ["ROCM_PATH"] = before


@functools.cache
def _hip() -> Any:
    loader.hip_runtime()
    try:
        from hip import hip
    except ImportError:
        raise LibraryNotFoundError(
            "hip-python is not installed", "It has wheels for CPython on x86-64 Linux."
        ) from None
    with _beside_runtime():
        hip.hipRuntimeGetVersion()  # the first call loads the library
    loader.require_one_runtime()
    return hip


@functools.cache
def _hiprtc() -> Any:
    _hip()
    from hip import hiprtc

    with _beside_runtime():
        hiprtc.hiprtcVersion()
    return hiprtc


def _struct(function: Any, kind: Any, argument: int) -> tuple[int, Any]:
    """hip-python 10 returns the structs that earlier versions fill in."""
    try:
        status, result = function(argument)
    except TypeError:
        result = kind()
        (status,) = function(result, argument)
    return int(status), result


def compile_for(arch: str, source: str, headers: dict[str, str], options: list[str]) -> bytes:
    """Compile for any gfx target. Needs no device."""
    return run_compiler(_hiprtc(), "hiprtc", "Code", source, headers, [f"--offload-arch={arch}", "-O3", *options])


class AMD(GPU):
    kind = "rocm"

    def __init__(self, ordinal: int, count: int) -> None:
        super().__init__(ordinal, count, loader.hip_runtime().path, "hipModuleLaunchKernel")
        status, properties = _struct(_hip().hipGetDeviceProperties, _hip().hipDeviceProp_t, ordinal)
        if status:
            raise self.failure("hipGetDeviceProperties", status)
        self.name, self._target = (
            (text if isinstance(text, str) else bytes(text).decode()).partition("\0")[0]
            for text in (properties.name, properties.gcnArchName)
        )
        self.arch = self._target.partition(":")[0]
        self.wave = properties.warpSize
        self.multiprocessors = properties.multiProcessorCount
        self.memory_bytes = properties.totalGlobalMem
        self.compiler = f"HIP {self.call('RuntimeGetVersion')} for {self._target} at {loader.hip_runtime().path}"

    def _function(self, name: str) -> Any:
        return getattr(_hip(), f"hip{name}")

    def _describe(self, status: int) -> str:
        _hip().hipGetLastError()  # or a framework would find it later and take it for its own
        return next((error.name for error in _hip().hipError_t if error == status), f"HIP error {status}")

    @contextlib.contextmanager
    def _select(self) -> Iterator[None]:
        before = self.current_ordinal() if self.guarded else self.ordinal
        if before != self.ordinal:
            _hip().hipSetDevice(self.ordinal)
        try:
            yield
        finally:
            if before != self.ordinal:
                _hip().hipSetDevice(before)

    def current_ordinal(self) -> int:
        return int(_hip().hipGetDevice()[1])

    def owner_of(self, pointer: int) -> int | None:
        status, found = _struct(_hip().hipPointerGetAttributes, _hip().hipPointerAttribute_t, pointer)
        if status:
            _hip().hipGetLastError()
        return int(found.device) if not status and int(found.type) in DEVICE_MEMORY else None

    def compile(self, source: str, headers: dict[str, str], options: list[str]) -> bytes:
        return compile_for(self._target, source, headers, options)


def devices() -> list[GPU]:
    status, count = _hip().hipGetDeviceCount()
    return [] if status else [AMD(ordinal, count) for ordinal in range(count)]
