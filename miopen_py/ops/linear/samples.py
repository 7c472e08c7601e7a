"""Sample calls of the linear layer. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...family import Call, call_of
from ...family.samples import Style
from ..conv.shapes import result_dtype
from . import linear, linear_backward


def examples(style: Style) -> Iterator[Call]:
    x, weight, result = style.tensor(2, 36, 4), style.tensor(4, 4), style._replace(dtype=result_dtype(style.dtype))
    yield call_of(linear, x, weight, result.tensor(4), residual=result.tensor(*x.shape), activation="relu")
    yield call_of(linear_backward, x, x, weight)
