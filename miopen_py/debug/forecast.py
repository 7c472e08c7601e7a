"""Who would run a problem. Unlike a plan, this compiles, allocates and runs nothing, so any size will do."""

import functools
from typing import NamedTuple

from ..errors import Error, LibraryNotFoundError
from ..ops import choose, tuning
from ..ops.context import Context
from ..ops.conv import find, solvers
from ..ops.conv.miopen import routes, solver_objection
from ..ops.conv.problem import Convolution
from ..ops.problem import Problem
from ..raw import binding, messages
from ..runtime import GPU, Device, survey
from ..settings import Options
from .findings import lacks_bfloat16


class Solver(NamedTuple):
    name: str
    workspace_bytes: int
    naive: bool
    objection: str | None  # why we would pass over it


class Forecast(NamedTuple):
    backend: str | None  # None if the backend that was named cannot
    reason: str
    solvers: tuple[Solver, ...] = ()


@functools.cache  # or every report would search for an absent library again
def version() -> binding.Version:
    try:
        return binding.version()
    except LibraryNotFoundError:
        return binding.DECLARED


def here(problem: Problem, device: Device, options: Options) -> Forecast:
    wanted = options.backend
    if wanted == "reference":
        return Forecast(wanted, choose.REQUESTED)
    if not isinstance(device, GPU):
        reason = "the data is on the CPU" if survey().gpus else "no GPU was found"
        return Forecast("reference" if wanted == "auto" else None, reason)
    if problem.vanishes:
        return Forecast("hip" if wanted == "auto" else wanted, "there is nothing to compute")
    why_not = choose.objection(problem, device) or lacks_bfloat16(problem, version())
    if not why_not and isinstance(problem, Convolution):
        return _by_solvers(problem, device, options)
    return _settled(why_not, "no rule keeps it from MIOpen; if MIOpen declines, ours runs", (), options)


def on_amd(problem: Problem) -> Forecast:
    """What the rules alone say, on a machine that has no AMD GPU to ask."""
    if why_not := problem.module("miopen").objection(problem, version()) or lacks_bfloat16(problem, version()):
        return Forecast("hip", why_not)
    return Forecast("miopen", f"no rule keeps it from MIOpen {binding.dotted(version())}")


def tuned(problem: Problem, device: Device, options: Options) -> tuning.Entry | None:
    """The tuning file's choice."""
    return (
        tuning.lookup(tuning.key(problem, device, options)) if isinstance(device, GPU) and problem.tuning_key else None
    )


def _settled(why_not: str | None, why: str, listed: tuple[Solver, ...], options: Options) -> Forecast:
    if options.backend == "hip":
        return Forecast("hip", choose.REQUESTED, listed)
    if why_not:
        return Forecast("hip" if options.backend == "auto" else None, why_not, listed)
    return Forecast("miopen", why, listed)


def _by_solvers(problem: Convolution, device: GPU, options: Options) -> Forecast:
    try:
        with device.current(), messages.explained():
            context = Context(device, options)
            workspaces = find.Finder(problem, context).listed()
            shunned = [route.name for route in routes(problem, context) if route.last_resort]
    except Error as error:
        return _settled(f"MIOpen declined it: {error.rule}", "", (), options)
    listed = []
    for number, nbytes in workspaces.items():
        name, objection = solvers.name_of(number), solver_objection(problem, number)
        if name in options.exclude:
            objection = f"{name} is excluded"
        elif options.workspace_limit is not None and nbytes > options.workspace_limit:
            objection = f"{name} needs more workspace than the limit"
        listed.append(Solver(name, nbytes, number in solvers.NAIVE, objection))
    refusals = []
    for solver in listed:
        if not solver.objection and (options.backend == "miopen" or solver.name not in shunned):
            return _settled(None, f"MIOpen supports this problem, with {solver.name}", tuple(listed), options)
        refusals.append(solver.objection or f"MIOpen has only its naive solver, {solver.name}, which is very slow")
    return _settled("; ".join(refusals) or "MIOpen has no solver for it", "", tuple(listed), options)
