"""Runs a kernel on zeros: to see that it runs at all, or to time it."""

from collections.abc import Callable

from ..family import Call, Context, Route, Runner
from ..runtime import GPU
from ..runtime.device import Event
from . import crashes
from .scratch import BuiltKernel, Scratch

MAX_TRIALS_REMEMBERED = 1 << 16
MAX_TIMED_RUNS, TIMING_BUDGET_MS = 50, 50

_passed: set[int] = set()  # the hashes of the trials that passed


def run_once(call: Call, route: Route, run: Runner, context: Context) -> None:
    """Run the route, and wait. For ops other than convolution, MIOpen compiles or refuses only when it runs.

    A trial that passed is not repeated, so to plan a problem again, after a cache dropped it, does not wait.
    """
    if _key(call, route.name, context) in _passed:
        return
    tensors = route.tensors or call.problem.tensors
    with Scratch(call, context) as scratch:
        shared = scratch.memory(max(tensor.nbytes for tensor in tensors if tensor), 0)  # by all tensors, to save memory
        workspace = scratch.workspace(route.workspace_bytes, 0)
        context.device.call("StreamSynchronize", context.stream)
        with crashes.watch(call, context, "running", route.name):
            run(context.stream, *(shared if tensor else 0 for tensor in tensors), *workspace, *call.scalars)
            context.device.call("StreamSynchronize", context.stream)
    count_as_passed(call, route.name, context)


def _key(call: Call, kernel: str, context: Context) -> int:
    return hash((call.problem, kernel, context.device))


def count_as_passed(call: Call, kernel: str, context: Context) -> None:
    if len(_passed) >= MAX_TRIALS_REMEMBERED:
        forget()
    _passed.add(_key(call, kernel, context))


def forget() -> None:
    _passed.clear()


def milliseconds_on_zeros(call: Call, kernel: BuiltKernel, context: Context) -> float:
    with Scratch(call, context) as scratch:
        addresses = scratch.allocate(call.problem.tensors, 0).addresses
        arguments = [context.stream, *addresses, *scratch.workspace(kernel.workspace_bytes, 0), *call.scalars]
        kernel.run(*arguments)  # the first run may load code
        return milliseconds(lambda: kernel.run(*arguments), context.device, context.stream)


def milliseconds(launch: Callable[[], object], device: GPU, stream: int) -> float:
    """The mean time of several launches in a row. A slow kernel is launched fewer times."""

    def mean(repeats: int) -> float:
        start = Event(device, stream, timed=True)
        for _ in range(repeats):
            launch()
        return Event(device, stream, timed=True).milliseconds_since(start) / repeats

    once = mean(1)
    repeats = min(int(TIMING_BUDGET_MS / max(once, 1e-3)), MAX_TIMED_RUNS)
    return mean(repeats) if repeats > 1 else once
