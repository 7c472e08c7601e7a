"""Plans: a decision that can be inspected, and called again and again."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec

from .. import settings
from ..arrays import untraced
from ..descriptors.tensor import TensorDescriptor, same_elements
from ..errors import DeviceError, DTypeError, ShapeError
from ..family.call import Arguments, sort_arguments
from ..runtime import CPU, Device

if TYPE_CHECKING:
    from .bind import Bound
    from .choose import Choice
    from .launch import Launcher

P = ParamSpec("P")

ANOTHER_PLAN = "Make another plan, or call the op itself."


class Plan:
    """One problem, and who runs it. Make it with `mi.plan`; call it from any thread.

    Attributes:
        backend: "miopen", "hip" or "reference".
        kernel: MIOpen's solver or function, or our own kernel.
        reason: Why, as a sentence. It also names any operand that is copied on the way.
        workspace_bytes: The extra device memory that a call takes while it runs.
        outputs: A TensorDescriptor for each result.
        device: Where it runs.
    """

    backend: str
    kernel: str
    reason: str
    workspace_bytes: int
    outputs: tuple[TensorDescriptor, ...]
    device: Device

    def __init__(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
        from . import bind, choose, staging  # only now, to keep them out of `import miopen_py`

        given = sort_arguments(function, arguments, keywords)
        bound = bind.bind(given, settings.current.get().resolved(given.backend), descriptors=True)
        is_callers = not bound.options.observer  # the drop-in makes a plan for every shape, even one that comes once
        with bound.error_context():
            overwritten = bound.validate()
            choice = choose.choice_for(bound, will_be_reused=is_callers)
        call = bound.call
        self._staging_arguments = staging.arguments_for(bound, overwritten)
        fitted = staging.Staging(call, choice.route, *self._staging_arguments)
        self.backend, self.kernel, self.device = choice.backend, choice.route.name, choice.device
        self.reason = "; ".join([choice.reason, *fitted.notes(bound.names)])
        self.workspace_bytes, self.outputs = fitted.workspace_bytes, call.problem.outputs

        self._call, self._options, self._home, self._stream = call, bound.options, bound.home, given.stream
        self._pointed_at = (*bound.tensors, *self.outputs[len(bound.outs) :])
        self._scalars = call.scalars
        self._unchecked: Callable[..., None] | None = None
        operands = call.by_operand(call.tensors)
        self._present = tuple(name for name, tensors in operands.items() if tensors is not None)
        self._count = len(self._present)
        self._choice = dataclasses.replace(choice, calls_left=None) if is_callers else choice  # a caller's is final
        self._fallback: Choice | None = None  # our kernel, once MIOpen's has run out of memory
        self._launchers: list[Launcher] = []
        self._lending_launchers: list[Launcher] = []  # for calls that lend a workspace

    @functools.cached_property
    def driver_command(self) -> str | None:
        """The MIOpenDriver line for this problem, or None if MIOpenDriver has no command for it."""
        return self._call.driver_command

    def __call__(self, *arrays: Any, out: Any = None, stream: Any = None, workspace: Any = None, **named: Any) -> Any:
        """Run on arrays like the planned ones.

        Args:
            *arrays: The planned arrays, in order. A raw pointer may stand in for any of them.
            out: Where to write; a tuple if there are several results.
            stream: A framework's stream, or a native handle. The default is the one that the plan was made with, or
                else the framework's current one.
            workspace: `workspace_bytes` of device memory to use, as an array or a pointer.
            **named: Arrays by name; and new values for the op's scalars, such as `momentum`.

        Returns:
            What the op returns.

        Raises:
            ShapeError: An array has another shape or other strides than planned.
            DTypeError: An array has another dtype than planned, or the arrays are not the planned ones.
            DeviceError: An array is on another device.
        """
        scalars = self._scalars
        if named or len(arrays) != self._count:
            arrays, scalars = self._arranged(arrays, named)
        if stream is None:
            stream = self._stream
        for launch in self._launchers if workspace is None else self._lending_launchers:
            result = launch(arrays, out, stream, workspace, scalars)
            if result is not None:
                return result
        return untraced(Plan._call_cold)(self, arrays, scalars, out, stream, workspace)

    def launch(self, stream: int, /, *addresses: int) -> None:
        """Queue the work, and check and allocate nothing. As in C, a wrong address can end the process.

        The plan's device must be the current one. The first launch may compile.

        Args:
            stream: A native stream handle; 0 is the null stream.
            *addresses: Those of the planned inputs, of the outputs, and of the workspace, which may be left out if
                `workspace_bytes` is 0. Each has the planned strides and alignment; for a descriptor, that is 16 bytes.
        """
        if self._unchecked is None:  # from now on, a function written for this plan takes this method's place
            from .launch import write_unchecked
            from .staging import Staging

            run = self._choice.runner(self._call, Staging(self._call, self._choice.route, *self._staging_arguments))
            self._unchecked = write_unchecked(self._call, run, self.workspace_bytes)
            self.launch = self._unchecked  # type: ignore[method-assign]
        self._unchecked(stream, *addresses)

    def _arranged(self, arrays: Sequence[Any], named: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Sort a call's arguments into its arrays, in the planned order, and its scalars."""
        op = self._call.op
        scalars = tuple(named.pop(s.name, value) for s, value in zip(op.scalars, self._scalars, strict=True))
        positional = [array for array in arrays if array is not None]
        given = {name: array for name, array in named.items() if array is not None}
        rest = [name for name in self._present if name not in given]
        if len(positional) != len(rest) or not given.keys() <= set(self._present):
            raise DTypeError(f"this {op.name} plan takes exactly the arrays {', '.join(self._present)}")
        given |= dict(zip(rest, positional, strict=True))
        return tuple(given[name] for name in self._present), scalars

    def _call_cold(self, arrays: Sequence[Any], scalars: tuple[Any, ...], out: Any, stream: Any, workspace: Any) -> Any:
        from . import bind, execute, recording

        op, given = self._call.op, dict(zip(self._present, arrays, strict=True))
        operands = tuple(given.get(operand.name) for operand in op.operands)
        arguments = Arguments(op, operands, self._call.parameters, scalars, out, None, stream)
        bound = bind.bind(arguments, self._options, pointed_at=self._pointed_at)
        with bound.error_context():
            bound = self._as_planned(bound)
            if recorder := recording.recorder_of(arguments):
                return recording.record(recorder, arguments, self._options)
            if workspace is None:
                return execute.execute(bound, stream, None, lambda _: self._launchers, self._choice_or_fallback)
            return execute.execute(bound, stream, workspace, lambda _: self._lending_launchers, lambda *_: self._choice)

    def _choice_or_fallback(self, bound: Bound, no_room: bool) -> Choice:
        from .choose import after_no_room, choice_for

        if self._choice.calls_left is not None:
            self._choice = choice_for(bound)
        if not (no_room or self._fallback):
            return self._choice
        ours = self._fallback = self._fallback or after_no_room(bound, self._choice.route.name)
        self.backend, self.kernel = ours.backend, ours.route.name
        self.reason = f"{ours.reason}; it still runs in `launch`, and when a workspace is lent"
        return ours

    def _as_planned(self, bound: Bound) -> Bound:
        """The bound arrays with the planned Call. Raises an error that says how they differ, if they do."""
        call, planned = bound.call, self._call
        if call.nesting != planned.nesting:
            raise DTypeError(f"this plan is for the arrays {', '.join(planned.names)}", ANOTHER_PLAN)
        home = bound.home
        for name, given, wanted in zip(call.names, call.tensors, planned.tensors, strict=True):
            if wanted and not given:
                raise DTypeError(f"{name} must be an array, not None")
            if wanted and given and not same_elements(given, wanted):
                kind = ShapeError if given.dtype == wanted.dtype else DTypeError
                raise kind(f"this plan is for {name} as {wanted}, with strides {wanted.strides}", ANOTHER_PLAN)
        if home not in ((self._home,) if self._home else (self.device, CPU)):
            raise DeviceError(f"this plan is for arrays on {self._home or self.device}, not on {home}", ANOTHER_PLAN)
        for scalar, now, then in zip(call.op.scalars, call.scalar_forms, planned.scalar_forms, strict=True):
            if now != then:
                raise ShapeError(f"{scalar.described(now or then)} needs a plan of its own", ANOTHER_PLAN)
        return bound.of_plan(planned.with_scalars(call.scalars))

    def __repr__(self) -> str:
        return f"<Plan {self._call.op.name} on {self.backend} ({self.kernel}): {self.reason}>"

    def __reduce__(self) -> NoReturn:
        raise DTypeError(
            "a plan cannot be pickled: it holds kernels that are loaded in this process",
            "Pickle the arguments, or their TensorDescriptors, and call mi.plan again.",
        )

    def __copy__(self) -> Plan:
        return self

    def __deepcopy__(self, memo: object) -> Plan:
        return self


def plan(op: Callable[P, object], /, *arguments: P.args, **keywords: P.kwargs) -> Plan:
    """Decide how `op(*arguments, **keywords)` will run, under the present options, without touching the data.

    Args:
        op: One of the ops, such as `mi.conv2d`.
        *arguments: Its arguments. A TensorDescriptor may stand in for any array.
        **keywords: Its keyword arguments.

    Returns:
        A plan, which says who runs the problem and why, and can be called with the arrays.

    Raises:
        Error: Whatever the op would raise for these arguments.
    """
    return Plan(op, *arguments, **keywords)
