"""The seeded data for checks. Its mean is never zero, since that would hide a sum that is scaled wrongly."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays.view import Array
from ..descriptors import TensorDescriptor
from ..dtypes import FLOATS, HALVES, DType
from ..family import Call, Context
from .on_device import OnDevice, filler
from .scratch import Scratch

PERIOD = 1_000_003  # larger tensors repeat their values; it is a prime, so an index that is off by 2**n finds others
NEAR_OVERFLOW = 60_000  # for float16. The wider types have room for the sums and squares of such values
WORKING_LIMITS = {DType.int8: 127, DType.float16: 4096}  # of amplified values. For the wider types, it is 2**24


class Kind(NamedTuple):
    name: str
    low: float | None = -0.5  # the values lie between this and 1; with None, their range depends on the problem
    extreme: Callable[[Array, TensorDescriptor], Array] | None = None  # changes the values of the first operand


def _with_infinities(values: Array, tensor: TensorDescriptor) -> Array:
    values[len(values) // 3], values[2 * len(values) // 3] = -np.inf, np.inf
    return values


SCALED = Kind("values whose sums stay near 1", low=None)
ORDINARY = Kind("ordinary values")
HARD = (
    Kind("positive values", low=0.75),
    Kind("a large mean", extreme=lambda values, tensor: values + (30 if tensor.dtype in HALVES else 1000)),
    Kind("values near overflow", extreme=lambda values, tensor: values * NEAR_OVERFLOW),
    Kind("infinities", extreme=_with_infinities),
)


def value_range(call: Call, index: int, kind: Kind) -> tuple[float, float]:
    """The lowest and the highest value of one input."""
    problem, name, tensor = call.problem, call.operands[index].name, call.problem.inputs[index]
    if tensor and tensor.dtype in (DType.bool, DType.uint8):
        return 0, 8  # fractions are cut off, so one bool in eight is false
    if tensor and tensor.dtype not in FLOATS:
        return (-7, 9) if kind.low is None else (8 * kind.low, 8)
    if own := problem.value_range(name):
        return own
    if name in problem.positive:
        return max(kind.low or 0, 0.5), 1
    if kind.low is not None:
        return kind.low, 1
    # Longer sums get smaller values, so that they do not overflow. The mean shrinks faster than the spread: if it did
    # not, a sum would be nearly the same whichever elements a kernel read.
    spread = max(problem.flops / max(problem.outputs[0].size, 1), 1) ** -0.25
    return spread**2 / 2 - spread, spread**2 / 2 + spread


class Seeded:
    """SCALED values that the GPU makes, which is much faster than a copy from the host."""

    def __init__(self, call: Call, context: Context) -> None:
        self._stream, self._amplified = context.stream, call.problem.amplified
        self._tensors = {index: tensor for index, tensor in enumerate(call.problem.inputs) if tensor}
        self._ranges = {index: value_range(call, index, SCALED) for index in self._tensors}
        self._fillers = {i: filler(context.device, t, i, *self._ranges[i]) for i, t in self._tensors.items()}
        self._inputs, self._gain, self._next_gain = call.problem.inputs, 1.0, 1.0

    def amplify(self, results: OnDevice) -> None:
        """Have the next inputs give results that are as much larger than these as the dtypes safely allow."""
        sizes = [*zip(results.tensors, results.largest, strict=True)]
        sizes += [(t, max(map(abs, self._ranges[i]))) for i, t in self._tensors.items() if i in self._amplified]
        room = min(WORKING_LIMITS.get(tensor.dtype, 2**24) / max(size, 2**-24) for tensor, size in sizes if tensor)
        self._next_gain = 2.0 ** max(math.floor(math.log2(room)), 0)

    def inputs(self, scratch: Scratch) -> OnDevice:
        inputs = scratch.allocate(self._inputs)
        self._addresses, self._gain = inputs.addresses, self._next_gain
        self.restore()
        return inputs

    def restore(self) -> None:
        for index in self._fillers:
            self._launch(index, 0)

    def flag_changes(self, flags: int) -> None:
        """Queue the setting of a byte for each input that has changed since it was filled."""
        for index in self._fillers:
            self._launch(index, flags + index)

    def _launch(self, index: int, flag: int) -> None:
        gain = self._gain if index in self._amplified else 1.0
        self._fillers[index](self._stream, self._addresses[index], flag, gain)


def on_host(call: Call, kind: Kind) -> list[Array | None]:
    """An array for each packed input."""
    return [_array(call, index, tensor, kind) if tensor else None for index, tensor in enumerate(call.problem.inputs)]


def _array(call: Call, index: int, tensor: TensorDescriptor, kind: Kind) -> Array:
    values = np.random.default_rng(index).uniform(*value_range(call, index, kind), min(tensor.size, PERIOD))
    if tensor.dtype not in FLOATS:
        values = np.trunc(values)
    elif kind.extreme and index == 0 and tensor.size:
        values = kind.extreme(values, tensor)
    with np.errstate(over="ignore"):  # extreme values may become infinities
        flat = np.resize(values.astype(tensor.dtype.numpy), tensor.size)
    return np.ndarray(tensor.shape, flat.dtype, flat, strides=[stride * flat.itemsize for stride in tensor.strides])
