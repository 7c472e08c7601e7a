"""Devices, streams, memory, handles and kernels. Nothing is loaded until a device is asked for."""

import functools
import numbers
import sys
import threading
from typing import Any, NamedTuple

from ..errors import DeviceError, DTypeError, LibraryNotFoundError
from ..raw.binding import could_be_object, object_address
from ..raw.loader import mapped
from . import amd, nvidia
from .device import CPU, GPU, LEGACY_STREAM, PER_THREAD_STREAM, CompileError, Device

__all__ = ["CPU", "GPU", "LEGACY_STREAM", "CompileError", "Device", "as_device", "as_stream", "gpu", "survey"]


class Survey(NamedTuple):
    gpus: list[GPU]
    absent: dict[str, str]  # why each vendor that was tried gave no device


_surveying = threading.Lock()


@functools.lru_cache(maxsize=1)
def _has_hip_runtime(module_count: int) -> bool:
    """The process's memory map is slow to read, so it is read again only after an import."""
    return bool(mapped("amdhip64"))


@functools.cache
def _take_survey(attempt: int) -> Survey:
    absent: dict[str, str] = {}
    faults = []
    for name, vendor in (("AMD", amd), ("NVIDIA", nvidia)):
        try:
            if gpus := vendor.devices():
                return Survey(gpus, absent)
            absent[name] = "the runtime is loaded, but sees no device"
        except LibraryNotFoundError as error:
            absent[name] = str(error)
        except DeviceError as error:
            absent[name] = str(error)
            faults.append(error)
    if faults:  # there may well be a GPU, so running on the CPU would hide the fault
        raise faults[0]
    return Survey([], absent)


def survey() -> Survey:
    """The GPUs of the first vendor that has any. If none has, it looks again once a framework has loaded HIP."""
    with _surveying:
        first = _take_survey(attempt=1)
        return _take_survey(attempt=2) if not first.gpus and _has_hip_runtime(len(sys.modules)) else first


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
    kind, _, ordinal = (f"gpu:{device}" if isinstance(device, numbers.Integral) else str(device).lower()).partition(":")
    if kind == "cpu":
        return CPU
    if kind not in ("gpu", "rocm", "hip", "cuda") or not (ordinal or "0").isdecimal():
        raise DeviceError(f"{device!r} is not a device", 'Pass a GPU\'s ordinal, or "cpu".')
    return gpu(int(ordinal) if ordinal else as_device().ordinal)  # PyTorch says "cuda" on ROCm too


def as_stream(stream: Any) -> int:
    """The native handle of a framework's stream object, or of a pointer."""
    if type(stream) is not int:
        try:
            native = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream
            native = getattr(native, "stream_base", native)  # Paddle
            native = getattr(native, "cuda_stream", native)  # PyTorch
            stream = object_address(native if hasattr(native, "shape") else getattr(native, "ptr", native))  # CuPy
        except TypeError:
            raise DTypeError(f"{stream!r} is not a stream", "Pass a framework's, or its native handle.") from None
    return _checked_stream(stream)


@functools.lru_cache(maxsize=1024)
def _checked_stream(handle: int) -> int:
    """Drivers follow a stream's handle without checking it."""
    if not (0 <= handle <= PER_THREAD_STREAM or could_be_object(handle)):
        raise DeviceError(f"{handle:#x} is not the address of a stream", "Pass the stream's native handle.")
    return 0 if handle == LEGACY_STREAM else handle
