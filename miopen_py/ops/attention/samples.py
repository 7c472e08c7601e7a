"""Sample calls of attention. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import Call, call_of
from ...family.samples import Style
from . import attention, attention_backward


def examples(style: Style) -> Iterator[Call]:
    q, k = style.tensor(2, 4, 6, 8), style.tensor(2, 2, 5, 8)
    yield call_of(attention, q, k, k)
    yield call_of(attention_backward, q, q, k, k)


def checks(style: Style) -> Iterator[Call]:
    if not style.channels_last:
        q, k = style.tensor(1, 2, 150, 72), style.tensor(1, 1, 77, 72)
        yield call_of(attention, q, k, k, TensorDescriptor((150, 77), DType.bool))
        yield call_of(attention_backward, q, q, k, k, causal=True)
