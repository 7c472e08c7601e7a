"""The slow path, for a call that no launcher accepts: validate it, choose a kernel, and write a launcher.

Every call on host arrays takes this path.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..arrays import DeviceArray, view
from ..arrays.adapter import Pointer
from ..arrays.device_array import upload
from ..arrays.view import Array, host_empty, of_numpy
from ..checks import reference
from ..runtime import CPU, GPU
from . import launch, streams
from .bind import Bound
from .choose import Choice
from .launch import Launcher
from .staging import Staging
from .workspace import SMALL_BYTES, NoRoom, or_no_room

T = TypeVar("T")

MAX_LAUNCHERS = 16  # for one plan, or one op and shape: they differ in `out`, alignment, overlap or kind of array

ChoiceFor = Callable[[Bound, bool], Choice]  # as `choose.choice_for`
LaunchersFor = Callable[[tuple[Any, ...]], list[Launcher]]  # gives the list that keeps the launchers for these arrays


def execute(bound: Bound, stream: object, workspace: object, launchers_for: LaunchersFor, choice_for: ChoiceFor) -> Any:
    """`stream` and `workspace` are the caller's own arguments."""
    if isinstance(bound.home, GPU):
        results = _launch(bound.with_device_arrays(), stream, workspace, launchers_for, choice_for)
    else:
        bound.validate()
        results = _from_host(bound, choice_for)
    return _as_callers_type(bound, results)


def _launch(bound: Bound, stream: object, workspace: object, launchers_for: LaunchersFor, choice_for: ChoiceFor) -> Any:
    out = bound.outs[0] if len(bound.outs) == 1 else bound.outs or None
    arguments = (bound.arrays, out, stream, workspace, bound.call.scalars)
    for launcher in launchers_for(bound.arrays):
        if (results := launcher(*arguments)) is not None:
            return results
    overwritten = bound.validate()
    for no_room in (False, True):
        choice = choice_for(bound, no_room)
        launcher = kept = _write(bound, choice, overwritten)
        if choice.calls_left is not None:
            choice.calls_left -= 1
            kept = _until_its_check(launcher, choice)
        launchers = launchers_for(bound.arrays)  # looked up again, since tuning empties the cache
        launchers[:] = [kept] if no_room else [kept, *launchers[: MAX_LAUNCHERS - 1]]
        if (results := launcher(*arguments)) is not None:
            break
    return results


def _write(bound: Bound, choice: Choice, overwritten: Sequence[int]) -> Launcher:
    assert isinstance(bound.home, GPU)
    staging = Staging(bound.call, choice.route, bound.tensors, bound.pointers, overwritten)
    with streams.entered(bound.allocator, bound.home, bound.stream):
        run = _observed(choice.runner(bound.call, staging, bound.allocator), bound, choice)
        if choice.backend == "miopen" and bound.options.backend == "auto" and staging.workspace_bytes > SMALL_BYTES:
            return _none_if_no_room(launch.write(bound, run, staging.workspace_bytes, or_no_room))
        return launch.write(bound, run, staging.workspace_bytes)


def _observed(run: Callable[..., T], bound: Bound, choice: Choice) -> Callable[..., T]:
    if bound.options.observer is None:
        return run
    count = bound.options.observer.counter_for(bound.call.op.name, choice.backend, choice.route.name, choice.reason)

    def counted(*arguments: Any) -> T:
        results = run(*arguments)
        count()
        return results

    return counted


def _until_its_check(launcher: Launcher, choice: Choice) -> Launcher:
    """The same launcher, but it declines once the problem has been called often enough to check MIOpen on it."""

    def counted(*arguments: Any) -> Any:
        assert choice.calls_left is not None
        if choice.calls_left <= 0 or (results := launcher(*arguments)) is None:
            return None
        choice.calls_left -= 1
        return results

    return counted


def _none_if_no_room(launcher: Launcher) -> Launcher:
    """The same launcher, but it declines a call whose workspace cannot be allocated."""

    def guarded(arrays: tuple[Any, ...], out: Any, stream: Any, lent: Any, scalars: tuple[Any, ...]) -> Any:
        try:
            return launcher(arrays, out, stream, lent, scalars)
        except NoRoom:
            return None

    return guarded


def _from_host(bound: Bound, choice_for: ChoiceFor) -> tuple[Any, ...]:
    """Run the reference on the host's arrays, or copy them to a GPU and back. Returns the results that it made."""
    call, count, choice = bound.call, len(bound.call.tensors), choice_for(bound, False)
    inputs = [view and view.as_numpy() for view in bound.views[:count]]
    if isinstance(choice.device, GPU):
        values = _on_gpu(bound, choice.device, inputs, choice_for)
    else:
        values = _observed(reference.compute, bound, choice)(call, inputs)
    adapter = bound.adapters[0]
    assert adapter
    made = tuple(adapter.allocator(tensor, CPU)(0)[0] for tensor in call.problem.outputs[len(bound.outs) :])
    targets = [*bound.views, *map(view, made)]
    for index, value in zip(call.written, values, strict=True):
        if target := targets[index]:
            target.as_numpy()[...] = value
    for mark, indices in bound.write_markers().items():
        mark([bound.operands[index] for index in indices])
    return made


def _on_gpu(bound: Bound, device: GPU, inputs: Sequence[Array | None], choice_for: ChoiceFor) -> list[Array]:
    copies: list[DeviceArray | None] = []
    for tensor, values in zip(bound.call.problem.inputs, inputs, strict=True):
        if tensor:
            packed = host_empty(tensor)
            packed[...] = values
        copies.append(upload(of_numpy(packed), device, bound.stream) if tensor else None)
    moved = bound.with_operands(copies)
    results = _launch(moved, bound.stream, None, lambda _: [], lambda _, no_room: choice_for(bound, no_room))
    on_device: list[Any] = [*copies, *_as_tuple(results)]
    return [on_device[index].numpy() for index in bound.call.written]


def _as_callers_type(bound: Bound, made: Any) -> Any:
    """Turn a launcher's results into what the op returns: the caller's own `out`, or arrays of the caller's type."""
    adapter, results = bound.adapters[0], _as_tuple(made)
    assert adapter and made is not None
    if bound.outs:
        kinds = bound.adapters[-len(bound.outs) :]
        results = tuple(results[i] if isinstance(kinds[i], Pointer) else out for i, out in enumerate(bound.outs))
    elif not adapter.is_direct:
        results = tuple(adapter.wrap(result, bound.operands[0]) for result in results)
    return results if len(results) > 1 else results[0]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)
