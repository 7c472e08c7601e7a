"""Tries each variant of a fast kernel on a tiny problem before its first use on a device.

A lane layout that is wrong for some GPU gives wrong numbers and no error, and these kernels have not met every GPU.
"""

from types import ModuleType

import numpy as np

from ...arrays.device_array import allocator, download, upload, view_of
from ...arrays.view import host_empty, of_numpy
from ...descriptors.tensor import in_layout
from ...engine import reference
from ...errors import warn
from ...family import Call, Context, Declined, call_of
from ...family.context import bytes_tensor
from ...runtime import GPU, kernels, memory
from . import conv, conv_backward_data, conv_backward_weights
from .problem import DATA, FORWARD, Convolution

_verdicts: dict[tuple[GPU, kernels.Source], bool] = {}


def require(kernel: ModuleType, name: str, source: kernels.Source, like: Convolution, context: Context) -> None:
    """Decline unless `source`, a variant from the module `kernel`, gets small integers exactly right."""
    key = (context.device, source)
    if key not in _verdicts:
        exact = like.activation.kind in ("identity", "relu")
        _verdicts[key] = _passes(kernel, source, _tiny(like, *kernel.trial(source)), context, exact)
        if not _verdicts[key]:
            warn(f"{name} failed its self-check on {context.device.arch}, so another kernel runs instead")
    if not _verdicts[key]:
        raise Declined(f"{name} failed its self-check")


def _tiny(like: Convolution, x_shape: tuple[int, ...], w_shape: tuple[int, ...]) -> Call:
    x, w = (in_layout(shape, like.dtype, channels_last=True) for shape in (x_shape, w_shape))
    groups = x_shape[1] // w_shape[1]
    forward = call_of(conv, x, w, groups=groups, activation=like.activation)
    if like.direction == FORWARD:
        return forward
    dy = in_layout(forward.problem.outputs[0].shape, like.dtype, channels_last=True)
    if like.direction == DATA:
        return call_of(conv_backward_data, dy, w, x_shape, groups=groups)
    return call_of(conv_backward_weights, dy, x, w_shape, groups=groups)


def _passes(kernel: ModuleType, source: kernels.Source, call: Call, context: Context, exact: bool) -> bool:
    problem, device, stream = call.problem, context.device, context.stream
    inputs = [host_empty(tensor) for tensor in problem.inputs if tensor]
    for seed, array in enumerate(inputs):
        array[...] = np.random.default_rng(seed).integers(-2, 3, array.shape)
    arrays = [upload(of_numpy(array), device, stream) for array in inputs]
    arrays.append(allocator(problem.outputs[0], device)(stream)[0])
    if nbytes := kernel.workspace_bytes(problem, device, source):
        arrays.append(allocator(bytes_tensor(nbytes), device)(stream)[0])
    run = kernel.runner(problem, device, source)
    with memory.using(device, stream, written=[array._memory for array in arrays]):
        run(stream, arrays[0].ptr, arrays[1].ptr, 0, 0, *(array.ptr for array in arrays[2:]))
        result = download(view_of(arrays[2]), stream)
    if exact:
        return bool(np.array_equal(result, reference.compute(call, inputs)[0]))
    return reference.disagreement(call, inputs, [result]) is None
