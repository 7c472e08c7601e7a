"""Finds and builds the kernels that checks/ asks for."""

from collections.abc import Iterator

from ..checks.scratch import BuiltKernel, Catalog
from ..errors import DeviceError, OutOfMemoryError
from ..family import Call, Context, Declined, Route, Runner
from ..runtime import CompileError, files
from ..settings import Options
from .candidates import candidates, our_candidates
from .staging import Staging


def staged(call: Call, route: Route, run: Runner, context: Context) -> BuiltKernel:
    """The route's runner, with the copies that let it take the problem's packed tensors."""
    staging = Staging(call, route)
    return BuiltKernel(route.name, staging.around(run, context.device), staging.workspace_bytes)


def our_kernels(call: Call, context: Context) -> Iterator[BuiltKernel]:
    """Build our kernels one at a time, best first, except those that are excluded or have failed the cross-check.

    After the last one, this raises the error of any that did not compile; or Declined, if there was no kernel at all.
    """
    has_found, failure = False, None
    for route in _our_routes(call, context):
        try:
            yield staged(call, route, route.build(), context)
            has_found = True
        except Declined:
            continue
        except OutOfMemoryError:
            raise
        except DeviceError as error:
            failure = error
            if isinstance(error, CompileError):
                warn_of_compile_error(route, error)
    if failure:
        raise failure
    if not has_found:
        raise Declined("every kernel of ours is ruled out, so MIOpen cannot be cross-checked")


def warn_of_compile_error(route: Route, error: CompileError) -> None:
    files.warn_once(f"{route.name} cannot be compiled, so the next kernel is tried: {error.rule}")


def _our_routes(call: Call, context: Context) -> Iterator[Route]:
    """Those that are over the workspace limit come last."""
    seen = set()
    for limit in dict.fromkeys([context.options.workspace_limit, None]):
        options = context.options._replace(backend="hip", workspace_limit=limit)
        for candidate in our_candidates(call, Context(context.device, options, context.stream, context.adapter)):
            if candidate.route and not candidate.objection and candidate.route.name not in seen:
                seen.add(candidate.route.name)
                yield candidate.route


def options_that_choose(call: Call, kernel: str, context: Context) -> Options:
    """The context's options, which name a backend, changed so that this kernel runs even if it has been wrong."""
    device, options = context.device, context.options._replace(tune=False, cross_check=False)
    earlier: set[str] = set()
    for candidate in candidates(call, device, options, Context(device, options, context.stream, context.adapter)):
        if candidate.route and candidate.route.name == kernel:
            return options._replace(exclude=frozenset(earlier))
        if candidate.route:
            earlier.add(candidate.route.name)
    return options._replace(tune=context.options.tune)  # only tuning finds it


CATALOG = Catalog(our_kernels, options_that_choose)
