"""Batch norm on MIOpen, which is always shown four axes: it refuses fewer, and drops the layout of five."""

from collections.abc import Iterator

from ... import raw
from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...layouts import INT_MAX
from ...raw import ffi
from ...raw.binding import Version
from ...runtime.handle import c_call
from ..context import ONE, ZERO, Context, void
from ..problem import Route, Runner
from . import hip
from .problem import BatchNorm

FUNCTIONS = {
    "inference": "miopenBatchNormalizationForwardInference",
    "training": "miopenBatchNormalizationForwardTraining",
    "backward": "miopenBatchNormalizationBackward",
}


def objection(problem: BatchNorm, version: Version) -> str | None:
    if problem.dtype == DType.float64:
        return "MIOpen has no float64 batch norm: it would run its float32 kernel on the bytes"
    if problem.outputs[0].size > INT_MAX:
        return "MIOpen's batch norm indexes elements with 32 bits, and this is larger"
    if set(problem.parameter_dtypes) != {DType.float32}:
        return "MIOpen's batch norm is only dependable with float32 parameters and statistics"
    if problem.dtype == DType.bfloat16 and version < (3, 4, 0):
        return "before 3.4, MIOpen has no bfloat16 batch norm, and its backward does not check for it"
    if problem.channels_last and version < (3, 4, 0):
        return "before 3.4, MIOpen's channels-last batch norm can be silently wrong"
    if problem.direction == "training" and not problem.eps:
        return "with eps=0, MIOpen turns a constant channel into NaN"
    if _reads_in_fours(problem) and problem.folded[2] % 4:
        return "MIOpen would sum planes of this size four elements at a time, and so run into the next channel"
    if _stashes(problem) and 0 < problem.folded[2] % 1024 < 8:
        return "MIOpen would keep partial sums in the last block of each plane, and here that is too short for them"
    if _stashes(problem) and problem.dtype != DType.float32:
        return f"for channels this large, MIOpen rounds its partial sums to {problem.dtype}"
    if problem.direction == "training" and problem.channels_last and version < (3, 5, 0) and _fails_to_build(problem):
        return "MIOpen 3.4 cannot build its channels-last training kernel for images of this size"
    return None


def _reads_in_fours(problem: BatchNorm) -> bool:
    """Whether MIOpen picks the kernel that takes a plane for a multiple of four elements without checking."""
    outer, _, plane = problem.folded
    if problem.direction != "backward":
        return problem.direction == "training" and plane >= 4096
    return plane > 1024 or (plane > 512 and outer >= 32) or (60 < plane < 200 and problem.dtype == DType.float16)


def _in_several_launches(problem: BatchNorm, batch: int, plane: int) -> bool:
    """Whether MIOpen picks the solver that sums each plane in blocks of 1024."""
    huge = plane > 512 and batch * plane >= 2**25
    if problem.direction == "training" and problem.dtype == DType.float32:
        return huge or 512 < plane <= 1024 or (batch > 768 and plane > 150)
    return huge and problem.direction == "backward"


def _stashes(problem: BatchNorm) -> bool:
    """Whether MIOpen keeps partial sums in the output."""
    outer, _, plane = problem.folded
    return _in_several_launches(problem, outer, plane)


def _fails_to_build(problem: BatchNorm) -> bool:
    batch = problem.outputs[0].shape[0]
    return _in_several_launches(problem, batch, problem.population // batch)


def routes(problem: BatchNorm, context: Context) -> Iterator[Route]:
    yield Route(FUNCTIONS[problem.direction], lambda: context.probed(problem, _runner(problem, context)))


def _runner(problem: BatchNorm, context: Context) -> Runner:
    outer, channels, inner = problem.folded
    if problem.channels_last:
        batch = problem.outputs[0].shape[0]
        data = TensorDescriptor((batch, channels, outer // batch, 1), problem.dtype, layout="NHWC").native
    else:
        data = TensorDescriptor((outer, channels, inner, 1), problem.dtype).native
    vector = TensorDescriptor((1, channels, 1, 1), DType.float32).native
    call, how, eps = c_call(context.handle, FUNCTIONS[problem.direction]), (raw.miopenBNSpatial, ONE, ZERO), problem.eps
    # Not left to MIOpen, which updates them before its last launch, and with the wrong variance on one of its paths.
    update = hip.updater(problem, context.device) if problem.updated else None

    def inference(stream: int, x: int, scale: int, bias: int, mean: int, var: int, y: int) -> None:
        call(stream, *how, data, void(x), data, void(y), vector, void(scale), void(bias), void(mean), void(var), eps)

    def training(stream: int, x: int, scale: int, bias: int, *rest: int) -> None:
        running_mean, running_var, y, mean, inv_std = rest
        tensors = data, void(x), data, void(y), vector, void(scale), void(bias)
        call(stream, *how, *tensors, 0.0, ffi.NULL, ffi.NULL, eps, void(mean), void(inv_std))
        if update:
            update(stream, mean, inv_std, running_mean, running_var)

    def backward(stream: int, dy: int, x: int, scale: int, mean: int, inv_std: int, *rest: int) -> None:
        dx, dscale, dbias = map(void, rest)
        tensors = data, void(x), data, void(dy), data, dx, vector, void(scale), dscale, dbias
        call(stream, *how, ONE, ZERO, *tensors, eps, void(mean), void(inv_std))

    if problem.direction == "inference":
        return Runner(inference)
    note = "a launch of ours then updates the running statistics" if update else ""
    return Runner(training if problem.direction == "training" else backward, in_place=False, note=note)
