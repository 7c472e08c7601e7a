"""The verdict file: which kernels are right, and which is fastest, for a problem, a GPU and a build of MIOpen."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..family import Call, Context
from ..family.rule import miopen_is_installed
from ..raw import binding
from ..runtime.records import RecordFile

MAX_BYTES = 4 << 20  # about 9,000 verdicts
MAX_UNSAVED = 1 << 14


class Key(NamedTuple):
    problem: str
    kernel: str
    gpu: str
    miopen: str
    options: str
    ours: str = ""  # the build of our kernels; empty for a fault of MIOpen's that holds whatever they are
    limits: str = ""  # the options that limit which kernels are timed; empty for a fault


class Verdict(NamedTuple):
    fault: str | None  # how the kernel was wrong. Empty if it was right, and None if it was too slow to check in full
    winner: str = ""  # of the kernels that were timed, the one that runs; empty if this one has led no race
    backend: str = ""  # the winner's
    ms: Mapping[str, float] = {}

    @property
    def times(self) -> str:
        """As words for `plan.reason`, the winner's first."""
        others = [f"{name} {ms:.3g} ms" for name, ms in self.ms.items() if name != self.winner]
        return f"{self.winner} took {self.ms[self.winner]:.3g} ms, and {', '.join(others)}" if others else ""


def _parse(fields: Any) -> tuple[Key, Verdict]:
    """Version 1 has none of the fields that have defaults."""
    key = Key(**{name: fields[name] for name in Key._fields if name in fields})
    times = {name: float(ms) for name, ms in dict(fields.get("ms", {})).items()}
    verdict = Verdict(fields["fault"], str(fields.get("winner", "")), str(fields.get("backend", "")), times)
    if not isinstance(verdict.fault, str | None) or (times and verdict.winner not in times):
        raise ValueError
    return key, verdict


FILE = RecordFile("verdict", 2, "MIOPEN_PY_VERDICT_FILE", "verdicts.jsonl", _parse, MAX_BYTES)
FOUND_WRONG: dict[Key, str] = {}  # by this process, which remembers them whatever happens to the file
_unsaved: dict[Key, Verdict] = {}  # the others, if the file could not be written


@functools.cache
def our_build() -> str:
    """A digest of the source of our kernels, and of what chooses and launches them."""
    import hashlib  # slow to import

    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for pattern in ("**/*.h", "**/*.hip", "ops/*/*.py"):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def key(call: Call, kernel: str, context: Context) -> Key:
    """Of a fault that the present build of our kernels has a part in."""
    options = [name for name in ("deterministic", "tf32") if getattr(context.options, name)]
    return Key(call.text, kernel, context.device.model, binding.build(), " ".join(options), our_build())


def with_limits(key: Key, context: Context) -> Key:
    """The key of any verdict but a fault."""
    return key._replace(limits=" ".join(context.options.limits))


def are_obeyed(backend: str, context: Context) -> bool:
    """A named backend is never cross-checked. But "hip" still passes over a kernel that is known to be wrong."""
    options = context.options._replace(backend="auto") if backend == "hip" else context.options
    return context.device.kind == "rocm" and options.cross_checks and miopen_is_installed()


def of(call: Call, kernel: str, context: Context) -> Verdict | None:
    """What this build of our kernels has found, under these options; None if the kernel has not been checked."""
    limited = with_limits(key(call, kernel, context), context)
    return FILE.lookup(limited) or _unsaved.get(limited)


def fault(key: Key) -> str:
    """How the kernel was wrong; empty if that is not known."""
    saved = FILE.records()
    for each in (key._replace(ours=""), key):
        if how := FOUND_WRONG.get(each) or (each in saved and saved[each].fault):
            return how
    return ""


def objection(call: Call, backend: str, kernel: str, context: Context) -> str:
    """Why the kernel must not run this problem; empty unless it has failed the cross-check."""
    if not are_obeyed(backend, context) or not (how := fault(key(call, kernel, context))):
        return ""
    command, options = call.driver_command, f'backend="{backend}", verify=True and cross_check=False'
    replay = f"`miopen-py run --verify --backend all {command}`" if command else options
    return f"{kernel} failed the cross-check ({how}); to reproduce, use {replay}"


def store(found: Mapping[Key, Verdict]) -> None:
    """They are written at once, so that no process learns that MIOpen is wrong but not that our kernel is too."""
    FOUND_WRONG.update({key: verdict.fault for key, verdict in found.items() if verdict.fault})
    if found and not FILE.append(*(key._asdict() | verdict._asdict() for key, verdict in found.items())):
        if len(_unsaved) >= MAX_UNSAVED:
            _unsaved.clear()
        _unsaved.update(found)


def forget() -> None:
    FILE.forget()
    FOUND_WRONG.clear()
    _unsaved.clear()
