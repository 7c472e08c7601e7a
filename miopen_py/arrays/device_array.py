"""The library's own array."""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import layouts, system
from ..descriptors.tensor import TensorDescriptor, packed, packed_like, same_elements
from ..dtypes import DType, as_dtype
from ..errors import DeviceError, DTypeError
from ..layouts import Ints
from ..raw.binding import address
from ..runtime import CPU, GPU, LEGACY_STREAM, Device, as_device, as_stream, gpu, lifetimes, memory, survey
from ..runtime.device import Event
from ..runtime.kernels import ALIGNMENT
from . import dlpack, indexing
from .view import Array, View, host_empty, of_numpy


class Form:
    """All that a call depends on but the address. Equal forms are one object, so a warm call compares identities."""

    __slots__ = ("__weakref__", "descriptor", "device", "readonly")

    descriptor: TensorDescriptor
    device: Device
    readonly: bool


_forms: "weakref.WeakValueDictionary[object, Form]" = weakref.WeakValueDictionary()


def _form(descriptor: TensorDescriptor, device: Device, misalignment: int = 0, readonly: bool = False) -> Form:
    form = Form()
    form.descriptor, form.device, form.readonly = descriptor, device, readonly
    return _forms.setdefault((descriptor, device, misalignment, readonly), form)


class DeviceArray:
    """An array on a GPU or, where there is none, on the CPU. It has no arithmetic: it is for passing to ops.

    Work on it is ordered across streams, and its memory returns to a pool. Make one with `asarray`, `empty`,
    `zeros` or `from_pointer`.
    """

    __slots__ = ("__weakref__", "_key", "_memory")

    _key: tuple[Form, int]  # with the address
    _memory: Any  # a Memory, or on the CPU the owner

    def __init__(self) -> None:
        raise TypeError("make a DeviceArray with asarray(), DeviceArray.empty() or DeviceArray.from_pointer()")

    @staticmethod
    def empty(shape: Sequence[int], dtype: object, layout: str | None = None, device: object = None) -> "DeviceArray":
        """An array whose elements are not set."""
        return allocator(TensorDescriptor(shape, dtype, layout=layout), as_device(device))(0)[0]

    @staticmethod
    def zeros(shape: Sequence[int], dtype: object, layout: str | None = None, device: object = None) -> "DeviceArray":
        """An array of zeros."""
        array = DeviceArray.empty(shape, dtype, layout, device)
        if isinstance(array.device, GPU):
            with array._using(0, write=True):
                array.device.zero(array.ptr, array.nbytes, 0)
        else:
            view_of(array).as_numpy()[...] = 0
        return array

    @staticmethod
    def from_pointer(
        pointer: object,
        shape: Sequence[int],
        dtype: object,
        strides: Sequence[int] | None = None,
        *,
        device: object = None,
        owner: object = None,
        readonly: bool = False,
    ) -> "DeviceArray":
        """View memory at an int, or a ctypes, cffi or hip-python pointer. Strides count elements.

        The driver is asked whose memory it is; host memory needs `device="cpu"`. `owner` is kept alive until the
        view is gone and our work on it has ended.
        """
        descriptor = TensorDescriptor(shape, dtype, strides)
        try:
            start = address(pointer)
        except TypeError as error:
            raise DTypeError(str(error)) from None
        view = View(descriptor, locate(descriptor, start, device, not readonly), start, bool(readonly), owner)
        array = borrow(view)
        if isinstance(owner, DeviceArray) and owner.device is view.device:
            array._memory = owner._memory  # one record of who is using it
        return array

    @property
    def descriptor(self) -> TensorDescriptor:
        return self._key[0].descriptor

    @property
    def shape(self) -> Ints:
        return self.descriptor.shape

    @property
    def strides(self) -> Ints:
        """In elements."""
        return self.descriptor.strides

    @property
    def dtype(self) -> DType:
        return self.descriptor.dtype

    @property
    def ndim(self) -> int:
        return self.descriptor.ndim

    @property
    def size(self) -> int:
        return self.descriptor.size

    @property
    def nbytes(self) -> int:
        return self.descriptor.nbytes

    @property
    def device(self) -> Device:
        return self._key[0].device

    @property
    def ptr(self) -> int:
        """The address of the element at index 0."""
        return self._key[1]

    def numpy(self) -> Array:
        """A copy on the host, in the same layout. It waits for the work that writes this array."""
        with self._using(0, write=False):
            return download(view_of(self), 0)

    def reshape(self, *shape: int | Sequence[int]) -> "DeviceArray":
        """The same elements, in row-major order, in another shape. One length may be -1.

        As in NumPy, the result is a view where the strides allow one, and a copy otherwise.
        """
        lengths = indexing.resolve_shape(self.descriptor, shape)
        if tensor := indexing.reshaped(self.descriptor, lengths):
            return self._view(tensor)
        contiguous = DeviceArray.empty(self.shape, self.dtype, device=self.device)
        contiguous.copy_from(self)
        return contiguous._view(TensorDescriptor(lengths, self.dtype))

    def transpose(self, *axes: int | Sequence[int]) -> "DeviceArray":
        """A view with the axes in this order. With none given, they are reversed."""
        return self._view(indexing.transposed(self.descriptor, axes))

    def __getitem__(self, index: indexing.Index | tuple[indexing.Index, ...]) -> "DeviceArray":
        """A view, by NumPy's basic indexing: integers, slices, None and `...`."""
        return self._view(*indexing.indexed(self.descriptor, index))

    def __setitem__(self, index: indexing.Index | tuple[indexing.Index, ...], source: object) -> None:
        self[index].copy_from(source)

    __iter__ = None  # or Python would take it for a sequence, and iterate through `__getitem__`

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("an array with no axes has no len()", "Its `.size` is 1.")
        return self.shape[0]

    def __bool__(self) -> bool:
        """Always true, whatever its length and its values."""
        return True

    def astype(self, dtype: object) -> "DeviceArray":
        """A packed copy in the same layout, converted as NumPy converts."""
        from .assign import converted

        return converted(self, as_dtype(dtype))

    def copy_from(self, source: object) -> None:
        """Set the elements from any array, list or number, on any device.

        As in NumPy's `self[...] = source`, the source is broadcast and converted, and it may overlap this array.
        """
        from .assign import assign

        assign(self, source)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It names the null stream, which first waits for the work on this array."""
        if not isinstance(self.device, GPU) or self.dtype.startswith(("bfloat", "float8")):
            raise AttributeError(f"__cuda_array_interface__ cannot describe {self.dtype} on {self.device}; use DLPack")
        readonly, is_contiguous = self._key[0].readonly, same_elements(self.descriptor, packed(self.shape, self.dtype))
        with self._using(0, write=not readonly):
            return {
                "version": 3,
                "shape": self.shape,
                "strides": None if is_contiguous else tuple(stride * self.dtype.itemsize for stride in self.strides),
                "typestr": self.dtype.numpy.str,
                "data": (self.ptr if self.size else 0, readonly),
                "stream": LEGACY_STREAM,
            }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.DEVICE_TYPES[self.device.kind], self.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Share this array; or a packed copy of it, with `copy=True` or for another `dl_device`."""
        device = self.device if dl_device is None else dlpack.requested_device(dl_device)
        if device is not self.device and copy is False:
            raise BufferError(f"this array is on {self.device}, and reaches {device} only as a copy")
        ordered = isinstance(device, GPU) and stream != dlpack.NO_SYNCHRONIZATION
        consumer_stream = as_stream(stream) if ordered else 0
        array = self._copy_to(device, consumer_stream) if copy or device is not self.device else self
        view = view_of(array)
        if isinstance(device, GPU):
            if ordered:
                view = view._replace(owner=_Lease(array._memory, device, consumer_stream))
            elif array is not self:
                device.call("StreamSynchronize", 0)  # the consumer cannot know what else to wait for
        return dlpack.export(view, max_version, copied=array is not self)

    def _copy_to(self, device: Device, stream: int) -> "DeviceArray":
        from .assign import converted

        if device is self.device:
            return converted(self, self.dtype, stream)
        values = of_numpy(self.numpy())
        return borrow(values) if device is CPU else upload(values, device, stream)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying and pickling take the values: two owners of one block would free it twice."""
        return _restored, (self.numpy(), str(self.device))

    def __repr__(self) -> str:
        return f"<DeviceArray {self.descriptor} on {self.device}>"

    def _view(self, tensor: TensorDescriptor, offset: int = 0) -> "DeviceArray":
        """Other elements of the same memory, from `offset` elements on. Both share one record of who is using it."""
        pointer = self.ptr + offset * self.dtype.itemsize
        array = object.__new__(DeviceArray)
        array._key = _form(tensor, self.device, pointer % ALIGNMENT, self._key[0].readonly), pointer
        array._memory = self._memory
        return array

    def _using(self, stream: int, write: bool) -> contextlib.AbstractContextManager[None]:
        if not isinstance(self.device, GPU):
            return contextlib.nullcontext()
        if write:
            return memory.using(self.device, stream, written=[self._memory])
        return memory.using(self.device, stream, read=[self._memory])


def _restored(values: Array, device: str) -> DeviceArray:
    return upload(of_numpy(values), as_device(device))


class _Lease:
    """A DLPack consumer's use of memory on its stream, which lasts until the consumer lets go."""

    def __init__(self, block: memory.Memory, device: GPU, stream: int) -> None:
        self._block, self._device, self._stream = block, device, stream
        if not device.capturing(stream):
            block.wait(device, stream, write=True)

    def __del__(self) -> None:
        device, stream = self._device, self._stream
        if not device.alive():
            return
        try:
            if not device.capturing(stream):
                self._block.note(stream, Event(device, stream) if stream else None, write=False)
        except DeviceError:  # the consumer has destroyed its stream, whose work may still be running
            with contextlib.suppress(DeviceError):
                device.synchronize()


def locate(descriptor: TensorDescriptor, pointer: int, device: object, write: bool = True) -> Device:
    """The device that holds both ends of a view, checked against `device` if that is given."""
    named = as_device(device)
    if descriptor.size == 0:
        return named
    low, high = (offset * descriptor.dtype.itemsize for offset in layouts.reach(descriptor.shape, descriptor.strides))
    if device is not None and named is CPU:
        if not system.accessible(pointer + low, pointer + high, write):
            raise DeviceError(f"{descriptor} at {pointer:#x} does not lie in {'writable ' * write}host memory")
        return CPU
    ends = (pointer + low, pointer + high - 1)
    owners = {probe.owner_of(end) if 0 < end < 2**64 else None for probe in survey().gpus[:1] for end in ends}
    owner = owners.pop() if len(owners) == 1 else None
    if owner is None:
        raise DeviceError(
            f"{descriptor} at {pointer:#x} does not lie in GPU memory", 'For host memory, pass device="cpu".'
        )
    if device is not None and named is not gpu(owner):
        raise DeviceError(f"{pointer:#x} is memory of {gpu(owner)}, not of {named}")
    return gpu(owner)


def view_of(array: DeviceArray) -> View:
    form, pointer = array._key
    return View(form.descriptor, form.device, pointer, form.readonly, array)


def borrow(view: View, ready_on: int | None = None) -> DeviceArray:
    """A DeviceArray over a view. `ready_on` is a stream that is known to come after the data's producer."""
    array = object.__new__(DeviceArray)
    array._key = _form(view.descriptor, view.device, view.pointer % ALIGNMENT, view.readonly), view.pointer
    array._memory = view.owner
    if isinstance(view.device, GPU):
        array._memory = memory.Borrowed(memory.pool(view.device), view.owner, isinstance(view.owner, dlpack.Loan))
        if ready_on is not None:
            with array._using(ready_on, write=True):
                pass
    return array


def allocator(tensor: TensorDescriptor, device: Device) -> Callable[[int], tuple[DeviceArray, int]]:
    """`allocate(stream)` gives a new array like the packed `tensor`, and its address."""
    if not isinstance(device, GPU):
        return lambda stream: ((array := borrow(of_numpy(host_empty(tensor)))), array.ptr)
    form, nbytes, take, new = _form(tensor, device), tensor.nbytes, memory.pool(device).allocate, object.__new__

    def allocate(stream: int) -> tuple[DeviceArray, int]:
        array = new(DeviceArray)
        array._memory = block = take(nbytes, stream)
        array._key = form, block.pointer
        return array, block.pointer

    return allocate


def upload(host: View, device: Device, stream: int = 0) -> DeviceArray:
    """A packed copy of a host view, in its own layout."""
    tensor, data = packed_like(host.descriptor), host.as_numpy()
    if device is CPU or not same_elements(host.descriptor, tensor):
        data, source = host_empty(tensor), data
        data[...] = source
    if not isinstance(device, GPU):
        return borrow(of_numpy(data))
    array, pointer = allocator(tensor, device)(stream)
    with array._using(stream, write=True):
        device.transfer("HtoD", pointer, data.ctypes.data, tensor.nbytes, stream)
    return array


def download(view: View, stream: int) -> Array:
    """A packed host copy of any view, in its own layout, after the work on `stream`."""
    tensor, size = view.descriptor, view.descriptor.dtype.itemsize
    result = host_empty(packed_like(tensor))
    if not isinstance(view.device, GPU):
        result[...] = view.as_numpy()
    elif same_elements(tensor, packed_like(tensor)):
        view.device.transfer("DtoH", result.ctypes.data, view.pointer, result.nbytes, stream)
    else:
        low, high = layouts.reach(tensor.shape, tensor.strides)
        span = np.empty((high - low) * size, np.uint8)
        view.device.transfer("DtoH", span.ctypes.data, view.pointer + low * size, span.nbytes, stream)
        result[...] = View(tensor, CPU, span.ctypes.data - low * size, True, span).as_numpy()
    lifetimes.release_all()
    return result
