"""Compiles a call's kernels in other threads, before the call needs them. It changes no choice."""

from ..family import Call, Context
from ..runtime import GPU, kernels
from ..settings import Options
from .candidates import our_candidates
from .staging import Staging


def compile_ahead(call: Call, device: GPU, options: Options) -> None:
    """Start on all the kernels of our best route, if it is going to run the call or to check MIOpen."""
    is_ours = options.backend == "hip" or (options.backend == "auto" and device.kind != "rocm")
    if call.problem.is_empty or not (is_ours or options.cross_checks):
        return
    for candidate in our_candidates(call, Context(device, options)):
        if candidate.route and not candidate.objection:
            staging = Staging(call, candidate.route, call.tensors)
            with kernels.rehearsal():
                staging.around(staging.route.build(), device)
            return
