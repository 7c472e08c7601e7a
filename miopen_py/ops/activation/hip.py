"""Activations on our kernel."""

from collections.abc import Iterator

from ...family import Context, Route
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from .problem import Activation

THREADS, PACKS = 256, 2  # as in activation.hip


def routes(problem: Activation, context: Context) -> Iterator[Route]:
    yield Route("activation_map", lambda: launcher(problem, context.device))


def launcher(problem: Activation, device: GPU, correcting: bool = False) -> kernels.Launch:
    """`launch(stream, *addresses of the tensors)`. If `correcting`, it only corrects what MIOpen has written."""
    function, tensor = problem.function, problem.outputs[0]
    macros = {"T": tensor.dtype, "ACTIVATION": function.kind.upper(), "BACKWARD": problem.backward, "MEND": correcting}
    launch = kernels.bind(
        device,
        kernels.source(__file__, "activation.hip", **macros),
        "activation_map",
        ceil_div(tensor.nbytes, 16 * PACKS * THREADS),
        THREADS,
        count=tensor.size,
        activation=(function.alpha, function.beta, function.gamma),
    )
    return launch if problem.backward else lambda stream, x, y: launch(stream, 0, x, y)
