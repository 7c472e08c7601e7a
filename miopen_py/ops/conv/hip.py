"""Convolution on our kernels: which of them suit a problem, best first."""

import dataclasses
from collections.abc import Iterator
from types import ModuleType

from ...descriptors.tensor import in_layout
from ...runtime import kernels
from .. import staging
from ..context import Context
from ..problem import Route, Runner
from . import depthwise, igemm, plain, trial
from .problem import BiasGradient, Convolution

# Contiguous data is transposed for the fast kernels. For less work than this, the extra launches cost more.
LEAST_FLOPS_TO_TRANSPOSE = 10**7
MOST_FLOPS_TO_TIME_PLAIN = 10**9


def routes(problem: Convolution | BiasGradient, context: Context) -> Iterator[Route]:
    if isinstance(problem, BiasGradient):
        yield Route("channel_sums", lambda: plain.bias_gradient(problem, context.device))
        return
    simple = Route("conv_plain", lambda: problem.with_own_operands(plain.convolution(problem, context.device)))
    fast = list(_fast_routes(problem, context))
    if not (context.searching or context.wanted):
        fast = fast[:1]
    if context.searching and problem.flops > MOST_FLOPS_TO_TIME_PLAIN:
        yield from fast or [simple]
    elif problem.channels_last or problem.flops >= LEAST_FLOPS_TO_TRANSPOSE:
        yield from [*fast, simple]
    else:
        yield from [simple, *fast]


def _fast_routes(problem: Convolution, context: Context) -> Iterator[Route]:
    inputs, outputs = (
        tuple(tensor and in_layout(tensor.shape, tensor.dtype, True) for tensor in tensors)
        for tensors in (problem.inputs, problem.outputs)
    )
    native = dataclasses.replace(problem, inputs=inputs, outputs=outputs, channels_last=True)  # type: ignore[arg-type]

    def route(name: str, family: ModuleType, source: kernels.Source) -> Route:
        def build() -> Runner:
            trial.require(family, name, source, native, context)
            return _transposing(
                problem, native, context, native.with_own_operands(family.runner(native, context.device, source))
            )

        return Route(name, build)

    if depthwise.fits(native):
        yield route("conv_depthwise", depthwise, depthwise.variant(native))
    elif igemm.fits(native):
        name = "conv_igemm_patch" if igemm.is_patch_embedding(native) else "conv_igemm"
        for tiling in igemm.tilings(native, context.device):
            yield route(f"{name}_{tiling}", igemm, igemm.variant(native, context.device, tiling, context.options.tf32))


def _transposing(problem: Convolution, native: Convolution, context: Context, runner: Runner) -> Runner:
    have, want, count = problem.tensors, native.tensors, len(problem.inputs)
    aligned = [0] * len(have)
    copied = staging.to_copy(have, want, aligned)
    runner = staging.staged(runner, context.device, have, want, aligned, copied, range(count), [count])
    return runner._replace(note="contiguous tensors are transposed to channels-last and back") if copied else runner
