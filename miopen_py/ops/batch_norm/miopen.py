"""Batch norm on MIOpen, which is always shown four axes: it refuses fewer, and drops the layout of five."""

from collections.abc import Iterator
from typing import Any

from ... import raw
from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import ONE, ZERO, Context, Route, Runner, c_call, void
from ...raw import ffi
from . import hip
from .problem import BatchNorm

FUNCTIONS = {
    "inference": "miopenBatchNormalizationForwardInference",
    "training": "miopenBatchNormalizationForwardTraining",
    "backward": "miopenBatchNormalizationBackward",
}


def routes(problem: BatchNorm, context: Context) -> Iterator[Route]:
    yield Route(
        FUNCTIONS[problem.direction],
        lambda: _runner(problem, context),
        in_place=problem.direction == "inference",
        note="a launch of ours then updates the running statistics" if problem.updates_statistics else "",
        needs_trial=True,
    )


def _runner(problem: BatchNorm, context: Context) -> Runner:
    outer, channels, inner = problem.folded
    if problem.channels_last:
        batch = problem.outputs[0].shape[0]
        data = TensorDescriptor((batch, channels, outer // batch, 1), problem.dtype, layout="NHWC").native
    else:
        data = TensorDescriptor((outer, channels, inner, 1), problem.dtype).native
    vector = TensorDescriptor((1, channels, 1, 1), DType.float32).native
    call, how = c_call(context.handle, FUNCTIONS[problem.direction]), (raw.miopenBNSpatial, ONE, ZERO)
    update = hip.correction(problem, context.device) if problem.updates_statistics else None

    def inference(stream: int, x: int, scale: int, bias: int, mean: int, var: int, y: int, eps: float) -> None:
        call(stream, *how, data, void(x), data, void(y), vector, void(scale), void(bias), void(mean), void(var), eps)

    def training(stream: int, x: int, scale: int, bias: int, *rest: Any) -> None:
        running_mean, running_var, y, mean, inv_std, momentum, eps = rest
        tensors = data, void(x), data, void(y), vector, void(scale), void(bias)
        call(stream, *how, *tensors, 0.0, ffi.NULL, ffi.NULL, eps, void(mean), void(inv_std))
        if update:
            update(stream, mean, inv_std, running_mean, running_var, momentum, eps)

    def backward(stream: int, dy: int, x: int, scale: int, mean: int, inv_std: int, *rest: int) -> None:
        dx, dscale, dbias = map(void, rest)
        tensors = data, void(x), data, void(dy), data, dx, vector, void(scale), dscale, dbias
        call(stream, *how, ONE, ZERO, *tensors, 0.0, void(mean), void(inv_std))

    runners: dict[str, Runner] = {"inference": inference, "training": training, "backward": backward}
    return runners[problem.direction]
