"""Sample calls of elementwise arithmetic. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...dtypes import DType
from ...family import Call, call_of
from ...family.samples import Style
from . import elementwise, elementwise_backward
from .problem import KINDS


def examples(style: Style) -> Iterator[Call]:
    x = style.tensor(2, 4, 6, 6)
    yield call_of(elementwise, x, x, "mul")
    yield call_of(elementwise_backward, x, x, x, "mul")


def checks(style: Style) -> Iterator[Call]:
    x, per_channel = style.tensor(3, 24, 11, 13), style.tensor(24, 1, 1)
    for kind in KINDS if style == Style(DType.float32) else ["mul"]:
        yield call_of(elementwise, x, per_channel, kind)
    yield call_of(elementwise_backward, x, x, per_channel, "div")
