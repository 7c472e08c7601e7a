"""Tries each variant of the step on a tiny problem, before its first use of a device's matrix cores.

A lane layout that is wrong for some GPU gives wrong numbers and no error, and this kernel has not met every GPU.
"""

from collections.abc import Callable

import numpy as np

from ...checks import reference
from ...checks.scratch import Scratch
from ...errors import warn
from ...runtime import GPU, kernels
from .calls import Network
from .problem import Recurrent
from .steps import Steps

HIDDEN, TOLERANCE = 64, 0.03  # a wrong lane moves the results by about their own size

_has_passed: dict[tuple[GPU, kernels.Source], bool] = {}


def checked_runner(steps: Steps, forward: Steps) -> Callable[..., None]:
    """On the matrix cores if they pass, or else with plain multiply-adds. `forward` is the layer's forward steps."""
    return steps.runner(_may_use_cores(steps, forward))


def _may_use_cores(steps: Steps, forward: Steps) -> bool:
    device = steps.context.device
    key = device, steps.variant(cores=True)
    if steps.has_cores and key not in _has_passed:
        _has_passed[key] = _passes(steps, forward)
        if not _has_passed[key]:
            warn(f"recurrent_step failed its self-check on {device.arch}, so it runs without the matrix cores")
    return steps.has_cores and _has_passed[key]


def _passes(steps: Steps, forward: Steps) -> bool:
    """One step from a random state, with an input of zeros. It checks y, or the first h's gradient."""
    like, context, random = steps.problem, steps.context, np.random.default_rng(0)
    network = Network(like.cell, 1, steps.share.sequences, 1, HIDDEN, like.dtype, has_bias=False)
    call = network.backward() if steps.backward else network.forward()
    tiny, device, stream = call.problem, context.device, context.stream
    assert isinstance(tiny, Recurrent)
    values = [reference.rounded(random.integers(-2, 3, t.shape) / 8, t) for t in tiny.inputs if t]
    tiny.sorted(values).x[...] = 0

    with Scratch(call, context) as scratch:
        inputs, results = scratch.allocate(tiny.inputs), scratch.allocate(tiny.outputs)
        for array, tensor, address in zip(values, tiny.inputs, inputs.addresses, strict=True):
            reference.store(array, tensor, address, device, stream)
        given, (y, *others) = tiny.sorted(inputs.addresses), results.addresses
        gates, every_h, saved = (scratch.memory(n, 0) for n in (tiny.gate_bytes, tiny.y_bytes, tiny.saved_bytes))

        def run(variant: Steps, cores: bool, *addresses: int) -> None:
            small = Steps(tiny, context, variant.backward, variant.share)
            small.runner(cores)(stream, scratch.memory(small.workspace_bytes), given.weights[0][1], 0, *addresses)

        start = gates, 0, 0, given.state[0], given.state[-1], 0, 0
        if steps.backward:
            run(forward, _may_use_cores(forward, forward), *start, 0, every_h, saved)
            run(steps, True, given.dy, saved, given.dstate[0], given.dstate[-1], gates, gates, others[1], others[-1])
        else:
            run(steps, True, *start, y, 0, 0)
        checked = 2 if steps.backward else 0
        result, expected = (np.asarray(of[checked], float) for of in (results.arrays, reference.compute(call, values)))
    return bool(np.allclose(result, expected, 0, TOLERANCE * np.abs(expected).max()))
