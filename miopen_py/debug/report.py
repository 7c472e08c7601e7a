"""The report on a problem, as text and as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..descriptors import TensorDescriptor
from ..ops.call import Call
from ..ops.problem import Problem
from ..runtime import Device
from ..settings import Options
from . import findings, forecast
from .findings import Finding
from .forecast import Forecast
from .text import amount, indented, table


def traffic(problem: Problem) -> int:
    """The fewest bytes that must cross the memory bus: each tensor once, and an updated one twice."""
    moved = [*problem.tensors, *(problem.inputs[index] for index in problem.updated)]
    return sum(tensor.nbytes for tensor in moved if tensor)


def tensor_fields(tensors: Mapping[str, TensorDescriptor]) -> dict[str, Any]:
    return {
        name: {
            "shape": t.shape,
            "strides": t.strides,
            "dtype": str(t.dtype),
            "bytes": t.nbytes,
            "layout": findings.deduced_layout(t),
        }
        for name, t in tensors.items()
    }


def findings_text(found: Iterable[Finding]) -> str:
    return table([(finding.code, f"{finding.message}.\nFix: {finding.fix}") for finding in found])


@dataclass(frozen=True)
class _Step:
    call: Call
    here: Forecast
    on_amd: Forecast | None

    def rows(self) -> list[tuple[str, str]]:
        problem, nbytes = self.call.problem, traffic(self.call.problem)
        ratio = f" ({problem.flops / nbytes:,.1f} FLOPs a byte)" if nbytes else ""
        solvers = [
            (s.name, f"{s.workspace_bytes:,} bytes of workspace", s.objection or "naive: a last resort" * s.naive)
            for s in self.here.solvers
        ]
        rows = {
            "call": self.call.source(),
            "result": ", ".join(f"{n} {t.shape}" for n, t in zip(self.call.op.outputs, problem.outputs, strict=True)),
            "work": f"{problem.flops:,} FLOPs, and at least {amount(nbytes, 'B')} of traffic{ratio}",
            "backend": f"{self.here.backend or 'none'}: {self.here.reason}",
            "on AMD": self.on_amd and f"{self.on_amd.backend}: {self.on_amd.reason}",
            "solvers": table(solvers),
            "driver": problem.driver_command,
        }
        return [(title, text) for title, text in rows.items() if text]

    def fields(self) -> dict[str, Any]:
        return {
            "op": self.call.op.name,
            "flops": self.call.problem.flops,
            "bytes": traffic(self.call.problem),
            "backend": self.here.backend,
            "reason": self.here.reason,
            "amd_backend": (self.on_amd or self.here).backend,
            "amd_reason": (self.on_amd or self.here).reason,
            "solvers": [solver._asdict() for solver in self.here.solvers],
            "driver_command": self.call.problem.driver_command,
        }


class Report:
    """What `mi.explain` found. Print it, or read:

    tensors: a TensorDescriptor for each operand and result, by name.
    flops, traffic_bytes: the arithmetic, and the fewest bytes that must be read and written.
    backend, reason: who would run it on this machine, and why. None, if the backend that was named cannot.
    findings: what would go wrong if MIOpen were given these tensors; each has a `code`, a `message` and a `fix`.
    driver_command: the MIOpenDriver line, or None if the driver cannot say it.
    repro: a Python program that runs the problem on seeded data, and checks the result.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        tensors: dict[str, TensorDescriptor],
        known: Iterable[Finding],
        device: Device,
        options: Options,
    ) -> None:
        self._steps = [_step(call, device, options) for call in calls]
        problems = [call.problem for call in calls]
        self.tensors = tensors
        self.flops = sum(problem.flops for problem in problems)
        self.traffic_bytes = sum(map(traffic, problems))
        self.backend, self.reason, _ = self._steps[0].here
        self.driver_command = problems[0].driver_command
        found = [*known, *findings.of(problems, tensors, forecast.version())]
        for step in self._steps:
            usable = [solver for solver in step.here.solvers if not solver.objection]
            if usable and all(solver.naive for solver in usable):
                found.append(findings.last_resort(f"for {step.call.op.name}, MIOpen has only {usable[0].name}"))
        self.findings = tuple(dict.fromkeys(found))
        first, *others = (call.repro(options) for call in calls)
        self.repro = "\n".join([first, *(program.rpartition("\n\n")[2] for program in others)])  # one preamble

    def _text(self, with_repro: bool) -> str:
        header = ("", "dtype", "shape", "strides", "bytes", "MIOpen's layout")
        rows = [
            (name, t.dtype, t.shape, t.strides, f"{t.nbytes:,}", findings.deduced_layout(t) if t.ndim in (4, 5) else "")
            for name, t in self.tensors.items()
        ]
        parts = [table([header, *rows], right=[4]), *(table(step.rows()) for step in self._steps)]
        parts += [f"Findings\n{indented(findings_text(self.findings))}"] * bool(self.findings)
        parts += [f"Repro\n{indented(self.repro)}"] * with_repro
        return "\n\n".join(parts)

    def _fields(self) -> dict[str, Any]:
        return {
            "backend": "+".join(dict.fromkeys(step.here.backend or "none" for step in self._steps)),
            "reason": "; ".join(dict.fromkeys(step.here.reason for step in self._steps)),
            "calls": [step.fields() for step in self._steps],
            "findings": [finding._asdict() for finding in self.findings],
            "repro": self.repro,
        }

    def __repr__(self) -> str:
        return self._text(with_repro=True)


def _step(call: Call, device: Device, options: Options) -> _Step:
    here = forecast.here(call.problem, device, options)
    if (entry := forecast.tuned(call.problem, device, options)) and options.backend != "reference":
        here = here._replace(backend=entry.backend, reason=f"{entry.kernel} is the fastest kernel by the tuning file")
    return _Step(call, here, None if device.kind == "rocm" else forecast.on_amd(call.problem))
