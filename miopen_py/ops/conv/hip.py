"""Convolution on our kernels: which of them suit a problem, best first."""

import dataclasses
from collections.abc import Iterator
from types import ModuleType

from ...descriptors.tensor import in_layout
from ...family import Context, Route, Runner
from ...runtime import kernels
from . import depthwise, igemm, plain, trial
from .problem import BiasGradient, Convolution

# Contiguous data is transposed for the fast kernels. For less work than this, the extra launches cost more.
MIN_FLOPS_TO_TRANSPOSE = 10**7
MAX_FLOPS_TO_TIME_PLAIN = 10**9


def routes(problem: Convolution | BiasGradient, context: Context) -> Iterator[Route]:
    if isinstance(problem, BiasGradient):
        yield plain.bias_gradient(problem, context.device)
    elif context.searching and problem.flops > MAX_FLOPS_TO_TIME_PLAIN:
        yield from list(_fast_routes(problem, context)) or [plain.route(problem, context.device)]
    elif problem.channels_last or problem.flops >= MIN_FLOPS_TO_TRANSPOSE:
        yield from _fast_routes(problem, context)
        yield plain.route(problem, context.device)
    else:
        yield plain.route(problem, context.device)
        yield from _fast_routes(problem, context)


def _fast_routes(problem: Convolution, context: Context) -> Iterator[Route]:
    """They want channels-last tensors."""
    device = context.device
    inputs = tuple(tensor and in_layout(tensor.shape, tensor.dtype, True) for tensor in problem.inputs)
    outputs = tuple(in_layout(tensor.shape, tensor.dtype, True) for tensor in problem.outputs)
    last = dataclasses.replace(problem, inputs=inputs, outputs=outputs, channels_last=True)

    def route(name: str, kernel: ModuleType, source: kernels.Source) -> Route:
        def build() -> Runner:
            trial.require(kernel, name, source, last, context)
            return last.with_own_operands(kernel.runner(last, device, source))

        return Route(name, build, kernel.workspace_bytes(last, device, source), tensors=last.tensors)

    if depthwise.fits(last):
        yield route("conv_depthwise", depthwise, depthwise.variant(last))
    elif igemm.fits(last):
        name = "conv_igemm_patch" if igemm.is_patch_embedding(last) else "conv_igemm"
        for tiling in igemm.tilings(last, device):
            yield route(f"{name}_{tiling}", igemm, igemm.variant(last, device, tiling, context.options.tf32))
