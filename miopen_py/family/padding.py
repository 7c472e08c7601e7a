"""The `padding` parameter of convolution and pooling."""

import itertools
from collections.abc import Sequence

from ..errors import ShapeError
from ..layouts import MAX_AXES, Ints, ceil_div, per_axis


def padding_pairs(padding: object, axes: Sequence[tuple[int, int, int]]) -> Sequence[Ints]:
    """(before, after) for each axis, which is given as its length, what a window spans on it, and its stride."""
    if isinstance(padding, int):
        return [per_axis("padding", padding, 2, 0)] * len(axes)
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            raise ShapeError(f'padding must be numbers, "same" or "valid", not {padding!r}')
        same = [max((ceil_div(length, stride) - 1) * stride + span - length, 0) for length, span, stride in axes]
        return [(total // 2, total - total // 2) if padding.lower() == "same" else (0, 0) for total in same]
    items = (
        list(itertools.islice(padding, MAX_AXES))
        if isinstance(padding, Sequence) and not isinstance(padding, bytes | bytearray)
        else [padding]
    )
    if len(axes) == 1 and len(items) == 2:
        items = [items]  # one axis's (before, after)
    if len(items) not in (1, len(axes)):
        raise ShapeError(
            f"padding={padding} does not fit {len(axes)} spatial axes",
            "Pass an integer, one for each axis, or a (before, after) pair for each axis.",
        )
    return [per_axis("padding", item, 2, 0) for item in items] * (len(axes) // len(items))
