"""The warm path: all that is left of a call once everything but the addresses is known."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..arrays import Adapter, DeviceArray, View, adapter_for, view
from ..arrays.device_array import locate
from ..descriptors import TensorDescriptor
from ..errors import DTypeError, Error, ShapeError
from ..raw.binding import address
from ..runtime import GPU, as_stream, memory
from ..runtime.handle import Handle
from ..runtime.kernels import ALIGNMENT
from . import overlap, shortcut, staging
from .call import Call, Operation, blaming
from .context import bytes_tensor
from .host import written
from .problem import Problem, Runner, Tensors

Launch = Callable[[Sequence[Any], list[int], Any, Any], Any]  # (operands, their addresses, stream, workspace)


def fitted(
    problem: Problem, runner: Runner, device: GPU, have: Tensors, pointers: Sequence[int], also: Sequence[int] = ()
) -> tuple[Runner, list[int]]:
    """The runner for tensors as they really lie, and which of them it copies. Absent outputs will be made to fit."""
    have = (*have, *problem.tensors[len(have) :])
    pointers = [*pointers, *[0] * (len(have) - len(pointers))]
    copied = sorted({*staging.to_copy(have, problem.tensors, pointers), *also})
    read = range(len(problem.inputs))
    return staging.staged(runner, device, have, problem.tensors, pointers, copied, read, written(problem)), copied


def default_stream(adapter: Adapter, device: GPU, handle: Handle | None) -> Callable[[], int] | None:
    """What gives the stream when the caller names none. None means the null stream."""
    return adapter.stream_getter(device) or ((lambda: handle.stream) if handle else None)


@contextlib.contextmanager
def entered(adapter: Adapter, device: GPU, stream: int) -> Iterator[None]:
    """Select the device; and if `stream` is not the framework's current one, follow that and allocate for this."""
    current = adapter.stream_getter(device)
    with device.current():
        if current is None or current() == stream:
            yield
        else:
            device.order(stream, after=current())
            with adapter.allocating_on(device, stream):
                yield


def prepare(
    call: Call,
    runner: Runner,
    operands: Sequence[Any],
    views: Sequence[View | None],
    handle: Handle | None,
    copied: Sequence[int] = (),
    shortcuts: shortcut.Shortcuts | None = None,
) -> Launch:
    """A launch for any operands of the same types, shapes, strides, dtypes, device and alignment as these.

    A plan passes its `shortcuts`, to have the usual case of this launch added to them.
    """
    problem, first, adapter = call.problem, len(call.tensors), adapter_for(operands[0])
    have = tuple(view and view.descriptor for view in views)
    device = views[0] and views[0].device
    assert isinstance(device, GPU)
    run, workspace_bytes = fitted(problem, runner, device, have, [v.pointer if v else 0 for v in views], copied)[0][:2]
    makers = [adapter.allocator(tensor, device) for tensor in problem.outputs[len(operands) - first :]]
    make_workspace = adapter.allocator(bytes_tensor(workspace_bytes), device)
    writes, several = written(problem), len(problem.outputs) > 1
    suspects = overlap.suspects(have, writes)
    current = default_stream(adapter, device, handle)
    ours = [index for index, operand in enumerate(operands) if isinstance(operand, DeviceArray)]
    others = {
        type(a): a for a in map(adapter_for, filter(lambda x: x is not None, operands)) if type(a) is not type(adapter)
    }
    other_streams = [getter for other in others.values() if (getter := other.stream_getter(device))]
    with_copy: dict[tuple[int, ...], Launch] = {}  # by the inputs that are the output
    if shortcuts and not (others or handle):
        usual = shortcut.write(run, operands, first, device, suspects, makers, make_workspace, workspace_bytes)
        setattr(shortcuts, "making" if makers else "filling", usual)

    def launch(operands: Sequence[Any], pointers: list[int], stream: Any, workspace: Any) -> Any:
        for i, j, low, high in suspects:
            if low < pointers[j] - pointers[i] < high:
                if (same := tuple(inspect(operands, pointers))) and not runner.in_place and not copied:
                    if same not in with_copy:
                        with_copy[same] = prepare(call, runner, operands, views_of(operands), handle, same)
                    return with_copy[same](operands, pointers, stream, workspace)
                break
        if stream is not None or workspace is not None or (device.guarded and not device.is_current()) or other_streams:
            return carefully(operands, pointers, stream, workspace)
        stream = current() if current else 0
        for index in ours:
            if stream or operands[index]._memory.uses is not None:
                return carefully(operands, pointers, stream, workspace)
        for make in makers:
            array, pointer = make(stream)
            operands = (*operands, array)
            pointers.append(pointer)
        if workspace_bytes:
            workspace, pointer = make_workspace(stream)
            pointers.append(pointer)
        run(stream, *pointers)
        return tuple(operands[first:]) if several else operands[first]

    def carefully(operands: Sequence[Any], pointers: list[int], stream: Any, workspace: Any) -> Any:
        """The same, where more than one device, stream or framework is in play."""
        stream = as_stream(stream) if stream is not None else current() if current else 0
        lent = None if workspace is None else _lent(workspace, workspace_bytes, device, have, pointers)
        with entered(adapter, device, stream):
            made = [make(stream) for make in makers]
            if workspace_bytes:
                made.append(make_workspace(stream) if lent is None else (None, lent))
            uses = [(operands[index]._memory, index in writes) for index in ours]
            uses += [(workspace._memory, True)] if workspace_bytes and isinstance(workspace, DeviceArray) else []
            fresh = [array._memory for array, _ in made if isinstance(array, DeviceArray)]
            for other in other_streams:
                device.order(stream, after=other())
            with memory.using(device, stream, uses, fresh) if uses else contextlib.nullcontext():
                run(stream, *pointers, *(pointer for _, pointer in made))
            for other in other_streams:
                device.order(other(), after=stream)
        results = (*operands[first:], *(array for array, _ in made[: len(makers)]))
        return results if several else results[0]

    def inspect(operands: Sequence[Any], pointers: list[int]) -> list[int]:
        """Operands' ranges interleave: raise if that is unsafe, else return the inputs that are the output."""
        offsets = tuple(
            pointers[j] - pointers[i] if low < pointers[j] - pointers[i] < high else None
            for i, j, low, high in suspects
        )
        if offsets not in safe:
            with blaming(call.op, lambda: describe(call, operands, views_of(operands))):
                verdict = overlap.check(problem, call.op.operand_names(len(operands)), views_of(operands))
            safe.clear()
            safe[offsets] = verdict
        return safe[offsets]

    safe: dict[tuple[int | None, ...], list[int]] = {}  # the last arrangement that was found safe
    return launch


def views_of(operands: Sequence[Any], stream: int = 0) -> list[View | None]:
    return [None if operand is None else view(operand, stream) for operand in operands]


def named_views(op: Operation, operands: Sequence[Any], stream: int = 0) -> list[View | None]:
    """The same, with an error that says which operand was refused."""
    views = []
    for name, operand in zip(op.operand_names(len(operands)), operands, strict=True):
        try:
            views += views_of([operand], stream)
        except Error as error:
            error.rule = f"{name}: {error.rule}"
            raise
    return views


def describe(call: Call, operands: Sequence[Any], views: Sequence[View | None]) -> dict[str, str]:
    return {
        name: f"{view.descriptor}, {type(operand).__module__.partition('.')[0]} on {view.device}"
        for name, operand, view in zip(call.op.operand_names(len(operands)), operands, views, strict=True)
        if view
    }


@functools.lru_cache(maxsize=64)
def _is_packed(tensor: TensorDescriptor) -> bool:
    return tensor.layout != "strided"


def _has_gaps(array: Any) -> bool:
    try:
        return not _is_packed(view(array).descriptor)
    except DTypeError:  # the usual workspace is uint8, which no descriptor can say, so its framework is asked
        if hasattr(array, "is_contiguous"):
            return not array.is_contiguous()
        if hasattr(array, "flags"):
            return not array.flags.c_contiguous
        raise


def _lent(workspace: Any, needed: int, device: GPU, tensors: Tensors, pointers: list[int]) -> int:
    """The address of a caller's workspace: a packed array of any dtype, or a pointer."""
    try:
        holder = getattr(workspace, "data", workspace)  # CuPy keeps the address one level down
        pointer = workspace.data_ptr() if hasattr(workspace, "data_ptr") else address(getattr(holder, "ptr", workspace))
    except TypeError:
        raise DTypeError(f"workspace must be a GPU array or a pointer, not {type(workspace).__name__}") from None
    if needed:
        if getattr(workspace, "nbytes", needed) < needed or pointer % ALIGNMENT:
            raise ShapeError(
                f"workspace must have {needed:,} bytes, aligned to {ALIGNMENT}", "See plan.workspace_bytes."
            )
        if isinstance(workspace, DeviceArray) and workspace._key[0].readonly:
            raise ShapeError("workspace is read-only", "Pass a writable array.")
        if hasattr(workspace, "shape") and _has_gaps(workspace):
            raise ShapeError("workspace has gaps, or repeated or reversed elements", "Pass a packed array.")
        locate(bytes_tensor(needed), pointer, device)
        for i, _, low, high in overlap.suspects((*tensors, bytes_tensor(needed)), [len(tensors)]):
            if low < pointer - pointers[i] < high:
                raise ShapeError("workspace overlaps an operand", "Pass separate memory.")
    return int(pointer)
