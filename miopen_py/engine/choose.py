"""Builds the best candidate that works, and remembers who runs each problem and why."""

import contextlib
import dataclasses
import functools
import logging
import operator
import threading
from collections.abc import Iterator
from typing import Any

from ..arrays.adapter import OWN, Adapter
from ..checks import trial, verdicts
from ..checks.verify import Verifier
from ..errors import UnsupportedError, is_out_of_memory, warn
from ..family import Call, Context, Route, Runner
from ..runtime import GPU, Device, handle, memory, survey
from ..settings import Options
from . import cache, lengths, streams, tuning
from .bind import Bound
from .build import Builder
from .candidates import Candidate, candidates, first_surviving, tuned
from .for_checks import CATALOG, staged
from .staging import Staging

log = logging.getLogger("miopen_py")
log.setLevel(log.level or logging.WARNING)  # not the root's level, which `import paddle` sets to INFO


@dataclasses.dataclass
class Choice:
    """Who runs a problem, and its runner. All threads share it."""

    device: Device
    backend: str
    route: Route
    reason: str
    run: Runner
    verifier: Verifier | None = None
    verdict_key: verdicts.Key | None = None  # for a kernel of ours that a later cross-check may find wrong
    lock: "threading.RLock" = dataclasses.field(default_factory=threading.RLock)
    calls_left: int | None = None  # until MIOpen is checked, if that has been put off; see lengths.py

    def runner(self, call: Call, staging: Staging, adapter: Adapter = OWN) -> Runner:
        """A runner for the caller's tensors, as `staging` has them. A verifier allocates through the adapter."""
        run = self.run if staging.route is self.route else staging.route.build()
        if not isinstance(self.device, GPU):
            return run
        if self.verifier:
            run = self.verifier.around(run, call, staging.wanted, adapter)
        return _guarded(staging.around(run, self.device), self.lock, self.verdict_key)


def _guarded(run: Runner, lock: "threading.RLock", key: verdicts.Key | None) -> Runner:
    """Let one thread at a time queue the work, since a runner holds argument buffers and MIOpen's state.

    Plans still hold a kernel after it has failed the cross-check, and this also stops them running it.
    """
    found_wrong, acquire, release = verdicts.FOUND_WRONG, lock.acquire, lock.release  # `with` would cost twice as much

    def guarded(*arguments: Any) -> None:
        if found_wrong and key and key in found_wrong:
            cache.forget()
            raise UnsupportedError(
                f"{key.kernel} has failed the cross-check since it was chosen ({found_wrong[key]})",
                "Call the op again, or make a new plan, to get another kernel.",
            )
        try:
            acquire()  # inside the `try`, so that Ctrl-C cannot leave the lock held
            run(*arguments)
        finally:
            try:  # noqa: SIM105
                release()
            except RuntimeError:  # Ctrl-C came while it waited
                pass

    return guarded


@contextlib.contextmanager
def planning(bound: Bound, will_be_reused: bool = False) -> Iterator[Context | None]:
    """Select the device and the stream. There is no context on the CPU."""
    if not isinstance(bound.device, GPU):
        yield None
        return
    with streams.entered(bound.allocator, bound.device, bound.stream):
        yield Context(bound.device, bound.options, bound.stream, bound.allocator, will_be_reused=will_be_reused)


def choice_for(bound: Bound, no_room: bool = False, will_be_reused: bool = False) -> Choice:
    """The choice for a valid call. With `no_room`, the last one's workspace could not be allocated."""
    call, options = bound.call, bound.options
    key = (call.problem, call.scalar_forms, bound.device, options)
    known: Choice | None = cache.choices.get(key)
    if known and no_room and known.backend == "miopen":
        cache.choices.add(key, known := after_no_room(bound, known.route.name))
    if known and not _has_earned_its_check(known, bound.stream, will_be_reused):
        return known
    if options.observer:
        options.observer.before_planning(bound.home)
    with (
        planning(bound, will_be_reused or bool(known)) as context,
        handle.lock_of(context.device) if context else contextlib.nullcontext(),
    ):
        choice: Choice | None = cache.choices.get(key)
        if choice is None or choice is known:  # if not, another thread has planned it while this one waited
            choice = choose(call, bound.device, options, context)
            if options.tune and call.stages[0].call.problem.tuning_key:  # what was chosen before tuning is out of date
                cache.choices.remove_where(lambda other: other[0] == call.problem)
                cache.forget_launchers()
            cache.choices.add(key, choice)
    if known:
        known.calls_left = 0  # so its launchers decline
    return choice


def _has_earned_its_check(choice: Choice, stream: int, will_be_reused: bool) -> bool:
    if choice.calls_left is None or (choice.calls_left > 0 and not will_be_reused):
        return False
    assert isinstance(choice.device, GPU)
    if is_capturing := choice.device.capturing(stream):
        choice.calls_left = lengths.CALLS_TO_EARN_A_CHECK
    return not is_capturing


def choose(call: Call, device: Device, options: Options, context: Context | None) -> Choice:
    """Choose and build a kernel. If memory runs out, try again with our pool emptied, and then without MIOpen."""
    try:
        return _choose_once(call, device, options, context)
    except Exception as error:
        if not (context and is_out_of_memory(error)):
            raise
    memory.pool(context.device).trim()
    try:
        return _choose_once(call, device, options, context)
    except Exception as error:
        if not (options.backend == "auto" and is_out_of_memory(error)):
            raise
    return _ours_instead(call, context, "there is too little free memory to build and check MIOpen's kernel")


def after_no_room(bound: Bound, kernel: str) -> Choice:
    """The choice once this kernel of MIOpen's has failed to get its workspace."""
    with planning(bound) as context:
        assert context
        return _ours_instead(bound.call, context, f"{kernel}'s workspace did not fit in free memory")


def _ours_instead(call: Call, context: Context, reason: str) -> Choice:
    """The one fallback for a full device: our own kernel, for a problem that "auto" would have given to MIOpen."""
    options = context.options._replace(backend="hip", tune=False)
    return _choose_once(call, context.device, options, dataclasses.replace(context, options=options), reason)


def _choose_once(call: Call, device: Device, options: Options, context: Context | None, reason: str = "") -> Choice:
    """Pass `reason` if the options name a backend that the caller did not ask for."""
    if context and options.backend != "reference" and call.op.family.has("stages"):
        return _of_stages(call, options, context, reason)
    try:
        candidate, run = _built(call, device, options, context)
    finally:
        if context and options.backend != "hip":
            context.device.clear_error()  # MIOpen goes on after some of HIP's errors, and leaves them set
    assert candidate.route
    reason = "; ".join(filter(None, [reason, candidate.route.note])) if reason else candidate.reason
    choice = Choice(device, candidate.backend, candidate.route, reason, run)
    if reason.startswith(lengths.REASON):
        choice.calls_left = lengths.CALLS_TO_EARN_A_CHECK
    elif options.cross_checks:
        lengths.settle(call)
    if context and choice.backend == "miopen":
        choice.lock = handle.lock_of(context.device)
    if options.verify and isinstance(device, GPU) and choice.backend != "reference":
        choice.verifier = Verifier(choice.route.name, device, options._replace(backend=choice.backend), CATALOG)
    if context and choice.backend == "hip" and verdicts.are_obeyed("hip", context):
        choice.verdict_key = verdicts.key(call, choice.route.name, context)
    if context is None and options.backend == "auto" and not survey().gpus:
        _warn_of_no_gpu()
    if log.isEnabledFor(logging.INFO):
        tensors = ", ".join(f"{name} {t}" for name, t in zip(call.names, call.tensors, strict=True) if t)
        log.info("%s(%s) runs on %s (%s): %s", call.op.name, tensors, choice.backend, choice.route.name, choice.reason)
    return choice


def _of_stages(call: Call, options: Options, context: Context, reason: str) -> Choice:
    """Choose for each stage, and run them in turn. They share a workspace, and the first names the backend."""
    choices, steps, sizes, reasons = [], [], [], list[str]()
    for part, places in call.stages:
        choices.append(choice := _choose_once(part, context.device, options, context, reason))
        staging = Staging(part, choice.route)
        sizes.append(staging.workspace_bytes)
        workspace = [len(call.problem.tensors)] if staging.workspace_bytes else []
        steps.append((choice.runner(part, staging, context.adapter), operator.itemgetter(*places, *workspace)))
        reasons.append(f"{part.op.name} runs on {choice.backend}: {choice.reason}" if reasons else choice.reason)

    def run(stream: int, *addresses: int) -> None:
        for run_stage, own in steps:
            run_stage(stream, *own(addresses))

    name = "+".join(choice.route.name for choice in choices)
    route = Route(name, lambda: run, max(sizes), in_place=all(choice.route.in_place for choice in choices))
    calls_left = min((choice.calls_left for choice in choices if choice.calls_left is not None), default=None)
    return Choice(context.device, choices[0].backend, route, "; ".join(reasons), run, calls_left=calls_left)


@functools.cache
def _warn_of_no_gpu() -> None:
    warn("no GPU was found, so ops run on the slow NumPy reference; `miopen-py doctor` shows what was tried")


def _built(call: Call, device: Device, options: Options, context: Context | None) -> tuple[Candidate, Runner]:
    builder = Builder(call, context)
    try:
        chosen = (context and options.tune and _tune(call, context, builder)) or first_surviving(
            candidates(call, device, options, context, builder.measure), str(options.backend), builder.attempt
        )
    except UnsupportedError:
        if builder.compile_error:
            raise builder.compile_error from None
        raise
    assert chosen.route
    return chosen, builder.runners[chosen.route.name]


def _tune(call: Call, context: Context, builder: Builder) -> Candidate | None:
    """Time every kernel, and save the fastest. None if there is nothing to tune, or the tuning file has the answer."""
    problem, device, options = call.problem, context.device, context.options
    if not problem.tuning_key or options.backend == "reference" or problem.is_empty or next(tuned(call, context), None):
        return None
    timed = []
    for candidate in candidates(call, device, options, dataclasses.replace(context, searching=True)):
        if (route := candidate.route) and not (candidate.objection or builder.attempt(candidate)):
            ms = trial.milliseconds_on_zeros(call, staged(call, route, builder.runners[route.name], context), context)
            timed.append((ms, route, candidate))
    if not timed:
        return None
    log.debug("tuning %s: %s", problem.tuning_key, ", ".join(f"{route.name} {ms:.3g} ms" for ms, route, _ in timed))
    ms, route, winner = min(timed, key=lambda row: row[0])
    tuning.store(tuning.key(problem, device, options), tuning.Entry(winner.backend, route.name, ms))
    reason = f"the fastest of {len(timed)} kernels in tuning, at {ms:.3g} ms"
    return first_surviving([winner._replace(reason=reason)], str(options.backend))
