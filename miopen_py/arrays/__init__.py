"""Every kind of array, behind one view type. A framework's adapter is imported when its first array is seen."""

import importlib
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..descriptors import TensorDescriptor
from ..errors import DTypeError, Error
from ..runtime import CPU, GPU, as_device
from .adapter import OWN, Adapter, ArrayInterface, NumPy
from .device_array import DeviceArray, borrow, download, upload
from .view import View, as_ndarray, of_numpy

__all__ = ["KEYS", "Adapter", "DeviceArray", "View", "adapter_for", "asarray", "untraced", "view"]

# The package that defines an array's class or one of its bases, and our module for it.
FRAMEWORKS = {"torch": "torch", "cupy": "cupy", "jax": "jax", "jaxlib": "jax", "paddle": "paddle"}
# The compilers that follow Python code, and our module for the framework of each.
COMPILERS = {"torch._dynamo": "torch", "paddle.jit.sot": "paddle"}
MAX_TYPES = 256

_adapters: dict[type, Adapter] = {}
_untraced: dict[tuple[object, str], Callable[..., Any]] = {}


def _keys(arrays: Sequence[Any]) -> Hashable:
    return tuple(KEYS[type(array)](array) for array in arrays)


KEYS: dict[type, Callable[[Any], Hashable]] = {list: _keys, tuple: _keys}  # `Adapter.key`, by the class of array


def adapter_for(array: object) -> Adapter:
    kind = type(array)
    if kind in _adapters:
        return _adapters[kind]
    adapter = _find_adapter(array)
    if len(_adapters) < MAX_TYPES and type(adapter) not in (Adapter, ArrayInterface):
        if adapter.is_direct:
            KEYS[kind] = adapter.key
        _adapters[kind] = adapter
    return adapter


def _find_adapter(array: object) -> Adapter:
    if isinstance(array, DeviceArray):
        return OWN
    if isinstance(array, np.ndarray | np.generic):
        return NumPy()
    if hasattr(array, "__dlpack__") and not isinstance(array, type):
        for base in type(array).__mro__:
            if module := FRAMEWORKS.get(base.__module__.partition(".")[0]):
                return importlib.import_module(f"{__name__}.{module}").Framework()  # type: ignore[no-any-return]
        return Adapter()
    if hasattr(array, "__cuda_array_interface__"):
        return ArrayInterface()
    raise DTypeError(
        f"expected an array, not {type(array).__name__}",
        "Pass a framework's array or any DLPack producer. mi.asarray takes lists, and DeviceArray.from_pointer "
        "(or a plan) takes pointers.",
    )


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but `torch.compile` and `paddle.jit.to_static` run it between their graphs, as it is."""
    for compiler, module in COMPILERS.items():
        if compiler in sys.modules:
            if (function, module) not in _untraced:
                _untraced[function, module] = importlib.import_module(f"{__name__}.{module}").untraced(function)
            function = _untraced[function, module]
    return function


def view(array: object, stream: int = 0, adapter: Adapter | None = None) -> View:
    try:
        return (adapter or adapter_for(array)).view(array, stream)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise DTypeError(f"this {type(array).__name__} would not share its memory: {error!r}") from error


TensorDescriptor._describe_array = lambda array: view(array).descriptor


def asarray(x: object, device: object = None) -> DeviceArray:
    """Share or copy an array, in the same layout.

    Args:
        x: A framework's array, any DLPack producer, a number, or nested lists of numbers.
        device: A GPU's ordinal, or "cpu". By default GPU memory is shared where it lies, and host memory is copied to
            the current GPU if there is one.

    Returns:
        `x` as a DeviceArray.

    Raises:
        DTypeError: `x` is no array, or its dtype is no DType.
        DeviceError: There is no such device.
    """
    if isinstance(x, list | tuple | float | int):
        try:
            x = as_ndarray(x)
        except (TypeError, ValueError) as error:
            raise DTypeError(str(error)) from None
    source = view(x)
    target = source.device if device is None and source.device is not CPU else as_device(device)
    if isinstance(x, DeviceArray):
        return x if target is source.device else upload(of_numpy(x.numpy()), target)
    if not isinstance(source.device, GPU):
        return upload(source, target)
    current = adapter_for(x).stream_getter(source.device)
    stream = current() if current else 0
    if target is source.device:
        return borrow(source, ready_on=stream)
    return upload(of_numpy(download(source, stream)), target)
