"""Convolution on MIOpen: its rules, and its routes."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial

from ... import raw
from ...descriptors import TensorDescriptor
from ...dtypes import HALVES, DType
from ...errors import MIOpenError
from ...layouts import INT_MAX
from ...raw import ffi, messages
from ...raw.binding import Version
from ...runtime.handle import c_call
from ..context import ONE, ZERO, Context, void
from ..problem import Declined, Route, Runner
from . import plain, solvers
from .find import Finder, owned
from .problem import FORWARD, IDENTITY, BiasGradient, Convolution

MOST_IMAGES_SUMMED = 8  # in a 16-bit type


def objection(problem: Convolution | BiasGradient, version: Version) -> str | None:
    if any(tensor and tensor.size > INT_MAX for tensor in problem.tensors):
        return "a tensor has 2**31 elements or more, and MIOpen's kernels index with 32 bits"
    if isinstance(problem, BiasGradient):
        if problem.dy.dtype not in (DType.float32, *HALVES):
            return "MIOpen's bias gradient has no float64 or integer form"
        if problem.channels_last:
            return "MIOpen's bias gradient reads channels-last data as NCHW"
        return None
    if problem.dtype == DType.float64:
        return "MIOpen has no float64 convolution"
    if problem.dtype == DType.int8 and problem.direction != FORWARD:
        return "MIOpen's int8 convolution is forward only"
    if not problem.has_products:
        return "MIOpen has no empty tensors"
    if not all(axis.symmetric for axis in problem.axes):
        return "MIOpen pads both ends of an axis equally, and this padding is unequal"
    if any(axis.x + 2 * axis.pad > INT_MAX for axis in problem.axes):
        return "a padded axis has 2**31 elements or more, and MIOpen's kernels index with 32 bits"
    if problem.x.shape[0] * max(problem.x.shape[1], problem.y.shape[1]) >= 2**24:
        return "MIOpen may launch 256 threads for each image and channel, which passes the grid limit of 2**32"
    return None


def solver_objection(problem: Convolution, solver: int) -> str | None:
    """Why one solver that MIOpen offers must not be used."""
    name = solvers.name_of(solver)
    unfolded = problem.x.shape[1] * math.prod(axis.window * axis.y for axis in problem.axes)
    if solver in solvers.UNFOLDING and unfolded > INT_MAX:
        return f"{name} would index an im2col buffer of {unfolded:,} elements with 32 bits"
    if solver in solvers.SUMMING_BY_IMAGE and problem.dtype in HALVES and problem.x.shape[0] > MOST_IMAGES_SUMMED:
        return f"{name} sums over the batch in {problem.dtype}, which loses accuracy past {MOST_IMAGES_SUMMED} images"
    return None


def routes(problem: Convolution | BiasGradient, context: Context) -> Iterator[Route]:
    if isinstance(problem, BiasGradient):
        yield Route("miopenConvolutionBackwardBias", partial(_bias_gradient, problem, context))
        return
    finder = Finder(problem, context)
    if _fusable(problem):
        yield Route("fusion plan", partial(_fused, problem, context, finder))
    listed, found = finder.listed(), {}
    if context.searching and not context.options.deterministic:  # the find database ignores that attribute
        with contextlib.suppress(MIOpenError):  # what is listed can still be timed
            found = dict(finder.find(search=True))
    wanted = solvers.number_of(context.wanted or "")

    def build(solver: int) -> Runner:
        if why_not := solver_objection(problem, solver):
            raise Declined(why_not)
        limit = context.options.workspace_limit
        if limit is not None and listed.get(solver, 0) > limit:
            raise Declined(f"{solvers.name_of(solver)} needs {listed[solver]:,} bytes of workspace, over the limit")
        if solver not in found and solver == next(iter(listed), None):
            with contextlib.suppress(MIOpenError):  # immediate mode may still work; if not, it raises
                found.update(finder.find(search=False, workspace_bytes=listed[solver]))
        runner = found.get(solver) or finder.immediate(solver)
        runner = problem.with_own_operands(_with_epilogue(problem, context, runner) if problem.has_epilogue else runner)
        compiles_when_first_run = solvers.name_of(solver).startswith("Gemm")
        return context.probed(problem, runner) if compiles_when_first_run else runner

    offered = list(dict.fromkeys([*found, *listed, *([wanted] if wanted else [])]))
    for solver in offered:  # the naive solver stands before another only where MIOpen has measured it to be faster
        last_resort = solver in solvers.NAIVE and solver == offered[-1]
        yield Route(solvers.name_of(solver), partial(build, solver), last_resort)


def _with_epilogue(problem: Convolution, context: Context, runner: Runner) -> Runner:
    """MIOpen's own bias call is wrong for channels-last data, and has no bfloat16."""
    convolve, finish = runner.run, plain.epilogue(problem, context.device)

    def run(stream: int, a: int, b: int, bias: int, residual: int, out: int, workspace: int = 0) -> None:
        convolve(stream, a, b, 0, 0, out, workspace)
        finish(stream, bias, residual, out)

    return Runner(run, runner.workspace_bytes, in_place=False, note="not fused: one launch of ours adds the epilogue")


def _fusable(problem: Convolution) -> bool:
    """Whether a fusion plan can say this problem. Compiling it tells whether MIOpen has a kernel."""
    if problem.groups > 1:  # its direct fused kernel accepts groups, ignores them, and reads past the weights
        return False
    if problem.channels_last and problem.x.shape[1] == 1:  # it can deduce two layouts here, and crash compiling
        return False
    shaped = problem.direction == FORWARD and len(problem.axes) <= 2 and problem.has_epilogue and not problem.residual
    return shaped and problem.dtype != DType.int8 and problem.activation.kind in ("identity", "relu", "leaky_relu")


def _fused(problem: Convolution, context: Context, finder: Finder) -> Runner:
    x, w, y = (finder.tensors[name].native for name in "xwy")
    activation = problem.activation
    plan = owned("FusionPlanDescriptor", raw.miopenCreateFusionPlan, raw.miopenVerticalFusion, x)
    arguments, steps = owned("OperatorArgs", raw.miopenCreateOperatorArgs), ffi.new("miopenFusionOpDescriptor_t[3]")
    raw.miopenCreateOpConvForward(plan, steps, finder.convolution, w)
    if problem.bias:
        raw.miopenCreateOpBiasForward(plan, steps + 1, TensorDescriptor((1, problem.bias.size, 1, 1), problem.dtype))
    if activation != IDENTITY:
        mode = raw.miopenActivationRELU if activation.kind == "relu" else raw.miopenActivationLEAKYRELU
        raw.miopenCreateOpActivationForward(plan, steps + 2, mode)
        raw.miopenSetOpArgsActivForward(arguments, steps[2], ONE, ZERO, activation.alpha, 0, 0)
    execute = c_call(context.handle, "miopenExecuteFusionPlan")

    def run(stream: int, first: int, weight: int, bias: int, residual: int, out: int) -> None:
        raw.miopenSetOpArgsConvForward(arguments, steps[0], ONE, ZERO, weight)
        if bias:
            raw.miopenSetOpArgsBiasForward(arguments, steps[1], ONE, ZERO, bias)
        execute(stream, plan, x, void(first), y, void(out), arguments)

    try:
        with messages.explained():
            raw.miopenCompileFusionPlan(context.handle, plan)
            return context.probed(problem, Runner(run, note="fused into one kernel"))
    except MIOpenError as error:  # compiling turns every refusal but one into UnknownError
        raise Declined("MIOpen has no fused kernel for it") from error


def _bias_gradient(problem: BiasGradient, context: Context) -> Runner:
    batch, channels, *spatial = problem.dy.shape
    dy = TensorDescriptor((batch, channels, 1, math.prod(spatial)), problem.dy.dtype).native
    db = TensorDescriptor((1, channels, 1, 1), problem.dy.dtype).native
    call = c_call(context.handle, "miopenConvolutionBackwardBias")
    return context.probed(problem, Runner(lambda stream, a, out: call(stream, ONE, dy, void(a), ZERO, db, void(out))))
