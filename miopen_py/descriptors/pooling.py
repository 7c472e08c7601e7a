"""The pooling descriptor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import raw
from ..errors import ShapeError
from ..layouts import Ints, per_axis
from ..raw import ffi
from .base import Descriptor, named, one_of

MODES = ("max", "average", "average_inclusive")  # in the order of MIOpen's enums
INDEX_TYPES = ("uint8", "uint16", "uint32", "uint64")
INDEX_MODES = ("mask", "image")


@dataclass(frozen=True, init=False)
class PoolingDescriptor(Descriptor):
    """A pooling's parameters, as MIOpen holds them. Only "average_inclusive" counts padding in its divisor.

    Each parameter is one integer or one for each spatial axis. If all are integers, there are two axes. The indices
    that max pooling saves count within the window ("mask") or the input ("image"). The defaults suit any shape, where
    MIOpen's own stop at 254 elements.
    """

    mode: str
    window: Ints
    stride: Ints
    padding: Ints
    index_type: str
    index_mode: str

    _kind = "Pooling"

    def __init__(
        self,
        mode: str,
        window: int | Sequence[int],
        *,
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        index_type: str = "uint32",
        index_mode: str = "image",
    ) -> None:
        axes = max((len(value) for value in (window, stride, padding) if isinstance(value, Sequence)), default=2)
        if not 1 <= axes <= 3:
            raise ShapeError(f"pooling has 1 to 3 spatial axes, not {axes}")
        self._assign(
            mode=one_of("mode", mode, MODES),
            window=per_axis("window", window, axes, least=1),
            stride=per_axis("stride", window if stride is None else stride, axes, least=1),
            padding=per_axis("padding", padding, axes, least=0),
            index_type=one_of("index_type", index_type, INDEX_TYPES),
            index_mode=one_of("index_mode", index_mode, INDEX_MODES),
        )

    @classmethod
    def from_native(cls, pointer: object) -> "PoolingDescriptor":
        """Read a `miopenPoolingDescriptor_t`."""
        native = cls._borrow(pointer)
        mode, axes = ffi.new("miopenPoolingMode_t *"), ffi.new("int *")
        raw.miopenGetNdPoolingDescriptor(native, 0, mode, axes, None, None, None)
        window, padding, stride = (ffi.new("int[]", axes[0]) for _ in range(3))
        raw.miopenGetNdPoolingDescriptor(native, axes[0], mode, axes, window, padding, stride)
        index_type, index_mode = ffi.new("miopenIndexType_t *"), ffi.new("miopenPoolingWorkspaceIndexMode_t *")
        raw.miopenGetPoolingIndexType(native, index_type)
        raw.miopenGetPoolingWorkSpaceIndexMode(native, index_mode)
        return cls(
            named("mode", mode[0], MODES),
            list(window),
            stride=list(stride),
            padding=list(padding),
            index_type=named("index type", index_type[0], INDEX_TYPES),
            index_mode=named("index mode", index_mode[0], INDEX_MODES),
        )

    def _fill(self, native: Any) -> None:
        mode = MODES.index(self.mode)
        raw.miopenSetNdPoolingDescriptor(native, mode, len(self.window), self.window, self.padding, self.stride)
        raw.miopenSetPoolingIndexType(native, INDEX_TYPES.index(self.index_type))  # only now: the setter resets both
        raw.miopenSetPoolingWorkSpaceIndexMode(native, INDEX_MODES.index(self.index_mode))
