"""What `miopen-py doctor` prints. Whatever touches the GPU runs in a child process."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..debug import doctor, self_test, variables
from ..debug.formatting import counted, indented, table
from ..debug.replay import Run
from ..family.text import printable
from . import child

INEXACT = 'These are right on ordinary data, and not on extreme data. That is known, and backend="auto" avoids them.'


def show(checking: bool, as_json: bool) -> bool:
    """Print the diagnosis, and return whether all is well."""
    (found,) = child.each(_diagnose, [None])
    if isinstance(found, child.Failure):
        faults = [f"Loading the GPU's libraries failed: {found.cause}", *variables.faults(os.environ)]
        print(json.dumps({"healthy": False, "faults": faults}) if as_json else "\n".join(faults))
        return False
    if not as_json:
        print(_diagnosis_text(found), flush=True)
    results = self_test.check(found.backends, _in_child) if checking and found.backends else None
    is_well = not found.faults and (not checking or bool(results and not results.failures))
    if as_json:
        fields = {"healthy": is_well, **found._asdict(), "check": results and results._asdict()}
        fields |= {
            "folders": [folder._asdict() for folder in found.folders],
            "bans": [ban._asdict() for ban in found.bans],
            "backends": [*found.backends, "reference"],
        }
        print(json.dumps(fields))
    elif checking:
        print(f"\n{_results_text(results) if results else 'Nothing was checked, since no GPU was found.'}")
    return is_well


def _diagnose(job: None) -> doctor.Diagnosis:
    return doctor.diagnose()


def _in_child(work: Callable[[self_test.Job], list[Run]], jobs: Sequence[self_test.Job]) -> Iterator[list[Run]]:
    """A crash counts as a wrong result."""
    for runs, (_, backend) in zip(child.progress(child.each(work, jobs), len(jobs)), jobs, strict=True):
        yield [Run(backend, verified=False, mismatch=runs.cause)] if isinstance(runs, child.Failure) else runs


def _sections(bodies: dict[str, str]) -> str:
    return "\n\n".join(f"{title}\n{indented(body)}" for title, body in bodies.items() if body)


def _diagnosis_text(found: doctor.Diagnosis) -> str:
    folders = [
        (f.name, "works" if f.works else "FAILS", f"{f.variable} moves it", printable(f.path)) for f in found.folders
    ]
    bans = [printable(f"On {ban.gpu}, with MIOpen {ban.miopen}: ") + ban.sentence for ban in found.bans]
    bodies = {
        "Software": table(list(found.software.items())),
        "Libraries": table(list(found.libraries.items())),
        "Devices": table(list(found.devices.items())),
        "Folders": table(folders),
        "Bans": "\n".join(bans),
        "Environment": "\n".join(printable(f"{name}={value}") for name, value in found.environment.items()),
        "Backends": ", ".join([*found.backends, "reference"]) if found.backends else "reference (NumPy, on the CPU)",
        "Warnings": "\n".join(found.warnings),
        "Faults": "\n".join(found.faults),
    }
    return _sections(bodies)


def _results_text(results: self_test.Results) -> str:
    def cell(counts: Counter[str]) -> str:
        return ", ".join(f"{n} {'FAILED' if how == 'failed' else how}" for how, n in sorted(counts.items()))

    rows = [(op, *map(cell, by_backend.values())) for op, by_backend in results.counts.items()]
    total = sum((counts for by_backend in results.counts.values() for counts in by_backend.values()), Counter[str]())
    bodies = {
        "Results against the reference": table([("", *results.kernels), *rows]),
        "Inexact": INEXACT if total["inexact"] else "",
        "Kernels checked": table([(backend, "\n".join(names)) for backend, names in results.kernels.items()]),
        "Failures": "\n".join(results.failures),
    }
    runs = f"{counted(total['right'], 'run')} right, {len(results.failures)} failed"
    return f"{_sections(bodies)}\n\n{counted(results.problems, 'problem')}: {runs}, in {results.seconds:.0f} s"
