"""Tries each variant of a fast kernel on a tiny problem before its first use on a device.

A lane layout that is wrong for some GPU gives wrong numbers and no error, and these kernels have not met every GPU.
"""

import dataclasses
from types import ModuleType

import numpy as np

from ...arrays.device_array import allocator, download, upload, view_of
from ...arrays.view import host_empty, of_numpy
from ...descriptors.tensor import in_layout
from ...errors import warn
from ...runtime import GPU, kernels, memory
from .. import host
from ..context import Context, bytes_tensor
from ..problem import Declined
from . import problem as problems
from .problem import DATA, FORWARD, Convolution

_verdicts: dict[tuple[GPU, kernels.Source], bool] = {}


def require(family: ModuleType, name: str, source: kernels.Source, like: Convolution, context: Context) -> None:
    """Decline unless `source`, a variant from the module `family`, gets small integers exactly right."""
    key = (context.device, source)
    if key not in _verdicts:
        _verdicts[key] = _passes(family, source, _tiny(like, *family.trial(source)), context)
        if not _verdicts[key]:
            warn(f"{name} failed its self-check on {context.device.arch}, so the plain kernel runs instead")
    if not _verdicts[key]:
        raise Declined(f"{name} failed its self-check")


def _tiny(like: Convolution, x_shape: tuple[int, ...], w_shape: tuple[int, ...]) -> Convolution:
    x, w = (in_layout(shape, like.dtype, channels_last=True) for shape in (x_shape, w_shape))
    geometry = (1, 0, 1, x_shape[1] // w_shape[1])
    forward = problems.forward(None, x, w, None, None, *geometry, None)
    dy = in_layout(forward.y.shape, like.dtype, channels_last=True)
    if like.direction == FORWARD:
        return dataclasses.replace(forward, activation=like.activation)
    if like.direction == DATA:
        return problems.backward_data(dy, w, x_shape, *geometry)
    return problems.backward_weights(dy, x, w_shape, *geometry)


def _passes(family: ModuleType, source: kernels.Source, problem: Convolution, context: Context) -> bool:
    device, stream, runner = context.device, context.stream, family.runner(problem, context.device, source)
    inputs = [host_empty(tensor) for tensor in problem.inputs if tensor]
    for seed, array in enumerate(inputs):
        array[...] = np.random.default_rng(seed).integers(-2, 3, array.shape)
    arrays = [upload(of_numpy(array), device, stream) for array in inputs]
    tensors = [problem.outputs[0], *[bytes_tensor(runner.workspace_bytes)] * bool(runner.workspace_bytes)]
    arrays += [allocator(tensor, device)(stream)[0] for tensor in tensors]
    with memory.using(device, stream, [(array._memory, True) for array in arrays]):
        runner.run(stream, arrays[0].ptr, arrays[1].ptr, 0, 0, *(array.ptr for array in arrays[2:]))
        result = download(view_of(arrays[2]), stream)
    if problem.activation.kind in ("identity", "relu"):
        return bool(np.array_equal(result, host.reference(problem, inputs)[0]))
    return host.disagreement(problem, inputs, [result]) is None
