"""Decides whether a kernel's results are right. Every check asks this judge."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays.view import Array
from ..family import Call
from ..layouts import Ints
from . import comparison, reference
from .comparison import Mismatch, Sums, Truth
from .on_device import OnDevice, Summary
from .reference import Arrays

TOO_LARGE = "the problem is too large for the reference to decide"


class _Slice(NamedTuple):
    """The reference's values for a part of one result."""

    number: int  # of the result
    slices: tuple[slice, ...]
    truth: Truth

    def mismatch(self, results: OnDevice) -> Mismatch | None:
        found = self.truth.mismatch(self._cut(results), self._cut(results.second) if results.second else None)
        origin = tuple(part.start or 0 for part in self.slices)
        return found and found._replace(how=f"in the slice from {origin}, {found.how}") if any(origin) else found

    def _cut(self, results: OnDevice) -> Arrays:
        arrays = enumerate(results.arrays)
        return [np.asarray(array)[self.slices] if number == self.number else None for number, array in arrays]


class Judge:
    """Judges any number of results for one call and one set of inputs. What the reference has computed is kept."""

    def __init__(self, call: Call, inputs: Arrays | OnDevice, arch: str = "", tf32: bool = False) -> None:
        self._call, self._inputs, self._precision = call, inputs, call.problem.precision(arch, tf32)
        self._tensors = reference.written_tensors(call)
        self._truth: Truth | None = None
        self._slices: dict[tuple[int, Ints], _Slice] = {}  # by the result and the element that were in dispute

    @property
    def inputs(self) -> Arrays:
        """On the host."""
        return self._inputs.arrays if isinstance(self._inputs, OnDevice) else self._inputs

    @cached_property
    def largest_inputs(self) -> list[float]:
        if isinstance(self._inputs, OnDevice):
            return self._inputs.largest
        return [0.0 if array is None else comparison.largest_of(array) for array in self._inputs]

    @property
    def has_reference(self) -> bool:
        return bool(self._truth or self._slices)

    def has_new_nan_or_infinity(self, results: OnDevice) -> bool:
        return not results.is_finite and self._has_finite_inputs

    @property
    def _has_finite_inputs(self) -> bool:
        return isinstance(self._inputs, OnDevice) and self._inputs.is_finite

    def mismatch(self, results: Arrays | OnDevice, wants_reference: bool = False) -> Mismatch | None:
        """How the results are wrong, or None if they are right.

        Results on the host are compared with the reference. Results on the GPU are first examined there. If they look
        wrong, the reference decides: on a small problem as a whole, and otherwise on the slices that are in dispute.
        With `wants_reference`, it judges a small problem in any case.
        """
        if not isinstance(results, OnDevice):
            return self._whole().mismatch(results)
        found = (self._suspicion(results, number, summary) for number, summary in enumerate(results.summaries))
        suspicions = {number: how for number, how in enumerate(found) if how}
        if not (suspicions or wants_reference or self.has_reference):
            return None
        with contextlib.suppress(MemoryError):
            if reference.is_affordable(self._call):
                return self._whole().mismatch(results.arrays, results.second.arrays if results.second else None)
            added = [self._add_slice(results, number) for number in suspicions]
            mismatches = [mismatch for part in self._slices.values() if (mismatch := part.mismatch(results))]
            if mismatches or all(added):
                return min(mismatches, key=lambda mismatch: bool(mismatch.doubt), default=None)
        return self._without_reference(results, next(iter(suspicions.values()))) if suspicions else None

    def _whole(self) -> Truth:
        self._truth = self._truth or Truth(self._call, self._call.problem, self.inputs, self._precision)
        return self._truth

    def _name(self, number: int) -> str:
        return [*self._call.op.results, *(self._call.names[index] for index in self._call.updated)][number]

    def _suspicion(self, results: OnDevice, number: int, summary: Summary) -> str | None:
        """What the GPU alone can find in one result: a difference from the second kernel, or a new NaN or infinity."""
        if results.second and (difference := self._difference(number, summary)):
            return f"against {results.second.kernel}, {difference}"
        if summary.is_not_finite and self._has_finite_inputs:
            return f"{self._name(number)} is not finite, although the inputs are"
        return None

    def _difference(self, number: int, summary: Summary) -> str | None:
        """Terms may cancel in a sum, so its error can be in proportion to them. They take time to find."""
        problem, dtype, count = self._call.problem, self._tensors[number].dtype, self._tensors[number].size
        if summary.is_unlike and not (summary.other_is_not_finite and problem.spreads_infinities):
            return f"{self._name(number)} differs in where it has NaN or infinity"
        off, largest = summary.difference, summary.largest
        sums = Sums(summary.errors, summary.errors_times_values, summary.squares)
        is_off = off > comparison.allowed_error(problem, dtype, largest)
        if not (is_off or sums.bias(count) > comparison.allowed_bias(self._precision, count, sums, 0.0)):
            return None
        largest_term = problem.magnitude(*self.largest_inputs)
        if is_off and off > comparison.allowed_error(problem, dtype, largest_term):
            return f"{self._name(number)} is off by {off:.3g}, where the largest value is {largest:.3g}"
        if sums.bias(count) > comparison.allowed_bias(self._precision, count, sums, largest_term):
            return comparison.described_bias(self._name(number), count, sums)
        return None

    def _add_slice(self, results: OnDevice, number: int) -> bool:
        """Have the reference compute the slice around the most disputed element. False if that too is too large."""
        got, other = (np.asarray(some.arrays[number]) for some in (results, results.second or results))
        at = _most_disputed(got, other, self._has_finite_inputs)
        if (number, at) not in self._slices:
            if not (part := reference.part(self._call, number, at)):
                return False
            truth = Truth(self._call, part.problem, _cut(self.inputs, part.slices), self._precision)
            self._slices[number, at] = _Slice(number, part.slices[self._call.written[number]], truth)
        return True

    def _without_reference(self, results: OnDevice, suspicion: str) -> Mismatch:
        """One fault is still certain: NaN or infinity, where the second kernel's result is far from overflow."""
        for number, summary in enumerate(results.summaries):
            is_extreme = comparison.is_extreme((self._tensors[number],), [summary.largest])
            if results.second and summary.is_not_finite and not (summary.other_is_not_finite or is_extreme):
                got, want = np.asarray(results.arrays[number]), np.asarray(results.second.arrays[number])
                whose = f"{results.second.kernel}'s"
                return Mismatch(comparison.described(~np.isfinite(got), got, want, self._name(number), whose))
        return Mismatch(suspicion, TOO_LARGE)


def _cut(arrays: Arrays, slices: Sequence[tuple[slice, ...]]) -> Arrays:
    return [None if array is None else array[part] for array, part in zip(arrays, slices, strict=False)]


@np.errstate(all="ignore")
def _most_disputed(got: Array, other: Array, must_be_finite: bool) -> Ints:
    """The place of the largest difference. NaN is larger than any."""
    apart = np.abs(got - other)
    if not must_be_finite:
        apart = np.where((got == other) | (np.isnan(got) & np.isnan(other)), 0, apart)
    return tuple(map(int, np.unravel_index(apart.argmax(), apart.shape)))
