"""Convolution on MIOpen: a route for each of its solvers, and one for a fusion plan."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial

from ... import raw
from ...checks import crashes
from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...errors import MIOpenError
from ...family import ONE, ZERO, Context, Declined, Route, Runner, c_call, void
from ...family.native import find_enforce
from ...raw import binding, ffi, messages, solvers
from ...runtime import rocblas
from . import plain
from .find import Finder, Solution, owned
from .problem import FORWARD, IDENTITY, BiasGradient, Convolution
from .rules import FUSION, ROCBLAS_SOLVERS


def routes(problem: Convolution | BiasGradient, context: Context) -> Iterator[Route]:
    if isinstance(problem, BiasGradient):
        yield Route("miopenConvolutionBackwardBias", partial(_bias_gradient, problem, context), needs_trial=True)
        return
    finder = Finder(problem, context)
    listed, found = finder.listed(), {}
    if context.searching and _may_search(context):
        with contextlib.suppress(MIOpenError):  # what is listed can still be timed
            found = dict(finder.find(search=True))
    if context.wanted:  # a search may have found a solver that is not listed
        offered = [solver] if (solver := solvers.number_of(context.wanted)) else []
    else:
        offered = list(dict.fromkeys([*found, *listed]))
    for solver in offered:
        if context.options.deterministic and _ignores_determinism(solver):
            continue
        route = _solver_route(finder, solver, found.get(solver), is_first=solver == next(iter(listed), None))
        yield route._replace(guessed_kind=listed.get(solver, ""))
    if _fusable(problem):
        yield Route(FUSION, partial(_fused, finder), note="fused into one kernel", needs_trial=True)


def _ignores_determinism(solver: int) -> bool:
    """Before 3.5.1, MIOpen lists Composable Kernel's grouped gradients even then, though they add with atomics."""
    return binding.version() < (3, 5, 1) and solvers.name_of(solver).endswith(("GroupBwdXdlops", "GroupWrwXdlops"))


def _may_search(context: Context) -> bool:
    """MIOpen's search runs every solver, and the database that it fills ignores the deterministic attribute."""
    one_crashes = any(rule.effect == "crash" and FUSION not in rule.kernels for rule in context.rules)
    one_is_excluded = any(solvers.number_of(name) for name in context.options.exclude)
    one_has_crashed = any(solvers.number_of(ban.kernel) for ban in crashes.bans())
    return not (one_crashes or one_has_crashed or one_is_excluded or context.options.deterministic)


def _solver_route(finder: Finder, solver: int, found: Solution | None, is_first: bool) -> Route:
    problem, name = finder.problem, solvers.name_of(solver)
    nbytes = found.workspace_bytes if found else finder.workspace_bytes(solver)

    def build() -> Runner:
        solution = found
        if is_first and not solution and not find_enforce():
            with contextlib.suppress(MIOpenError):  # immediate mode may still work; if not, it raises
                solution = dict(finder.find(search=False, workspace_bytes=nbytes)).get(solver)
        run = solution.run if solution and solution.workspace_bytes <= nbytes else finder.immediate(solver, nbytes)
        if name.startswith(ROCBLAS_SOLVERS):
            run = rocblas.in_turn(run, finder.context.device)
        return problem.with_own_operands(_with_epilogue(finder, run) if problem.has_epilogue else run)

    return Route(
        name,
        build,
        nbytes,
        in_place=False,
        note="not fused: one launch of ours adds the epilogue" if problem.has_epilogue else "",
        needs_trial=name.startswith("Gemm"),  # the others have compiled all their kernels by then
    )


def _with_epilogue(finder: Finder, convolve: Runner) -> Runner:
    """MIOpen's own bias call is wrong for channels-last data, and has no bfloat16."""
    finish = plain.epilogue(finder.problem, finder.context.device, finder.problem.outputs[0])

    def run(stream: int, a: int, b: int, bias: int, residual: int, out: int, workspace: int = 0) -> None:
        convolve(stream, a, b, 0, 0, out, workspace)
        finish(stream, bias, residual, out, 0)

    return run


def _fusable(problem: Convolution) -> bool:
    """Whether a fusion plan can say this problem. Compiling it tells whether MIOpen has a kernel."""
    shaped = problem.direction == FORWARD and len(problem.axes) <= 2 and problem.has_epilogue and not problem.residual
    return shaped and problem.dtype != DType.int8 and problem.activation.kind in ("identity", "relu", "leaky_relu")


def _fused(finder: Finder) -> Runner:
    problem, activation = finder.problem, finder.problem.activation
    x, w, y = (finder.tensors[name].native for name in "xwy")
    plan = owned("FusionPlanDescriptor", raw.miopenCreateFusionPlan, raw.miopenVerticalFusion, x)
    arguments, steps = owned("OperatorArgs", raw.miopenCreateOperatorArgs), ffi.new("miopenFusionOpDescriptor_t[3]")
    raw.miopenCreateOpConvForward(plan, steps, finder.convolution, w)
    if problem.bias:
        raw.miopenCreateOpBiasForward(plan, steps + 1, TensorDescriptor((1, problem.bias.size, 1, 1), problem.dtype))
    if activation != IDENTITY:
        mode = raw.miopenActivationRELU if activation.kind == "relu" else raw.miopenActivationLEAKYRELU
        raw.miopenCreateOpActivationForward(plan, steps + 2, mode)
        raw.miopenSetOpArgsActivForward(arguments, steps[2], ONE, ZERO, activation.alpha, 0, 0)
    try:
        with messages.explained():
            raw.miopenCompileFusionPlan(finder.handle, plan)
    except MIOpenError as error:  # compiling turns every refusal but one into UnknownError
        raise Declined("MIOpen has no fused kernel for it") from error
    execute = c_call(finder.handle, "miopenExecuteFusionPlan")

    def run(stream: int, first: int, weight: int, bias: int, residual: int, out: int) -> None:
        raw.miopenSetOpArgsConvForward(arguments, steps[0], ONE, ZERO, weight)
        if bias:
            raw.miopenSetOpArgsBiasForward(arguments, steps[1], ONE, ZERO, bias)
        execute(stream, plan, x, void(first), y, void(out), arguments)

    return run


def _bias_gradient(problem: BiasGradient, context: Context) -> Runner:
    batch, channels, *spatial = problem.x.shape
    dy = TensorDescriptor((batch, channels, 1, math.prod(spatial)), problem.x.dtype).native
    db = TensorDescriptor((1, channels, 1, 1), problem.x.dtype).native
    call = c_call(context.handle, "miopenConvolutionBackwardBias")
    return lambda stream, source, out: call(stream, ONE, dy, void(source), ZERO, db, void(out))
