"""Autograd for the recurrent layers in training. Like MIOpen's and cuDNN's, it keeps their gates in a reserve."""

# mypy: allow-subclassing-any

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import errors
from ...family.operation import operation_of
from ...family.record import recorded
from ...ops.recurrent import reserve
from ...settings import Options
from .. import equivalents, options
from ..arguments import is_recorded, require_floats
from . import running
from .recording import Recorded


class Reserving:
    """One op, called as a `Recorded` is, after an argument that says whether the layer is training."""

    def __init__(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        self.forward, self.backward, self.op = forward, backward, operation_of(forward)
        self._without_reserve, self._has_c = Recorded(forward), "c" in self.op.results

    def __call__(self, training: bool, x: Any, weights: Sequence[Any], state: Any, **parameters: Any) -> Any:
        tensors = x, *weights, *(state if self._has_c else [state])
        # Hooks are there to save memory. And a selective checkpoint may skip the kernels that would fill the reserve.
        if not (training and is_recorded(*tensors)) or options.has_saved_tensor_hooks():
            return self._without_reserve(x, weights, state, **parameters)
        require_floats(self.op.name, *tensors)
        current = options.for_call()
        results = _apply_node(self, parameters, current, *tensors)
        options.note(current, x)
        return results

    def split(self, tensors: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        """Those before the state that they end with, and that state as the op takes it."""
        return (tensors[:-2], tensors[-2:]) if self._has_c else (tensors[:-1], tensors[-1])


class RecurrentNode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layers: Reserving, parameters: dict[str, Any], current: Options, x: Any, *others: Any) -> Any:
        ctx.layers, ctx.parameters, ctx.options = layers, parameters, options.for_any_thread(current)
        ctx.completed = running.completed(ctx.options)  # if the library is off for this call, so it is for its gradient
        packed, memory = x.contiguous(), x.new_empty(0, dtype=torch.uint8)  # it stays empty unless our kernels run
        with running.observed(current), reserve.lending(packed.data_ptr(), lambda n: memory.resize_(n).data_ptr()):
            results = layers.forward(packed, *layers.split(others), **parameters)
        ctx.save_for_backward(memory, x, *others)
        return results

    @staticmethod
    def backward(ctx: Any, *dys: Any) -> tuple[Any, ...]:
        layers, (memory, x, *others) = ctx.layers, ctx.saved_tensors
        (weights, state), ((dy,), dstate) = layers.split(others), layers.split(dys)
        try:
            if torch.is_grad_enabled():
                raise errors.UnsupportedError("the gradient itself needs a derivative")
            require_floats(layers.op.name, *dys)
            packed = x.contiguous()
            with running.observed(ctx.completed), reserve.lending(packed.data_ptr(), lambda n: memory.data_ptr()):
                dx, flat, *dfirst = layers.backward(dy, packed, weights, state, dstate, **ctx.parameters)
        except errors.Error as error:
            running.leave(layers.backward.__name__, error)
            record, tensors = recorded(layers.op, (x, weights, state), ctx.parameters)
            return None, None, None, *equivalents.gradients(record, tensors, ctx.needs_input_grad[3:], dys)
        parts = flat.split_with_sizes([weight.numel() for weight in weights])
        return None, None, None, dx, *map(torch.Tensor.view_as, parts, weights), *dfirst


_apply_node = super(torch.autograd.Function, RecurrentNode).apply  # as in recording.py
