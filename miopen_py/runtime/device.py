"""Devices. HIP mirrors CUDA's driver API, so one class drives both; a vendor's file holds what differs."""

import contextlib
import ctypes
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from .. import system
from ..errors import DeviceError, OutOfMemoryError
from ..raw import ffi

# Both vendors use the same numbers.
OUT_OF_MEMORY, NOT_READY, IMPLICIT_CAPTURE = 2, 600, 906
NO_SYNC = MOVE_REFERENCE = 1  # flags for user objects
EVENT_WITHOUT_TIMING = 2
RELAXED_CAPTURE = 2
MAX_IDLE_EVENTS = 64
ALREADY_CURRENT = contextlib.nullcontext()
_INT_POINTER, _ADDRESS, _ADDRESSES = map(ffi.typeof, ("int *", "uintptr_t", "uintptr_t[]"))
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # another name for the null stream, and a name for a stream in each thread


class Device:
    """Where an array lives, or where a plan runs. It prints as "rocm:0", "cuda:0" or "cpu".

    Attributes:
        kind: "rocm", "cuda" or "cpu".
        ordinal: Its number among the GPUs.
        name: The product's name.
        arch: Its instruction set, such as "gfx942"; empty for the CPU.
    """

    kind: ClassVar[str] = "cpu"
    ordinal = 0
    name = "CPU"
    arch = ""

    def __str__(self) -> str:
        return "cpu" if self is CPU else f"{self.kind}:{self.ordinal}"

    def __repr__(self) -> str:
        return f"<Device {self}>"


CPU = Device()


Launch = Callable[..., None]  # (stream, *pointers, *doubles)


class Kernel(NamedTuple):
    """All of a launch but its stream, its pointers and its doubles."""

    name: str
    function: int
    grid: tuple[int, int]
    threads: int
    codes: str  # of the arguments that come first: Q for a pointer, d for a double
    last: bytes  # the struct after them
    shared_bytes: int = 0  # the size of its BLOCK_SHARED
    series: Sequence[int] = ()  # if there are any, a call launches it with each in turn, as its last double

    def arguments(self, header: bytes = b"") -> tuple[bytearray, Any, Any]:
        """A buffer of the header and then the arguments, its address, and the list of their addresses."""
        buffer = bytearray(header + bytes(8 * len(self.codes)) + self.last)
        base = ffi.from_buffer(buffer)
        first = int(ffi.cast(_ADDRESS, base)) + len(header)
        return buffer, base, ffi.new(_ADDRESSES, list(range(first, first + 8 * len(self.codes) + 1, 8)))

    def last_double(self, buffer: bytearray) -> Any:
        """A view of it, in the buffer of the arguments."""
        return memoryview(buffer)[-len(self.last) - 8 : -len(self.last)].cast("d")


class CompileError(DeviceError):
    """The compiler refused one variant of one of our kernels. Another kernel may still run the problem."""


def forked() -> DeviceError:
    return DeviceError(
        "this process was forked after its parent had used the GPU, and the driver cannot be inherited",
        'Start it with multiprocessing.get_context("spawn") instead.',
    )


class GPU(Device, ABC):
    wave: int
    multiprocessors: int
    shared_bytes: int  # of shared memory, in each multiprocessor
    memory_bytes: int
    compiler: str  # names the compiler and its version, for the kernel cache

    def __init__(self, ordinal: int, count: int, library: str, launcher: str, parameters: str) -> None:
        self.ordinal = ordinal
        self.guarded = count > 1  # whether work must be wrapped in `current()`
        self._process = os.getpid()
        system.after_fork(lambda: setattr(self, "guarded", True))
        self._library, self._prefix = ctypes.CDLL(library), "hip" if self.kind == "rocm" else "cu"
        self._idle_events: dict[bool, list[int]] = {False: [], True: []}  # by whether they are timed
        # These are on the path of a warm call, so they skip the vendor's Python binding.
        self.launch = self._c_function(launcher, parameters)
        self._record = self._c_function(f"{self._prefix}EventRecord", "uintptr_t, uintptr_t")
        self._wait = self._c_function(f"{self._prefix}StreamWaitEvent", "uintptr_t, uintptr_t, unsigned")
        self.get_capture_state = self._c_function(f"{self._prefix}StreamIsCapturing", "uintptr_t, int *")
        self._exchange_capture_mode = self._c_function(f"{self._prefix}ThreadExchangeStreamCaptureMode", "int *")
        self._query = self._c_function(f"{self._prefix}EventQuery", "uintptr_t")
        self._await = self._c_function(f"{self._prefix}EventSynchronize", "uintptr_t")
        self._elapsed = self._c_function(f"{self._prefix}EventElapsedTime", "float *, uintptr_t, uintptr_t")

    @property
    def model(self) -> str:
        """What the tuning and verdict files know this kind of GPU by."""
        return f"{self.name} {self.arch} x{self.multiprocessors}"

    def _c_function(self, name: str, parameters: str) -> Any:
        return ffi.cast(f"int(*)({parameters})", ctypes.cast(self._library[name], ctypes.c_void_p).value)

    @abstractmethod
    def _function(self, name: str) -> Any:
        """The binding's function for a HIP name without its prefix."""

    @abstractmethod
    def _describe(self, status: int) -> str: ...

    @abstractmethod
    def _select(self) -> contextlib.AbstractContextManager[None]: ...

    @abstractmethod
    def current_ordinal(self) -> int:
        """The device that this thread has selected."""

    @abstractmethod
    def owner_of(self, pointer: int) -> int | None:
        """The ordinal of the device whose memory this is, if any."""

    @abstractmethod
    def compile(self, source: str, headers: dict[str, str], options: list[str]) -> bytes: ...

    @abstractmethod
    def launcher(self, kernel: Kernel) -> Launch:
        """It has its own buffer for the arguments, so one thread at a time may use it."""

    def allow_shared(self, function: int, nbytes: int) -> None:
        """Let a kernel be launched with this much BLOCK_SHARED."""

    def clear_error(self) -> None:
        """Clear this thread's last HIP error, or a framework would take it for its own.

        From ROCm 7 on it outlives later calls that succeed. Call this in the same thread after any MIOpen call that
        may have met a HIP error, whatever its status. It does not wait, and is allowed during stream capture.
        """

    def holds(self, first: int, last: int) -> bool:
        """Whether the bytes at both these addresses are this device's memory."""
        return 0 < first <= last < 2**64 and self.owner_of(first) == self.owner_of(last) == self.ordinal

    def is_current(self) -> bool:
        """True only if a launch from this thread is known to need no `current()`."""
        return False

    def alive(self) -> bool:
        """False where a finalizer must leave the driver alone."""
        return self._process == os.getpid() and not sys.is_finalizing()

    def current(self) -> contextlib.AbstractContextManager[None]:
        """Select this device for a block, then put back the one before."""
        if self.guarded and self._process != os.getpid():
            raise forked()
        return self._select()

    def failure(self, what: str, status: int) -> DeviceError:
        self.clear_error()
        kind = OutOfMemoryError if status == OUT_OF_MEMORY else DeviceError
        return kind(f"{what} failed on {self}: {self._describe(status)}")

    def call(self, name: str, *arguments: object) -> Any:
        with self.current():
            status, *results = self._function(name)(*arguments)
        if status:
            raise self.failure(name, int(status))
        return results[0] if len(results) == 1 else results

    def synchronize(self) -> None:
        self.call("DeviceSynchronize")

    def free_bytes(self) -> int:
        return int(self.call("MemGetInfo")[0])

    def zero(self, pointer: int, nbytes: int, stream: int) -> None:
        if nbytes:
            self.call("MemsetD8Async", pointer, 0, nbytes, stream)

    def transfer(self, direction: str, target: int, source: int, nbytes: int, stream: int) -> None:
        """Copy "HtoD" or "DtoH", and wait for it."""
        if nbytes:
            self.call(f"Memcpy{direction}Async", target, source, nbytes, stream)
            self.call("StreamSynchronize", stream)

    def capturing(self, stream: int) -> bool:
        """Whether a graph is being captured from this stream."""
        if not stream:
            return False
        answer = ffi.new(_INT_POINTER)
        if stream == PER_THREAD_STREAM:  # any other knows its device
            with self.current():
                status = self.get_capture_state(stream, answer)
        else:
            status = self.get_capture_state(stream, answer)
        if status:
            raise self.failure("StreamIsCapturing", status)
        return bool(answer[0])

    def null_stream_is_barred(self) -> bool:
        """Whether work on the null stream would spoil a capture, as it does that of a blocking stream."""
        with self.current():
            status = self.get_capture_state(0, ffi.new(_INT_POINTER))
        if status:
            self.clear_error()
        return bool(status == IMPLICIT_CAPTURE)

    def capture_info(self, stream: int) -> tuple[int, int]:
        """The number of the stream's capture, and the handle of its graph."""
        state, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
        results = map(ctypes.byref, (state, number, graph))
        self._call_c("StreamGetCaptureInfo_v2", ctypes.c_void_p(stream), *results, None, None)
        if not graph.value:
            raise DeviceError("an earlier call has spoiled this stream's capture", "End the capture, and start again.")
        return number.value, graph.value

    def call_when_destroyed(self, graph: int, function: Any, argument: int) -> None:
        """Have a C function called once the graph and its executables are destroyed, and their launches have ended."""
        watcher = ctypes.c_void_p()
        self._call_c("UserObjectCreate", ctypes.byref(watcher), ctypes.c_void_p(argument), function, 1, NO_SYNC)
        self._call_c("GraphRetainUserObject", ctypes.c_void_p(graph), watcher, 1, MOVE_REFERENCE)

    def _call_c(self, name: str, *arguments: object) -> None:
        with self.current():
            status = self._library[self._prefix + name](*arguments)
        if status:
            raise self.failure(name, status)

    @contextlib.contextmanager
    def outside_capture(self) -> Iterator[None]:
        """Let this thread allocate, which would otherwise spoil a graph that is being captured."""
        mode = ffi.new(_INT_POINTER, RELAXED_CAPTURE)
        self._exchange_capture_mode(mode)
        try:
            yield
        finally:
            self._exchange_capture_mode(mode)

    def order(self, stream: int, after: int) -> None:
        """Make later work on `stream` wait for what is now queued on `after`."""
        if stream != after and not self.capturing(stream):
            Event(self, after).block(stream)


class Event:
    """The present end of a stream's queue."""

    _handle = 0

    def __init__(self, device: GPU, stream: int, timed: bool = False) -> None:
        self._device, self._idle = device, device._idle_events[timed]
        try:
            self._handle = self._idle.pop()
        except IndexError:
            self._handle = int(device.call("EventCreateWithFlags", 0 if timed else EVENT_WITHOUT_TIMING))
        with device.current():
            if status := device._record(self._handle, stream):
                raise device.failure("EventRecord", status)

    def block(self, stream: int) -> None:
        """Make later work on `stream` wait for this."""
        with self._device.current():
            if status := self._device._wait(stream, self._handle, 0):
                raise self._device.failure("StreamWaitEvent", status)

    def done(self) -> bool:
        mode = ffi.new(_INT_POINTER, RELAXED_CAPTURE)  # as `outside_capture`, which would double the cost
        self._device._exchange_capture_mode(mode)
        status = self._device._query(self._handle)
        self._device._exchange_capture_mode(mode)
        if status:
            self._device.clear_error()
        return bool(status != NOT_READY)

    def milliseconds_since(self, start: "Event") -> float:
        device, answer = self._device, ffi.new("float *")
        with device.current():
            if status := device._await(self._handle) or device._elapsed(answer, start._handle, self._handle):
                raise device.failure("timing an event", status)
        return float(answer[0])

    def __del__(self) -> None:
        if not self._handle:
            return
        if len(self._idle) < MAX_IDLE_EVENTS:
            self._idle.append(self._handle)  # a wait that is already queued keeps the old recording
        elif self._device.alive():
            with contextlib.suppress(DeviceError):  # after a fault, every call fails
                self._device.call("EventDestroy", self._handle)


def run_compiler(
    rtc: Any, prefix: str, product: str, source: str, headers: dict[str, str], options: list[str]
) -> bytes:
    """Compile with hipRTC or NVRTC, whose calls differ only in their names."""

    def call(name: str, *arguments: object) -> Any:
        status, *results = getattr(rtc, prefix + name)(*arguments)
        if status:
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace") if name == "CompileProgram" else ""
            kind = OutOfMemoryError if status.name.endswith("OUT_OF_MEMORY") else CompileError
            raise kind(f"{prefix}{name} failed with {status.name}\n{log}".strip())
        return results[0] if results else None

    def fetch(what: str) -> bytes:
        buffer = bytearray(call(f"Get{what}Size", program))
        if buffer:
            call(f"Get{what}", program, buffer)
        return bytes(buffer)

    texts, names = [text.encode() for text in headers.values()], [name.encode() for name in headers]
    program = call("CreateProgram", source.encode(), b"kernel", len(names), texts, names)
    try:
        call("CompileProgram", program, len(options), [option.encode() for option in options])
        return fetch(product)
    finally:
        call("DestroyProgram", program.createRef() if hasattr(program, "createRef") else program)
