"""MIOpen can end a process only once: what it was doing then is banned, on that GPU and MIOpen build."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import DeviceError
from ..family import Call, Context
from ..family.text import printable
from ..raw import binding
from ..runtime import files
from . import notes

Stage = Literal["listing", "compiling", "running"]

MAX_PROBLEM_LENGTH = 400
SECONDS_BETWEEN_READS = 0.05  # a process that lives on must learn of another's crash


class Ban(NamedTuple):
    """A note whose process has died, or whose GPU has failed."""

    gpu: str
    miopen: str
    op: str
    kernel: str  # a solver, or else one of MIOpen's functions; empty if the ban is on the whole op
    stage: str
    problem: str
    error: str  # the GPU's; empty if the process died
    path: str  # of its file

    @property
    def sentence(self) -> str:
        work = f"{self.stage} {'it' if self.kernel else 'its kernels'} for {self.problem}"
        if self.error:
            event = f"the GPU failed while MIOpen was {work} ({self.error})"
        else:
            event = f"a process crashed or was killed while MIOpen was {work}"
        subject = self.kernel or f"MIOpen's {self.op}"
        return f"{printable(f'{subject} is left out, since {event}')}; to undo this, delete {printable(self.path)}"


@contextlib.contextmanager
def watch(call: Call, context: Context, stage: Stage, kernel: str = "") -> Iterator[None]:
    """If the process dies in this block, the kernel is banned; or the op, if no kernel is named. Blocks do not nest.

    So it is if a "running" block raises and leaves the device failed. Wait for the stream before such a block, or
    MIOpen would be blamed for earlier work.
    """
    note = {
        "gpu": context.device.model,
        "miopen": binding.build(),
        "op": call.op.name,
        "kernel": kernel,
        "stage": stage,
        "problem": call.text[:MAX_PROBLEM_LENGTH],
        "error": "",
    }
    thread = threading.get_ident()
    try:
        notes.OWN.set(thread, note)
        yield
    except Exception:
        if stage == "running" and (error := _lasting_error(context)):
            notes.leave(note | {"error": error})
            forget()
        raise
    finally:
        try:
            notes.OWN.set(thread, None)
        except BaseException:  # Ctrl-C came just now
            notes.OWN.set(thread, None)
            raise


def _lasting_error(context: Context) -> str:
    """The error that every call gives once a kernel has faulted. Empty if the device works."""
    context.device.clear_error()
    try:
        if not context.device.capturing(context.stream):
            context.device.call("StreamSynchronize", context.stream)
    except DeviceError as error:
        return error.rule
    return ""


def bans() -> list[Ban]:
    """For every GPU and MIOpen build."""
    found = []
    for path, left in notes.left_behind():
        for note in left:
            fields = [note.get(name) for name in Ban._fields[:-1]] if isinstance(note, dict) else [None]
            if all(isinstance(field, str) for field in fields):
                found.append(Ban._make([*fields, str(path)]))
    return found


class _Read(NamedTuple):
    when: float
    folders: tuple[Path, ...]
    bans: list[Ban]


_last_read: _Read | None = None


def objection(call: Call, context: Context, kernel: str = "") -> str:
    """Why "auto" leaves out this kernel of MIOpen's, or this op if no kernel is named. Empty if it does not."""
    global _last_read
    if context.options.backend != "auto":
        return ""
    read, now, folders = _last_read, time.monotonic(), notes.folders()
    if read is None or read.folders != folders or now - read.when > SECONDS_BETWEEN_READS:
        read = _last_read = _Read(now, folders, bans())
    for ban in read.bans:
        is_named = ban.kernel == kernel and (kernel or ban.op == call.op.name)
        if is_named and (ban.gpu, ban.miopen) == (context.device.model, binding.build()):
            files.warn_once(ban.sentence)
            return ban.sentence
    return ""


def forget() -> None:
    global _last_read
    _last_read = None
