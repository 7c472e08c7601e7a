"""Attention problems."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...descriptors.base import real
from ...descriptors.tensor import TensorDescriptor, packed, packed_like
from ...dtypes import FLOATS, DType
from ...errors import DTypeError, ShapeError, UnsupportedError
from ...family import Problem, Shaped, flag, require_dtype, require_like
from ...layouts import Ints, memory_order

MAX_WIDTH = 512
MAX_LINES = 2**30  # kernels count lines and blocks in an int


@dataclass(frozen=True)
class Attention(Problem):
    """Its inputs end with q, k, v and the mask. The gradient's start with dy."""

    causal: bool
    scale: float

    @property
    def backward(self) -> bool:
        return len(self.outputs) == 3

    @property
    def qkv(self) -> Any:
        return self.inputs[-4:-1]

    @property
    def is_empty(self) -> bool:
        q, _, v = self.qkv
        return 0 in (*q.shape[:3], *v.shape)

    @property
    def flops(self) -> int:
        """As papers count them: the gradient needs five products, and a causal mask is ignored."""
        q, k, v = self.qkv
        widths = 3 * q.shape[3] + 2 * v.shape[3] if self.backward else q.shape[3] + v.shape[3]
        return 2 * math.prod(q.shape[:3]) * int(k.shape[2] * widths)

    @property
    def spreads_infinities(self) -> bool:
        return True

    def magnitude(self, *largest: float) -> float:
        if not self.backward:
            return largest[2]
        dy, q, k, v = largest[:4]
        return dy * max(1, v * max(q, k))


def forward(
    q: TensorDescriptor,
    k: TensorDescriptor,
    v: TensorDescriptor,
    mask: TensorDescriptor | None,
    causal: object,
    scale: object,
) -> Attention:
    _require_heads(q, k, v)
    if mask:
        _require_mask(mask, (*q.shape[:3], k.shape[2]), q.dtype)
    factor = default_scale(q.shape[3]) if scale is None else real("scale", scale)
    if not math.isfinite(factor):
        raise ShapeError(f"scale must be finite, not {factor}")
    inputs = _in_rows(q, q.shape), _in_rows(k, k.shape), _in_rows(v, v.shape), mask and packed_like(mask)
    return Attention(inputs, (_in_rows(q, (*q.shape[:3], v.shape[3])),), flag("causal", causal), factor)


def backward(dy: TensorDescriptor, **arguments: Any) -> Attention:
    of = forward(**arguments)
    require_like("dy", dy, of.outputs[0].shape, of.dtype)
    return Attention((_in_rows(dy, dy.shape), *of.inputs), of.qkv, of.causal, of.scale)


def default_scale(width: int) -> float:
    return 1 / math.sqrt(max(width, 1))


def forward_shapes(q: Shaped, v: Shaped, **others: object) -> Sequence[Shaped]:
    return [Shaped((*q.shape[:-1], *v.shape[-1:]), q.dtype)]


def backward_shapes(q: Shaped, k: Shaped, v: Shaped, **others: object) -> Sequence[Shaped]:
    return [q, k, v]


def _in_rows(like: TensorDescriptor, shape: Ints) -> TensorDescriptor:
    """Packed, with the width innermost, and the other axes in the order that they have in `like`."""
    order = [axis for axis in memory_order(like.shape, like.strides) if axis != 3]
    return packed(shape, like.dtype, (*order, 3))


def _require_heads(q: TensorDescriptor, k: TensorDescriptor, v: TensorDescriptor) -> None:
    require_dtype("q", q, FLOATS)
    for name, tensor in {"q": q, "k": k, "v": v}.items():
        require_like(name, tensor, tensor.shape, q.dtype)
        if tensor.ndim != 4:
            raise ShapeError(f"{name} has shape {tensor.shape}", "Pass four axes: (batch, heads, length, width).")
        if tensor.shape[3] > MAX_WIDTH:
            raise UnsupportedError(f"{name} has a width of {tensor.shape[3]}, and {MAX_WIDTH} is the most")
        if (lines := math.prod(tensor.shape[:3])) > MAX_LINES:
            raise UnsupportedError(f"{name} has {lines} rows in all, and 2**30 is the most", "Split the batch.")
    (batch, heads, _, width), key_heads = q.shape, k.shape[1]
    if (k.shape[0], k.shape[3]) != (batch, width):
        raise ShapeError(f"q has shape {q.shape}, and k {k.shape}", "They need the same batch and the same width.")
    if v.shape[:3] != k.shape[:3]:
        raise ShapeError(f"k has shape {k.shape}, and v {v.shape}", "They need the same batch, heads and length.")
    if heads % key_heads if key_heads else heads:
        raise ShapeError(
            f"q has {heads} heads, which is not a multiple of k's {key_heads}",
            "The axes are (batch, heads, length, width). Transpose an array that has the length first.",
        )


def _require_mask(mask: TensorDescriptor, scores: Ints, dtype: DType) -> None:
    if mask.dtype not in (DType.bool, DType.float32, dtype):
        raise DTypeError(f"mask is {mask.dtype}, and q {dtype}", f"Cast it to bool, or to {dtype} to have it added.")
    if mask.ndim > 4 or any(n not in (1, full) for n, full in zip(mask.shape[::-1], scores[::-1], strict=False)):
        raise ShapeError(
            f"a mask of shape {mask.shape} cannot be broadcast to (batch, heads, queries, keys) = {scores}",
            "A mask of each sequence's padding has the shape (batch, 1, 1, keys).",
        )
