"""Sample calls of pooling. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import Call, call_of
from ...family.samples import Style
from ...runtime import GPU
from . import avg_pool, avg_pool_backward, hip, max_pool, max_pool_backward, problem


def examples(style: Style) -> Iterator[Call]:
    x, y = style.tensor(2, 4, 6, 6), style.tensor(2, 4, 3, 3)
    yield call_of(max_pool, x, 2)
    yield call_of(max_pool_backward, y, x, 2)
    yield call_of(avg_pool, x, 2)
    yield call_of(avg_pool_backward, y, x.shape, 2)


def checks(style: Style) -> Iterator[Call]:
    x, y = style.tensor(4, 24, 11, 13), style.tensor(4, 24, 6, 7)
    yield call_of(max_pool, x, 3, stride=2, padding=1)
    yield call_of(max_pool_backward, y, x, 3, stride=2, padding=1)
    yield call_of(avg_pool, x, 3, stride=2, padding=1)
    yield call_of(avg_pool, x, x.shape[2:])
    yield call_of(max_pool, style.tensor(2, 14, 56, 56), 2)
    yield call_of(avg_pool_backward, y, x.shape, 3, stride=2, padding=1)


def variants() -> Iterator[Call]:
    last, first = Style(DType.bfloat16, channels_last=True), Style(DType.bfloat16)
    yield call_of(max_pool_backward, last.tensor(2, 8, 4, 4), last.tensor(2, 8, 9, 9), 3, stride=2)
    yield call_of(avg_pool, TensorDescriptor((2**10, 2, 2**10, 2**10), "float16"), 2**10)
    yield call_of(max_pool_backward, first.tensor(1, 1, 1, 1, 1), first.tensor(1, 1, 50, 50, 50), 49)
    yield call_of(avg_pool, first.tensor(4, 8, 7, 7), 7)
    yield call_of(max_pool_backward, first.tensor(1, 2, 9, 9), first.tensor(1, 2, 9, 9), 5, stride=1, padding=2)


def bind_corrections(device: GPU) -> None:
    x = TensorDescriptor((2, 2, 2), "float32")
    hip.correction(problem.max_pool(x, window=2, stride=2, padding=0, ceil_mode=False), device)
