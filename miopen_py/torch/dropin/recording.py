"""Autograd for the ops that stand in for composite operators. It costs the host less than a torch.library operator."""

# mypy: allow-subclassing-any

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ... import errors
from ...family.gradient import Step, gradient_of
from ...family.operation import operation_of
from ...family.record import Record, recorded
from ...settings import Options
from .. import equivalents, options
from ..arguments import XP, is_recorded, laid_out, require_floats
from . import ahead, internals, replay, running
from .running import Apply


def gradients(
    apply: Apply,
    function: Callable[..., Any],
    dy: Any,
    needed: Sequence[str],
    saved: Mapping[str, Any],
    **parameters: Any,
) -> Mapping[str, Any]:
    """By the family's own rule, for a backward operator. Autograd records that, so this records nothing."""
    gradient = gradient_of(operation_of(function))
    assert gradient
    shapes = {name: tuple(tensor.shape) for name, tensor in saved.items()}
    return gradient.backward(Step(needed, saved, shapes, parameters, apply, XP), dy)


def with_gradient(
    apply: Any, function: Callable[..., Any], *arguments: Any, channels_last: bool = False, **keywords: Any
) -> Any:
    """Apply an op, with a node if autograd needs one. Its first operand must have the layout of its result."""
    record, tensors = recorded(operation_of(function), arguments, keywords)
    require_floats(record.op.name, *tensors)
    if not is_recorded(*tensors):
        return _computed(apply, record, channels_last, tensors)
    is_traced = isinstance(apply, replay.Tracer)
    call = _Call(record.with_integers_read(), channels_last, apply.options, replay.run if is_traced else replay.skip)
    if not is_traced:
        return _apply_node(call, *tensors)
    with internals.outside_mode():
        ahead.start(record, tensors, apply.options)
    return apply.step(_apply_node, call, *tensors)


class Recorded:
    """One op, called as a `library.Operator` is, for an override that is not replayed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, x: Any, *arguments: Any, **keywords: Any) -> Any:
        current = options.for_call()
        results = with_gradient(replay.Direct(current), self._function, x, *arguments, **keywords)
        options.note(current, x)
        return results


def _computed(apply: Apply, record: Record, channels_last: bool, tensors: Sequence[Any]) -> Any:
    results = apply(record.op.function, **record.keywords(tensors))
    return results if isinstance(results, tuple) else laid_out(results, channels_last)


class _Call:
    """All of a node but its tensors. The nodes that one replay makes share it, and so replay their own work."""

    def __init__(self, record: Record, channels_last: bool, current: Options, run: Callable[..., Any]) -> None:
        self.record, self.channels_last, self.run = record, channels_last, run
        self.forward_options, self.options = current, options.for_any_thread(current)
        # If the library is off for this call, so it is for its gradient.
        self.backward_options = running.completed(self.options)

    def forward(self, apply: Apply, *tensors: Any) -> Any:
        return _computed(apply, self.record, self.channels_last, tensors)

    def backward(self, apply: Apply, *arguments: Any) -> tuple[Any, ...]:
        """Takes the saved tensors, the gradients of the results, and which gradients are wanted."""
        count = len(self.record.shapes)
        tensors, dys, wanted = arguments[:count], arguments[count:-1], arguments[-1]
        require_floats(self.record.op.name, *dys)
        return None, *self.record.gradients(tensors, wanted, dys, apply, XP)


class Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> Any:
        ctx.call, ctx.options = call, call.options
        ctx.save_for_backward(*equivalents.to_save(call.record, tensors))
        return call.run(call.forward, tensors, call.forward_options)

    @staticmethod
    def backward(ctx: Any, *dys: Any) -> Any:
        call, tensors, wanted = ctx.call, ctx.saved_tensors, ctx.needs_input_grad[1:]
        try:
            if torch.is_grad_enabled():
                raise errors.UnsupportedError("the gradient itself needs a derivative")
            return call.run(call.backward, (*tensors, *dys, wanted), call.backward_options)
        except errors.Error as error:
            running.leave(f"{call.record.op.name}_backward", error)
        return None, *equivalents.gradients(call.record, tensors, wanted, dys)


_apply_node = super(torch.autograd.Function, Node).apply  # `Node.apply` spends microseconds on torch.func first
