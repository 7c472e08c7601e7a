"""What `explain`, `run` and `tune` do with a log's problems, and print. Each returns whether all went well."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import settings
from ..engine import tuning
from ..family import Call, Finding
from ..runtime import as_device
from . import child, findings, replay
from .replay import Run
from .report import Report, findings_text, tensor_fields, traffic
from .tally import Entry
from .text import amount, counted, indented, progress, table


def located(found: dict[Finding, int]) -> list[Finding]:
    return [f._replace(message=f"line {line}: {f.message}") if line else f for f, line in found.items()]


def _fields(entry: Entry) -> dict[str, Any]:
    workload = entry.workload
    return {
        "command": workload.command,
        "count": entry.count,
        "first_line": entry.line,
        "op": workload.calls[0].op.name,
        "dtype": str(next(iter(workload.tensors.values())).dtype),
        "tensors": tensor_fields(workload.tensors),
        "flops": workload.flops,
        "bytes": sum(traffic(call) for call in workload.calls),
    }


def _heading(entry: Entry, alone: bool) -> str:
    where = "" if alone and entry.count == 1 else f"line {entry.line}, {counted(entry.count, 'time')}: "
    return where + entry.workload.command


def _summary(title: str, columns: Sequence[str], rows: Iterable[tuple[float, Entry, Sequence[str]]]) -> str:
    """Problems by falling cost. `columns` names the cells that each row brings."""
    ranked = sorted(rows, key=lambda row: -row[0])
    total = sum(cost for cost, _, _ in ranked) or 1
    lines = [
        (f"{cost / total:.1%}", f"{entry.count:,}", entry.line, *cells, entry.workload.command.partition(" ")[2])
        for cost, entry, cells in ranked
    ]
    calls = counted(sum(entry.count for _, entry, _ in ranked), "command")
    body = table([("share", "count", "line", *columns, "command"), *lines], right=range(4))
    return f"{counted(len(ranked), 'problem')} in {calls}, by {title}\n{indented(body)}"


def explain(entries: Sequence[Entry], backend: str, as_json: bool) -> bool:
    device, options, rows = as_device(), settings.current.get().resolved(backend), []
    for entry in entries:
        workload, alone = entry.workload, len(entries) == 1
        report = Report(workload.calls, workload.tensors, located(entry.findings), device, options)
        if as_json:
            print(json.dumps(_fields(entry) | report._fields()))
            continue
        print(f"{_heading(entry, alone)}\n\n{indented(report._text(with_repro=alone))}\n")
        cost, codes = entry.count * workload.flops, dict.fromkeys(finding.code for finding in report.findings)
        rows.append((cost, entry, (amount(cost, "FLOP"), " ".join(codes))))
    if len(rows) > 1:
        print(_summary("count times FLOPs", ("work", "findings"), rows))
    return True


def run(entries: Sequence[Entry], backend: str, verify: bool, as_json: bool) -> bool:
    work = functools.partial(replay.runs, backend=backend, verify=verify)
    return _replayed(entries, work, as_json, with_reasons=backend == "auto")


def tune(entries: Sequence[Entry], backend: str, as_json: bool) -> bool:
    well = _replayed(entries, functools.partial(_tuned, backend=backend), as_json, with_reasons=True)
    if not as_json and tuning.path().exists():
        print(f"The tuning file is {tuning.path()}")
    return well


def _tuned(call: Call, backend: str) -> list[Run]:
    return [replay.tune(call, backend)]


def _each_call(work: Callable[[Call], list[Run]], calls: Sequence[Call]) -> list[list[Run]]:
    return [work(call) for call in calls]


def _replayed(entries: Sequence[Entry], work: Callable[[Call], list[Run]], as_json: bool, with_reasons: bool) -> bool:
    outcomes = child.each(functools.partial(_each_call, work), [entry.workload.calls for entry in entries])
    rows, failed, alone = [], 0, len(entries) == 1
    for outcome, entry in zip(progress(outcomes, len(entries)), entries, strict=True):
        if isinstance(outcome, child.Failure):
            fields, text = {"line": entry.line, "error": outcome.cause}, f"FAILED: {outcome.cause}"
            failed += 1
        else:
            fields, text = _run_fields(entry, outcome), _run_text(entry, outcome, with_reasons)
            failed += fields["verified"] is False
            if ms := _best(outcome)[0]:
                rows.append((entry.count * ms, entry, (f"{entry.count * ms:,.3f}", str(fields["backend"]))))
        print(
            json.dumps(_fields(entry) | fields) if as_json else f"{_heading(entry, alone)}\n{indented(text)}\n",
            flush=True,
        )
    if not as_json and not alone:
        print(_summary("count times run time", ("total ms", "backend"), rows))
        if failed:
            print(f"{counted(failed, 'problem')} FAILED")
    return not failed


def _best(outcome: list[list[Run]]) -> tuple[float, list[Run]]:
    """The time of all the calls, each on its fastest kernel that was not wrong; and those runs."""
    best = [min(runs, key=lambda run: (run.ms is None, run.verified is False, run.ms or 0)) for runs in outcome]
    return sum(run.ms or 0 for run in best), best


def _rates(flops: int, nbytes: int, ms: float | None) -> dict[str, float | None]:
    return {"tflops": flops / ms / 1e9 if ms else None, "gbps": nbytes / ms / 1e6 if ms else None}


def _run_fields(entry: Entry, outcome: list[list[Run]]) -> dict[str, Any]:
    (ms, best), calls = _best(outcome), entry.workload.calls
    verdicts = [run.verified for runs in outcome for run in runs if run.verified is not None]
    return {
        "backend": "+".join(dict.fromkeys(run.backend for run in best)),
        "plan_ms": sum(run.plan_ms or 0 for run in best),
        "ms": ms,
        **_rates(entry.workload.flops, sum(traffic(call) for call in calls), ms),
        "verified": all(verdicts) if verdicts else None,
        "findings": [finding._asdict() for finding in located(entry.findings)],
        "runs": [
            {"op": call.op.name, **run._asdict(), **_rates(call.problem.flops, traffic(call), run.ms)}
            for call, runs in zip(calls, outcome, strict=True)
            for run in runs
        ],
    }


def _run_text(entry: Entry, outcome: list[list[Run]], with_reasons: bool) -> str:
    rows = [["op", "backend", "kernel", "plan ms", "ms", "TFLOP/s", "GB/s", ""]]
    for run in _run_fields(entry, outcome)["runs"]:
        figures = [_figure(run[name]) for name in ("plan_ms", "ms", "tflops", "gbps")]
        notes = {True: ["verified"], False: [f"WRONG: {run['mismatch']}"], None: []}[run["verified"]]
        if run["inexact"]:
            notes = [f'verified on ordinary data; INEXACT, and avoided by "auto": {run["inexact"]}']
        if findings.last_resort(run["kernel"]):
            notes.append("a last resort")
        if not run["kernel"] or with_reasons:
            notes.append(run["reason"])
        rows.append([run["op"], run["backend"], run["kernel"], *figures, "; ".join(notes)])
    return "\n".join(filter(None, [table(rows, right=range(3, 7)), findings_text(located(entry.findings))]))


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
