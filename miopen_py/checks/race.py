"""Times kernels against each other."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..family import Context
from ..runtime.device import Event
from .on_device import OnDevice
from .scratch import BuiltKernel, Scratch

MARGIN = 1.1  # how many times as fast as the holder a challenger must be
HOPELESS_RATIO, HOPELESS_MS = 4, 1.0
BATCH_MS, MAX_BATCH = 0.06, 8  # a short kernel is timed over several runs in a row
MAX_ROUNDS, MAX_ROUNDS_OF_LONG_KERNELS, LONG_MS = 5, 2, 1.0


class Stopwatch:
    """Times one run of a kernel."""

    def __init__(self, kernel: BuiltKernel, context: Context, repeats: int = 1) -> None:
        self._inner, self._device, self._repeats = kernel.run, context.device, repeats
        self.kernel = kernel._replace(run=self._run)

    def _run(self, stream: int, *arguments: Any) -> None:
        self._start, began = Event(self._device, stream, timed=True), time.perf_counter()
        for _ in range(self._repeats):
            self._inner(stream, *arguments)
        self._host_ms = 1000 * (time.perf_counter() - began)
        self._end = Event(self._device, stream, timed=True)

    def ms(self) -> float:
        """This waits for the GPU."""
        return self._end.milliseconds_since(self._start) / self._repeats

    def ms_at_least(self) -> float:
        """For a first run, in which the GPU may have waited while the host compiled or loaded code."""
        return self.ms() - self._host_ms


def hopeless_ms(rival_ms: float) -> float:
    """A kernel that has taken longer than this does not run again."""
    return HOPELESS_RATIO * rival_ms + HOPELESS_MS


class Times(list[float]):
    """One kernel's. Other work only ever adds to a time, so the shortest counts, and the next tells how sure it is."""

    @property
    def best(self) -> float:
        return min(self)

    @property
    def noise(self) -> float:
        return sorted(self)[1] - self.best


def _decided(times: Mapping[str, Times]) -> tuple[str, bool]:
    """The winner, and whether more times could change that. Each kernel challenges the best of those before it."""
    holder, *challengers = times
    is_open = False
    for challenger in challengers:
        held, new = times[holder], times[challenger]
        lead = held.best - MARGIN * new.best
        is_open |= lead < held.noise if lead > 0 else -lead < new.noise
        if lead > 0 and held.best - new.best > held.noise:
            holder = challenger
    return holder, is_open


def winner(kernels: Sequence[BuiltKernel], times: Mapping[str, Times], scratch: Scratch, inputs: OnDevice) -> str:
    """The name of the kernel that should run. Each has one time so far, and gets more until the outcome is clear."""
    best = min(times[kernel.name].best for kernel in kernels)
    close = [kernel for kernel in kernels if times[kernel.name].best <= hopeless_ms(best)]
    if len(close) == 1:
        return close[0].name
    context, repeats = inputs.context, min(math.ceil(BATCH_MS / max(best, 1e-3)), MAX_BATCH)
    launch = scratch.launcher(inputs, max(kernel.workspace_bytes for kernel in close))
    for _ in range(MAX_ROUNDS if best < LONG_MS else MAX_ROUNDS_OF_LONG_KERNELS):
        for kernel in close:
            stopwatch = Stopwatch(kernel, context, repeats)
            launch(stopwatch.kernel)
            times[kernel.name].append(stopwatch.ms())
        name, is_open = _decided({kernel.name: times[kernel.name] for kernel in close})
        if not is_open:
            break
    return name
