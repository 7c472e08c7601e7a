"""The tuning file: the fastest kernel for each problem that has been tuned."""

import contextlib
from typing import Any, NamedTuple

from ..errors import LibraryNotFoundError
from ..family import Problem
from ..raw import binding
from ..runtime import GPU
from ..runtime.records import RecordFile
from ..settings import Options


class Key(NamedTuple):
    problem: str
    gpu: str
    miopen: str
    options: str


class Entry(NamedTuple):
    backend: str
    kernel: str
    ms: float


def _parse(fields: Any) -> tuple[Key, Entry]:
    entry = Entry(str(fields["backend"]), str(fields["kernel"]), float(fields["ms"]))
    return Key(*(fields[name] for name in Key._fields)), entry


FILE = RecordFile("tuning", 1, "MIOPEN_PY_TUNING_FILE", "tuning.jsonl", _parse)
path, lookup = FILE.path, FILE.lookup


def key(problem: Problem, device: GPU, options: Options) -> Key:
    """It holds every option that limits the choice of kernel."""
    version = "none"
    if device.kind == "rocm":
        with contextlib.suppress(LibraryNotFoundError):
            version = binding.dotted(binding.version())
    switches = [name for name in ("deterministic", "tf32") if getattr(options, name)]
    words = [str(options.backend), *switches, *options.limits]
    return Key(str(problem.tuning_key), device.model, version, " ".join(words))


def store(key: Key, entry: Entry) -> None:
    FILE.append(key._asdict() | entry._asdict())
