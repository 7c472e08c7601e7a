"""Lists the ways to run a problem, best first, each with any objection to it. It builds none of them."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..checks import crashes, reference, verdicts
from ..errors import LibraryNotFoundError, MIOpenError, OutOfMemoryError, UnsupportedError, warn
from ..family import Call, Case, Context, Declined, Route, Rule, Runner
from ..family.rule import miopen_version
from ..family.tensor_rules import rules_of
from ..raw import binding, messages
from ..runtime import GPU, Device, files, survey
from ..settings import Options
from . import lengths, tuning
from .staging import Staging

ALLOC_FAILED, NOT_IMPLEMENTED, UNSUPPORTED_OP = 4, 6, 8  # MIOpen's statuses
REQUESTED = "requested by the caller"
SUPPORTED = "MIOpen supports this problem"
FASTER = "it is faster than MIOpen"
MAX_FLOPS_TO_TIME_SLOW_KERNELS = 10**9  # a slow kernel may be best for a small problem, but take minutes on a large one


class Candidate(NamedTuple):
    backend: str
    route: Route | None  # None if the objection is to the whole backend
    objection: str = ""  # why it must be passed over
    rule: Rule | None = None  # the rule that gives the objection, if any
    reason: str = ""  # why it is taken; empty if it is simply the first with no objection
    times: str = ""  # its own and its rivals', if it has won a race


# Checks and times MIOpen's first candidate, and any rival. It returns the first one's verdict, or an objection to it.
Measure = Callable[[Candidate, Candidate | None], verdicts.Verdict | str]


def candidates(
    call: Call, device: Device, options: Options, context: Context | None, measure: Measure | None = None
) -> Iterator[Candidate]:
    """`context` is None on the CPU. Each candidate is looked for only when the caller asks for it.

    Without `measure`, MIOpen comes first unless a saved verdict says otherwise.
    """
    wanted = str(options.backend)
    if wanted == "reference" or context is None:
        yield _reference(call, device, wanted)
    elif call.problem.is_empty and (wanted != "miopen" or device.kind == "rocm"):
        route = Route("none", lambda: _zeros(call, context.device))
        yield Candidate("hip" if wanted == "auto" else wanted, route, reason="there is nothing to compute")
    else:
        is_free = not (context.wanted or context.searching)
        if is_free:
            yield from tuned(call, context)
        if is_free and verdicts.are_obeyed("miopen", context) and not options.deterministic:
            yield from _fastest_first(call, context, measure)
            return
        for backend in ("miopen", "hip") if wanted == "auto" else (wanted,):
            yield from _of_miopen(call, context) if backend == "miopen" else our_candidates(call, context)


def first_surviving(
    listed: Iterable[Candidate], wanted: str, attempt: Callable[[Candidate], str | None] = lambda candidate: None
) -> Candidate:
    """The first candidate with no objection, and why it runs. `attempt` may try one, and return an objection."""
    objections: dict[str, list[str]] = {"miopen": [], "hip": [], "reference": []}
    for candidate in listed:
        if objection := candidate.objection or attempt(candidate):
            objections[candidate.backend].append(objection)
            continue
        assert candidate.route
        passed_over = "; ".join(dict.fromkeys(objections[candidate.backend]))
        if wanted != "auto":
            reason = REQUESTED
        else:
            reason = SUPPORTED if candidate.backend == "miopen" else "; ".join(dict.fromkeys(objections["miopen"]))
        parts = [candidate.reason or reason, candidate.route.note, passed_over and f"passed over: {passed_over}"]
        parts.append(candidate.times)
        return candidate._replace(reason="; ".join(filter(None, parts)))
    if objections["reference"]:
        raise UnsupportedError(
            objections["reference"][0],
            '`miopen-py doctor` shows what was tried; backend="auto" would use the NumPy reference.',
        )
    if wanted == "miopen":
        why = "; ".join(dict.fromkeys(objections["miopen"]))
        raise UnsupportedError(f"the problem is valid, but {why}", 'backend="auto" would run it on our own kernel.')
    raise UnsupportedError(f"every fallback kernel is ruled out: {'; '.join(objections['hip'])}")


def case_of(call: Call, device: Device) -> Case:
    return Case(call, call.packed_tensors, miopen_version(), device.arch if device.kind == "rocm" else "")


def rules_that_hold(case: Case) -> tuple[Rule, ...]:
    return tuple(rule for rule in rules_of(case.call.op.family) if rule.remedy != "restate" and rule.holds(case))


def rules_of_route(case: Case) -> list[Rule]:
    return [rule for rule in rules_of(case.call.op.family) if rule.names(case.kernel) and rule.holds(case)]


def is_inexact(call: Call, device: Device, kernel: str) -> bool:
    """Whether a rule says that this `plan.kernel` of MIOpen's is less accurate than PyTorch."""
    return any(
        rule.effect == "inexact" and (not rule.kernels or rule.names(route))
        for stage, route in zip(call.stages, kernel.split("+"), strict=False)
        for rule in rules_that_hold(case_of(stage.call, device))
    )


def objecting_rule(rules: Sequence[Rule], kernel: str | None, waived: Sequence[str] = ()) -> Rule | None:
    """A rule that forbids this route of MIOpen's, or all its routes if `kernel` is None.

    A rule about speed is returned only if no other applies. Rules whose effect is in `waived` do not count.
    """
    avoided = [rule for rule in rules if rule.remedy == "avoid" and rule.effect not in waived]
    objecting = [rule for rule in avoided if (rule.names(kernel) if kernel else not rule.kernels)]
    return min(objecting, key=lambda rule: rule.effect == "slow", default=None)


def _reference(call: Call, device: Device, wanted: str) -> Candidate:
    route = Route("numpy", lambda: reference.runner(call, device))
    if wanted == "reference":
        return Candidate("reference", route)
    why = "the data is on the CPU" if survey().gpus else "no GPU was found"
    objection = "" if wanted == "auto" else f'backend "{wanted}" needs a GPU, but {why}'
    return Candidate("reference", route, objection, reason=why)


def _zeros(call: Call, device: GPU) -> Runner:
    def run(stream: int, *pointers: int) -> None:
        for tensor, pointer in zip(call.problem.outputs, pointers[len(call.tensors) :], strict=False):
            device.zero(pointer, tensor.nbytes, stream)

    return run


def tuned(call: Call, context: Context) -> Iterator[Candidate]:
    """The tuning file's choice, if it has one that can still be used."""
    if tuning.FILE.is_missing() or not call.problem.tuning_key:
        return
    entry = tuning.lookup(tuning.key(call.problem, context.device, context.options))
    if entry and entry.backend in ("miopen", "hip") and context.options.backend in ("auto", entry.backend):
        of_backend = _of_miopen if entry.backend == "miopen" else our_candidates
        for candidate in of_backend(call, dataclasses.replace(context, wanted=entry.kernel)):
            if not candidate.objection:
                yield candidate._replace(reason=f"the fastest kernel by the tuning file {tuning.path()}")


def _fastest_first(call: Call, context: Context, measure: Measure | None) -> Iterator[Candidate]:
    """MIOpen's first usable candidate meets our best kernel, and the winner moves up to its place."""
    theirs, ours = _of_miopen(call, context), our_candidates(call, context)
    if lengths.must_wait(call, context):
        yield from (candidate._replace(reason=lengths.REASON) for candidate in ours)
    while first := next(theirs, None):
        if first.objection or not first.route:
            yield first
            continue
        saved = verdicts.of(call, first.route.name, context)
        verdict: verdicts.Verdict | str | None = saved
        if measure and not (saved and saved.winner):
            theirs, later = itertools.tee(theirs)
            verdict = measure(first, _rival(first.route, later))
        if isinstance(verdict, str):
            yield first._replace(objection=verdict)
        elif verdict and verdict.times:
            groups = ([first], theirs, ours) if verdict.backend == "miopen" else (ours, [first], theirs)
            yield from _winner_first(itertools.chain(*groups), verdict)
            return
        else:
            yield first
    yield from ours


def _rival(first: Route, later: Iterable[Candidate]) -> Candidate | None:
    """Where MIOpen only guessed its order, its first usable solver of another kind."""
    for candidate in later if first.guessed_kind else ():
        if candidate.route and not candidate.objection and candidate.route.guessed_kind not in ("", first.guessed_kind):
            return candidate
    return None


def _winner_first(listed: Iterable[Candidate], verdict: verdicts.Verdict) -> Iterator[Candidate]:
    listed, earlier = iter(listed), []
    for candidate in listed:
        if candidate.route and candidate.route.name == verdict.winner:
            yield candidate._replace(reason=FASTER if verdict.backend == "hip" else "", times=verdict.times)
            break
        earlier.append(candidate)
    yield from itertools.chain(earlier, listed)


def our_candidates(call: Call, context: Context) -> Iterator[Candidate]:
    for route in call.op.family.module("hip").routes(call.problem, context):
        if context.wanted in (None, route.name):
            objection = _against_options(call, route, context.options)
            yield Candidate("hip", route, objection or verdicts.objection(call, "hip", route.name, context))


def _of_miopen(call: Call, context: Context) -> Iterator[Candidate]:
    if why_not := _unavailable(context.device) or crashes.objection(call, context):
        yield Candidate("miopen", None, why_not)
        return
    case = case_of(call, context.device)
    context = dataclasses.replace(context, rules=rules_that_hold(case))
    waived = _waived_effects(call, context)
    if rule := objecting_rule(context.rules, None, waived):
        yield Candidate("miopen", None, rule.sentence(case), rule)
        return
    routes = iter(call.op.family.module("miopen").routes(call.problem, context))
    offered: list[str] = []
    while True:
        try:
            with messages.explained(), crashes.watch(call, context, "listing"):
                route = next(routes, None)
        except MIOpenError as error:
            yield Candidate("miopen", None, objection_from(error, context))
            return
        if route is None:
            break
        if context.wanted not in (None, route.name):
            continue
        objection = _against_options(call, route, context.options) or crashes.objection(call, context, route.name)
        routed = case._replace(kernel=route.name, workspace_bytes=route.workspace_bytes, ranked_after=tuple(offered))
        offered.append(route.name)
        if not objection and (rule := objecting_rule(rules_of_route(routed), route.name, waived)):
            yield Candidate("miopen", route, rule.sentence(routed), rule)
        else:
            yield Candidate("miopen", route, objection or verdicts.objection(call, "miopen", route.name, context))
    if not offered:
        yield Candidate("miopen", None, "MIOpen has no solver for it")


def _unavailable(device: GPU) -> str | None:
    if device.kind != "rocm":
        return f"MIOpen runs only on AMD GPUs, and this is an {device.name}"
    try:
        binding.version()
    except LibraryNotFoundError:
        files.warn_once("MIOpen was not found, so our own kernels run; `miopen-py doctor` lists the places tried")
        return "MIOpen was not found (`miopen-py doctor` lists the places tried)"
    return None


def _waived_effects(call: Call, context: Context) -> Sequence[str]:
    """The kinds of rule that do not count: because MIOpen was named, or because tuning measures the speed."""
    if context.options.backend == "miopen":
        return ("slow", "inexact")
    measured = context.wanted or (context.searching and call.problem.flops < MAX_FLOPS_TO_TIME_SLOW_KERNELS)
    return ("slow",) if measured else ()


def _against_options(call: Call, route: Route, options: Options) -> str:
    if route.name in options.exclude:
        return f"{route.name} is excluded"
    limit = options.workspace_limit
    if limit is not None and (nbytes := Staging(call, route).workspace_bytes) > limit:
        return f"{route.name} needs {nbytes:,} bytes of workspace, over the limit"
    return ""


def objection_from(error: MIOpenError | Declined, context: Context) -> str:
    """The objection to a route that could not be listed or built. Raises if the device is full or has failed."""
    if isinstance(error, Declined):
        return str(error)
    context.device.clear_error()
    # MIOpen's status is UnknownError for most failures, so only its message tells these apart.
    if error.status == ALLOC_FAILED or re.search("out of memory|memory not available", error.rule, re.IGNORECASE):
        raise OutOfMemoryError(f"{context.device} has too little memory: {error.rule}") from error
    if error.status in (NOT_IMPLEMENTED, UNSUPPORTED_OP):
        return f"MIOpen declined it: {error.rule}"
    context.device.call("StreamSynchronize", context.stream)  # this raises if the device has failed
    if re.search("filesystem|sqlite|database", error.rule, re.IGNORECASE):
        error.rule += "; MIOPEN_CUSTOM_CACHE_DIR and MIOPEN_USER_DB_PATH move MIOpen's own folders"
    if context.options.backend == "auto":
        warn(f"MIOpen failed on a valid problem, so another kernel will run it: {error.rule}")
    return f"MIOpen failed: {error.rule}"
