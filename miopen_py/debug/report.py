"""The report on a problem, as text and as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..checks import repro
from ..descriptors import TensorDescriptor
from ..engine.candidates import Candidate, candidates, first_surviving, objecting_rule, rules_that_hold
from ..errors import UnsupportedError
from ..family import Call, Case, Context, Finding
from ..family.tensor_rules import deduced_layout
from ..logs.activity import last_resort
from ..logs.tally import Machine
from ..raw.binding import dotted
from ..raw.solvers import number_of
from ..runtime import GPU, Device, handle
from ..settings import Options
from . import findings
from .formatting import amount, indented, table


def traffic(call: Call) -> int:
    """The fewest bytes that must cross the memory bus: each tensor once, and an updated one twice."""
    moved = [*call.problem.tensors, *(call.tensors[index] for index in call.updated)]
    return sum(tensor.nbytes for tensor in moved if tensor)


def tensor_fields(tensors: Mapping[str, TensorDescriptor]) -> dict[str, Any]:
    return {
        name: {
            "shape": t.shape,
            "strides": t.strides,
            "dtype": str(t.dtype),
            "bytes": t.nbytes,
            "layout": deduced_layout(t),
        }
        for name, t in tensors.items()
    }


def findings_text(found: Iterable[Finding]) -> str:
    return table([(finding.code, advice(finding.message, finding.fix)) for finding in found])


def advice(message: str, fix: str) -> str:
    return f"{message}.\nFix: {fix}" if fix else f"{message}."


def listed(call: Call, device: Device, options: Options) -> list[Candidate]:
    if not isinstance(device, GPU) or options.backend == "reference":
        return list(candidates(call, device, options, None))
    with device.current(), handle.lock_of(device):
        return list(candidates(call, device, options, Context(device, options)))


class _Step:
    """One call: the candidates that a plan would try, and the first that has no objection."""

    def __init__(self, case: Case, device: Device, options: Options) -> None:
        self.case = case
        self.call = call = case.call
        self.candidates = listed(call, device, options)
        self.backend: str | None
        try:
            self.chosen: Candidate | None = first_surviving(self.candidates, str(options.backend))
            self.backend, self.reason = self.chosen.backend, self.chosen.reason
        except UnsupportedError as error:
            self.chosen, self.backend, self.reason = None, None, error.rule
        self.on_amd = None if device.kind == "rocm" else self._by_rules_alone()
        self.solvers = []
        if device.kind == "rocm" and call.problem.tuning_key and options.backend != "reference":
            of_miopen = listed(call, device, options._replace(backend="miopen"))
            self.solvers = [
                {
                    "name": candidate.route.name,
                    "workspace_bytes": candidate.route.workspace_bytes,
                    "naive": last_resort(candidate.route.name) is not None,
                    "objection": candidate.objection or None,
                }
                for candidate in of_miopen
                if candidate.route and not candidate.reason and number_of(candidate.route.name)
            ]

    def _by_rules_alone(self) -> tuple[str, str]:
        """The backend and the reason, on a machine that has no AMD GPU to ask."""
        case = self.case
        if rule := objecting_rule(rules_that_hold(case), None):
            return "hip", rule.sentence(case)
        return "miopen", f"no rule keeps it from MIOpen {dotted(case.version)}"

    def last_resort(self) -> list[Finding]:
        """A finding if all of MIOpen's usable solvers are last resorts."""
        usable = [str(solver["name"]) for solver in self.solvers if not solver["objection"]]
        rules = [last_resort(name) for name in usable]
        if rules and rules[0] and all(rules):
            return [rules[0].finding(f"for {self.call.op.name}, MIOpen has only {usable[0]}: {rules[0].message}")]
        return []

    def rows(self) -> list[tuple[str, str]]:
        problem, nbytes = self.call.problem, traffic(self.call)
        ratio = f" ({problem.flops / nbytes:,.1f} FLOPs a byte)" if nbytes else ""
        kernels = [
            (c.backend, c.route.name, f"{c.route.workspace_bytes:,} bytes of workspace", self._remark(c))
            for c in self.candidates
            if c.route and c.backend != "reference"
        ]
        rows = {
            "call": repro.source(self.call),
            "result": ", ".join(f"{n} {t.shape}" for n, t in zip(self.call.op.results, problem.outputs, strict=True)),
            "work": f"{problem.flops:,} FLOPs, and at least {amount(nbytes, 'B')} of traffic{ratio}",
            "backend": f"{self.backend or 'none'}: {self.reason}",
            "on AMD": self.on_amd and ": ".join(self.on_amd),
            "kernels": table(kernels),
            "driver": self.call.driver_command,
        }
        return [(title, text) for title, text in rows.items() if text]

    def _remark(self, candidate: Candidate) -> str:
        return "chosen" if self.chosen and candidate.route is self.chosen.route else candidate.objection

    def fields(self) -> dict[str, Any]:
        amd_backend, amd_reason = self.on_amd or (self.backend, self.reason)
        return {
            "op": self.call.op.name,
            "flops": self.call.problem.flops,
            "bytes": traffic(self.call),
            "backend": self.backend,
            "reason": self.reason,
            "amd_backend": amd_backend,
            "amd_reason": amd_reason,
            "solvers": self.solvers,
            "driver_command": self.call.driver_command,
        }


class Report:
    """What `mi.explain` found. Print it, or read its attributes.

    Attributes:
        tensors: A TensorDescriptor for each operand and result, by name.
        flops: The arithmetic.
        traffic_bytes: The fewest bytes that must be read and written.
        backend: Who would run it on this machine; None if the backend that was named cannot.
        reason: Why.
        findings: What would go wrong if MIOpen were given these tensors.
        driver_command: The MIOpenDriver line, or None if MIOpenDriver has no command for this problem.
        repro: A Python program that runs the problem on seeded data, and checks the result.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        tensors: dict[str, TensorDescriptor],
        known: Iterable[Finding],
        device: Device,
        options: Options,
        machine: Machine = Machine(),  # noqa: B008  (it is immutable)
    ) -> None:
        cases = [findings.logged_case(stage.call, device, machine) for call in calls for stage in call.stages]
        self._steps = [_Step(case, device, options) for case in cases]
        self.tensors = tensors
        self.flops = sum(call.problem.flops for call in calls)
        self.traffic_bytes = sum(map(traffic, calls))
        stages = self._steps[: len(calls[0].stages)]
        telling = next((step for step in stages if step.backend is None), stages[0])
        self.backend, self.reason = telling.backend, telling.reason
        self.driver_command = calls[0].driver_command
        found = list(known)
        for step in self._steps:
            described = tensors if step.call in calls else step.case.tensors  # a stage has tensors of its own
            found += [*findings.by_rules(step.case, described), *step.last_resort()]
        self.findings = tuple(dict.fromkeys(found))
        self.repro = repro.program(calls, options)

    def _text(self, with_repro: bool) -> str:
        header = ("", "dtype", "shape", "strides", "bytes", "MIOpen's layout")
        rows = [
            (name, t.dtype, t.shape, t.strides, f"{t.nbytes:,}", deduced_layout(t) if t.ndim in (4, 5) else "")
            for name, t in self.tensors.items()
        ]
        parts = [table([header, *rows], right=[4]), *(table(step.rows()) for step in self._steps)]
        if self.findings:
            parts.append(f"Findings\n{indented(findings_text(self.findings))}")
        if with_repro:
            parts.append(f"Repro\n{indented(self.repro)}")
        return "\n\n".join(parts)

    def _fields(self) -> dict[str, Any]:
        return {
            "backend": "+".join(dict.fromkeys(step.backend or "none" for step in self._steps)),
            "reason": "; ".join(dict.fromkeys(step.reason for step in self._steps)),
            "calls": [step.fields() for step in self._steps],
            "findings": [finding._asdict() for finding in self.findings],
            "repro": self.repro,
        }

    def __repr__(self) -> str:
        return self._text(with_repro=True)
