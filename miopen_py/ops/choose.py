"""Decides who runs a problem, and remembers why."""

import contextlib
import dataclasses
import functools
import logging
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from ..errors import LibraryNotFoundError, MIOpenError, OutOfMemoryError, UnsupportedError, warn
from ..raw import binding, messages
from ..runtime import GPU, Device, files, memory, survey
from ..settings import Options
from . import host, tuning
from .context import Context
from .problem import Declined, Problem, Route, Runner

T = TypeVar("T")

log = logging.getLogger("miopen_py")

ALLOC_FAILED, NOT_IMPLEMENTED, UNSUPPORTED_OP = 4, 6, 8
REQUESTED = "requested by the caller"


class Choice(NamedTuple):
    backend: str
    kernel: str
    reason: str
    runner: Runner | None  # None on the CPU


def objection(problem: Problem, device: GPU) -> str | None:
    """Why MIOpen must not be offered this problem, if there is a reason."""
    if device.kind != "rocm":
        return f"MIOpen runs only on AMD GPUs, and this is an {device.name}"
    try:
        version = binding.version()
    except LibraryNotFoundError:
        files.warn_once("MIOpen was not found, so our own kernels run; `miopen-py doctor` lists the places tried")
        return "MIOpen was not found (`miopen-py doctor` lists the places tried)"
    return problem.module("miopen").objection(problem, version)  # type: ignore[no-any-return]


def on_cpu(options: Options) -> Choice:
    if options.backend == "reference":
        return Choice("reference", "numpy", REQUESTED, None)
    reason = "the data is on the CPU" if survey().gpus else "no GPU was found"
    if options.backend != "auto":
        raise UnsupportedError(
            f'backend "{options.backend}" needs a GPU, but {reason}',
            '`miopen-py doctor` shows what was tried; backend="auto" would use the NumPy reference.',
        )
    if not survey().gpus:
        _warn_of_no_gpu()
    return Choice("reference", "numpy", reason, None)


@functools.cache
def _warn_of_no_gpu() -> None:
    warn("no GPU was found, so ops run on the slow NumPy reference; `miopen-py doctor` shows what was tried")


def choose(problem: Problem, device: Device, options: Options, context: Context | None = None) -> Choice:
    if not isinstance(device, GPU):
        return on_cpu(options)
    if options.backend == "reference":
        return Choice("reference", "numpy", REQUESTED, host.reference_runner(problem, device))
    context = context or Context(device, options)
    with device.current():
        try:
            choice = _on_gpu(problem, context)
        except OutOfMemoryError as error:
            if not isinstance(error.__cause__, MIOpenError):
                raise
            memory.pool(device).trim()  # MIOpen allocates for itself, and the pool may hold what it needs
            choice = _on_gpu(problem, context)
    if choice.runner and choice.runner.note:
        choice = choice._replace(reason=f"{choice.reason}; {choice.runner.note}")
    return choice


def _on_gpu(problem: Problem, context: Context) -> Choice:
    wanted, device = str(context.options.backend), context.device
    why_not = objection(problem, device) if wanted != "hip" else REQUESTED
    if problem.vanishes and (wanted != "miopen" or device.kind == "rocm"):
        return Choice(
            "hip" if wanted == "auto" else wanted, "none", "there is nothing to compute", _zeros(problem, device)
        )
    backends = [name for name in ("miopen", "hip") if wanted in ("auto", name) and not (name == "miopen" and why_not)]
    if backends and problem.tuning_key and not context.wanted and (tuned := _tuned(problem, context, backends)):
        return tuned
    if not why_not:
        try:
            name, runner = _first(problem, context, "miopen")
            return Choice("miopen", name, REQUESTED if wanted == "miopen" else "MIOpen supports this problem", runner)
        except Declined as declined:
            why_not = str(declined)
    if wanted == "miopen":
        raise UnsupportedError(f"the problem is valid, but {why_not}", 'backend="auto" would run it on our own kernel.')
    name, runner = _first(problem, context, "hip")  # the last of our routes takes anything
    return Choice("hip", name, why_not, runner)


def _zeros(problem: Problem, device: GPU) -> Runner:
    def run(stream: int, *pointers: int) -> None:
        for tensor, pointer in zip(problem.outputs, pointers[len(problem.inputs) :], strict=True):
            device.zero(pointer, tensor.nbytes, stream)

    return Runner(run)


def _first(problem: Problem, context: Context, backend: str) -> tuple[str, Runner]:
    refusals: list[str] = []
    for route, runner in _built(problem, context, backend, refusals):
        passed_over = f"passed over: {'; '.join(refusals)}" if refusals else ""
        return route.name, runner._replace(note="; ".join(filter(None, [runner.note, passed_over])))
    if backend == "hip":
        raise UnsupportedError(f"none of our kernels is left: {'; '.join(refusals)}")
    raise Declined("; ".join(refusals) or "MIOpen has no solver for it")


def _built(problem: Problem, context: Context, backend: str, refusals: list[str]) -> Iterator[tuple[Route, Runner]]:
    """Each route that builds and that the options allow, best first. `refusals` gets the reasons against the rest."""
    options = context.options
    for route in (
        _attempt(context, backend, refusals, lambda: list(problem.module(backend).routes(problem, context))) or ()
    ):
        if context.wanted not in (None, route.name):
            continue
        if route.name in options.exclude:
            refusals.append(f"{route.name} is excluded")
        elif route.last_resort and options.backend == "auto" and not _affordable(problem, context):
            refusals.append(f"MIOpen has only its naive solver, {route.name}, which is very slow")
        elif runner := _attempt(context, backend, refusals, route.build):
            if options.workspace_limit is None or runner.workspace_bytes <= options.workspace_limit:
                yield route, runner
            else:
                refusals.append(f"{route.name} needs {runner.workspace_bytes:,} bytes of workspace, over the limit")


def _affordable(problem: Problem, context: Context) -> bool:
    """Whether to try a last resort: it can win a small problem, and can take minutes to lose a large one."""
    return bool(context.wanted) or (context.searching and problem.flops < 10**9)


def _attempt(context: Context, backend: str, refusals: list[str], step: Callable[[], T]) -> T | None:
    """Take a step of planning. A refusal is noted; a fault of the device is raised."""
    try:
        with messages.explained() if backend == "miopen" else contextlib.nullcontext():
            return step()
    except Declined as declined:
        refusals.append(str(declined))
    except MIOpenError as error:
        if error.status == ALLOC_FAILED or re.search("out of memory|memory not available", error.rule, re.IGNORECASE):
            raise OutOfMemoryError(f"{context.device} has too little memory: {error.rule}") from error
        if error.status in (NOT_IMPLEMENTED, UNSUPPORTED_OP):
            refusals.append(f"MIOpen declined it: {error.rule}")
        else:
            context.device.call("StreamSynchronize", context.stream)  # UnknownError hides device faults; this raises
            if re.search("filesystem|sqlite|database", error.rule, re.IGNORECASE):
                error.rule += "; MIOPEN_CUSTOM_CACHE_DIR and MIOPEN_USER_DB_PATH move MIOpen's own folders"
            refusals.append(f"MIOpen failed: {error.rule}")
            if context.options.backend == "auto":
                warn(f"MIOpen failed on a valid problem, so another kernel will run it: {error.rule}")
    return None


def _tuned(problem: Problem, context: Context, backends: list[str]) -> Choice | None:
    """The tuning file's choice; or, if it has none and the options say so, the winner of a new race."""
    key = tuning.key(problem, context.device, context.options)
    if (entry := tuning.lookup(key)) and entry.backend in backends:
        for route, runner in _built(problem, dataclasses.replace(context, wanted=entry.kernel), entry.backend, []):
            return Choice(entry.backend, route.name, f"the fastest kernel by the tuning file {tuning.path()}", runner)
    if not context.options.tune:
        return None
    searching = dataclasses.replace(context, searching=True)
    timed = [
        (tuning.milliseconds(problem, runner, context), backend, route.name, runner)
        for backend in backends
        for route, runner in _built(problem, searching, backend, [])
    ]
    if not timed:
        return None
    log.debug("tuning %s: %s", problem.tuning_key, ", ".join(f"{name} {ms:.3g} ms" for ms, _, name, _ in timed))
    ms, backend, name, runner = min(timed, key=lambda row: row[0])
    tuning.store(key, tuning.Entry(backend, name, ms))
    return Choice(backend, name, f"the fastest of {len(timed)} kernels in tuning, at {ms:.3g} ms", runner)
