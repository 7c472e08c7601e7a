"""The tensor descriptor."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from .. import layouts, raw
from ..dtypes import DType, as_dtype, miopenDataType_t
from ..errors import ShapeError, UnsupportedError
from ..layouts import Ints
from ..raw import ffi
from .base import Descriptor


@dataclass(frozen=True, init=False)
class TensorDescriptor(Descriptor):
    """The shape, dtype and strides of one tensor. Strides count elements, not bytes.

    Give `strides`, or a `layout` ("NHWC", "channels_last", ...), or neither for a contiguous tensor.
    """

    shape: Ints
    dtype: DType
    strides: Ints

    _kind = "Tensor"
    _describe_array: ClassVar[Callable[[object], "TensorDescriptor"]]  # `arrays` sets it: only that knows their kinds

    def __init__(
        self, shape: Sequence[int], dtype: object, strides: Sequence[int] | None = None, layout: str | None = None
    ) -> None:
        shape = layouts.integers("length", shape, least=0)
        if strides is None:
            order = layouts.order_named("contiguous" if layout is None else layout, len(shape))
            strides = layouts.packed_strides(shape, order)
        elif layout is not None:
            raise ShapeError("strides and layout both say where the elements lie", "Pass only one of them.")
        strides = layouts.integers("stride", strides)
        if len(strides) != len(shape):
            raise ShapeError(f"shape {shape} needs {len(shape)} strides, not {strides}")
        self._assign(shape=shape, dtype=as_dtype(dtype), strides=strides)
        if max((math.prod(filter(None, shape)), *map(abs, strides))) * self.dtype.itemsize >= 2**63:
            raise ShapeError(f"a tensor of shape {shape} and strides {strides} has more bytes than 64 bits can count")

    @classmethod
    def from_array(cls, array: object) -> "TensorDescriptor":
        """Describe any array that the ops take."""
        return cls._describe_array(array)

    @classmethod
    def from_native(cls, pointer: object) -> "TensorDescriptor":
        """Read a `miopenTensorDescriptor_t` that anyone made. It stays theirs."""
        native = cls._borrow(pointer)
        rank, code, span = ffi.new("int *"), ffi.new("miopenDataType_t *"), ffi.new("size_t *")
        raw.miopenGetTensorDescriptorSize(native, rank)
        if not 0 < rank[0] <= layouts.MAX_AXES:
            raise ShapeError(f"this tensor descriptor has rank {rank[0]}", "Set it with miopenSetTensorDescriptor.")
        shape, strides = ffi.new("int[]", rank[0]), ffi.new("int[]", rank[0])
        raw.miopenGetTensorDescriptor(native, code, shape, strides)
        raw.miopenGetTensorNumBytes(native, span)
        dtype = next((dtype for dtype in miopenDataType_t if dtype == code[0]), f"MIOpen data type {code[0]}")
        result = cls([n % 2**32 for n in shape], dtype, [n % 2**32 for n in strides])
        if layouts.reach(result.shape, result.strides)[1] * result.dtype.itemsize != span[0]:
            raise UnsupportedError(
                f"MIOpen's getters describe this tensor of {span[0]} bytes as {result}: they cut lengths and "
                "strides to 32 bits, and leave out the vector length of layouts such as NCHWc4"
            )
        return result

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @cached_property
    def layout(self) -> str:
        """The axes in memory order, such as "NHWC"; for other ranks than 3 to 5, "contiguous" or "permuted".

        A tensor with gaps, or with repeated or reversed elements, is "strided".
        """
        order, letters = layouts.memory_order(self.shape, self.strides), layouts.axis_letters(self.ndim)
        if not same_elements(self, packed(self.shape, self.dtype, order)):
            return "strided"
        if letters:
            return "".join(letters[axis] for axis in order)
        return "contiguous" if order == layouts.axis_order(self.ndim) else "permuted"

    def __str__(self) -> str:
        named = self.layout not in ("strided", "permuted")
        return f"{self.dtype} {self.shape} {self.layout if named else f'strides {self.strides}'}"

    def _fill(self, native: Any) -> None:
        shape = self.shape or (1,)
        strides = [max(s, 1) if n == 1 else s for n, s in zip(shape, self.strides or (1,), strict=True)]
        if min(*shape, *strides) < 1:
            raise UnsupportedError(
                f"MIOpen cannot describe {self}: it has no empty, broadcast or flipped tensors",
                "The ops take such arrays; for mi.raw, copy the data to a packed array.",
            )
        fits = max(*shape, *strides) <= layouts.INT_MAX
        setter = raw.miopenSetTensorDescriptor if fits else raw.miopenSetTensorDescriptorV2
        setter(native, self.dtype.miopen, len(shape), shape, strides)


def packed(shape: Ints, dtype: DType, order: Ints | None = None) -> TensorDescriptor:
    """A tensor with no gaps, whose axes lie in `order` from outermost to innermost."""
    return TensorDescriptor(shape, dtype, None if order is None else layouts.packed_strides(shape, order))


def packed_like(tensor: TensorDescriptor) -> TensorDescriptor:
    return packed(tensor.shape, tensor.dtype, layouts.memory_order(tensor.shape, tensor.strides))


def in_layout(shape: Ints, dtype: DType, channels_last: bool) -> TensorDescriptor:
    return packed(shape, dtype, layouts.axis_order(len(shape), channels_last))


def laid_out(tensor: TensorDescriptor, channels_last: bool) -> TensorDescriptor:
    """The same elements, packed in one of the two layouts."""
    strides = layouts.packed_strides(tensor.shape, layouts.axis_order(len(tensor.shape), channels_last))
    return tensor if strides == tensor.strides else TensorDescriptor(tensor.shape, tensor.dtype, strides)


def is_channels_last(*tensors: TensorDescriptor) -> bool:
    """Whether the first tensor is channels-last. If its strides are the same either way, the next one decides."""
    for tensor in tensors:
        if math.prod(tensor.shape[1:]) != 1:
            return tensor.ndim > 2 and layouts.memory_order(tensor.shape, tensor.strides)[-1] == 1
    return False


def same_elements(a: TensorDescriptor, b: TensorDescriptor) -> bool:
    """Whether both put the same elements at the same offsets. The stride of an axis of length 1 is never used."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.strides == b.strides:
        return True
    return 0 in a.shape or all(n == 1 or s == t for n, s, t in zip(a.shape, a.strides, b.strides, strict=True))
