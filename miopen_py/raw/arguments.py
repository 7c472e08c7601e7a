"""Chooses, for each parameter, how its argument is checked and converted."""

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import layouts
from ..dtypes import DType, to_miopen_dtype
from ..errors import DTypeError, ShapeError
from . import binding, pointers, tensors
from ._ffi import ffi
from .pointers import CData
from .prototypes import Parameter, Prototype, Role, attribute_element
from .scalars import Scalar
from .structs import miopenTensorArgument_t

Converter = Callable[[Any, Sequence[Any]], Any]  # (the argument, all the call's arguments) -> what cffi takes

# The parameters that say how many elements MIOpen reads from a function's host arrays.
COUNTS = (
    *("num_lens", "nbDims", "spatialDim", "xCount", "batchSize", "sequenceLen", "seqLen"),
    *("nInputs", "size", "indexCount", "elementCount"),
)
# The arrays that another parameter counts, or none does.
OTHER_COUNTS = {
    ("miopenGetitemBackward", "dims"): "dimCount",
    ("miopenGetitemBackward", "slices"): None,
    ("miopenGetRNNHiddenTensorSize", "xDesc"): None,
    ("miopenRNNBackwardData", "yDesc"): None,
}
# Buffers with these names may have gaps though no descriptor is named after them: another one describes them.
DESCRIBED_ELSEWHERE = ("buffer", "w", "x", "y", "layerParam", "layerBias")


def converter(prototype: Prototype, parameter: Parameter) -> Converter | None:
    """None for a plain number, which cffi checks by itself, and for an object, which the call converts directly."""
    ctype = parameter.ctype
    match parameter.role:
        case Role.ADDRESS:
            return lambda value, arguments: pointers.to_pointer(ctype, value)
        case Role.SCALAR:
            return Scalar(prototype, parameter).convert
        case Role.DEVICE:
            return _device_converter(prototype, parameter)
        case Role.HOST | Role.RESULT:
            return _host_converter(prototype, parameter)
    if ctype.cname == "miopenDataType_t":
        return lambda value, arguments: _to_dtype(value)
    if any(ctype.cname == name for name, _, _ in binding.RENUMBERED):
        return lambda value, arguments: _to_renumbered(value)
    return None


def _to_dtype(value: Any) -> Any:
    return value if isinstance(value, int | np.integer | CData) else to_miopen_dtype(value)


def _to_renumbered(value: Any) -> Any:
    if isinstance(value, enum.IntEnum):
        binding.require_same_meaning(value)
    return value


def _device_converter(prototype: Prototype, parameter: Parameter) -> Converter:
    """It gives an int, which is cheaper to make than a cffi pointer."""
    wanted = f"{parameter.name}desc".lower()
    described_by = next((other for other in prototype.parameters.values() if other.name.lower() == wanted), None)
    position = described_by.position if described_by and described_by.ctype is pointers.TENSOR else None
    gaps_allowed = described_by is not None or parameter.name in DESCRIBED_ELSEWHERE

    def convert(value: Any, arguments: Sequence[Any]) -> Any:
        tensor = getattr(value, "descriptor", None)
        if tensor is None:
            return pointers.to_address(value)
        if position is not None:
            given = arguments[position]
            if given is not tensor and (tensors.dtype_of(given) is not tensor.dtype or tensor.layout == "strided"):
                _require_described(tensor, given)
        elif not gaps_allowed and tensor.layout == "strided":
            raise ShapeError(f"MIOpen takes it to be packed, but the array is {tensor}", "Pass a packed copy.")
        return value.ptr

    return convert


def _require_described(array: Any, descriptor: Any) -> None:
    """Refuse an array that is clearly meant as the tensor, but is not as described. Any other is just memory."""
    dtype, has_gaps = tensors.dtype_of(descriptor), array.layout == "strided"
    if dtype is None or (not has_gaps and (array.dtype is dtype or array.dtype is DType.int8)):
        return
    if has_gaps and array == descriptor:
        return
    shape, strides = tensors.axes_of(descriptor)
    if array.shape == shape and array.dtype not in (dtype, DType.int8):
        raise DTypeError(
            f"the array is {array.dtype}, but its descriptor says {dtype}",
            "Convert it with .astype(), or pass its `.ptr` to use it as plain memory.",
        )
    same_axes = _long_axes(array.shape, array.strides) == _long_axes(shape, strides)
    packed = layouts.reach(shape, strides)[1] == math.prod(shape)
    if has_gaps and not same_axes and (array.shape == shape or (packed and array.size == math.prod(shape))):
        raise ShapeError(
            f"the array is {array}, but its descriptor has shape {shape} and strides {strides}",
            "Pass the array's own `.descriptor`, or a packed copy.",
        )


def _long_axes(shape: layouts.Ints, strides: layouts.Ints) -> list[tuple[int, int]]:
    return [(length, stride) for length, stride in zip(shape, strides, strict=True) if length != 1]


def _host_converter(prototype: Prototype, parameter: Parameter) -> Converter:
    written, count = parameter.role is Role.RESULT, _count_of(prototype, parameter)
    attribute_type = prototype.parameters.get("attributeType") if parameter.name == "arrayOfElements" else None

    def convert(value: Any, arguments: Sequence[Any]) -> Any:
        if isinstance(value, CData):
            return pointers.to_pointer(parameter.ctype, value)  # cffi itself refuses other elements
        if not isinstance(value, list | tuple):
            converted = pointers.to_host_memory(parameter.ctype, value, written)
        elif attribute_type:
            element = attribute_element(arguments[attribute_type.position])
            converted = ffi.new(ffi.getctype(element, "[]"), _to_elements(ffi.typeof(element), value))
        else:
            converted = _to_elements(parameter.ctype.item, value)
        if count:
            _require_length(value, parameter.ctype.item, count.name, arguments[count.position])
        return converted

    return convert


def _count_of(prototype: Prototype, array: Parameter) -> Parameter | None:
    if array.role is Role.RESULT or array.name == "paddingMarker":
        return None
    usual = next((name for name in COUNTS if name in prototype.parameters), None)
    name = OTHER_COUNTS.get((prototype.name, array.name), usual)
    return prototype.parameters[name] if name else None


def _require_length(value: Any, element: Any, name: str, count: Any) -> None:
    if isinstance(value, list | tuple) or (isinstance(value, bytes) and element.cname == "char"):
        length = len(value)
    elif (isinstance(value, np.ndarray) or pointers.is_device_array(value)) and element.kind != "void":
        length = value.nbytes // ffi.sizeof(element)
    else:
        return
    if isinstance(count, int | np.integer) and length < count:
        raise ShapeError(f"it has {length} elements, but {name} is {count}")


def _to_elements(element: Any, values: Sequence[Any]) -> list[Any]:
    if element is pointers.VOID_POINTER:
        return [pointers.to_buffer(value) for value in values]
    if element.kind == "pointer":
        return [pointers.to_object(element, value) for value in values]
    if element is ffi.typeof("miopenTensorArgument_t"):
        return [_to_tensor_argument(value) for value in values]
    if element.cname == "miopenDataType_t":
        return [_to_dtype(value) for value in values]
    return list(values)


def _to_tensor_argument(tensor: Any) -> Any:
    """cffi's initializer for a `miopenTensorArgument_t`. It owns the slot that the `descriptor` field points to."""
    if isinstance(tensor, CData):
        return tensor
    names = miopenTensorArgument_t._fields
    if isinstance(tensor, list | tuple) and len(tensor) <= len(names):
        tensor = dict(zip(names, tensor, strict=False))
    if not isinstance(tensor, Mapping) or tensor.keys() - set(names):
        raise DTypeError(f"expected a list of (id, descriptor, buffer), but one item is {tensor!r:.80}")
    descriptor = getattr(tensor.get("descriptor"), "native", tensor.get("descriptor"))
    if isinstance(descriptor, CData) and ffi.typeof(descriptor) is pointers.TENSOR:
        slot = ffi.new("miopenTensorDescriptor_t *", descriptor)
    else:
        slot = pointers.to_object(ffi.typeof("miopenTensorDescriptor_t *"), descriptor)
    return [_to_renumbered(tensor.get("id", 0)), slot, pointers.to_buffer(tensor.get("buffer"))]
