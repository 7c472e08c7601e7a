"""NVIDIA GPUs, through cuda-bindings. Only our own kernels run here."""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Iterator
from typing import Any

from .. import system
from ..errors import DeviceError, LibraryNotFoundError
from ..raw import ffi
from .device import ALREADY_CURRENT, GPU, Kernel, Launch, forked, run_compiler

NOT_INITIALIZED, NO_DEVICE = 3, (34, 100)  # from cuInit: after a fork; with a stub library, or no device
_ADDRESS_POINTER = ffi.typeof("uintptr_t *")
RENAMED = {
    "Malloc": "MemAlloc",
    "Free": "MemFree",
    "DeviceSynchronize": "CtxSynchronize",
    "EventCreateWithFlags": "EventCreate",
}


@functools.cache
def _cuda() -> Any:
    try:
        ctypes.CDLL(system.CUDA_DRIVER)
    except OSError:
        raise LibraryNotFoundError(f"{system.CUDA_DRIVER} was not found by the system loader") from None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise LibraryNotFoundError("cuda-bindings is not installed", "Install miopen_py's [cuda] extra.") from None
    return driver


@functools.cache
def _nvrtc() -> Any:
    from cuda.bindings import nvrtc

    try:
        nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise LibraryNotFoundError(f"NVRTC: {error}", "Install the CUDA toolkit, or nvidia-cuda-nvrtc.") from None
    return nvrtc


def compile_for(arch: str, source: str, headers: dict[str, str], options: list[str]) -> bytes:
    """Compile for any sm target. Needs no device.

    If the source defines SPLIT_COMPILE, its kernels are compiled side by side. That can cost a kernel a little speed.
    """
    threads = 8 if "#define SPLIT_COMPILE" in source else 1
    options = [f"-arch={arch}", "-default-device", f"--split-compile={threads}", *options]
    return run_compiler(_nvrtc(), "nvrtc", "CUBIN", source, headers, options)


class NVIDIA(GPU):
    kind = "cuda"
    wave = 32

    def __init__(self, ordinal: int, count: int) -> None:
        parameters = "char *, uintptr_t, uintptr_t *, uintptr_t"
        super().__init__(ordinal, count, system.CUDA_DRIVER, "cuLaunchKernelEx", parameters)
        self._get_context = self._c_function("cuCtxGetCurrent", "uintptr_t *")
        self.name = _cuda().cuDeviceGetName(256, ordinal)[1].partition(b"\0")[0].decode()
        self.arch = f"sm_{self._attribute('COMPUTE_CAPABILITY_MAJOR')}{self._attribute('COMPUTE_CAPABILITY_MINOR')}"
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.memory_bytes = _cuda().cuDeviceTotalMem(ordinal)[1]

    @functools.cached_property
    def compiler(self) -> str:  # type: ignore[override]
        return f"NVRTC {_nvrtc().nvrtcVersion()[1:]} for {self.arch}"

    @functools.cached_property
    def _context(self) -> int:
        """The primary context, which every framework shares."""
        status, context = _cuda().cuDevicePrimaryCtxRetain(self.ordinal)
        if status:
            raise self.failure("cuDevicePrimaryCtxRetain", status)
        return int(context)

    def _attribute(self, name: str) -> int:
        attribute = getattr(_cuda().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_cuda().cuDeviceGetAttribute(attribute, self.ordinal)[1])

    def _function(self, name: str) -> Any:
        return getattr(_cuda(), f"cu{RENAMED.get(name, name)}")

    def _describe(self, status: int) -> str:
        return str(_cuda().CUresult(status).name)

    def _select(self) -> contextlib.AbstractContextManager[None]:
        before = ffi.new(_ADDRESS_POINTER)
        self._get_context(before)
        return ALREADY_CURRENT if before[0] == self._context else self._visit(before[0])

    @contextlib.contextmanager
    def _visit(self, before: int) -> Iterator[None]:
        _cuda().cuCtxSetCurrent(self._context)
        try:
            yield
        finally:
            if self.guarded or before:  # a thread that had no context keeps the only one, as with the runtime API
                _cuda().cuCtxSetCurrent(before)

    def current_ordinal(self) -> int:
        status, ordinal = _cuda().cuCtxGetDevice()
        return 0 if status else int(ordinal)

    def owner_of(self, pointer: int) -> int | None:
        attribute = _cuda().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        try:
            return int(self.call("PointerGetAttribute", attribute, pointer))
        except DeviceError:
            return None

    def allow_shared(self, function: int, nbytes: int) -> None:
        limit = _cuda().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("FuncSetAttribute", function, limit, nbytes)

    def launcher(self, kernel: Kernel) -> Launch:
        # A CUlaunchConfig: the grid, the block, shared bytes, the stream at 32, and no attributes. With the arguments
        # right behind it, one call fills in the stream and the pointers.
        header = struct.pack("7I28x", *kernel.grid, 1, kernel.threads, 1, 1, kernel.shared_bytes)
        buffer, config, arguments = kernel.arguments(header)
        fill = functools.partial(struct.Struct(f"Q16x{kernel.codes}").pack_into, buffer, 32)
        start, function = self.launch, kernel.function
        filled: tuple[int, ...] = ()

        def start_again() -> None:
            """A thread that has yet to use the GPU has no context, so its first launch fails."""
            with self.current():
                if status := start(config, function, arguments, 0):
                    raise self.failure(f"launching {kernel.name}", status)

        def launch(*stream_and_pointers: int) -> None:
            nonlocal filled
            if stream_and_pointers != filled:  # in a loop, caching allocators hand out the same addresses again
                filled = ()
                fill(*stream_and_pointers)
                filled = stream_and_pointers
            if start(config, function, arguments, 0):
                start_again()

        def launch_series(*stream_and_pointers: int) -> None:
            fill(*stream_and_pointers, 0)
            last_double = kernel.last_double(buffer)
            for number in kernel.series:
                last_double[0] = number
                if start(config, function, arguments, 0):
                    start_again()

        return launch_series if kernel.series else launch

    def compile(self, source: str, headers: dict[str, str], options: list[str]) -> bytes:
        return compile_for(self.arch, source, headers, options)


def devices() -> list[GPU]:
    (status,) = _cuda().cuInit(0)
    if status == NOT_INITIALIZED:
        raise forked()
    if status and status not in NO_DEVICE:
        raise DeviceError(f"cuInit failed: {status.name}")
    count = 0 if status else _cuda().cuDeviceGetCount()[1]
    return [NVIDIA(ordinal, count) for ordinal in range(count)]
