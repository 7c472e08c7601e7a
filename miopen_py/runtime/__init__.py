"""Devices, streams, memory, handles and kernels. Nothing is loaded until a device is asked for."""

import functools
import threading
from typing import Any, NamedTuple

from ..errors import DeviceError, DTypeError, LibraryNotFoundError
from ..raw.binding import address
from . import amd, nvidia
from .device import CPU, GPU, Device

__all__ = ["CPU", "GPU", "LEGACY_STREAM", "Device", "as_device", "as_stream", "gpu", "survey"]

LEGACY_STREAM = 1  # both vendors' other name for the null stream


class Survey(NamedTuple):
    gpus: list[GPU]
    absent: dict[str, str]  # why each vendor that was tried gave no device


_lock = threading.Lock()


@functools.cache
def _survey() -> Survey:
    absent: dict[str, str] = {}
    for name, vendor in (("AMD", amd), ("NVIDIA", nvidia)):
        try:
            if gpus := vendor.devices():
                return Survey(gpus, absent)
            absent[name] = "the runtime is loaded, but sees no device"
        except LibraryNotFoundError as error:
            absent[name] = str(error)
    return Survey([], absent)


def survey() -> Survey:
    """The GPUs of the first vendor that has any."""
    with _lock:
        return _survey()


def gpu(ordinal: int, kind: str | None = None) -> GPU:
    gpus = [device for device in survey().gpus if kind in (None, device.kind)]
    if not 0 <= ordinal < len(gpus):
        found = ", ".join(map(str, survey().gpus)) or "no GPU"
        raise DeviceError(f"there is no {kind or 'GPU'}:{ordinal}; found {found}", "`miopen-py doctor` shows why.")
    return gpus[ordinal]


def as_device(device: object = None) -> Device:
    """The device for an ordinal, "cpu" or a name such as "rocm:1". None is the thread's current GPU, else the CPU."""
    if isinstance(device, Device):
        return device
    if device is None:
        gpus = survey().gpus
        return gpus[gpus[0].current_ordinal() if len(gpus) > 1 else 0] if gpus else CPU
    kind, _, ordinal = (f"gpu:{device}" if isinstance(device, int) else str(device).lower()).partition(":")
    if kind == "cpu":
        return CPU
    if kind not in ("gpu", "rocm", "hip", "cuda") or not (ordinal or "0").isdecimal():
        raise DeviceError(f"{device!r} is not a device", 'Pass a GPU\'s ordinal, or "cpu".')
    return gpu(int(ordinal or 0))  # PyTorch says "cuda" on ROCm too


def as_stream(stream: Any) -> int:
    """The native handle of a framework's stream object, or of a pointer."""
    if type(stream) is not int:
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        stream = getattr(stream, "stream_base", stream)  # Paddle
        stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))  # PyTorch, CuPy
    try:
        handle = address(stream)
    except TypeError:
        raise DTypeError(f"{stream!r} is not a stream", "Pass a framework's stream, or its native handle.") from None
    if 2 < handle < 4096:
        raise DeviceError(f"{handle} is not a stream: it is no address", "Pass the stream's native handle.")
    return 0 if handle == LEGACY_STREAM else handle
