"""MIOpen handles."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from .. import raw
from ..descriptors.base import borrow
from ..errors import DeviceError
from ..raw import binding, ffi
from . import GPU, as_device, as_stream

_threads = threading.local()


class Handle:
    """A `miopenHandle_t`, bound to one AMD GPU. It has no locks, so one thread at a time may use it."""

    device: GPU
    native: Any
    _private = False  # whether only the ops hold it, and so know its stream without asking
    _stream = -1
    _lender: object = None

    def __init__(self, device: object = None, stream: object = None) -> None:
        self.device = _amd(device)
        slot = ffi.new("miopenHandle_t *")
        with self.device.current():
            raw.miopenCreate(slot)
        self.native = ffi.gc(slot[0], functools.partial(_destroy, self.device))
        if stream is not None:
            self.stream = stream

    @classmethod
    def current(cls, device: object = None) -> "Handle":
        """The handle that the ops use in this thread for `device`."""
        handle = thread_handle(_amd(device))
        if handle._private:
            handle.stream = 0  # the ops leave it on their last stream, which may have been destroyed since
            handle._private, handle._stream = False, -1
        return handle

    @classmethod
    def from_native(cls, pointer: object, device: object = None) -> "Handle":
        """Wrap a handle that was made on `device`. It stays the caller's."""
        handle = cls.__new__(cls)
        handle.device, handle.native = _amd(device), borrow("miopenHandle_t", pointer)
        handle._lender = pointer  # which may be what keeps it alive
        return handle

    @property
    def stream(self) -> int:
        slot = ffi.new("miopenAcceleratorQueue_t *")
        raw.miopenGetStream(self.native, slot)
        return binding.address(slot[0])

    @stream.setter
    def stream(self, stream: object) -> None:
        queue = as_stream(stream)
        self.device.capturing(queue)  # HIP may know that this is no stream, and MIOpen would not ask
        with self.device.current():
            raw.miopenSetStream(self.native, queue)

    def __repr__(self) -> str:
        return f"<Handle {binding.address(self.native):#x} on {self.device}>"


def _amd(device: object) -> GPU:
    found = as_device(device)
    if not isinstance(found, GPU) or found.kind != "rocm":
        raise DeviceError(f"a MIOpen handle needs an AMD GPU, not {found}", "`miopen-py doctor` shows what was found.")
    return found


def _destroy(device: GPU, native: Any) -> None:
    if device.alive():  # at exit, HIP may be gone
        with contextlib.suppress(DeviceError), device.current():
            device.synchronize()  # destroying it unloads kernels that may still be running
            raw.miopenDestroy(native)


def thread_handle(device: GPU) -> Handle:
    handles: dict[GPU, Handle] = vars(_threads).setdefault("handles", {})
    if device not in handles:
        handles[device] = Handle(device)
        handles[device]._private = True
    return handles[device]


def drop_thread_handles() -> None:
    """A handle's caches only grow, so the way to bound them is a new handle."""
    vars(_threads)["handles"] = {d: h for d, h in vars(_threads).get("handles", {}).items() if not h._private}


@contextlib.contextmanager
def on_stream(handle: Handle, stream: int) -> Iterator[None]:
    """Point the handle at `stream`. One that others hold too gets its own stream back afterwards."""
    before = handle.stream
    if before != stream:
        handle.stream = stream
    if handle._private:
        handle._stream = stream
    try:
        yield
    finally:
        if before != stream and not handle._private:
            handle.stream = before


def c_call(handle: Handle, name: str) -> Callable[..., None]:
    """`call(stream, *arguments)` for the MIOpen function `name(handle, *arguments)`, with no conversions."""
    function, native = binding.symbol(name), handle.native

    def call(stream: int, *arguments: object) -> None:
        if stream == handle._stream:
            status = function(native, *arguments)
        else:
            with on_stream(handle, stream):
                status = function(native, *arguments)
        if status:
            raise binding.failure(name, status)

    return call
