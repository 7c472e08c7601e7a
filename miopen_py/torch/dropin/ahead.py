"""Shortens a model's first step: while the forward pass waits for its kernels, other threads compile the gradients'.

This is done only while the process is waiting for the compiler anyway, so one whose kernels are cached pays nothing.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import errors
from ...descriptors import TensorDescriptor
from ...engine.ahead import compile_ahead
from ...family import Call, call_of
from ...family.operation import operation_of
from ...family.record import Record, recorded
from ...runtime import GPU, as_device, kernels
from ...settings import Options
from ..arguments import XP, is_recorded
from . import running


def compile_call(record: Record, tensors: Sequence[Any], options: Options) -> None:
    """All of its kernels at once. Any error is left for the real call to raise."""
    if kernels.waiting.is_under_way():
        with contextlib.suppress(errors.Error):
            _rehearse(tensors[0], options, record.op.function, **record.keywords(tensors))


def compile_gradient(record: Record, tensors: Sequence[Any], options: Options) -> None:
    """The kernels that the backward pass will need, if autograd is recording this call."""
    if kernels.waiting.is_under_way() and is_recorded(*tensors):
        wanted = [tensor is not None and tensor.requires_grad for tensor in tensors]
        with contextlib.suppress(errors.Error):
            results, apply = _results(_described(record, tensors)), functools.partial(_rehearse, tensors[0], options)
            record.gradients([*tensors, *results], wanted, results, apply, XP)


def _rehearse(x: Any, options: Options, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """An `apply` that runs nothing, for the device that would run an op on x."""
    call = _described(*recorded(operation_of(function), arguments, keywords))
    if isinstance(device := as_device(x.get_device() if x.is_cuda else None), GPU):
        compile_ahead(call, device, running.completed(options).resolved())
    results = _results(call)
    return results if len(results) > 1 else results[0]


def _described(record: Record, tensors: Sequence[Any]) -> Call:
    descriptors = [None if t is None else TensorDescriptor(t.shape, t.dtype, t.stride()) for t in tensors]
    return call_of(record.op.function, **record.keywords(descriptors))


def _results(call: Call) -> tuple[Any, ...]:
    """Tensors with no memory."""
    return tuple(
        torch.empty_strided(tensor.shape, tensor.strides, dtype=getattr(torch, tensor.dtype.name), device="meta")
        for tensor in call.problem.outputs
    )
