"""Runs an op from inside a program that XLA has compiled, on XLA's own buffers and stream."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from .. import settings
from ..arrays import dlpack
from ..arrays.device_array import borrow, download
from ..arrays.view import View
from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..family import Operation, Tensors
from ..family.operation import Nesting
from ..family.record import Record
from ..runtime import GPU

# Plans are kept for each thread, and Python forgets one of XLA's threads after each callback.
_planning_thread = ThreadPoolExecutor(1, "miopen_py.jax")


class Job(NamedTuple):
    """All that is fixed of a call when JAX compiles it. XLA's buffers are contiguous."""

    op: Operation
    parameters: tuple[tuple[str, Any], ...]
    nesting: Nesting
    tensors: Tensors
    results: tuple[TensorDescriptor, ...]
    updated: tuple[int, ...]  # indices into `tensors`. Their new values follow the results.
    options: settings.Options

    def record(self, values: Mapping[str, Any]) -> Record:
        shapes = [tensor and tensor.shape for tensor in self.tensors]
        return Record(self.op, {**dict(self.parameters), **values}, self.nesting, shapes)


def launch(job: Job, arrays: Sequence[Any], values: Mapping[str, Any]) -> list[Any]:
    """`values` are the scalars that are JAX's arrays."""
    present = [index for index, array in enumerate(arrays) if array is not None]
    aliases = {present.index(index): place for place, index in enumerate(job.updated, len(job.results))}
    types = [*map(_buffer_type, job.results), *(_buffer_type(job.tensors[index]) for index in job.updated)]
    callback = functools.partial(_on_planning_thread, job)
    run = buffer_callback(callback, types, vmap_method="sequential", input_output_aliases=aliases)
    results = run(*(arrays[index] for index in present), **values)
    return [results[0][..., 0]] if _is_halved(job.results[0]) else results


def _is_halved(tensor: TensorDescriptor) -> bool:
    """Where JAX has no 64-bit integers, it sees each index as two halves, of which the first is the low one."""
    return tensor.dtype == DType.int64 and not jax.config.jax_enable_x64


def _buffer_type(tensor: Any) -> Any:
    if _is_halved(tensor):
        return jax.ShapeDtypeStruct((*tensor.shape, 2), np.int32)
    return jax.ShapeDtypeStruct(tensor.shape, tensor.dtype.numpy)


def _on_planning_thread(job: Job, context: Any, outs: Sequence[Any], *inputs: Any, **values: Any) -> None:
    """It only queues work, unless it must read `values`."""
    is_on_gpu = isinstance(dlpack.device_of(*outs[0].__dlpack_device__()), GPU)
    _planning_thread.submit(_run, job, context.stream if is_on_gpu else 0, outs, inputs, values).result()


def _run(job: Job, stream: int, outs: Sequence[Any], inputs: Sequence[Any], values: Mapping[str, Any]) -> None:
    given = iter(inputs)
    buffers = [tensor and next(given) for tensor in job.tensors]
    for place, index in enumerate(job.updated, len(job.results)):
        buffers[index] = outs[place]
    arrays = [tensor and _array(buffer, tensor, stream) for buffer, tensor in zip(buffers, job.tensors, strict=True)]
    out = tuple(_array(buffer, tensor, stream) for buffer, tensor in zip(outs, job.results, strict=False))
    read = {name: download(dlpack.consume(buffer, stream), stream).tolist() for name, buffer in values.items()}
    with settings.using(job.options):
        job.op.function(**job.record(read).keywords(arrays), out=out if len(out) > 1 else out[0], stream=stream or None)


def _array(buffer: Any, tensor: TensorDescriptor, stream: int) -> Any:
    """XLA keeps the memory until its stream is done with it. It calls even a result's buffer read-only."""
    given = dlpack.consume(buffer, stream)
    view = View(tensor, given.device, given.pointer, False, None)
    return borrow(view, ready_on=stream) if isinstance(view.device, GPU) else view.as_numpy()
