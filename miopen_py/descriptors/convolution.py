"""The convolution descriptor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import raw
from ..errors import ShapeError
from ..layouts import Ints, flag, is_sequence, per_axis
from ..raw import ffi
from .base import Descriptor


@dataclass(frozen=True, init=False)
class ConvolutionDescriptor(Descriptor):
    """A convolution's parameters, as MIOpen holds them: padding is the same on both sides.

    Each parameter is one integer or one for each spatial axis. If all are integers, there are two axes.
    """

    padding: Ints
    stride: Ints
    dilation: Ints
    groups: int
    transposed: bool
    output_padding: Ints
    deterministic: bool

    _kind = "Convolution"

    def __init__(
        self,
        *,
        padding: int | Sequence[int] = 0,
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        transposed: bool = False,
        output_padding: int | Sequence[int] = 0,
        deterministic: bool = False,
    ) -> None:
        given: tuple[Any, ...] = (padding, stride, dilation, output_padding)
        axes = max((len(value) for value in given if is_sequence(value)), default=2)
        if not 1 <= axes <= 3:
            raise ShapeError(f"a convolution has 1 to 3 spatial axes, not {axes}")
        self._assign(
            padding=per_axis("padding", padding, axes, least=0),
            stride=per_axis("stride", stride, axes, least=1),
            dilation=per_axis("dilation", dilation, axes, least=1),
            groups=per_axis("groups", groups, 1, least=1)[0],
            transposed=flag("transposed", transposed),
            output_padding=per_axis("output_padding", output_padding, axes, least=0),
            deterministic=flag("deterministic", deterministic),
        )
        if any(self.output_padding) and not transposed:
            raise ShapeError("only a transposed convolution has output_padding", "Pass transposed=True.")

    @classmethod
    def from_native(cls, pointer: object) -> "ConvolutionDescriptor":
        """Read a `miopenConvolutionDescriptor_t`. MIOpen has no getter for output padding, so it reads as 0."""
        native = cls._borrow(pointer)
        axes, groups, deterministic = (ffi.new("int *") for _ in range(3))
        raw.miopenGetConvolutionSpatialDim(native, axes)
        padding, stride, dilation = (ffi.new("int[]", axes[0]) for _ in range(3))
        mode = ffi.new("miopenConvolutionMode_t *")
        raw.miopenGetConvolutionNdDescriptor(native, axes[0], axes, padding, stride, dilation, mode)
        raw.miopenGetConvolutionGroupCount(native, groups)
        raw.miopenGetConvolutionAttribute(native, raw.MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC, deterministic)
        return cls(
            padding=list(padding),
            stride=list(stride),
            dilation=list(dilation),
            groups=groups[0],
            transposed=mode[0] == raw.miopenTranspose,
            deterministic=deterministic[0] == 1,
        )

    def _fill(self, native: Any) -> None:
        axes, mode = len(self.stride), raw.miopenTranspose if self.transposed else raw.miopenConvolution
        raw.miopenInitConvolutionNdDescriptor(native, axes, self.padding, self.stride, self.dilation, mode)
        raw.miopenSetConvolutionGroupCount(native, self.groups)  # only now: Init resets all that follows
        raw.miopenSetConvolutionAttribute(native, raw.MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC, self.deterministic)
        if self.transposed:
            raw.miopenSetTransposeConvNdOutputPadding(native, axes, self.output_padding)
