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
from . import running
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


class Recorded:
    """One op, called as a `library.Operator` is. Its first operand must have the layout of its result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._op = operation_of(function)

    def __call__(self, *arguments: Any, channels_last: bool = False, **keywords: Any) -> Any:
        record, tensors = recorded(self._op, arguments, keywords)
        require_floats(self._op.name, *tensors)
        current = options.for_call()
        if is_recorded(*tensors):
            results = _apply_node(record.with_integers_read(), current, channels_last, *tensors)
        else:
            results = _computed(record, current, channels_last, tensors)
        options.note(current, tensors[0])
        return results


def _computed(record: Record, current: Options, channels_last: bool, tensors: Sequence[Any]) -> Any:
    with running.observed(current):
        results = record.op.function(**record.keywords(tensors))
    return results if isinstance(results, tuple) else laid_out(results, channels_last)


class Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: Record, current: Options, channels_last: bool, *tensors: Any) -> Any:
        ctx.record, ctx.options = record, options.for_any_thread(current)
        ctx.completed = running.completed(ctx.options)  # if the library is off for this call, so it is for its gradient
        ctx.save_for_backward(*equivalents.to_save(record, tensors))
        return _computed(record, current, channels_last, tensors)

    @staticmethod
    def backward(ctx: Any, *dys: Any) -> tuple[Any, ...]:
        record, tensors, wanted = ctx.record, ctx.saved_tensors, ctx.needs_input_grad[3:]
        try:
            if torch.is_grad_enabled():
                raise errors.UnsupportedError("the gradient itself needs a derivative")
            require_floats(record.op.name, *dys)
            with running.observed(ctx.completed):
                return None, None, None, *record.gradients(tensors, wanted, dys, running.apply_directly, XP)
        except errors.Error as error:
            running.leave(f"{record.op.name}_backward", error)
        return None, None, None, *equivalents.gradients(record, tensors, wanted, dys)


_apply_node = super(torch.autograd.Function, Node).apply  # `Node.apply` spends microseconds on torch.func first
