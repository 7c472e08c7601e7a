"""What `explain`, `run` and `tune` do with a log's problems, and print. The last two return whether all went well."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import settings
from ..engine import tuning
from ..runtime import as_device
from . import child, findings, replay, verdict
from .activity import Activity
from .replay import Job, Run
from .report import Report, findings_text, tensor_fields, traffic
from .tally import Entry, Tally
from .text import amount, counted, indented, progress, table
from .workloads import Workload

DEFAULT_TOP = 5
MAX_RIVALS = 4

Outcome = list[list[Run]]  # for each of a problem's calls


def _fields(tally: Tally, entry: Entry, workload: Workload) -> dict[str, Any]:
    return {
        "command": workload.command,
        "count": entry.count,
        **tally.place(entry.line).fields("first_line"),
        "op": workload.calls[0].op.name,
        "dtype": str(next(iter(workload.tensors.values())).dtype),
        "tensors": tensor_fields(workload.tensors),
        "flops": workload.flops,
        "bytes": sum(traffic(call) for call in workload.calls),
        "logged": entry.activity.fields(),
    }


def print_notices(tally: Tally) -> None:
    """The JSON objects for what belongs to no problem."""
    for incident in tally.incidents:
        if incident not in tally.entry_of:
            fields = dataclasses.asdict(incident) | tally.place(incident.line).fields("line")
            print(json.dumps(fields | {"error": incident.cause}))
    for why, count in tally.no_op.items():
        place = tally.place(tally.no_op_lines[why])
        print(json.dumps({**place.fields("line"), "error": why, "code": "no-op", "count": count}))


def _incident_fields(tally: Tally, entry: Entry) -> list[dict[str, Any]]:
    return [dataclasses.asdict(i) | tally.place(line or i.line).fields("line") for i, line in entry.incidents]


def _heading(tally: Tally, entry: Entry) -> str:
    is_alone = len(tally.entries) == 1 and entry.count == 1
    where = "" if is_alone else f"{tally.place(entry.line)}, {counted(entry.count, 'time')}: "
    return where + entry.workload.command


def _chosen(tally: Tally, top: int | None) -> list[Entry]:
    return tally.entries if top is None else tally.ranked()[:top]


def _summary(
    tally: Tally, title: str, columns: Sequence[str], rows: Iterable[tuple[float, Entry, Sequence[str]]], total: float
) -> str:
    """Problems by falling cost. `columns` names the cells that each row brings."""
    lines = [
        (
            f"{cost / (total or 1):.1%}",
            f"{entry.count:,}",
            str(tally.place(entry.line)).removeprefix("line "),
            *cells,
            entry.workload.command.partition(" ")[2],
        )
        for cost, entry, cells in sorted(rows, key=lambda row: -row[0])
    ]
    body = table([("share", "count", "line", *columns, "command"), *lines], right=range(4))
    problems = counted(len(tally.entries), "problem")
    shown = problems if len(lines) == len(tally.entries) else f"{len(lines):,} of {problems}"
    return f"{shown}, by {title}\n{indented(body)}"


def _report(tally: Tally, entry: Entry, workload: Workload, backend: str) -> Report:
    options = settings.current.get().resolved(backend)
    return Report(workload.calls, workload.tensors, tally.findings(entry), as_device(), options, tally.machine)


def explain_as_json(tally: Tally, backend: str, top: int | None) -> None:
    print_notices(tally)
    for entry in _chosen(tally, top):
        workload = entry.workload
        fields = _fields(tally, entry, workload) | _report(tally, entry, workload, backend)._fields()
        print(json.dumps(fields | {"failures": _incident_fields(tally, entry)}))


def explain(tally: Tally, backend: str, top: int | None, with_verdict: bool) -> None:
    ranked = tally.ranked()
    parts = [verdict.text(tally, ranked)] if with_verdict else []
    first = ranked[: DEFAULT_TOP if top is None else top]
    shown = {entry: _report(tally, entry, entry.workload, backend) for entry in first}
    if shown and len(ranked) > 1:
        parts.append(_ranking(tally, shown))
    for entry, report in shown.items():
        details = [_activity_text(entry.activity), report._text(with_repro=len(ranked) == 1)]
        parts += [_heading(tally, entry), *map(indented, filter(None, details))]
    if shown and len(shown) < len(ranked):
        parts.append(f"{counted(len(ranked) - len(shown), 'more problem')}; --top N shows the first N.")
    print("\n\n".join(parts))


def _ranking(tally: Tally, shown: dict[Entry, Report]) -> str:
    rows, has_times, cost_of = [], tally.has_times, tally.cost()
    total = sum(map(cost_of, tally.entries))
    for entry, report in shown.items():
        cost = cost_of(entry)
        codes = " ".join(dict.fromkeys(finding.code for finding in report.findings))
        cells = (verdict.duration(cost), entry.activity.likely_solver) if has_times else (amount(cost, "FLOP"),)
        rows.append((cost, entry, (*cells, codes)))
    if has_times:
        return _summary(tally, "MIOpen's time to choose and to run", ("time", "solver", "findings"), rows, total)
    return _summary(tally, "count times FLOPs", ("work", "findings"), rows, total)


def _activity_text(activity: Activity) -> str:
    """What the logged program did, as against what we would do."""
    solver, duration = activity.likely_solver, verdict.duration
    rivals = [f"{name}, {duration(ms)}" for name, ms in activity.times.items() if name != solver]
    searches = f" in {activity.searches:,} search{'' if activity.searches == 1 else 'es'}" if activity.searches else ""
    rows = {
        "MIOpen ran" if activity.solver else "on record": solver
        + (f", {duration(activity.ms)}" if activity.ms else ""),
        "its rivals": "\n".join(rivals[:MAX_RIVALS]),
        "choosing": duration(activity.search_ms) + searches if activity.search_ms else "",
        "timing": f"at least {duration(activity.timing_ms)}{searches}"
        if activity.timing_ms > activity.search_ms
        else "",
        "compiling": counted(activity.compiles, "kernel") if activity.compiles else "",
    }
    rows["compiling"] += f", {duration(activity.compile_ms)}" if activity.compile_ms else ""
    return table([(title, text) for title, text in rows.items() if text])


def run(tally: Tally, backend: str, verify: bool, top: int | None, timeout: float | None, as_json: bool) -> bool:
    work = functools.partial(replay.runs, backend=backend, verify=verify)
    return _replayed(tally, _chosen(tally, top), work, timeout, as_json, with_reasons=backend == "auto")


def tune(tally: Tally, backend: str, top: int | None, timeout: float | None, as_json: bool) -> bool:
    work = functools.partial(replay.tune, backend=backend)
    well = _replayed(tally, _chosen(tally, top), work, timeout, as_json, with_reasons=True)
    if not as_json and tuning.path().exists():
        print(f"The tuning file is {tuning.path()}")
    return well


def _replayed(
    tally: Tally,
    entries: Sequence[Entry],
    work: Callable[[Job], Outcome],
    timeout: float | None,
    as_json: bool,
    with_reasons: bool,
) -> bool:
    if as_json:
        print_notices(tally)
    elif notices := verdict.notices(tally):
        print(f"{notices}\n")
    jobs = [Job(e.source, tuple(dict.fromkeys(filter(None, [*e.solvers, e.activity.likely_solver])))) for e in entries]
    rows, failed = [], 0
    fields: dict[str, Any]
    for outcome, entry in zip(progress(child.each(work, jobs, timeout), len(entries)), entries, strict=True):
        workload = entry.workload
        if isinstance(outcome, child.Failure):
            fields, text = tally.place(entry.line).fields("line") | {"error": outcome.cause}, f"FAILED: {outcome.cause}"
            failed += 1
        else:
            found = tally.findings(entry)
            fields = _run_fields(workload, outcome)
            fields["findings"] = [finding._asdict() for finding in found]
            text = "\n".join(filter(None, [_run_text(fields["runs"], with_reasons), findings_text(found)]))
            failed += fields["verified"] is False
            if ms := entry.count * fields["ms"]:
                rows.append((ms, entry, (f"{ms:,.3f}", str(fields["backend"]))))
        if as_json:
            print(json.dumps(_fields(tally, entry, workload) | fields), flush=True)
        else:
            print(f"{_heading(tally, entry)}\n{indented(text)}\n", flush=True)
    if not as_json and len(entries) > 1:
        print(_summary(tally, "count times run time", ("total ms", "backend"), rows, sum(row[0] for row in rows)))
        if failed:
            print(f"{counted(failed, 'problem')} FAILED")
    return not failed


def _leading(runs: Sequence[Run], solver: str) -> Run:
    """The run that stands for a call: that of the command's own solver, or else the best that was not wrong."""
    named = [run for run in runs if solver and run.kernel == solver]
    own = [run for run in runs if not run.extra]
    return min(named or own, key=lambda run: (run.ms is None, run.verified is False, run.ms or 0))


def _rates(flops: int, nbytes: int, ms: float | None) -> dict[str, float | None]:
    return {"tflops": flops / ms / 1e9 if ms else None, "gbps": nbytes / ms / 1e6 if ms else None}


def _run_fields(workload: Workload, outcome: Outcome) -> dict[str, Any]:
    leading = [_leading(runs, workload.solver) for runs in outcome]
    ms, calls = sum(run.ms or 0 for run in leading), workload.calls
    verdicts = [run.verified for runs in outcome for run in runs if run.verified is not None]
    return {
        "backend": "+".join(dict.fromkeys(run.backend for run in leading)),
        "plan_ms": sum(run.plan_ms or 0 for run in leading),
        "ms": ms,
        **_rates(workload.flops, sum(traffic(call) for call in calls), ms),
        "verified": all(verdicts) if verdicts else None,
        "runs": [
            {"op": call.op.name, **run.fields(), **_rates(call.problem.flops, traffic(call), run.ms)}
            for call, runs in zip(calls, outcome, strict=True)
            for run in runs
        ],
    }


def _run_text(runs: Sequence[dict[str, Any]], with_reasons: bool) -> str:
    rows = [["op", "backend", "kernel", "plan ms", "ms", "TFLOP/s", "GB/s", ""]]
    for run in runs:
        figures = [_figure(run[name]) for name in ("plan_ms", "ms", "tflops", "gbps")]
        notes = {True: ["verified"], False: [f"WRONG: {run['mismatch']}"], None: []}[run["verified"]]
        if run["inexact"]:
            notes = [f'verified on ordinary data; INEXACT, and avoided by "auto": {run["inexact"]}']
        if run["named"] and run["kernel"]:
            notes.append("the named solver")
        if findings.last_resort(run["kernel"]):
            notes.append("a last resort")
        if not run["kernel"] or (with_reasons and not run["named"]):
            notes.append(run["reason"])
        rows.append([run["op"], run["backend"], run["kernel"], *figures, "; ".join(notes)])
    return table(rows, right=range(3, 7))


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
