"""Autograd for the ops that stand in for composite operators. It costs the host less than a torch.library operator."""

# mypy: allow-subclassing-any

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ... import errors, settings
from ...family.gradient import Step, gradient_of
from ...family.operation import operation_of
from ...family.record import Record, recorded
from .. import equivalents
from ..arguments import XP, laid_out, require_floats
from . import dispatcher, internals, running
from .running import Call


def gradients(
    call: Call,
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
    return gradient.backward(Step(needed, saved, shapes, parameters, call, XP), dy)


class Recorded:
    """One op, called as a `library.Operator` is. Its first operand must have the layout of its result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._op = operation_of(function)

    def __call__(self, *arguments: Any, channels_last: bool = False, **keywords: Any) -> Any:
        record, tensors = recorded(self._op, arguments, keywords)
        require_floats(self._op.name, *tensors)
        if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors):
            return _Node.apply(record.with_integers_read(), channels_last, *tensors)
        return _computed(record, channels_last, tensors)


def _computed(record: Record, channels_last: bool, tensors: Sequence[Any]) -> Any:
    results = record.op.function(**record.keywords(tensors))
    return results if isinstance(results, tuple) else laid_out(results, channels_last)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: Record, channels_last: bool, *tensors: Any) -> Any:
        ctx.record, ctx.options = record, settings.current.get()._replace(handle=None)
        ctx.save_for_backward(*tensors)
        return _computed(record, channels_last, tensors)

    @staticmethod
    @internals.hidden_from_dynamo
    def backward(ctx: Any, *dys: Any) -> tuple[Any, ...]:
        record, tensors, wanted = ctx.record, ctx.saved_tensors, ctx.needs_input_grad[2:]
        try:
            if torch.is_grad_enabled():
                raise errors.UnsupportedError("the gradient itself needs a derivative")
            require_floats(record.op.name, *dys)
            with settings.using(ctx.options):
                return None, None, *record.gradients(tensors, wanted, dys, running.call, XP)
        except errors.Error as error:
            dispatcher.leave(f"{record.op.name}_backward", error)
        return None, None, *equivalents.gradients(record, tensors, wanted, dys)
