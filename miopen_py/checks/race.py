"""Times kernels against each other.

A GPU's clock can change by a factor of two within a second. So only times that were taken side by side are compared: in
each heat, every kernel runs once, and a duel is over when one of its two kernels is ahead by two heats.
"""

import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

from ..family import Context
from ..runtime.device import Event
from .on_device import OnDevice
from .scratch import BuiltKernel, Scratch

MARGIN = 1.1  # how many times as fast as the holder a challenger must be
HOPELESS_RATIO, HOPELESS_MS = 4, 1.0
DECISIVE_LEAD = 2  # in heats. A challenger that never gets it is within the noise
LONG_MS = 0.5  # from here on, one run is a fair sample, so the cross-check's second round counts as the first heat
MAX_HEATS, MAX_HEATS_OF_LONG_KERNELS = 6, 4
BATCH_MS, MAX_BATCH = 0.06, 8  # a very short kernel is timed over several runs in a row

Times = dict[str, float]  # in milliseconds, by kernel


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


def winner(kernels: Sequence[BuiltKernel], times: Times, scratch: Scratch, inputs: OnDevice) -> str:
    """The name of the kernel that should run. `times` has one time for each, and gets the medians of the heats."""
    best = min(times[kernel.name] for kernel in kernels)
    close = [kernel for kernel in kernels if times[kernel.name] <= hopeless_ms(best)]
    names, is_long = [kernel.name for kernel in close], best >= LONG_MS
    if len(close) == 1:
        return names[0]
    launch = scratch.launcher(inputs, max(kernel.workspace_bytes for kernel in close))
    heats, repeats = [dict(times)] if is_long else [], min(math.ceil(BATCH_MS / max(best, 1e-3)), MAX_BATCH)
    if not is_long:
        launch(close[-1])  # the first to touch the new memory would be slower
    while decision(names, heats)[1] and len(heats) < (MAX_HEATS_OF_LONG_KERNELS if is_long else MAX_HEATS):
        heats.append({})
        for kernel in close:
            stopwatch = Stopwatch(kernel, inputs.context, repeats)
            launch(stopwatch.kernel)
            heats[-1][kernel.name] = stopwatch.ms()
        close.reverse()  # so that none always goes first
    times.update({name: statistics.median(heat[name] for heat in heats) for name in names})
    return decision(names, heats)[0]


def decision(names: Sequence[str], heats: Sequence[Times]) -> tuple[str, bool]:
    """The winner so far, and whether a duel is still open. Each kernel challenges the winner among those before it."""
    (holder, *challengers), is_open = names, False
    for challenger in challengers:
        lead = sum(1 if heat[holder] > MARGIN * heat[challenger] else -1 for heat in heats)
        is_open |= abs(lead) < DECISIVE_LEAD
        if lead >= DECISIVE_LEAD:
            holder = challenger
    return holder, is_open
