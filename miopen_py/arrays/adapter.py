"""How the ops read, make and return one kind of array. The base class serves any DLPack producer."""

import contextlib
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from ..descriptors import TensorDescriptor
from ..dtypes import as_dtype
from ..errors import DTypeError
from ..runtime import GPU, Device, as_stream
from . import device_array, dlpack
from .device_array import DeviceArray
from .view import View, host_empty, of_numpy

Allocate = Callable[[int], tuple[Any, int]]  # stream -> a new array and its address


class Adapter:
    # The warm path's view of an array: a value that is equal when all but the address is, and the address. Arrays
    # whose adapter has none are first wrapped in a DeviceArray.
    read: ClassVar[Callable[[Any], tuple[Hashable, int]] | None] = None

    def view(self, array: Any, stream: int) -> View:
        """Describe an array. An adapter without `read` also makes `stream` wait for the array's producer."""
        return dlpack.consume(array, stream)

    def matcher(self, array: Any) -> Callable[[Any], int]:
        """What gives the address of an array that differs from this one in nothing else, and 0 for any other."""
        read = type(self).read
        assert read
        kind, form = type(array), read(array)[0]
        return lambda other: found[1] if type(other) is kind and (found := read(other))[0] == form else 0

    def stream_getter(self, device: GPU) -> Callable[[], int] | None:
        """What tells the framework's current stream, if it has one."""
        return None

    def allocating_on(self, device: GPU, stream: int) -> contextlib.AbstractContextManager[object]:
        """Make `stream` the framework's current one, so that its allocator knows where the memory is used."""
        return contextlib.nullcontext()

    def allocator(self, tensor: TensorDescriptor, device: Device) -> Allocate:
        return device_array.allocator(tensor, device)

    def wrap(self, result: Any, like: Any) -> Any:
        """Turn what `allocator` made into the caller's type."""
        namespace: Any = like.__array_namespace__() if hasattr(like, "__array_namespace__") else None
        return namespace.from_dlpack(result) if hasattr(namespace, "from_dlpack") else result


class Own(Adapter):
    read = staticmethod(DeviceArray._key.__get__)  # type: ignore[attr-defined, misc]

    def view(self, array: DeviceArray, stream: int) -> View:
        return device_array.view_of(array)


class NumPy(Adapter):
    def view(self, array: Any, stream: int) -> View:
        view = of_numpy(np.asarray(array))
        return view._replace(readonly=True) if isinstance(array, np.generic) else view

    def allocator(self, tensor: TensorDescriptor, device: Device) -> Allocate:
        return lambda stream: ((array := host_empty(tensor)), array.ctypes.data)

    def wrap(self, result: Any, like: Any) -> Any:
        return result


class ArrayInterface(Adapter):
    """`__cuda_array_interface__`, which names neither vendor nor device: the driver is asked."""

    def view(self, array: Any, stream: int) -> View:
        interface = array.__cuda_array_interface__
        dtype, (pointer, readonly) = as_dtype(np.dtype(interface["typestr"])), interface["data"]
        strides = interface.get("strides")
        if interface.get("mask") is not None or any(stride % dtype.itemsize for stride in strides or ()):
            raise DTypeError("this array has a mask, or strides that are not whole elements", "Copy it first.")
        descriptor = TensorDescriptor(interface["shape"], dtype, strides and [s // dtype.itemsize for s in strides])
        device = device_array.locate(descriptor, pointer or 0, None)
        if isinstance(device, GPU) and interface.get("stream") is not None:
            device.order(stream, after=as_stream(interface["stream"]))
        return View(descriptor, device, pointer or 0, bool(readonly), array)
