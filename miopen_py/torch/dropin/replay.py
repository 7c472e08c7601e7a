"""Spares the host an override's own Python: a call that is like an earlier one goes straight to that one's plans.

A training step makes hundreds of calls, and the GPU would wait for them. An override qualifies where it only hands
its own arguments to our ops, and returns their results as they are.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ...engine.plan import Plan
from ...family.call import sort_arguments
from . import internals

Takes = Callable[[Sequence[Any]], bool]
Run = Callable[[Sequence[Any]], Any]


class Known(NamedTuple):
    """A call that has been seen. Both functions take the operator's arguments."""

    takes: Takes  # whether they differ from that call's only in their tensors' addresses
    replay: Run | None  # None if the override does not qualify


class Recorder:
    """Runs the ops for one call of an override, and notes where each of their tensors came from.

    A place counts over None, the operator's arguments, and then each step's results.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._arguments, self._values = arguments, [None, *arguments]
        self._steps: list[tuple[Callable[..., Any], list[int | None]]] = []
        self._strides: list[tuple[Any, tuple[int, ...]]] = []

    def __call__(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        arrays = [array for array in sort_arguments(function, arguments, keywords).arrays if array is not None]
        plan = Plan(function, *arguments, **keywords)
        results = plan(*arrays)
        self._add(plan, arrays, _as_tuple(results))
        return results

    def known(self, returned: Any) -> Known:
        """Of the work that the override did itself, only the making of empty tensors can be replayed."""
        for item in _as_tuple(returned):
            if self._place(item) is None and item.shape == (0,):
                self._add(functools.partial(torch.empty, 0, dtype=item.dtype, device=item.device), [], [item])
        outputs = [self._place(item) for item in _as_tuple(returned)]
        places = [*outputs, *(place for _, inputs in self._steps for place in inputs)]
        qualifies = None not in places and all(result.stride() == strides for result, strides in self._strides)
        return Known(_matcher(self._arguments), _replay(self._steps, outputs) if qualifies else None)

    def _add(self, step: Callable[..., Any], inputs: Sequence[Any], results: Sequence[Any]) -> None:
        self._steps.append((step, [self._place(tensor) for tensor in inputs]))
        self._values += results
        self._strides += [(result, result.stride()) for result in results]

    def _place(self, item: Any) -> int | None:
        return next((place for place, value in enumerate(self._values) if value is item), None)


def has_a_tensor_twice(arguments: Sequence[Any]) -> bool:
    """A Recorder could not tell which of the two places an op was given."""
    tensors = [item for item in arguments if isinstance(item, torch.Tensor)]
    return len(set(map(id, tensors))) < len(tensors)


def _matcher(recorded: Sequence[Any]) -> Takes:
    count, is_tensor = len(recorded), [isinstance(item, torch.Tensor) for item in recorded]
    tensors, others = (_picker([i for i in range(count) if is_tensor[i] == wanted]) for wanted in (True, False))
    are_alike, same = internals.tensor_guard(tensors(recorded)), others(recorded)
    return lambda arguments: len(arguments) == count and are_alike(*tensors(arguments)) and others(arguments) == same


def _replay(recorded: Sequence[tuple[Callable[..., Any], Any]], outputs: Sequence[Any]) -> Run:
    steps, returned = [(step, _picker(places)) for step, places in recorded], operator.itemgetter(*outputs)

    def replay(arguments: Sequence[Any]) -> Any:
        values: tuple[Any, ...] = (None, *arguments)
        for step, arrays in steps:
            results = step(*arrays(values))
            values += results if type(results) is tuple else (results,)
        return returned(values)

    return replay


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """Unlike `itemgetter`, it gives a tuple however few they are."""
    return operator.itemgetter(*places) if len(places) > 1 else lambda items: tuple(items[place] for place in places)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
