"""Runs MIOpen's solvers beside our kernel on seeded data, to see which are right and which is fastest."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import MIOpenError, OutOfMemoryError
from ..family import Call, Context
from ..runtime.kernels import ALIGNMENT
from . import crashes, race
from .comparison import Mismatch
from .data import Seeded
from .judge import Judge
from .on_device import OnDevice
from .race import Stopwatch, Times
from .scratch import NAN_BYTE, BuiltKernel, Scratch
from .trespass import Trespass

LARGE_BYTE = 0x7B  # in every type, a value made of these bytes is finite and large


class Round(NamedTuple):
    offset: int  # of every address, from a multiple of 256
    dirt: int  # the byte that fills the results and the workspace beforehand
    conditions: str


FIRST = Round(ALIGNMENT, NAN_BYTE, f"in its first run, at an alignment of {ALIGNMENT} bytes")
SECOND = Round(0, LARGE_BYTE, "in its second run, on large values")


@dataclasses.dataclass
class Outcome:
    wrong: dict[str, Mismatch] = dataclasses.field(default_factory=dict)
    right: list[str] = dataclasses.field(default_factory=list)  # the solvers that have passed both rounds
    winner: str = ""  # empty if nothing was timed
    ms: Times = dataclasses.field(default_factory=dict)


class Meeting:
    """The first solver is the one in question. If it is wrong, the meeting ends."""

    def __init__(
        self, call: Call, solvers: Sequence[BuiltKernel], our_kernels: Iterator[BuiltKernel], context: Context
    ) -> None:
        self._call, self._context, self._first, self._our_kernels = call, context, solvers[0], our_kernels
        self._solvers = list(solvers)  # those that are still in it
        self._times: Times = {}  # of each kernel's latest run
        self.outcome = Outcome()

    def run(self, is_timed: bool) -> Outcome:
        self._ours: BuiltKernel | None = next(self._our_kernels)  # None once they have all been wrong
        self._seeded, outcome = Seeded(self._call, self._context), self.outcome
        with Scratch(self._call, self._context) as scratch:
            with scratch.nested(FIRST.offset, FIRST.dirt) as first:
                self._compare(FIRST, first, self._seeded.inputs(first))
            if is_timed and self._is_open and (ours := self._our_contender()):
                limit, outcome.winner = race.hopeless_ms(self._times[ours.name]), ours.name
                self._solvers = [solver for solver in self._solvers if self._times[solver.name] <= limit]
            if self._is_open:
                inputs = self._seeded.inputs(scratch)
                with scratch.nested(SECOND.offset, SECOND.dirt) as second:
                    self._compare(SECOND, second, inputs)
            if self._is_open:
                outcome.right = [solver.name for solver in self._solvers]
                if is_timed:
                    contenders = list(filter(None, [*self._solvers, self._our_contender()]))
                    outcome.winner = race.winner(contenders, self._times, scratch, inputs)
        if outcome.winner in self._times:
            outcome.ms = {name: float(f"{ms:.4g}") for name, ms in self._times.items()}
        else:
            outcome.winner = ""
        return outcome

    @property
    def _is_open(self) -> bool:
        return bool(self._solvers) and self._first.name not in self.outcome.wrong

    def _our_contender(self) -> BuiltKernel | None:
        """A kernel over the workspace limit can check MIOpen, but cannot take its place."""
        limit = self._context.options.workspace_limit
        return self._ours if self._ours and (limit is None or self._ours.workspace_bytes <= limit) else None

    def _compare(self, round: Round, scratch: Scratch, inputs: OnDevice) -> None:
        judge = Judge(self._call, inputs, self._context.device.arch, self._context.options.tf32)
        ours = self._run_ours(scratch, inputs)
        for solver in self._solvers:
            if self._is_open and (theirs := self._run_solver(solver, round, scratch, inputs)):
                ours = self._judge(judge, theirs, ours, round, scratch, inputs)

    def _judge(
        self, judge: Judge, theirs: OnDevice, ours: OnDevice | None, round: Round, scratch: Scratch, inputs: OnDevice
    ) -> OnDevice | None:
        """While our kernel is certainly wrong, our next one takes its place. Returns the results of the last."""
        while True:
            pair = theirs.beside(ours)
            if mismatch := judge.mismatch(pair, wants_reference=not ours):
                self._found_wrong(theirs.kernel, mismatch, round)
            elif round is FIRST:
                self._seeded.amplify(pair)
            fault = judge.mismatch(ours.beside(theirs)) if ours and judge.has_reference else None
            if not (ours and fault) or fault.doubt:
                return ours
            self._found_wrong(ours.kernel, fault, round)
            self._ours = next(self._our_kernels, None)
            ours = self._run_ours(scratch, inputs)

    def _run_ours(self, scratch: Scratch, inputs: OnDevice) -> OnDevice | None:
        """This waits for the GPU, so that a crash in it is not taken for MIOpen's."""
        if not self._ours:
            return None
        stopwatch = Stopwatch(self._ours, self._context)
        results = scratch.run(stopwatch.kernel, inputs)
        self._times[self._ours.name] = stopwatch.ms()
        return results

    def _run_solver(self, solver: BuiltKernel, round: Round, scratch: Scratch, inputs: OnDevice) -> OnDevice | None:
        """None if it is out of the meeting."""
        call, context = self._call, self._context
        stopwatch, trespass = Stopwatch(solver, context), Trespass(call, context, scratch, self._seeded)
        try:
            with crashes.watch(call, context, "running", solver.name):
                results = scratch.run(trespass.around(stopwatch.kernel), inputs)
                how = trespass.found()
        except (MIOpenError, OutOfMemoryError):
            if solver is self._first:
                raise
            context.device.clear_error()
            self._drop(solver.name)
            return None
        self._times[solver.name] = stopwatch.ms_at_least() if round is FIRST else stopwatch.ms()
        if not how:
            return results
        self._found_wrong(solver.name, Mismatch(how), round)
        self._seeded.restore()
        return None

    def _found_wrong(self, kernel: str, mismatch: Mismatch, round: Round) -> None:
        self.outcome.wrong[kernel] = mismatch._replace(how=f"{round.conditions}, {mismatch.how}")
        self._drop(kernel)

    def _drop(self, kernel: str) -> None:
        self._solvers = [solver for solver in self._solvers if solver.name != kernel]
        self._times.pop(kernel, None)
