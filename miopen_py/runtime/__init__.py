"""Devices, streams, memory, handles and kernels. Nothing is loaded until a device is asked for."""

import functools
import numbers
import sys
import threading
from typing import Any, NamedTuple

from ..errors import DeviceError, DTypeError, LibraryNotFoundError
from ..raw.binding import object_address
from ..raw.process import could_be_object, mapped
from . import amd, nvidia
from .device import CPU, GPU, LEGACY_STREAM, PER_THREAD_STREAM, Device

__all__ = ["CPU", "GPU", "LEGACY_STREAM", "Device", "as_device", "as_stream", "gpu", "survey"]


class Survey(NamedTuple):
    gpus: list[GPU]
    absent: dict[str, str]  # why each vendor that was tried gave no device


class _LastSurvey:
    """A survey is kept, unless it found no HIP runtime and a later import, such as a framework's, has loaded one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._survey: Survey | None = None
        self._awaits_runtime = False
        self._module_count = 0

    def get(self) -> Survey:
        with self._lock:
            if self._awaits_runtime and self._runtime_has_arrived():
                self._survey = None
            if self._survey is None:
                self._survey = _take_survey()
                self._awaits_runtime = not self._survey.gpus and not mapped("amdhip64")
            return self._survey

    def _runtime_has_arrived(self) -> bool:
        if len(sys.modules) == self._module_count:  # far cheaper than reading the process's memory map
            return False
        self._module_count = len(sys.modules)
        return bool(mapped("amdhip64"))


_last_survey = _LastSurvey()


def _take_survey() -> Survey:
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
    """The GPUs of the first vendor that has any."""
    return _last_survey.get()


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
