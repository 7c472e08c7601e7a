"""Sample calls of local response normalization. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...family import Call, call_of
from ...family.samples import Style
from . import local_response_norm, local_response_norm_backward


def examples(style: Style) -> Iterator[Call]:
    x = style.tensor(2, 4, 6, 6)
    yield call_of(local_response_norm, x, 3, alpha=0.5)
    yield call_of(local_response_norm_backward, x, x, 3, alpha=0.5)


def checks(style: Style) -> Iterator[Call]:
    x = style.tensor(3, 24, 11, 13)
    yield call_of(local_response_norm, x, 5, alpha=0.5, k=2.0)
    yield call_of(local_response_norm_backward, x, x, 4, alpha=0.5, k=2.0)
