"""Takes a call to its launch: from the thread's cache when it is warm, else by validating and planning."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import settings
from ..arrays import READERS, DeviceArray, View, adapter_for, view
from ..arrays.device_array import borrow, upload
from ..arrays.view import host_empty, of_numpy
from ..descriptors import TensorDescriptor
from ..errors import DeviceError, DTypeError
from ..runtime import CPU, GPU, Device, as_device, as_stream, handle
from ..settings import Options
from . import host, launch, overlap
from .call import OPERATIONS, Call, Operation, blaming, frozen
from .context import Context
from .problem import Runner, require_like

if TYPE_CHECKING:
    from .choose import Choice

MOST_CACHED = 2048


class _Caches(threading.local):
    """Runners hold argument buffers and MIOpen state, so each thread has its own."""

    def __init__(self) -> None:
        self.launches: dict[object, launch.Launch] = {}
        self.choices: dict[tuple[object, ...], Choice] = {}


_caches = _Caches()


def run(op: Any, arrays: tuple[Any, ...], parameters: tuple[Any, ...], out: Any, backend: Any, stream: Any) -> Any:
    """The body of every op. `arrays` and `parameters` are each in the order of its signature."""
    options = settings.thread.options
    if backend is None:
        backend = options.backend or os.environ.get(settings.VARIABLE) or "auto"
    return dispatch((op, parameters, options, backend), arrays, out, stream, None)


def dispatch(request: Any, operands: tuple[Any, ...], out: Any, stream: Any, workspace: Any) -> Any:
    """`request` is what `run` makes, or a Plan."""
    if out is not None:
        operands += out if type(out) is tuple else (out,)
    key, pointers = [request], []
    try:
        for operand in operands:
            form, pointer = READERS[type(operand)](operand)
            key.append(form)
            pointers.append(pointer)
        warm = _caches.launches[tuple(key)]
    except Exception:  # a miss, or something odd that the cold path will name
        warm = None
    if warm is None:
        return _cold(request, operands, stream, workspace)
    return warm(operands, pointers, stream, workspace)


def _cold(request: Any, operands: tuple[Any, ...], stream: Any, workspace: Any) -> Any:
    plan = None if isinstance(request, tuple) else request
    if plan:
        op, parameters, options = plan._call.op, plan._call.parameters, plan._options
        if wrapped := plan._with_pointers_wrapped(operands):
            return dispatch(plan, wrapped, None, stream, workspace)
    else:
        function, as_given, options, backend = request
        if (parameters := frozen(as_given)) is not as_given:
            return dispatch((function, parameters, options, backend), operands, None, stream, workspace)
        op, options = OPERATIONS[function], options.resolved(backend)
    count = len(op.arrays)
    with blaming(op, dict):
        op.require_outs(operands[count:])
        views, queue = _viewed(op, operands, stream, options)
    call = Call(op, tuple(view and view.descriptor for view in views[:count]), parameters)
    with blaming(op, lambda: launch.describe(call, operands, views)):
        home = one_device(call, views)
        call = plan._accept(call, home) if plan else call
        if isinstance(home, GPU) and any(o is not None and not adapter_for(o).read for o in operands):
            return _through_device_arrays(request, count, operands, views, queue, stream, workspace)
        require_outs_fit(call, [view and view.descriptor for view in views])
        overlap.check(call.problem, call.op.operand_names(len(views)), views)
        device, like = (plan.device, plan._choice) if plan else (device_for(home, operands[0], options), None)
        if not isinstance(home, GPU):
            runner = choice_for(call, device, options, None, like).runner
            return _from_host(call, runner, operands, views, device, options, queue)
        adapter = adapter_for(operands[0])
        with launch.entered(adapter, home, queue):
            runner = choice_for(call, home, options, Context(home, options, queue, adapter), like).runner
        assert runner
        shortcuts = plan._shortcuts if plan and stream is None and workspace is None else None
        warm = launch.prepare(call, runner, operands, views, options.handle, shortcuts=shortcuts)
        if all(type(operand) in READERS for operand in operands) and _hashable(request):
            if len(_caches.launches) >= 2 * MOST_CACHED:
                _caches.launches.clear()
            _caches.launches[(request, *(READERS[type(operand)](operand)[0] for operand in operands))] = warm
        return warm(operands, [view.pointer if view else 0 for view in views], stream, workspace)


def _hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _viewed(op: Operation, operands: Sequence[Any], stream: Any, options: Options) -> tuple[list[View | None], int]:
    """The operands' views, and the stream that the call will run on."""
    first = operands[0]
    if first is None:
        raise DTypeError(f"{op.arrays[0]} must be an array, not None")
    queue = options.handle.stream if options.handle and stream is None else as_stream(stream)
    with contextlib.suppress(DTypeError):  # named_views says more
        adapter = adapter_for(first)
        if stream is None and adapter.read and isinstance(device := view(first).device, GPU):
            current = adapter.stream_getter(device)
            queue = current() if current else queue
    return launch.named_views(op, operands, queue), queue


def require_outs_fit(call: Call, tensors: Sequence[TensorDescriptor | None]) -> None:
    """`tensors` are the call's own, and then those of `out`, if any."""
    count = len(call.tensors)
    for name, given, wanted in zip(call.op.operand_names(len(tensors))[count:], tensors[count:], call.problem.outputs):  # noqa: B905
        assert given
        require_like(name, given, wanted.shape, wanted.dtype)


def one_device(call: Call, views: Sequence[View | None]) -> Device:
    places = {view.device: name for name, view in zip(call.op.operand_names(len(views)), views, strict=True) if view}
    if len(places) > 1:
        where = " and ".join(f"{name} is on {device}" for device, name in places.items())
        raise DeviceError(
            f"operands must be on one device, but {where}", "Move them first, as with mi.asarray(x, device)."
        )
    return next(iter(places))


def device_for(home: Device, first: object, options: Options) -> Device:
    """Where work on data at `home` runs: host arrays visit the current GPU, unless they were put on the CPU by name."""
    if home is not CPU or options.backend == "reference" or isinstance(first, DeviceArray):
        return home
    return options.handle.device if options.handle else as_device()


def choice_for(
    call: Call, device: Device, options: Options, context: Context | None = None, like: Choice | None = None
) -> Choice:
    """This thread's choice. `like` is a plan's, perhaps from another thread, whose kernel it must have too."""
    choice = _cached(call, device, options, context)
    if like and isinstance(device, GPU) and (choice.backend, choice.kernel) != (like.backend, like.kernel):
        options = options._replace(backend=like.backend, tune=False)
        pinned = dataclasses.replace(context or Context(device, options), options=options, wanted=like.kernel)
        choice = _cached(call, device, options, pinned)
    return choice


def _cached(call: Call, device: Device, options: Options, context: Context | None) -> Choice:
    from .choose import choose, log  # with logging, it is slow to import

    key = (call.problem, device, options, context and context.wanted)
    if key not in _caches.choices:
        if len(_caches.choices) >= MOST_CACHED:
            forget()
        choice = choose(call.problem, device, options, context)
        if options.tune and call.problem.tuning_key:  # what was chosen before the race is out of date
            _caches.choices = {other: kept for other, kept in _caches.choices.items() if other[0] != call.problem}
            _caches.launches.clear()
        if options.verify and choice.runner and choice.backend != "reference":
            assert isinstance(device, GPU)
            who, pinned = f"{choice.backend} ({choice.kernel})", options._replace(backend=choice.backend)
            checked = host.verifying(choice.runner, call.problem, device, who, lambda: call.repro(pinned))
            choice = choice._replace(runner=checked)
        tensors = ", ".join(f"{name} {t}" for name, t in zip(call.op.arrays, call.tensors, strict=True) if t)
        log.info("%s(%s) runs on %s (%s): %s", call.op.name, tensors, choice.backend, choice.kernel, choice.reason)
        _caches.choices[key] = choice
    return _caches.choices[key]


def forget() -> None:
    """Empty this thread's caches, and MIOpen's with them."""
    _caches.launches.clear()
    _caches.choices.clear()
    handle.forget()


def _through_device_arrays(
    request: Any,
    count: int,
    operands: Sequence[Any],
    views: Sequence[View | None],
    queue: int,
    stream: Any,
    workspace: Any,
) -> Any:
    """GPU arrays that have no warm path of their own borrow DeviceArray's."""
    wrapped = tuple(
        borrow(view, ready_on=queue) if view and not adapter_for(operand).read else operand
        for operand, view in zip(operands, views, strict=True)
    )
    results = dispatch(request, wrapped, None, stream, workspace)
    return _returned(operands, count, results if isinstance(results, tuple) else (results,))


def _returned(operands: Sequence[Any], count: int, made: Sequence[Any]) -> Any:
    adapter = adapter_for(operands[0])
    results = tuple(operands[count:]) or tuple(r if adapter.read else adapter.wrap(r, operands[0]) for r in made)
    return results if len(results) > 1 else results[0]


def _from_host(
    call: Call,
    runner: Runner | None,
    operands: Sequence[Any],
    views: list[View | None],
    device: Device,
    options: Options,
    stream: int,
) -> Any:
    """Host arrays: run on the reference where they lie, or copy them to a GPU and back."""
    problem, count = call.problem, len(call.tensors)
    inputs = [view and view.as_numpy() for view in views[:count]]
    if runner is None:
        values = host.reference(problem, inputs)
    else:
        copies: list[DeviceArray | None] = [None] * count
        for index, tensor in enumerate(problem.inputs):
            if tensor:
                ideal = host_empty(tensor)
                ideal[...] = inputs[index]
                copies[index] = upload(of_numpy(ideal), device, stream)
        warm = launch.prepare(call, runner, copies, launch.views_of(copies), options.handle)
        results = warm(copies, [copy.ptr if copy else 0 for copy in copies], stream, None)
        on_device: list[Any] = [*copies, *(results if isinstance(results, tuple) else [results])]
        values = [on_device[index].numpy() for index in host.written(problem)]
    made = [adapter_for(operands[0]).allocator(tensor, CPU)(0)[0] for tensor in problem.outputs[len(views) - count :]]
    targets = [*views, *map(view, made)]
    for index, value in zip(host.written(problem), values, strict=True):
        if target := targets[index]:
            target.as_numpy()[...] = value
    return _returned(operands, count, made)
