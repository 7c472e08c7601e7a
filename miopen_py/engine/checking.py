"""Runs a route on scratch memory: to see that it works, or to time it."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from ..family import Call, Context, Route, Runner
from ..runtime.device import Event

MAX_TRIALS_REMEMBERED = 1 << 16
MAX_TIMED_RUNS, TIMING_BUDGET_MS = 11, 100

_passed: dict[int, None] = {}  # the hashes of trials that passed, oldest first
_lock = threading.Lock()


def trial(call: Call, route: Route, run: Runner, context: Context) -> None:
    """Run once, and wait. Outside convolution, only a run makes MIOpen compile, or refuse.

    A problem that a cache has dropped is not tried again, so planning it again never waits for the GPU.
    """
    if _key(call, route, context) in _passed:
        return
    tensors = route.tensors or call.problem.tensors
    with contextlib.ExitStack() as stack:
        data = stack.enter_context(_zeros(max(tensor.nbytes for tensor in tensors if tensor), context))
        arguments: list[Any] = [data if tensor else 0 for tensor in tensors]
        if route.workspace_bytes:
            arguments.append(stack.enter_context(_zeros(route.workspace_bytes, context)))
        run(context.stream, *arguments, *call.scalars)
        context.device.call("StreamSynchronize", context.stream)
    count_as_tried(call, route, context)


def _key(call: Call, route: Route, context: Context) -> int:
    return hash((call.problem, route.name, context.device))


def count_as_tried(call: Call, route: Route, context: Context) -> None:
    with _lock:
        _passed[_key(call, route, context)] = None
        if len(_passed) > MAX_TRIALS_REMEMBERED:
            del _passed[next(iter(_passed))]


def forget() -> None:
    _passed.clear()


def milliseconds(call: Call, run: Runner, workspace_bytes: int, context: Context) -> float:
    """The median time of a few runs: fewer, the slower they are."""
    with contextlib.ExitStack() as stack:
        arguments: list[Any] = [
            stack.enter_context(_zeros(t.nbytes, context)) if t else 0 for t in call.problem.tensors
        ]
        if workspace_bytes:
            arguments.append(stack.enter_context(_zeros(workspace_bytes, context)))
        arguments += call.scalars
        run(context.stream, *arguments)
        times: list[float] = []
        while len(times) < MAX_TIMED_RUNS and sum(times) < TIMING_BUDGET_MS:
            start = Event(context.device, context.stream, timed=True)
            run(context.stream, *arguments)
            times.append(Event(context.device, context.stream, timed=True).milliseconds_since(start))
    return sorted(times)[len(times) // 2]


@contextlib.contextmanager
def _zeros(nbytes: int, context: Context) -> Iterator[int]:
    with context.scratch(nbytes) as pointer:
        context.device.zero(pointer, nbytes, context.stream)
        yield pointer
