"""Tries each variant on a tiny problem, before its first use on a device.

A lane layout that is wrong for some GPU gives wrong numbers and no error, and this kernel has not met every GPU.
"""

from collections.abc import Sequence

import numpy as np

from ...checks import reference
from ...checks.scratch import BuiltKernel, Scratch
from ...descriptors import TensorDescriptor
from ...errors import warn
from ...family import Context, Declined, call_of
from ...runtime import GPU, kernels
from . import attention, attention_backward, passes
from .problem import Attention

TOLERANCE = 0.03  # a wrong lane moves the results by about their own size

_has_passed: dict[tuple[GPU, tuple[kernels.Source, ...]], bool] = {}


def require(name: str, variants: Sequence[passes.Variant], like: Attention, context: Context) -> None:
    if kernels.is_rehearsal.get():
        return
    key = context.device, tuple(variant.source for variant in variants)
    if key not in _has_passed:
        _has_passed[key] = _passes(variants, like, context)
        if not _has_passed[key]:
            warn(f"{name} failed its self-check on {context.device.arch}, so it is not used")
    if not _has_passed[key]:
        raise Declined(f"{name} failed its self-check")


def _passes(variants: Sequence[passes.Variant], like: Attention, context: Context) -> bool:
    width, mask, random = variants[0].work.width, like.inputs[-1], np.random.default_rng(0)
    length = max(max(variant.tiling.lines - 3, variant.tiling.step + 3) for variant in variants)  # work for every wave
    q = TensorDescriptor((1, 1, length, width), like.dtype)
    operands = q, q, q, mask and TensorDescriptor((length, length), mask.dtype)
    call = call_of(attention_backward, q, *operands) if like.backward else call_of(attention, *operands)
    tiny, device, stream = call.problem, context.device, context.stream
    assert isinstance(tiny, Attention)
    values = [reference.rounded(random.integers(-2, 3, t.shape) / 2, t) if t else None for t in tiny.inputs]
    kernel = BuiltKernel("", passes.runner(variants, tiny, tiny.inputs, device), passes.workspace_bytes(tiny))
    with Scratch(call, context) as scratch:
        inputs = scratch.allocate(tiny.inputs)
        for array, tensor, address in zip(values, tiny.inputs, inputs.addresses, strict=True):
            reference.store(array, tensor, address, device, stream)
        results = [np.asarray(result, float) for result in scratch.run(kernel, inputs).arrays]
    pairs = zip(results, reference.exact(call, values, tiny), strict=True)
    return all(np.allclose(result, expected, 0, TOLERANCE * np.abs(expected).max()) for result, expected in pairs)
