"""Builds the candidates for one problem, and has MIOpen's checked and timed."""

from ..checks import crashes, trial, verdicts
from ..checks.cross_check import CrossCheck
from ..checks.verdicts import Verdict
from ..errors import MIOpenError, OutOfMemoryError
from ..family import Call, Context, Declined, Route, Runner
from ..family.native import find_enforce
from ..raw import messages
from ..runtime import CompileError, files
from . import lengths
from .candidates import Candidate, objection_from
from .for_checks import CATALOG, staged, warn_of_compile_error


class Builder:
    def __init__(self, call: Call, context: Context | None) -> None:
        """`context` is None on the CPU."""
        self._call, self._context = call, context
        self.runners: dict[str, Runner] = {}  # by the route's name
        self.compile_error: CompileError | None = None  # the first
        self._checked: set[str] = set()

    def attempt(self, candidate: Candidate) -> str | None:
        """Make the candidate's runner ready, or else return an objection to it."""
        route, context = candidate.route, self._context
        assert route
        try:
            if context and candidate.backend == "miopen":
                with messages.explained():
                    self._prepare_miopen(route, context)
            else:
                self.runners[route.name] = route.build()
        except CompileError as error:
            self.compile_error = self.compile_error or error
            warn_of_compile_error(route, error)
            return f"{route.name} cannot be compiled"
        except (Declined, MIOpenError) as error:
            assert context
            return objection_from(error, context)
        return None

    def measure(self, first: Candidate, rival: Candidate | None) -> Verdict | str:
        """As `candidates.Measure`."""
        context = self._context
        assert context and first.route
        try:
            with messages.explained():
                self._build_miopen(first.route, context)
                routes = [first.route, *self._if_it_builds(rival and rival.route, context)]
                verdict = self._cross_check(routes, context, is_timed=True)
        except (Declined, MIOpenError) as error:
            return objection_from(error, context)
        lengths.count_check(self._call, context)
        return verdict

    def _if_it_builds(self, route: Route | None, context: Context) -> list[Route]:
        if route is None:
            return []
        try:
            self._build_miopen(route, context)
        except (Declined, MIOpenError, OutOfMemoryError):
            context.device.clear_error()
            return []
        return [route]

    def _build_miopen(self, route: Route, context: Context) -> Runner:
        if route.name not in self.runners:
            if (value := find_enforce()) and not self._call.problem.tuning_key:  # convolution has a way round it
                files.warn_once(f"MIOPEN_FIND_ENFORCE={value} can make MIOpen search at each new shape, for minutes")
            with crashes.watch(self._call, context, "compiling", route.name):
                self.runners[route.name] = route.build()
        return self.runners[route.name]

    def _prepare_miopen(self, route: Route, context: Context) -> None:
        call, run = self._call, self._build_miopen(route, context)
        if call.problem.is_empty:
            return
        if context.options.cross_checks and route.name not in self._checked:
            verdict = verdicts.of(call, route.name, context)
            if not verdict or verdict.fault is None:
                self._cross_check([route], context, is_timed=False)
        if route.needs_trial or not (context.options.cross_checks or context.device.capturing(context.stream)):
            trial.run_once(call, route, run, context)  # so a crash in its first run is noted

    def _cross_check(self, routes: list[Route], context: Context, is_timed: bool) -> Verdict:
        solvers = [staged(self._call, route, self.runners[route.name], context) for route in routes]
        verdict = CrossCheck(self._call, solvers, context, CATALOG, is_timed).require()
        if verdict.fault is not None:
            self._checked.add(routes[0].name)
        return verdict
