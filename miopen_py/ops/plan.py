"""Plans: a decision that can be inspected, and called again and again."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import settings
from ..arrays import View, adapter_for
from ..arrays.adapter import Own
from ..arrays.device_array import borrow, locate
from ..descriptors.tensor import TensorDescriptor, same_elements
from ..errors import DeviceError, DTypeError, ShapeError
from ..raw.binding import address
from ..runtime import CPU, GPU, Device, as_device, as_stream
from . import dispatch, launch, overlap
from .call import Call, blaming, frozen, split
from .context import Context
from .shortcut import Shortcuts

_dispatch = dispatch.dispatch


class Plan:
    """One problem, and who runs it. Make it with `mi.plan`; call it from any thread.

    backend: "miopen", "hip" or "reference".
    kernel: MIOpen's solver or function, or our own kernel.
    reason: why, as a sentence; it also names any operand that is copied on the way.
    workspace_bytes: the extra device memory that a call takes while it runs.
    driver_command: the MIOpenDriver line for this problem, or None if the driver cannot say it.
    outputs: a TensorDescriptor for each result.
    """

    backend: str
    kernel: str
    reason: str
    workspace_bytes: int
    driver_command: str | None
    outputs: tuple[TensorDescriptor, ...]
    device: Device

    def __init__(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
        op, arrays, parameters, common = split(function, arguments, keywords)
        out = common["out"]
        operands = [*arrays, *(out if isinstance(out, tuple) else [] if out is None else [out])]
        with blaming(op, dict):
            op.require_outs(operands[len(arrays) :])
            views = launch.named_views(op, [None if isinstance(o, TensorDescriptor) else o for o in operands])
        have = tuple(v.descriptor if v else operand for v, operand in zip(views, operands, strict=True))
        self._call = call = Call(op, have[: len(arrays)], frozen(parameters))
        self._options = options = settings.thread.options.resolved(common["backend"])
        names = call.op.operand_names(len(operands))
        with blaming(op, lambda: {name: str(tensor) for name, tensor in zip(names, have, strict=True) if tensor}):
            self.outputs = call.problem.outputs
            dispatch.require_outs_fit(call, have)
            in_place = overlap.check(call.problem, names, views)
            self._home = dispatch.one_device(call, views) if any(views) else None
            self.device = dispatch.device_for(self._home, arrays[0], options) if self._home else _default(options)
            self._choice = self._choose(arrays[0] if views[0] else None, common["stream"])  # keeps its kernels loaded
        self.backend, self.kernel, self.reason, runner = self._choice
        self.workspace_bytes, self.driver_command = runner.workspace_bytes if runner else 0, call.problem.driver_command
        if runner and isinstance(self.device, GPU) and self._home is not CPU:
            pointers, wanted = [view.pointer if view else 0 for view in views], call.problem.tensors
            also = () if runner.in_place else in_place
            runner, copied = launch.fitted(call.problem, runner, self.device, have, pointers, also)
            self.workspace_bytes = runner.workspace_bytes
            for name, tensor in ((names[index], wanted[index]) for index in copied):
                self.reason += f"; {name} goes through an aligned, packed {tensor and tensor.layout} copy"
        self._pointed_at = (*have, *self.outputs[len(have) - len(arrays) :])  # what a raw pointer stands for
        self._present = tuple(name for name, tensor in zip(op.arrays, call.tensors, strict=True) if tensor)
        leading = self._present == op.arrays[: len(self._present)]
        self._count, self._absent = len(self._present) if leading else -1, (None,) * call.tensors.count(None)
        self._stream, self._shortcuts = common["stream"], Shortcuts()

    def _choose(self, first: object, stream: object) -> Any:
        if not isinstance(self.device, GPU) or self._home is not self.device or first is None:
            return dispatch.choice_for(self._call, self.device, self._options)
        adapter = adapter_for(first) if adapter_for(first).read else Own()
        current = adapter.stream_getter(self.device)
        queue = current() if current and stream is None else as_stream(stream)
        with launch.entered(adapter, self.device, queue):
            context = Context(self.device, self._options, queue, adapter)
            return dispatch.choice_for(self._call, self.device, self._options, context)

    def __call__(self, *arrays: Any, out: Any = None, stream: Any = None, workspace: Any = None, **named: Any) -> Any:
        """Run on arrays like the planned ones, given in order or by name; raw pointers may stand in for them.

        `workspace` lends `workspace_bytes` of device memory, as an array or a pointer.
        """
        if stream is None and workspace is None and not named:
            result = (self._shortcuts.making if out is None else self._shortcuts.filling)(arrays, out)
            if result is not None:
                return result
        if named or len(arrays) != self._count:
            arrays = self._arranged(arrays, named)
        else:
            arrays += self._absent
        return _dispatch(self, arrays, out, self._stream if stream is None else stream, workspace)

    def _arranged(self, arrays: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
        positional = [array for array in arrays if array is not None]
        given = {name: array for name, array in named.items() if array is not None}
        rest = [name for name in self._present if name not in given]
        if len(positional) != len(rest) or not given.keys() <= set(self._present):
            raise DTypeError(f"this {self._call.op.name} plan takes exactly the arrays {', '.join(self._present)}")
        given |= dict(zip(rest, positional, strict=True))
        return tuple(given.get(name) for name in self._call.op.arrays)

    def _with_pointers_wrapped(self, operands: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The operands with a DeviceArray for each raw pointer, if there is any."""
        pointed = {
            index: borrow(View(tensor, locate(tensor, pointer, None), pointer, False, None))
            for index, (operand, tensor) in enumerate(zip(operands, self._pointed_at, strict=False))
            if tensor and operand is not None and (pointer := _as_pointer(operand)) is not None
        }
        return tuple(pointed.get(index, operand) for index, operand in enumerate(operands)) if pointed else None

    def _accept(self, call: Call, home: Device) -> Call:
        """The planned call, if `call` is the same one."""
        hint = "Make another plan, or call the op itself."
        for name, given, planned in zip(call.op.arrays, call.tensors, self._call.tensors, strict=True):
            if planned and not (given and same_elements(given, planned)):
                kind = ShapeError if given and given.dtype == planned.dtype else DTypeError
                raise kind(f"this plan is for {name} as {planned}, with strides {planned.strides}", hint)
        if home not in ((self._home,) if self._home else (self.device, CPU)):
            raise DeviceError(f"this plan is for arrays on {self._home or self.device}, not on {home}", hint)
        return self._call

    def __repr__(self) -> str:
        return f"<Plan {self._call.op.name} on {self.backend} ({self.kernel}): {self.reason}>"


def _default(options: settings.Options) -> Device:
    return options.handle.device if options.handle else as_device()


def _as_pointer(operand: object) -> int | None:
    try:
        return address(operand)
    except TypeError:
        return None


def plan(op: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Plan:
    """Decide how `op(*arguments, **keywords)` will run, under the present options, without touching the data.

    A TensorDescriptor may stand in for any array.
    """
    return Plan(op, *arguments, **keywords)
