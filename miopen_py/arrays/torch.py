"""PyTorch tensors. On ROCm, PyTorch keeps CUDA's names."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch

from ..descriptors import TensorDescriptor
from ..dtypes import as_dtype
from ..errors import DeviceError, DTypeError
from ..runtime import CPU, GPU, Device, gpu
from ..runtime.kernels import ALIGNMENT
from .adapter import Adapter, Allocate
from .view import View

_as_dtype = functools.cache(as_dtype)


def compiled_guard(*tensors: Any) -> Callable[..., bool] | None:
    """What compiled PyTorch code checks that its inputs are like these with, at a third of the cost of `form`.

    None if this PyTorch has no such thing.
    """
    try:
        same = torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        return same if same(*tensors) else None
    except (AttributeError, RuntimeError, TypeError):
        return None


class Framework(Adapter):
    is_direct = True

    def form(self, array: Any) -> tuple[Hashable, int]:
        pointer = array.data_ptr()
        return (
            array.shape,
            array.stride(),
            array.dtype,
            array.get_device(),
            array.is_neg(),
            pointer % ALIGNMENT if pointer else None,  # a tensor can outlive its memory
        ), pointer

    def view(self, array: Any, stream: int) -> View:
        if array.layout != torch.strided or array.is_nested or array.is_neg():
            raise DTypeError(
                "this tensor's elements are not plain strided memory", "Use .to_dense() or .resolve_neg()."
            )
        if not (array.is_cuda or array.is_cpu) or (array.numel() and not array.data_ptr()):
            raise DeviceError(f"this tensor on {array.device} has no memory on the CPU or a GPU")
        device = gpu(array.get_device(), "rocm" if torch.version.hip else "cuda") if array.is_cuda else CPU
        tensor = TensorDescriptor(array.shape, _as_dtype(array.dtype), array.stride())
        return View(tensor, device, array.data_ptr(), False, array)

    def key(self, array: Any) -> Hashable:
        return array.shape  # type: ignore[no-any-return]

    def matcher(self, array: Any) -> Callable[[Any], int | None]:
        if (same := compiled_guard(array)) is None:
            return super().matcher(array)
        return lambda other: other.data_ptr() if same(other) else None

    def stream_getter(self, device: GPU) -> Callable[[], int]:
        return functools.partial(torch._C._cuda_getCurrentRawStream, device.ordinal)

    def allocating_on(self, device: GPU, stream: int) -> contextlib.AbstractContextManager[object]:
        cuda, index = torch.cuda, device.ordinal
        return cuda.stream(cuda.ExternalStream(stream, index) if stream else cuda.default_stream(index))  # type: ignore[no-any-return]

    def allocator(self, tensor: TensorDescriptor, device: Device) -> Allocate:
        shape, strides, dtype = tensor.shape, tensor.strides, getattr(torch, tensor.dtype)
        try:  # what compiled PyTorch code allocates with, at half the cost
            make = torch._C._dynamo.guards._empty_strided_cuda if isinstance(device, GPU) else None
        except AttributeError:
            make = None
        if make is None:
            place = f"cuda:{device.ordinal}" if isinstance(device, GPU) else "cpu"

            def make(shape: Any, strides: Any, dtype: Any) -> Any:
                return torch.empty_strided(shape, strides, dtype=dtype, device=place)

        return lambda stream: ((array := make(shape, strides, dtype)), array.data_ptr())
