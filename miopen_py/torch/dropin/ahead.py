"""Shortens a model's first step: while the forward pass waits for its kernels, other threads compile the gradients'.

This is done only while the process is waiting for the compiler anyway, so one whose kernels are cached pays nothing.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ...descriptors import TensorDescriptor
from ...engine.ahead import compile_ahead
from ...family import call_of
from ...family.operation import operation_of
from ...family.record import Record, recorded
from ...runtime import GPU, as_device, kernels
from ...settings import Options
from ..arguments import XP, is_recorded
from . import running


@contextlib.contextmanager
def compiling(record: Record, tensors: Sequence[Any], options: Options) -> Iterator[None]:
    """Put this around the planning of a call, which may be the first to wait for the compiler."""
    was_waiting = kernels.waiting.is_under_way()
    start(record, tensors, options)
    yield
    if not was_waiting:
        start(record, tensors, options)


def start(record: Record, tensors: Sequence[Any], options: Options) -> None:
    """On the call's kernels, and on its gradients' if autograd records it. Any error is left for the real call."""
    if not kernels.waiting.is_under_way():
        return
    apply = functools.partial(_rehearse, tensors[0], options)
    with contextlib.suppress(Exception):  # such as a second derivative's arithmetic on results that have no memory
        made = apply(record.op.function, **record.keywords(tensors))
        if is_recorded(*tensors):
            results = made if isinstance(made, list) else [made]
            wanted = [tensor is not None and tensor.requires_grad for tensor in tensors]
            record.gradients([*tensors, *results], wanted, results, apply, XP)


def _rehearse(x: Any, options: Options, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """An `apply` that runs nothing, for the device that would run an op on x. Its results have no memory."""
    record, tensors = recorded(operation_of(function), arguments, keywords)
    described = [None if t is None else TensorDescriptor(t.shape, t.dtype, t.stride()) for t in tensors]
    call = call_of(function, **record.keywords(described))
    if isinstance(device := as_device(x.get_device() if x.is_cuda else None), GPU):
        compile_ahead(call, device, running.completed(options).resolved())
    results = [
        torch.empty_strided(tensor.shape, tensor.strides, dtype=getattr(torch, tensor.dtype.name), device="meta")
        for tensor in call.problem.outputs
    ]
    return results if len(results) > 1 else results[0]
