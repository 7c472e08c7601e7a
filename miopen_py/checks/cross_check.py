"""The cross-check: under "auto", MIOpen runs a problem only after it has been right on seeded data, and fast enough."""

import dataclasses
from collections.abc import Sequence

from ..errors import DeviceError, LibraryNotFoundError, OutOfMemoryError, warn
from ..family import Call, Context, Declined
from ..runtime import files, memory
from . import crashes, data, reference, repro, trial, verdicts
from .judge import Judge
from .meeting import Meeting, Outcome
from .scratch import BuiltKernel, Catalog, Scratch
from .verdicts import Verdict


@dataclasses.dataclass
class CrossCheck:
    call: Call
    solvers: Sequence[BuiltKernel]  # MIOpen's first route, and any rival among its others
    context: Context
    catalog: Catalog
    is_timed: bool

    def require(self) -> Verdict:
        """Run the check, save what it finds, and return the first solver's verdict. Raises Declined if it is wrong."""
        call, name, context = self.call, self.solvers[0].name, self.context
        if context.device.capturing(context.stream):
            raise Declined("MIOpen cannot be cross-checked while a graph is being captured")
        outcome: Outcome | None
        try:
            outcome = self._meet()
        except OutOfMemoryError:
            raise
        except (Declined, DeviceError, LibraryNotFoundError) as error:
            if not (outcome := self._after_failure(error)):
                return Verdict("")
        memory.pool(context.device).trim_if_large()  # a framework may need this memory later
        verdict = self._save(outcome)
        if name in outcome.wrong:
            raise Declined(verdicts.objection(call, "miopen", name, context))
        return verdict

    def _meet(self) -> Outcome:
        meeting = Meeting(self.call, self.solvers, self.catalog.our_kernels(self.call, self.context), self.context)
        try:
            return meeting.run(self.is_timed)
        except Exception:
            self._save(Outcome(meeting.outcome.wrong))  # what it has found wrong so far still counts
            raise

    def _after_failure(self, error: Declined | DeviceError | LibraryNotFoundError) -> Outcome | None:
        """For when no kernel of ours could run. None if MIOpen is to run unchecked."""
        if reference.is_affordable(self.call):
            if not isinstance(error, Declined):
                files.warn_once(f"the slow reference does the cross-check, since our kernels failed: {error.rule}")
            return self._by_the_reference()
        if isinstance(error, DeviceError):  # it may be temporary, so it must never let MIOpen run unchecked
            try:
                return self._meet()
            except DeviceError as again:
                again.hint = "The cross-check needs our kernels. MIOPEN_PY_CROSS_CHECK=0 lets MIOpen run unchecked."
                raise
        if isinstance(error, LibraryNotFoundError):
            files.warn_once(f"MIOpen runs large problems without a cross-check, since {error.rule}")
        elif not self.context.options.exclude:  # our kernels were not excluded, but found wrong
            raise error
        return None

    def _by_the_reference(self) -> Outcome:
        """This needs no kernel of ours, not even to make the data."""
        call, context, solver = self.call, self.context, self.solvers[0]
        values = data.on_host(call, data.SCALED)
        with Scratch(call, context) as scratch:
            inputs = scratch.allocate(call.problem.inputs)
            for array, tensor, address in zip(values, inputs.tensors, inputs.addresses, strict=True):
                reference.store(array, tensor, address, context.device, context.stream)
            with crashes.watch(call, context, "running", solver.name):
                results = scratch.run(solver, inputs).arrays
        if mismatch := Judge(call, values, context.device.arch, context.options.tf32).mismatch(results):
            return Outcome(wrong={solver.name: mismatch})
        return Outcome(right=[solver.name], winner=solver.name)

    def _backend(self, kernel: str) -> str:
        return "miopen" if any(solver.name == kernel for solver in self.solvers) else "hip"

    def _save(self, outcome: Outcome) -> Verdict:
        """Of our kernels, only the wrong ones get a verdict. Returns the first solver's, unless that one is wrong."""
        call, context, first = self.call, self.context, self.solvers[0].name
        key, new = verdicts.key(call, first, context), {}
        for name, mismatch in outcome.wrong.items():
            if not verdicts.fault(key._replace(kernel=name)):
                is_miopens_alone = self._backend(name) == "miopen" and not mismatch.doubt
                own = key._replace(kernel=name, ours="" if is_miopens_alone else key.ours)
                new[own] = Verdict("; ".join(filter(None, mismatch)))
        key = verdicts.with_limits(key, context)
        for name in outcome.right:
            new[key._replace(kernel=name)] = Verdict("")
            trial.count_as_passed(call, name, context)
        if outcome.winner and first not in outcome.wrong:
            fault = "" if first in outcome.right else None
            new[key] = Verdict(fault, outcome.winner, self._backend(outcome.winner), outcome.ms)
            if (earlier := verdicts.of(call, first, context)) and earlier.winner:
                new[key] = earlier  # another process was quicker, and all must make the same choice
        verdicts.store(new)  # before any warning, which the user may have made an error
        for own, verdict in new.items():
            if verdict.fault:
                self._warn(own.kernel, verdict.fault)
        return new.get(key, Verdict(None))

    def _warn(self, kernel: str, fault: str) -> None:
        device, backend = self.context.device, self._backend(kernel)
        context = dataclasses.replace(self.context, options=self.context.options._replace(backend=backend))
        options = self.catalog.options_that_choose(self.call, kernel, context)
        warn(
            f"{backend} ({kernel}) failed the cross-check on {device.name} ({device.arch}), and will not run this "
            f"problem: {fault}. To reproduce:\n\n{repro.program_with_check(self.call, options, self.context.options)}"
        )
