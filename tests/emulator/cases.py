"""What the emulator runs: the families' samples on each of our routes, the compiler's variants, and the rest."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import helpers
import offline
import variants
from target import ARCH

import miopen_py as mi
from miopen_py.checks import data
from miopen_py.checks.judge import Judge
from miopen_py.debug import self_test
from miopen_py.family import Context, Declined, call_of
from miopen_py.settings import Options

MAX_ELEMENTS, MAX_FLOPS = 2 * 10**6, 10**8  # the emulator takes some seconds at these sizes
MAX_ELEMENTS_FOR_HARD_DATA = 10**5
INFINITIES = data.HARD[-1]

# Small calls for the kernels that the samples do not reach, and that variants.py reaches only with too large a call.
MORE_CALLS = [variants.convolution("weights", (32, 8, 32, 32), (8, 8, 1, 1), "float16")]  # conv_sums
# The halo kernels' larger tiles.
MORE_CALLS += [
    variants.convolution("forward", (1, 128, 512, 512), (128, 128, 3, 3), "bfloat16", padding=1),
    variants.convolution("forward", (1, 96, 6, 242, 418), (96, 96, 3, 3, 3), "bfloat16", "contiguous"),
    variants.convolution("weights", (64, 64, 62, 62), (64, 64, 3, 3), "float16", padding=1),
]

# The kernels that correct MIOpen's results, and a call on which each does.
CORRECTIONS = {
    "batch_norm_running": call_of(mi.batch_norm_training, variants.single(2, 8, 4, 4), *[variants.VECTOR] * 4),
    "ctc_mend": call_of(
        mi.ctc_loss_backward, variants.single(2), variants.single(7, 2, 5), [[1, 1, 4], [2, 3, 0]], [7, 5], [3, 2]
    ),
    "pool_mend": call_of(mi.max_pool, variants.single(2, 4, 6, 6), 1),
    "softmax_mend": call_of(mi.softmax, variants.single(6, 40), log=True),
}


class Case(NamedTuple):
    name: str
    check: Callable[[], str | None]  # runs it, and says how it is wrong


def chosen(wanted, every_variant):
    """The cases for these kernels."""
    yield from _samples(wanted, every_variant)
    for call in [*variants.CALLS, *MORE_CALLS]:
        route = _routes(call)[0]
        if _bound(route, wanted):
            yield _case(call, route)
    for kernel, call in CORRECTIONS.items():
        if kernel in wanted:
            check = functools.partial(_mismatch, call, "miopen", (), (data.ORDINARY, INFINITIES))
            yield Case(f"{_described(call)} on MIOpen", check)
    for check, kernels in helpers.CHECKS.items():
        if wanted & kernels:
            yield Case(check.__name__, check)


def _samples(wanted, every_variant):
    """Each sample of `doctor --check`, on each route that is new, or has a kernel in a new dtype or layout."""
    seen = set()
    for call in (stage.call for whole in self_test.cases() for stage in whole.stages):
        first, job = _first_tensor(call), getattr(call.problem, "direction", call.op)  # several ops share a direction
        for route in _routes(call):
            if not (bound := _bound(route, wanted)):
                continue
            reached = {(route.name, job)}
            reached |= {(kernel, trait) for _, kernel in bound for trait in (first.dtype, first.layout, job)}
            if every_variant:
                reached |= bound
            if not reached <= seen:
                seen |= reached
                yield _case(call, route)


def _routes(call):
    return list(call.op.family.module("hip").routes(call.problem, Context(offline.absent_gpu(ARCH), Options("hip"))))


def _bound(route, wanted):
    with offline.recording() as bound, contextlib.suppress(Declined):
        route.build()
    return {(source, kernel) for source, kernel in bound if kernel in wanted}


def _first_tensor(call):
    return next(filter(None, call.tensors))


def _described(call):
    first = _first_tensor(call)
    return f"{call.op.name} {first.dtype} {first.shape} {first.layout}"


def _case(call, route):
    others = {other.name for other in _routes(call)} - {route.name}
    elements, name = (
        sum(tensor.size for tensor in call.problem.tensors if tensor),
        f"{_described(call)} on {route.name}",
    )
    if elements > MAX_ELEMENTS or call.problem.flops > MAX_FLOPS:
        return Case(f"the self-check of {name}", functools.partial(_mismatch, call, "hip", others, ()))
    kinds = (data.ORDINARY, *data.HARD) if elements <= MAX_ELEMENTS_FOR_HARD_DATA else (data.ORDINARY,)
    return Case(name, functools.partial(_mismatch, call, "hip", others, kinds))


def _mismatch(call, backend, excluded, kinds):
    """Against the reference, on each kind of data. To plan the call runs its kernel's self-check, if there is one."""
    with mi.options(exclude=excluded, cross_check=False, verify=False):
        plan = mi.plan(call.op.function, backend=backend, **call.keywords(call.problem.inputs))
    for kind in kinds:
        inputs = data.on_host(call, kind)
        arrays = [None if array is None else mi.asarray(array) for array in inputs]
        out = plan(**call.by_operand(arrays))
        arrays += out if isinstance(out, tuple) else [out]
        if found := Judge(call, inputs, ARCH).mismatch([arrays[index].numpy() for index in call.written]):
            return f"with {kind.name}, {found.how}"
    return None
