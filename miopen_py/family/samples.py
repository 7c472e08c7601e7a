"""A family's `samples` module gives calls with descriptors for arrays, through these functions.

examples(style)   one small call of each op, for the support table and the tests that all ops share
checks(style)     the calls that `doctor --check` adds to those, to reach every kernel (optional)

A call that is not valid in a style, as most are not in int8, is left out.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..descriptors.tensor import TensorDescriptor, in_layout
from ..dtypes import FLOATS, DType
from ..errors import DTypeError
from .call import Call
from .operation import FAMILIES


class Style(NamedTuple):
    dtype: DType
    channels_last: bool = False

    def tensor(self, *shape: int) -> TensorDescriptor:
        return in_layout(shape, self.dtype, self.channels_last)


STYLES = [Style(dtype, last) for dtype in (*FLOATS, DType.int8) for last in (False, True)]


def of_every_family(kind: str, style: Style) -> Iterator[Call]:
    """`kind` is "examples" or "checks"."""
    for family in FAMILIES:
        for call in getattr(family.module("samples"), kind, lambda style: ())(style):
            try:
                call.problem  # noqa: B018  (this validates it)
            except DTypeError:
                continue
            yield call
