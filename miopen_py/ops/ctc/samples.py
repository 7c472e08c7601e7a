"""Sample calls of CTC. `family.samples` says what each function is for."""

from collections.abc import Iterator

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import Call, call_of
from ...family.samples import Style
from ...runtime import GPU
from . import ctc_loss, ctc_loss_backward, hip
from .problem import CTC


def examples(style: Style) -> Iterator[Call]:
    arguments = style.tensor(7, 2, 5), [[1, 1, 4], [2, 3, 0]], [7, 5], [3, 2]
    yield call_of(ctc_loss, *arguments)
    yield call_of(ctc_loss_backward, style.tensor(2), *arguments)


def checks(style: Style) -> Iterator[Call]:
    if not style.channels_last and style.dtype != DType.float32:
        yield from examples(style)


def variants() -> Iterator[Call]:
    yield list(examples(Style(DType.bfloat16)))[1]


def bind_corrections(device: GPU) -> None:
    problem = call_of(ctc_loss, TensorDescriptor((2, 1, 2), "float32"), [1], [2], [1]).problem
    assert isinstance(problem, CTC)
    hip.correction(problem, device)
