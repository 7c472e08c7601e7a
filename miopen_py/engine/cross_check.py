"""Before MIOpen first serves a problem under "auto", it must agree with a kernel of ours."""

import itertools

from ..errors import DeviceError, LibraryNotFoundError, OutOfMemoryError, warn
from ..family import Call, Context, Declined, Route, Runner
from ..runtime import files, memory
from . import checking, compare, repro, verdicts
from .candidates import candidates, found_wrong, our_candidates
from .compare import Contender

# The reference decides between two kernels only up to these sizes, where it takes about a second.
MAX_REFERENCE_FLOPS, MAX_REFERENCE_ELEMENTS = 2 * 10**9, 1 << 23


def require(call: Call, route: Route, run: Runner, context: Context) -> None:
    """Decline unless MIOpen's route has been found right, now or by an earlier process."""
    key = verdicts.key(call, route.name, context)
    if verdicts.lookup(key) == "":
        return
    if context.device.capturing(context.stream):
        raise Declined("MIOpen cannot be cross-checked while a graph is being captured")
    if not (ours := _our_contender(call, context)):
        return
    with compare.side_by_side(call, ours, Contender(route, run), context) as comparison:
        fault, our_fault = comparison.difference(), None
        if fault and _reference_is_cheap(call):
            our_fault, fault = comparison.disagreements()
        elif fault:
            fault = f"against {ours.route.name}, {fault}; the problem is too large for the reference to decide"
    memory.pool(context.device).trim_if_large()  # or the check's memory could be what a framework later lacks
    checking.count_as_tried(call, route, context)
    verdicts.store(key, fault or "")
    if fault:
        _warn(call, "miopen", route.name, fault, context)
        raise Declined(found_wrong(call, "miopen", route.name, fault))
    if our_fault:
        verdicts.store(verdicts.key(call, ours.route.name, context), our_fault)
        _warn(call, "hip", ours.route.name, our_fault, context)


def _our_contender(call: Call, context: Context) -> Contender | None:
    """None if the options exclude all our kernels, or if they cannot be compiled."""
    options = context.options._replace(backend="hip", workspace_limit=None)
    for candidate in our_candidates(call, Context(context.device, options, context.stream, context.adapter)):
        if candidate.route and not candidate.objection:
            try:
                return Contender(candidate.route, candidate.route.build())
            except Declined:
                continue
            except OutOfMemoryError:
                raise
            except (DeviceError, LibraryNotFoundError) as error:
                files.warn_once(f"MIOpen runs without a cross-check, since our kernels cannot be built: {error.rule}")
                break
    return None


def _reference_is_cheap(call: Call) -> bool:
    elements = sum(tensor.size for tensor in call.problem.tensors if tensor)
    return call.problem.flops <= MAX_REFERENCE_FLOPS and elements <= MAX_REFERENCE_ELEMENTS


def _warn(call: Call, backend: str, kernel: str, fault: str, context: Context) -> None:
    device, options = context.device, context.options._replace(backend=backend, tune=False)
    listed = candidates(call, device, options, Context(device, options, context.stream, context.adapter))
    names = (candidate.route.name for candidate in listed if candidate.route)
    earlier = frozenset(itertools.takewhile(lambda name: name != kernel, names))
    program = repro.program([call], options._replace(exclude=earlier))
    warn(
        f"{backend} ({kernel}) failed the cross-check on {device.name} ({device.arch}), and will not run this problem: "
        f"{fault}. To reproduce:\n\n{program}"
    )
