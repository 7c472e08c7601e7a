"""Sample calls of dropout. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...family import Call, call_of
from ...family.samples import Style
from . import dropout, dropout_backward


def examples(style: Style) -> Iterator[Call]:
    for op in (dropout, dropout_backward):
        yield call_of(op, style.tensor(2, 4, 6, 6), 0.25, seed=7)


def checks(style: Style) -> Iterator[Call]:
    yield call_of(dropout, style.tensor(3, 21, 11, 13), 0.1, seed=2**63 + 1)
