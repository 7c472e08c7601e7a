"""MIOpen handles.

The ops of all threads share one handle for each GPU, under a lock. A handle owns the kernels that ran on it, and its
caches only grow. So they take a new one now and then, and the old one is destroyed when no plan or graph uses it.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import raw
from ..descriptors.base import borrow
from ..errors import DeviceError
from ..raw import binding, ffi
from . import GPU, as_device, as_stream, lifetimes

MAX_PROBLEMS = 4096  # that the ops plan on one handle
UNKNOWN_STREAM, CHANGING_STREAM = -1, -2


class Handle:
    """A `miopenHandle_t`, bound to one AMD GPU. It has no locks, so one thread at a time may use it.

    Args:
        device: The GPU's ordinal. The default is the thread's current GPU.
        stream: The stream that MIOpen queues work on: a framework's, or a native handle.

    Raises:
        DeviceError: There is no such AMD GPU.
    """

    device: GPU
    native: Any
    _known_stream = UNKNOWN_STREAM  # it is known only for a handle that the ops alone hold
    _problems = 0
    _lender: object = None

    def __init__(self, device: object = None, stream: object = None) -> None:
        self.device = _amd(device)
        slot = ffi.new("miopenHandle_t *")
        try:
            with self.device.current():
                raw.miopenCreate(slot)
        finally:
            self.device.clear_error()  # MIOpen and rocBLAS go on after some of HIP's errors
        self.native = ffi.gc(slot[0], functools.partial(_destroy, self.device))
        if stream is not None:
            self.stream = stream

    @classmethod
    def current(cls, device: object = None) -> "Handle":
        """This thread's handle for `device`, for calls to `mi.raw`. It starts on the null stream."""
        gpu = _amd(device)
        if gpu not in _thread.for_callers:
            _thread.for_callers[gpu] = Handle(gpu, stream=0)
        return _thread.for_callers[gpu]

    @classmethod
    def from_native(cls, pointer: object, device: object = None) -> "Handle":
        """Wrap a handle that was made on `device`. It stays the caller's."""
        handle = cls.__new__(cls)
        handle.device, handle.native = _amd(device), borrow("miopenHandle_t", pointer)
        handle._lender = pointer  # which may be what keeps it alive
        return handle

    @property
    def stream(self) -> int:
        """The native handle of the stream that MIOpen queues work on."""
        slot = ffi.new("miopenAcceleratorQueue_t *")
        _call(self.device, "miopenGetStream", self.native, slot)
        return int(ffi.cast("uintptr_t", slot[0]))

    @stream.setter
    def stream(self, stream: object) -> None:
        native_stream = as_stream(stream)
        self.device.capturing(native_stream)  # HIP may know that this is no stream, and MIOpen would not ask
        with self.device.current():
            _call(self.device, "miopenSetStream", self.native, ffi.cast("miopenAcceleratorQueue_t", native_stream))
        self.device.clear_error()  # rocBLAS asks HIP about the stream that it leaves, which may have been destroyed

    def __repr__(self) -> str:
        return f"<Handle {binding.address(self.native):#x} on {self.device}>"


class _Thread(threading.local):
    def __init__(self) -> None:
        self.for_callers: dict[GPU, Handle] = {}


_thread = _Thread()
_for_ops: dict[GPU, Handle] = {}
_locks: dict[GPU, "threading.RLock"] = {}


def _amd(device: object) -> GPU:
    found = as_device(device)
    if not isinstance(found, GPU) or found.kind != "rocm":
        raise DeviceError(f"a MIOpen handle needs an AMD GPU, not {found}", "`miopen-py doctor` shows what was found.")
    return found


def _call(device: GPU, name: str, *arguments: object) -> None:
    if status := binding.symbol(name)(*arguments):
        device.clear_error()
        raise binding.failure(name, status)


def _destroy(device: GPU, native: Any) -> None:
    if device.alive():  # at exit, HIP may be gone
        with contextlib.suppress(DeviceError), device.current(), device.outside_capture():
            device.synchronize()  # destroying it unloads kernels that may still be running
            # rocBLAS frees its workspace on the handle's stream, and aborts if that has been destroyed.
            _call(device, "miopenSetStream", native, ffi.NULL)
            _call(device, "miopenDestroy", native)
            device.clear_error()


def lock_of(device: GPU) -> "threading.RLock":
    """Hold it to plan on this GPU, or to use the ops' handles for it. They have no locks of their own."""
    return _locks.setdefault(device, threading.RLock())


def for_new_problem(device: GPU) -> Handle:
    """The handle on which the ops plan one more problem. Hold the device's lock."""
    lifetimes.unused_handles.clear()
    handle = _for_ops.get(device)
    if handle is None or handle._problems >= MAX_PROBLEMS:
        handle = Handle(device, stream=0)
        handle._known_stream = 0
        _for_ops[device] = handle
    handle._problems += 1
    return handle


def forget() -> None:
    """Let the ops start on new handles."""
    _for_ops.clear()


def is_on(handle: Handle, stream: int) -> bool:
    """Whether the handle is known to be on `stream`. Ask before each launch on any but the null stream."""
    if graph := lifetimes.graph_on(handle.device, stream):
        graph.handles.add(handle)
    return stream == handle._known_stream


@contextlib.contextmanager
def on_stream(handle: Handle, stream: int) -> Iterator[None]:
    """Point the handle at `stream`. One that others hold too gets its own stream back afterwards."""
    shared = handle._known_stream == UNKNOWN_STREAM
    before = handle.stream if shared else handle._known_stream
    if not shared:
        handle._known_stream = CHANGING_STREAM  # in case of Ctrl-C
    if before != stream:
        handle.stream = stream
    if not shared:
        handle._known_stream = stream
    try:
        yield
    finally:
        if shared and before != stream:
            handle.stream = before


def c_call(handle: Handle, name: str) -> Callable[..., None]:
    """`call(stream, *arguments)` for the MIOpen function `name(handle, *arguments)`, with no conversions."""
    function, native = binding.symbol(name), handle.native

    def call(stream: int, *arguments: object) -> None:
        if (stream or handle._known_stream) and not is_on(handle, stream):
            with on_stream(handle, stream):
                status = function(native, *arguments)
        else:
            status = function(native, *arguments)
        if status:
            handle.device.clear_error()
            raise binding.failure(name, status)

    return call
