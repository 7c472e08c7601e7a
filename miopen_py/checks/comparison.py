"""What counts as agreement, and the comparison of results with the reference's."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays.view import Array
from ..dtypes import FLOATS, DType
from ..family import Call, Problem, Tensors
from . import reference
from .reference import Arrays

# The largest error that counts as agreement, as a share of the largest value in the result.
TOLERANCES = {DType.float64: 1e-10, DType.float32: 1e-3, DType.float16: 1e-2, DType.bfloat16: 4e-2}
# The same for the bias, as a share of the typical value. Rounding errors cancel in it, so it is much smaller.
BIAS_TOLERANCES = {DType.float16: 2.5e-3, DType.bfloat16: 1.5e-2}
# What underflow explains: two steps between float16's subnormal numbers, or that a kernel flushes float32's to zero.
UNDERFLOW_ERRORS = {DType.float16: 2.0**-23, DType.bfloat16: 2.0**-126, DType.float32: 2.0**-126}
# The relative error of one rounding. It is raised for float64, since the reference's own long sums round too; and for
# float16, in which recurrent kernels keep their values between the steps.
ROUNDING_ERRORS = {DType.float64: 2.0**-42, DType.float32: 2.0**-24, DType.float16: 2.0**-10, DType.bfloat16: 2.0**-8}
MARGIN_ROUNDINGS = 16  # on ill-conditioned data, a right kernel may be off by the effect of this many roundings
# When a tensor's largest value is outside this range, a right kernel's products and partial sums may not fit its type.
SAFE_RANGES = {
    DType.float16: (0.0, 4096.0),
    DType.bfloat16: (1e-16, 1e16),
    DType.float32: (1e-16, 1e16),
    DType.float64: (1e-150, 1e150),
}

HAS_A_BIAS = "has a bias of"
EXTREME = "the values are so large or so small that a right kernel may overflow or underflow on the way"
ILL_CONDITIONED = "the data is ill-conditioned: rounding errors in the inputs would move the true result as far"


class Mismatch(NamedTuple):
    how: str
    doubt: str = ""  # why the kernel may still be right; empty if it is certainly wrong

    @property
    def is_only_a_bias(self) -> bool:
        """Each element is within the tolerance."""
        return HAS_A_BIAS in self.how


class Sums(NamedTuple):
    """Over the finite elements of a result, of its errors and of the values that it should have."""

    errors: float
    errors_times_values: float
    squares: float

    @classmethod
    def of(cls, got: Array, want: Array) -> "Sums":
        is_finite = np.isfinite(got) & np.isfinite(want)
        errors, values = got[is_finite] - want[is_finite], want[is_finite]
        return cls(float(errors.sum()), float(errors @ values), float(values @ values))

    def typical(self, count: int) -> float:
        return math.sqrt(self.squares / max(count, 1))

    def bias(self, count: int) -> float:
        """How far a common offset or a common factor moves a typical value."""
        if not 0 < self.squares < math.inf:
            return 0.0
        return max(abs(self.errors), abs(self.errors_times_values) / self.typical(count)) / count


def allowed_error(problem: Problem, dtype: DType, largest: float) -> float:
    """What rounding explains in one element, among values of this size."""
    tolerance = max(TOLERANCES.get(tensor.dtype, 0.0) for tensor in problem.outputs)
    return tolerance * largest + UNDERFLOW_ERRORS.get(dtype, 0.0)


def allowed_bias(precision: DType, count: int, sums: Sums, largest_term: float) -> float:
    """What rounding explains in the bias of a result of `count` elements.

    Many elements may share one rounded term, such as their row's statistic, so its error does not cancel.
    """
    if precision not in BIAS_TOLERANCES:
        return math.inf  # the tolerance for one element is tight enough
    of_a_term = ROUNDING_ERRORS[precision] / 2 * largest_term
    return max(BIAS_TOLERANCES[precision] * sums.typical(count), of_a_term) + UNDERFLOW_ERRORS[precision]


def described_bias(name: str, count: int, sums: Sums) -> str:
    return f"{name} {HAS_A_BIAS} {sums.bias(count) / sums.typical(count):.2%}"


class Truth:
    """The reference's results for some inputs."""

    def __init__(self, call: Call, problem: Problem, inputs: Arrays, precision: DType) -> None:
        """`problem` is the call's own, or a part of it."""
        self._call, self._problem, self._inputs, self._precision = call, problem, inputs, precision
        self._tensors: Any = [problem.tensors[index] for index in call.written]
        self._exact = reference.exact(call, inputs, problem)
        self._largest_inputs = [0.0 if array is None else largest_of(array) for array in inputs]

    def mismatch(self, results: Arrays, second: Arrays | None = None) -> Mismatch | None:
        """A result that is None is not judged. `second` has another kernel's results."""
        if not (how := self._difference(results)):
            return None
        is_finite = all(np.isfinite(np.asarray(result)).all() for result in results if result is not None)
        if not is_finite and is_extreme(tuple(self._tensors), [largest_of(value) for value in self._exact]):
            return Mismatch(how, EXTREME)
        # A second kernel that is right on extreme inputs removes the doubt, unless overflow depends on a sum's order.
        if is_extreme(self._problem.inputs, self._largest_inputs) and (
            not second or self._problem.spreads_infinities or self._difference(second)
        ):
            return Mismatch(how, EXTREME)
        beyond_margins = self._difference(results, self._margins)
        return Mismatch(beyond_margins) if beyond_margins else Mismatch(how, ILL_CONDITIONED)

    @np.errstate(all="ignore")
    def _difference(self, results: Arrays, margins: Sequence[tuple[float, float]] = ()) -> str | None:
        """How the results differ from the reference's, if by more than rounding and each one's margins."""
        largest_term = self._problem.magnitude(*self._largest_inputs)
        for number, (tensor, result, value) in enumerate(zip(self._tensors, results, self._exact, strict=True)):
            if result is None:
                continue
            got, want = np.asarray(result, np.float64), reference.rounded(value, tensor).astype(np.float64)
            error_margin, bias_margin = margins[number] if margins else (0.0, 0.0)
            allowed = allowed_error(self._problem, tensor.dtype, max(largest_of(want), largest_term)) + error_margin
            wrong = ~np.isclose(got, want, 0, allowed, equal_nan=True)
            if wrong.any() and tensor.dtype in FLOATS:
                wrong &= ~_is_at_overflow(got, np.broadcast_to(value, want.shape), tensor.dtype, allowed)
            if self._problem.spreads_infinities and not np.isfinite(want).all():
                wrong &= np.isfinite(got) & ~np.isnan(want)
            if wrong.any():
                return described(wrong, got, want, f"result {number}", "the reference's")
            sums, count = Sums.of(got, want), tensor.size
            if sums.bias(count) > allowed_bias(self._precision, count, sums, largest_term) + bias_margin:
                return f"against the reference, {described_bias(f'result {number}', count, sums)}"
        return None

    @cached_property
    @np.errstate(all="ignore")
    def _margins(self) -> list[tuple[float, float]]:
        """For each result, how far rounding errors in the inputs can move an element, and how much bias they can give.

        Such errors also break ties.
        """
        random, inputs, margins = np.random.default_rng(0), [], []
        for tensor, array in zip(self._problem.inputs, self._inputs, strict=True):
            if tensor and array is not None and tensor.dtype in FLOATS:
                error = ROUNDING_ERRORS[self._precision if tensor.dtype == self._problem.dtype else tensor.dtype]
                array = array.astype(np.float64) * (1 + random.uniform(-error, error, array.shape))
            inputs.append(array)
        for pair in zip(reference.exact(self._call, inputs, self._problem), self._exact, strict=True):
            moved, exact = (np.asarray(value, np.float64) for value in pair)
            bias = Sums.of(moved, exact).bias(exact.size)
            margins.append((MARGIN_ROUNDINGS * largest_of(moved - exact), MARGIN_ROUNDINGS * bias))
        return margins


def described(wrong: Array, got: Array, want: Array, name: str, whose: str) -> str:
    """How many values are wrong, and the first of them."""
    at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    has, wanted = float(got[at]), float(want[at])
    digits = 6 if f"{has:.6g}" != f"{wanted:.6g}" else 17
    return (
        f"{wrong.sum():,} of the {wrong.size:,} values of {name} differ from {whose}; "
        f"at {at} it has {has:.{digits}g} for {wanted:.{digits}g}"
    )


def _is_at_overflow(got: Array, exact: Array, dtype: DType, allowed: float) -> Array:
    """Where the exact value is so near the largest finite one that rounding may or may not overflow."""
    import ml_dtypes  # slow to import

    limit = float(ml_dtypes.finfo(dtype.numpy).max)
    is_near = abs(abs(exact) - limit) <= allowed
    return np.asarray(is_near & (abs(np.clip(got, -limit, limit) - exact) <= allowed))


def is_extreme(tensors: Tensors, largest: Sequence[float]) -> bool:
    for tensor, value in zip(tensors, largest, strict=True):
        if tensor and tensor.dtype in SAFE_RANGES:
            low, high = SAFE_RANGES[tensor.dtype]
            if 0 < value < low or value > high:
                return True
    return False


def largest_of(array: Array) -> float:
    """The largest finite magnitude."""
    values = np.abs(np.asarray(array, np.float64))
    return float(values.max(initial=0.0, where=np.isfinite(values)))
