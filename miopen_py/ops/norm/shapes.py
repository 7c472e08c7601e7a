"""The shapes of the norms' gradients, by arithmetic alone."""

from collections.abc import Sequence
from typing import Any

from ...dtypes import accumulator
from ...family import Shaped, each_axis


def layer(x: Shaped, weight: Shaped | None, normalized_shape: Any, **others: object) -> Sequence[Shaped]:
    parameter = weight or Shaped(each_axis(normalized_shape, 1), accumulator(x.dtype))
    return [x, parameter, parameter]


def rms(**arguments: Any) -> Sequence[Shaped]:
    return layer(**arguments)[:2]


def group(x: Shaped, weight: Shaped | None, bias: Shaped | None = None, **others: object) -> Sequence[Shaped]:
    parameter = weight or bias or Shaped(x.shape[1:2], accumulator(x.dtype))
    return [x, parameter, parameter]
