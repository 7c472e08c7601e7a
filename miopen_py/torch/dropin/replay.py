"""Spares the host an override's own Python: a call that is like an earlier one goes straight to that one's plans.

A training step makes hundreds of calls, and the GPU would wait for them. An override qualifies where it only hands
its own arguments to our ops, and returns their results as they are.
"""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ...arrays.torch import compiled_guard
from ...engine import cache
from ...engine.plan import plan
from ...settings import Options
from . import internals, running

MAX_KNOWN_CALLS = 32  # of one operator and shape

Takes = Callable[[Sequence[Any]], bool]
Run = Callable[[Sequence[Any]], Any]


class Known(NamedTuple):
    """A call that has been seen. Both functions take the operator's arguments."""

    takes: Takes  # whether they differ from that call's only in their tensors' addresses
    replay: Run | None  # None if the override does not qualify


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls: cache.Cache[list[Known]] = cache.Cache()


_thread = _Thread()
cache.on_stale.append(lambda: setattr(_thread, "calls", cache.Cache()))


def run(function: Callable[..., Any], arguments: Sequence[Any], options: Options) -> Any:
    """Run an override's function, or the plans that it ran for a call like this one."""
    shapes = arguments[0].shape, getattr(arguments[1], "shape", None)
    key = function, options, running.default_backend, internals.flags(), shapes
    is_known = False
    for takes, replay in _thread.calls.get(key) or ():
        if is_known := takes(arguments):
            if replay:
                return replay(arguments)
            break
    running.require_float_values(arguments[0])
    tensors = _tensors(arguments)
    with running.observed(options):
        if is_known or len(set(map(id, tensors))) < len(tensors):  # a tensor that is given twice has no one place
            return function(running.apply_directly, *arguments)
        results = function(recorder := Recorder(arguments), *arguments)
    if (calls := _thread.calls.get(key)) is None:  # anew, since tuning empties the cache
        _thread.calls.add(key, calls := [])
    calls[:] = [recorder.known(results), *calls[: MAX_KNOWN_CALLS - 1]]
    return results


class Recorder:
    """Runs the ops for one call of an override, and notes where each of their tensors came from.

    A place counts over None, the operator's arguments, and then each step's results.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._arguments, self._values = arguments, [None, *arguments]
        self._steps: list[tuple[Callable[..., Any], list[int | None]]] = []
        self._strides: list[tuple[Any, tuple[int, ...]]] = []

    def __call__(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """The op's tensors must be positional arguments."""
        step, tensors = plan(function, *arguments, **keywords), _tensors(arguments)
        results = step(*tensors)
        self._add(step, tensors, _as_tuple(results))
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


def _tensors(arguments: Sequence[Any]) -> list[Any]:
    return [item for item in arguments if isinstance(item, torch.Tensor)]


def _matcher(recorded: Sequence[Any]) -> Takes:
    count, is_tensor = len(recorded), [isinstance(item, torch.Tensor) for item in recorded]
    tensors, others = (_picker([i for i in range(count) if is_tensor[i] == wanted]) for wanted in (True, False))
    are_alike, same = compiled_guard(*tensors(recorded)), others(recorded)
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
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
