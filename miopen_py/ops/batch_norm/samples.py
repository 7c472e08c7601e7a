"""Sample calls of batch norm. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...dtypes import accumulator
from ...family import Call, call_of
from ...family.samples import Style
from ...runtime import GPU
from . import batch_norm, batch_norm_backward, batch_norm_training, hip, problem


def _all_three(x: TensorDescriptor) -> Iterator[Call]:
    vector = TensorDescriptor(x.shape[1:2], accumulator(x.dtype))
    yield call_of(batch_norm, x, vector, vector, vector, vector)
    yield call_of(batch_norm_training, x, vector, vector, vector, vector)
    yield call_of(batch_norm_backward, x, x, vector, vector, vector)


def examples(style: Style) -> Iterator[Call]:
    return _all_three(style.tensor(2, 4, 6, 6))


def checks(style: Style) -> Iterator[Call]:
    for shape in [(4, 24, 11, 13), (4, 12, 14, 14), (8, 32, 28, 28)]:
        yield from _all_three(style.tensor(*shape))


def variants() -> Iterator[Call]:
    vector = TensorDescriptor((8,), "float32")
    yield call_of(batch_norm_training, TensorDescriptor((2, 8, 8, 8), "bfloat16"), vector, vector)
    yield call_of(batch_norm_backward, *[TensorDescriptor((2, 8), "float16")] * 2, vector, vector, vector)


def bind_corrections(device: GPU) -> None:
    x, vector = TensorDescriptor((2, 8, 8, 8), "bfloat16"), TensorDescriptor((8,), "float32")
    hip.correction(problem.training(x, vector, vector, vector, vector), device)
