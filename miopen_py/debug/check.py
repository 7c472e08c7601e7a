"""`miopen-py doctor --check`: every op, on every kernel that this GPU offers for it, against the reference."""

import functools
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..dtypes import DType
from ..engine import repro
from ..family import Call, samples
from . import child, replay
from .text import counted, indented, progress, table

INEXACT = 'These are right on ordinary data, and not on extreme data. That is known, and backend="auto" avoids them.'


def cases() -> Iterator[Call]:
    for style in samples.STYLES:
        yield from samples.of_every_family("checks", style)
    yield from samples.of_every_family("examples", samples.Style(DType.float32))


def check(calls: Sequence[Call], backends: Sequence[str]) -> tuple[str, bool]:
    """The report, and whether all was right."""
    jobs, start = list(itertools.product(calls, backends)), time.monotonic()
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    kernels: dict[str, set[str]] = {backend: set() for backend in backends}
    failures = []
    outcomes = progress(child.each(functools.partial(_run, checked=defaultdict(set)), jobs), len(jobs))
    for outcome, (call, backend) in zip(outcomes, jobs, strict=True):
        if isinstance(outcome, child.Failure):
            outcome = [replay.Run(backend, verified=False, mismatch=outcome.cause)]
        for run in outcome:
            how = "inexact" if run.inexact else {True: "right", False: "FAILED", None: "declined"}[run.verified]
            counts[call.op.name][backend, how] += 1
            kernels[backend].update([run.kernel] if run.kernel else [])
            if run.mismatch:
                failures.append(_failure(call, run))
    rows = [
        (op, *(", ".join(f"{n} {how}" for (who, how), n in sorted(tally.items()) if who == b) for b in backends))
        for op, tally in counts.items()
    ]
    right = sum(tally[backend, "right"] for tally in counts.values() for backend in backends)
    sections = {
        "Results against the reference": table([("", *backends), *rows]),
        "Inexact": INEXACT if any(tally["miopen", "inexact"] for tally in counts.values()) else "",
        "Kernels checked": table([(backend, "\n".join(sorted(names))) for backend, names in kernels.items()]),
        "Failures": "\n".join(failures),
    }
    parts = [f"{title}\n{indented(body)}" for title, body in sections.items() if body]
    verdict = f"{counted(len(calls), 'problem')}: {counted(right, 'run')} right, {len(failures)} failed"
    return "\n\n".join([*parts, f"{verdict}, in {time.monotonic() - start:.0f} s"]), not failures


def _run(job: tuple[Call, str], checked: dict[object, set[str]]) -> list[replay.Run]:
    """A kernel of ours that only tuning would pick is checked once for each op and dtype, since each is compiled."""
    call, backend = job
    if backend != "hip":
        return replay.each_kernel(call, backend)
    names = checked[call.op, next(iter(call.packed_tensors.values())).dtype]
    runs = replay.each_kernel(call, backend, names)
    names.update(run.kernel for run in runs)
    return runs


def _failure(call: Call, run: replay.Run) -> str:
    rows = [(name, str(tensor)) for name, tensor in zip(call.names, call.tensors, strict=True) if tensor]
    rows += [("driver", command)] if (command := call.driver_command) else []
    return f"{repro.source(call)} on {run.backend} {run.kernel}: {run.mismatch}\n{indented(table(rows))}"
