"""AMD GPUs."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator
from typing import Any

from ..errors import DeviceError
from ..raw import ffi, loader
from . import hip_binding
from .device import ALREADY_CURRENT, GPU, Kernel, Launch, run_compiler

DEVICE_MEMORY = (2, 3)  # hipMemoryTypeDevice, hipMemoryTypeManaged
NO_DEVICE = (35, 100, 101)  # hipErrorInsufficientDriver, hipErrorNoDevice, hipErrorInvalidDevice
_POINTER_ATTRIBUTES = ffi.typeof("int[16]")  # a hipPointerAttribute_t, which starts with the memory's type and device


class _Properties(ctypes.Structure):  # hipDeviceProp_t, as it is from ROCm 6.0 on
    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("_before_memory", ctypes.c_char * 32),
        ("totalGlobalMem", ctypes.c_size_t),
        ("_before_warp_size", ctypes.c_char * 12),
        ("warpSize", ctypes.c_int),
        ("_before_multiprocessors", ctypes.c_char * 76),
        ("multiProcessorCount", ctypes.c_int),
        ("_before_arch", ctypes.c_char * 768),
        ("gcnArchName", ctypes.c_char * 256),
        ("_rest", ctypes.c_char * 56),
    )


def compile_for(arch: str, source: str, headers: dict[str, str], options: list[str]) -> bytes:
    """Compile for any gfx target. Needs no device."""
    hiprtc = hip_binding.compiler().functions
    return run_compiler(hiprtc, "hiprtc", "Code", source, headers, [f"--offload-arch={arch}", "-O3", *options])


def shared_bytes_of(arch: str) -> int:
    """The shared memory of what HIP counts as a multiprocessor, which on RDNA is two compute units."""
    if arch.startswith("gfx125"):
        return 320 << 10
    return (160 if arch == "gfx950" else 64 if arch.startswith("gfx9") else 128) << 10


class AMD(GPU):
    kind = "rocm"

    def __init__(self, ordinal: int, count: int) -> None:
        parameters = f"uintptr_t, {'unsigned, ' * 7}uintptr_t, uintptr_t *, uintptr_t"
        super().__init__(ordinal, count, loader.hip_runtime().path, "hipModuleLaunchKernel", parameters)
        self._pointer_attributes = self._c_function("hipPointerGetAttributes", "int *, uintptr_t")
        self._hip = hip_binding.runtime().functions
        properties = _Properties()
        self._call_c("GetDevicePropertiesR0600", ctypes.byref(properties), ordinal)
        self.name, self._target = os.fsdecode(properties.name), os.fsdecode(properties.gcnArchName)
        self.arch = self._target.partition(":")[0]
        self.wave = properties.warpSize
        self.multiprocessors = properties.multiProcessorCount
        self.shared_bytes = shared_bytes_of(self.arch)
        self.memory_bytes = properties.totalGlobalMem
        self.compiler = f"HIP {self.call('RuntimeGetVersion')} for {self._target} at {loader.hip_runtime().path}"

    def _function(self, name: str) -> Any:
        return getattr(self._hip, f"hip{name}")

    def clear_error(self) -> None:
        self._hip.hipGetLastError()

    def _describe(self, status: int) -> str:
        get_name = self._library["hipGetErrorName"]
        get_name.restype = ctypes.c_char_p
        return bytes(get_name(status)).decode()

    def _select(self) -> contextlib.AbstractContextManager[None]:
        return ALREADY_CURRENT if not self.guarded or self.is_current() else self._visit()

    @contextlib.contextmanager
    def _visit(self) -> Iterator[None]:
        before = self.current_ordinal()
        self._set_device(self.ordinal)
        try:
            yield
        finally:
            self._set_device(before)

    def _set_device(self, ordinal: int) -> None:
        (status,) = self._hip.hipSetDevice(ordinal)
        if status:
            raise self.failure("SetDevice", int(status))

    def is_current(self) -> bool:
        return self._process == os.getpid() and self.current_ordinal() == self.ordinal

    def current_ordinal(self) -> int:
        status, ordinal = self._hip.hipGetDevice()
        if status:
            raise self.failure("GetDevice", int(status))
        return int(ordinal)

    def holds(self, first: int, last: int) -> bool:
        """A plan asks this of every raw pointer on every call, so it is written out."""
        attributes = ffi.new(_POINTER_ATTRIBUTES)
        if not 0 < first <= last < 2**64:
            return False
        for pointer in (first, last):
            if self._pointer_attributes(attributes, pointer):
                self.clear_error()
                return False
            if attributes[0] not in DEVICE_MEMORY or attributes[1] != self.ordinal:
                return False
        return True

    def owner_of(self, pointer: int) -> int | None:
        attributes = ffi.new(_POINTER_ATTRIBUTES)
        if self._pointer_attributes(attributes, pointer):
            self.clear_error()
            return None
        return int(attributes[1]) if attributes[0] in DEVICE_MEMORY else None

    def launcher(self, kernel: Kernel) -> Launch:
        name, function, (width, rows), threads, codes, *_ = kernel
        buffer, _, arguments = kernel.arguments()
        fill, start = struct.Struct(codes).pack_into, self.launch

        def launch(stream: int, *pointers: int) -> None:
            fill(buffer, 0, *pointers)
            if status := start(function, width, rows, 1, threads, 1, 1, 0, stream, arguments, 0):
                raise self.failure(f"launching {name}", status)

        def launch_series(stream: int, *pointers: int) -> None:
            fill(buffer, 0, *pointers, 0)
            last_double = kernel.last_double(buffer)
            for number in kernel.series:
                last_double[0] = number
                if status := start(function, width, rows, 1, threads, 1, 1, 0, stream, arguments, 0):
                    raise self.failure(f"launching {name}", status)

        return launch_series if kernel.series else launch

    def compile(self, source: str, headers: dict[str, str], options: list[str]) -> bytes:
        return compile_for(self._target, source, headers, options)


def devices() -> list[GPU]:
    """The runtime itself is asked, so that a fault in a binding is never taken for a machine without a GPU."""
    path, count = loader.hip_runtime().path, ctypes.c_int()
    library = ctypes.CDLL(path)
    status = library.hipGetDeviceCount(ctypes.byref(count))
    if status in NO_DEVICE or not (status or count.value):
        return []
    if status:
        raise DeviceError(
            f"the HIP runtime {path} could not start (HIP error {status})",
            'A process that was forked after the GPU had been used needs "spawn" instead. '
            'backend="reference" needs no GPU.',
        )
    if not hasattr(library, "hipGetDevicePropertiesR0600"):
        raise DeviceError(f"there is an AMD GPU, but the HIP runtime {path} is too old", "Install ROCm 6.0 or later.")
    return [AMD(ordinal, count.value) for ordinal in range(count.value)]
