"""The virtual GPU's switches and counters, and plain helpers for streams and graphs.

It can be imported anywhere, but its functions work only in a process started through `vgpu`.
"""

import contextlib
import ctypes
import dataclasses
import functools
from collections.abc import Iterator

MAX_DEVICES = 8


class HipError(RuntimeError):
    """A failed HIP call. The message names the call and the status."""


@dataclasses.dataclass
class Counters:
    """Totals over all devices and threads. The order is that of `struct counters` in runtime.h."""

    live_allocations: int = 0
    live_bytes: int = 0
    allocations: int = 0
    launches: int = 0  # kernels and rocBLAS calls, captured ones included; replays are not counted
    synchronizations: int = 0  # calls that block the host: the three Synchronize calls, hipMemcpy and hipFree
    compilations: int = 0
    held: int = 0  # pieces of work that have yet to run
    violations: int = 0  # misuses reported on stderr


class _Settings(ctypes.Structure):
    _fields_ = (
        ("defer", ctypes.c_int64),
        ("skip_kernels", ctypes.c_int64),
        ("devices", ctypes.c_int64),
        ("capacity", ctypes.c_int64),
        ("failing_allocations", ctypes.c_int64),
        ("failing_compilations", ctypes.c_int64),
        ("failing_launches", ctypes.c_int64),
        ("wall_clock", ctypes.c_int64),
        ("our_nanoseconds", ctypes.c_int64),
        ("miopen_nanoseconds", ctypes.c_int64),
        ("blas_nanoseconds", ctypes.c_int64),
    )


@functools.cache
def _runtime() -> ctypes.CDLL:
    runtime = ctypes.CDLL(None)
    if not hasattr(runtime, "vgpu_settings"):
        raise RuntimeError("this process is not on the virtual GPU: start it with `vgpu python ...`")
    runtime.hipGetErrorName.restype = ctypes.c_char_p
    return runtime


def _call(name: str, *arguments: object) -> None:
    words = [ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments]
    if status := getattr(_runtime(), name)(*words):
        raise HipError(f"{name}: {_runtime().hipGetErrorName(status).decode()}")


def last_error() -> str:
    """The name of this thread's last HIP error, which stays set."""
    return _runtime().hipGetErrorName(_runtime().hipPeekAtLastError()).decode()


def counters() -> Counters:
    """The counters now."""
    values = ctypes.c_int64 * len(dataclasses.fields(Counters))
    return Counters(*values.in_dll(_runtime(), "vgpu_counters"))


@contextlib.contextmanager
def counting() -> Iterator[Counters]:
    """Gives counters that, once the block has ended, hold the change over it."""
    before, change = counters(), Counters()
    try:
        yield change
    finally:
        for name, value in vars(counters()).items():
            setattr(change, name, value - getattr(before, name))


@contextlib.contextmanager
def _changed(**values: int) -> Iterator[None]:
    settings = _Settings.in_dll(_runtime(), "vgpu_settings")
    before = {name: getattr(settings, name) for name in values}
    for name, value in values.items():
        setattr(settings, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(settings, name, value)


@contextlib.contextmanager
def deferred(on: bool = True) -> Iterator[None]:
    """Holds each stream's work until something waits for it. What is still held runs when the block ends."""
    try:
        with _changed(defer=on):
            yield
    finally:
        _runtime().vgpu_run_held_work()


def skipping_kernels() -> contextlib.AbstractContextManager[None]:
    """Launches, rocBLAS calls and memsets are checked but do nothing, and new memory is not filled."""
    return _changed(skip_kernels=True)


def devices(count: int) -> contextlib.AbstractContextManager[None]:
    """Shows this many devices."""
    if not 0 <= count <= MAX_DEVICES:
        raise ValueError(f"there can be 0 to {MAX_DEVICES} devices, not {count}")
    return _changed(devices=count)


def capacity(size: int) -> contextlib.AbstractContextManager[None]:
    """Gives each device this many bytes, of which live allocations already take their share."""
    return _changed(capacity=size)


def failing(
    *, allocations: int = 0, compilations: int = 0, launches: int = 0
) -> contextlib.AbstractContextManager[None]:
    """Fails the next so many calls of each kind within the block."""
    return _changed(failing_allocations=allocations, failing_compilations=compilations, failing_launches=launches)


def clock(*, ours: float, miopen: float, blas: float | None = None) -> contextlib.AbstractContextManager[None]:
    """Sets the milliseconds that events see for each launch: of ours, of MIOpen's, and of rocBLAS's if that differs."""
    costs = {"our": ours, "miopen": miopen, "blas": miopen if blas is None else blas}
    return _changed(wall_clock=False, **{f"{name}_nanoseconds": round(ms * 1e6) for name, ms in costs.items()})


@contextlib.contextmanager
def on_device(device: int) -> Iterator[None]:
    """Makes a device this thread's current one."""
    before = ctypes.c_int()
    _call("hipGetDevice", ctypes.byref(before))
    _call("hipSetDevice", device)
    try:
        yield
    finally:
        _call("hipSetDevice", before.value)


@contextlib.contextmanager
def stream(*, non_blocking: bool = True) -> Iterator[int]:
    """A new hipStream_t on the current device, destroyed when the block ends."""
    handle = ctypes.c_void_p()
    _call("hipStreamCreateWithFlags", ctypes.byref(handle), int(non_blocking))
    try:
        yield handle.value
    finally:
        _call("hipStreamDestroy", handle)


def synchronize(stream: int | None = None) -> None:
    """Waits for one stream (0 is the null stream), or else for the current device."""
    if stream is None:
        _call("hipDeviceSynchronize")
    else:
        _call("hipStreamSynchronize", stream)


class Graph:
    """Work that was captured from a stream."""

    def __init__(self, stream: int) -> None:
        self._stream = stream
        self._executable = ctypes.c_void_p()

    def launch(self, stream: int | None = None) -> None:
        """Submits the work again, by default to the stream that it came from. Does not wait."""
        _call("hipGraphLaunch", self._executable, self._stream if stream is None else stream)

    def __del__(self) -> None:
        if self._executable:
            _call("hipGraphExecDestroy", self._executable)


@contextlib.contextmanager
def capture(stream: int) -> Iterator[Graph]:
    """Records the block's work on a stream, in HIP's global mode. Raises HipError if the block broke the capture."""
    graph, recorded = Graph(stream), ctypes.c_void_p()
    _call("hipStreamBeginCapture", stream, 0)
    try:
        yield graph
    except BaseException:
        with contextlib.suppress(HipError):  # the block's own exception says more
            _call("hipStreamEndCapture", stream, ctypes.byref(recorded))
        raise
    else:
        _call("hipStreamEndCapture", stream, ctypes.byref(recorded))
        _call("hipGraphInstantiate", ctypes.byref(graph._executable), recorded, None, None, 0)
    finally:
        if recorded:
            _call("hipGraphDestroy", recorded)
