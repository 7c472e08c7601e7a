"""Turns one Python value into a C pointer.

This package lies below the descriptors and the arrays, so it knows them by their attributes: an object has `.native`,
and a DeviceArray has `.ptr` and `.descriptor`.
"""

import ctypes
from typing import Any

import numpy as np

from .. import layouts
from ..errors import DTypeError, ShapeError
from . import binding
from ._ffi import ffi

CData = ffi.CData
VOID_POINTER = ffi.typeof("void *")
TENSOR = ffi.typeof("miopenTensorDescriptor_t")
LOWEST_ADDRESS = 65536  # Linux maps nothing below it

_STREAM = ffi.typeof("hipStream_t")  # 1 and 2 name streams too
_GRAPH_DESCRIPTOR = ffi.typeof("miopenBackendDescriptor_t")  # miopenBackendInitialize makes one in the caller's array
_CTYPES_NUMBERS = (ctypes.c_int16, ctypes.c_int32, ctypes.c_int64, ctypes.c_uint64, ctypes.c_float, ctypes.c_double)
_ELEMENT_DTYPES = {"float": "float32", "double": "float64", "_Bool": "bool"}


def is_device_array(value: Any) -> bool:
    return hasattr(value, "ptr") and hasattr(value, "descriptor")


def to_pointer(ctype: Any, value: Any) -> Any:
    """Any array, object or address as something that cffi takes for the pointer type `ctype`."""
    if isinstance(value, CData):
        given = ffi.typeof(value)
        of_another_ffi = given is not ctype and given.cname == ctype.cname
        return ffi.cast(ctype, value) if of_another_ffi else value
    if hasattr(value, "native"):
        return value.native
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.ndarray):
        return ffi.cast(ctype, value.ctypes.data)
    if hasattr(value, "__dlpack__") and not hasattr(value, "ptr"):
        raise DTypeError(f"expected a pointer, not {type(value).__name__}", "Wrap a framework's array with mi.asarray.")
    return ffi.cast(ctype, binding.address(getattr(value, "ptr", value)))


def to_object(ctype: Any, value: Any) -> Any:
    """A handle, descriptor or stream. cffi itself refuses an object of another type."""
    if isinstance(value, CData):
        return to_pointer(ctype, value)
    if (native := getattr(value, "native", None)) is not None:
        return native
    if hasattr(value, "ndim") and not isinstance(value, np.integer) and ctype is not _GRAPH_DESCRIPTOR:
        raise DTypeError("expected an object, not an array", "An array's descriptor is its `.descriptor`.")
    if isinstance(value, int) and 0 < value < LOWEST_ADDRESS and ctype is not _STREAM:
        raise DTypeError(f"expected an object, not the number {value!r}")
    return to_pointer(ctype, value)


def to_buffer(value: Any) -> Any:
    """Memory on either side, as a `void *`."""
    if not isinstance(value, CData) and hasattr(value, "native"):
        raise DTypeError(f"expected an array or an address, not a {type(value).__name__}")
    return to_pointer(VOID_POINTER, value)


def to_address(value: Any) -> int:
    if value is None or type(value) is int:
        return binding.address(value)
    buffer = ffi.from_buffer(value) if isinstance(value, bytes) else to_buffer(value)
    if ffi.typeof(buffer).kind not in ("pointer", "array"):
        raise DTypeError(f"expected an array or an address, not {buffer!r}")
    return binding.address(buffer)


def to_host_memory(ctype: Any, value: Any, written: bool) -> Any:
    """Host memory whose elements have the type that `ctype` points to."""
    if isinstance(value, np.ndarray):
        _require_elements(ctype.item, value.dtype)
        _require_usable(value.flags.c_contiguous, written and not value.flags.writeable)
    elif is_device_array(value):
        require_on_host(value)
        _require_elements(ctype.item, value.dtype.numpy)
        _require_usable(_is_contiguous(value.shape, value.strides), read_only=False)
    elif isinstance(value, ctypes.Array | ctypes._Pointer) and value._type_ in _CTYPES_NUMBERS:
        _require_elements(ctype.item, np.dtype(value._type_))
    return to_pointer(ctype, value)


def require_on_host(array: Any) -> None:
    if array.device.kind != "cpu":
        raise DTypeError(f"MIOpen uses it on the host, but this array is on {array.device}", "Pass its `.numpy()`.")


def _require_elements(element: Any, dtype: np.dtype[Any]) -> None:
    if element.kind in ("void", "struct", "array") or element.cname == "char":
        return  # any bytes may hold these
    size = ffi.sizeof(element)
    expected = np.dtype(_ELEMENT_DTYPES.get(element.cname, f"i{size}"))
    same_integers = expected.kind != "f" and dtype.kind in "iu" and dtype.itemsize == size and dtype.isnative
    if dtype != expected and not same_integers:
        raise DTypeError(f"expected an array of {expected}, not of {dtype}", f'Convert it with .astype("{expected}").')


def _require_usable(contiguous: bool, read_only: bool) -> None:
    if not contiguous:
        raise ShapeError("the array is not contiguous", "Pass a contiguous copy.")
    if read_only:
        raise ShapeError("MIOpen writes to it, but the array is read-only")


def _is_contiguous(shape: layouts.Ints, strides: layouts.Ints) -> bool:
    packed = layouts.packed_strides(shape, layouts.axis_order(len(shape)))
    return all(length <= 1 or a == b for length, a, b in zip(shape, strides, packed, strict=True))
