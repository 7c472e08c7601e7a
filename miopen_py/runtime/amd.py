"""AMD GPUs, through hip-python."""

import contextlib
import ctypes
import functools
import os
import struct
from collections.abc import Iterator
from typing import Any

from ..errors import DeviceError, LibraryNotFoundError
from ..raw import ffi, loader, process
from .device import GPU, Kernel, Launch, run_compiler

DEVICE_MEMORY = (2, 3)  # hipMemoryTypeDevice, hipMemoryTypeManaged
NO_DEVICE = (35, 100, 101)  # hipErrorInsufficientDriver, hipErrorNoDevice, hipErrorInvalidDevice
_ALREADY_CURRENT = contextlib.nullcontext()


@contextlib.contextmanager
def _steered(name: str, path: str | None) -> Iterator[None]:
    """Have hip-python open the library at `path`. Left alone, it can load a second runtime, or find none.

    Versions 6 and 7 ask the system loader for the bare `name`. Version 10 first looks under ROCM_PATH or /opt/rocm.
    """
    if path:
        with contextlib.suppress(OSError):  # the system loader may still find the right one
            process.alias(name, path)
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
    path = loader.hip_runtime().path
    try:
        from hip import hip
    except ImportError:
        raise LibraryNotFoundError(
            "hip-python is not installed", "It has wheels for CPython on x86-64 Linux."
        ) from None
    with _steered("libamdhip64.so", path):
        hip.hipRuntimeGetVersion()  # the first call loads the library
    loader.require_one_runtime()
    return hip


@functools.cache
def _hiprtc() -> Any:
    _hip()
    from hip import hiprtc

    with _steered("libhiprtc.so", loader.compiler()):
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
        parameters = f"uintptr_t, {'unsigned, ' * 7}uintptr_t, void **, uintptr_t"
        super().__init__(ordinal, count, loader.hip_runtime().path, "hipModuleLaunchKernel", parameters)
        self._pointer_attributes = self._c_function("hipPointerGetAttributes", "int *, uintptr_t")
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

    def _forget_status(self) -> None:
        _hip().hipGetLastError()

    def _describe(self, status: int) -> str:
        return next((error.name for error in _hip().hipError_t if error == status), f"HIP error {status}")

    def _select(self) -> contextlib.AbstractContextManager[None]:
        return _ALREADY_CURRENT if not self.guarded or self.is_current() else self._visit()

    @contextlib.contextmanager
    def _visit(self) -> Iterator[None]:
        before = self.current_ordinal()
        _hip().hipSetDevice(self.ordinal)
        try:
            yield
        finally:
            _hip().hipSetDevice(before)

    def is_current(self) -> bool:
        return self._process == os.getpid() and self.current_ordinal() == self.ordinal

    def current_ordinal(self) -> int:
        return int(_hip().hipGetDevice()[1])

    def owner_of(self, pointer: int) -> int | None:
        attributes = ffi.new("int[16]")  # a hipPointerAttribute_t, which starts with the memory's type and its device
        if self._pointer_attributes(attributes, pointer):
            self._forget_status()
            return None
        return int(attributes[1]) if attributes[0] in DEVICE_MEMORY else None

    def launcher(self, kernel: Kernel) -> Launch:
        name, function, (width, rows), threads, codes, _ = kernel
        buffer, _, arguments = kernel.arguments()
        fill, start = struct.Struct(codes).pack_into, self.launch

        def launch(stream: int, *pointers: int) -> None:
            fill(buffer, 0, *pointers)
            if status := start(function, width, rows, 1, threads, 1, 1, 0, stream, arguments, 0):
                raise self.failure(f"launching {name}", status)

        return launch

    def compile(self, source: str, headers: dict[str, str], options: list[str]) -> bytes:
        return compile_for(self._target, source, headers, options)


def devices() -> list[GPU]:
    """The runtime itself is asked, so that a fault in hip-python is never taken for a machine without a GPU."""
    path, count = loader.hip_runtime().path, ctypes.c_int()
    status = ctypes.CDLL(path).hipGetDeviceCount(ctypes.byref(count))
    if status in NO_DEVICE or not (status or count.value):
        return []
    if status:
        raise DeviceError(
            f"the HIP runtime {path} could not start (HIP error {status})",
            'A process that was forked after the GPU had been used needs "spawn" instead. '
            'backend="reference" needs no GPU.',
        )
    try:
        _hip()
    except LibraryNotFoundError as error:
        raise DeviceError(f"there is an AMD GPU, but {error.rule}", error.hint) from None
    return [AMD(ordinal, count.value) for ordinal in range(count.value)]
