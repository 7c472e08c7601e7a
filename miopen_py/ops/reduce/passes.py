"""A reduction as launches of one kernel. Each pass shortens the longest run that is left, by as much as one block can.

What a pass leaves is in the accumulator's type, and is added up in a fixed order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...dtypes import DType, accumulator
from ...family import Runner, lines
from ...layouts import round_up
from ...runtime import GPU, kernels
from .problem import Run

MIN_PACKS, MAX_PACKS = 16, 256  # for each thread. A longer sum in one register would lose accuracy.
TAG_BYTES = 8


class Method(NamedTuple):
    """Under the names of reduce.hip."""

    combine: str
    term: str = "ITSELF"
    tag: str = "NOTHING"
    divisor: int = 1
    root: bool = False


class Pass(NamedTuple):
    lines: lines.Lines
    source: DType
    index_step: int

    @property
    def results(self) -> int:
        return self.lines.lines * self.lines.splits


class Passes:
    def __init__(self, runs: Sequence[Run], method: Method, source: DType, result: DType, device: GPU) -> None:
        self._method, self._result, self._device = method, result, device
        self._passes = list(_passes(list(runs), source, device))
        self._kept_at, self.workspace_bytes = [], 0  # the offsets of the values and the tags that each pass leaves
        for step in self._passes[:-1]:
            values = round_up(step.results * accumulator(source).itemsize, kernels.ALIGNMENT)
            tags = 0 if method.tag == "NOTHING" else round_up(step.results * TAG_BYTES, kernels.ALIGNMENT)
            self._kept_at.append((self.workspace_bytes, self.workspace_bytes + values))
            self.workspace_bytes += values + tags

    def runner(self) -> Runner:
        """`run(stream, x, values, tags, workspace)`. `values` may be 0, for a caller that wants the tags alone."""
        *earlier, last = (self._bind(step) for step in self._passes)
        steps = list(zip(earlier, self._kept_at, strict=True))

        def run(stream: int, x: int, values: int, tags: int, workspace: int) -> None:
            source = x, 0
            for launch, (values_at, tags_at) in steps:
                target = workspace + values_at, workspace + tags_at
                launch(stream, *source, *target)
                source = target
            last(stream, *source, values, tags)

        return run

    def _bind(self, step: Pass) -> kernels.Launch:
        method, is_first, is_last = self._method, step is self._passes[0], step is self._passes[-1]
        is_tagged = method.tag != "NOTHING"
        variant = kernels.source(
            __file__,
            "reduce.hip",
            T=step.source,
            RESULT=self._result if is_last else accumulator(step.source),
            COMBINE=method.combine,
            TERM=method.term if is_first else "ITSELF",
            TAG=method.tag,
            TAGGED=is_tagged,
            CARRIES_TAGS=is_tagged and not is_first,
            **lines.macros(step.lines[:3], step.source),
        )
        fields = {"lines": step.lines, "index_step": step.index_step}
        finish = {"divisor": method.divisor if is_last else 1, "root": is_last and method.root}
        return kernels.bind(self._device, variant, "reduce_lines", step.lines.blocks, lines.THREADS, **fields, **finish)


def _passes(runs: list[Run], source: DType, device: GPU) -> Iterator[Pass]:
    while reduced := [index for index, run in enumerate(runs) if run.reduced]:
        index = max(reduced, key=lambda index: runs[index].length)
        lengths = [run.length for run in runs]
        shape = math.prod(lengths[:index]), lengths[index], math.prod(lengths[index + 1 :])
        shared = lines.share(shape, source, device, MIN_PACKS, MAX_PACKS)
        yield Pass(shared, source, runs[index].index_step)
        runs[index], source = Run(shared.splits, shared.splits > 1, 0), accumulator(source)
