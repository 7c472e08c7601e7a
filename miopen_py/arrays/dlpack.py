"""DLPack, in and out."""

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

import numpy as np

from ..descriptors import TensorDescriptor
from ..errors import DeviceError, DTypeError
from ..layouts import MAX_AXES, integers
from ..runtime import CPU, LEGACY_STREAM, Device, gpu
from .view import View

DEVICE_TYPES = {"cpu": 1, "cuda": 2, "rocm": 10}
KINDS = {1: "cpu", 3: "cpu", 11: "cpu", 2: "cuda", 13: "cuda", 10: "rocm"}  # pinned memory is the host's
READ_ONLY, COPIED = 1, 2
NO_SYNCHRONIZATION = -1


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Managed(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", c_void_p))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


# A capsule's name, the name that marks it as taken (which must outlive it), and what it holds.
CAPSULES = ((b"dltensor_versioned", b"used_dltensor_versioned", Versioned), (b"dltensor", b"used_dltensor", Managed))

_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_set_name = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class Loan:
    """A tensor that its producer gets back when the last view of it is gone."""

    def __init__(self, managed: Any, producer: object) -> None:
        self._managed, self._producer = managed, producer  # the deleter may live in the producer

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self._managed.deleter and not is_finalizing():
            _Deleter(self._managed.deleter)(ctypes.addressof(self._managed))


def _open(capsule: object) -> tuple[Any, bytes]:
    for name, used, layout in CAPSULES:
        if _is_valid(capsule, name):
            return layout.from_address(_get_pointer(capsule, name)), used
    raise DTypeError(f"__dlpack__ returned {capsule!r}, which is not an unused DLPack capsule")


def device_of(device_type: int, ordinal: int | None) -> Device:
    kind = KINDS.get(int(device_type))
    if kind is None:
        raise DeviceError(f"DLPack device type {int(device_type)} is not the CPU, a ROCm GPU or a CUDA GPU")
    return CPU if kind == "cpu" else gpu(ordinal or 0, kind)


def requested_device(dl_device: tuple[int, int]) -> Device:
    """The device that a consumer asks for an array on."""
    numbers = integers("dl_device", dl_device)
    if len(numbers) != 2 or numbers[0] not in DEVICE_TYPES.values():
        raise BufferError(f"an array cannot be exported to the DLPack device {numbers}")
    try:
        return device_of(*numbers)
    except DeviceError as error:
        raise BufferError(error.rule) from None


def stream_number(device: Device, stream: int) -> int | None:
    """The null stream is 0 on ROCm, which refuses 1 and 2, and is 1 on CUDA, which refuses 0."""
    if device is CPU:
        return None
    if device.kind == "cuda":
        return stream or LEGACY_STREAM
    return stream if stream > 2 else 0


def consume(producer: Any, stream: int) -> View:
    """Import an array, whose producer makes `stream` wait for it."""
    device = device_of(*producer.__dlpack_device__())
    number = stream_number(device, stream)
    try:
        capsule = producer.__dlpack__(stream=number, max_version=(1, 1))
    except TypeError:  # it predates DLPack 1.0
        capsule = producer.__dlpack__() if number is None else producer.__dlpack__(stream=number)
    managed, used = _open(capsule)
    if getattr(managed, "major", 1) != 1:
        raise DTypeError(f"this array speaks DLPack {managed.major}, and only version 1 is known")
    tensor = managed.tensor
    if not 0 <= tensor.ndim <= MAX_AXES or (tensor.ndim and not tensor.shape):
        raise DTypeError(f"this DLPack tensor has no shape, or an impossible rank ({tensor.ndim})")
    if (inside := device_of(tensor.device_type, tensor.device_id)) is not device:
        raise DeviceError(f"this array says that it is on {device}, but its DLPack tensor is on {inside}")
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    descriptor = TensorDescriptor(tensor.shape[: tensor.ndim], (tensor.code, tensor.bits, tensor.lanes), strides)
    if descriptor.size and not tensor.data:
        raise DTypeError("this DLPack tensor has elements but no data")
    _set_name(capsule, used)
    readonly = bool(getattr(managed, "flags", 0) & (READ_ONLY | COPIED))  # writing to a copy would be lost
    return View(descriptor, device, (tensor.data or 0) + tensor.byte_offset, readonly, Loan(managed, producer))


def export(view: View, max_version: tuple[int, int] | None, copied: bool = False) -> object:
    """A capsule that NumPy makes, with the device and dtype corrected.

    NumPy's deleter is C that takes the GIL and knows when Python has ended; a Python callback would crash at exit.
    """
    stand_in = view.as_numpy(np.dtype(f"u{view.descriptor.dtype.itemsize}"))
    try:
        capsule = stand_in.__dlpack__(max_version=max_version)
    except TypeError:  # NumPy before 2.1
        capsule = stand_in.__dlpack__()
    managed = _open(capsule)[0]
    if copied and isinstance(managed, Versioned):
        managed.flags |= COPIED
    tensor = managed.tensor
    tensor.code = view.descriptor.dtype.dlpack[0]
    tensor.device_type, tensor.device_id = DEVICE_TYPES[view.device.kind], view.device.ordinal
    if view.descriptor.size == 0:
        tensor.data = None
    return capsule
