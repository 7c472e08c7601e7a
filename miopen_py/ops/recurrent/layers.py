"""One layer on our kernels, forward and backward. Every layer uses the same parts of the workspace."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...family import Context, scratch
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from ..reduce.passes import Method, Passes
from ..reduce.problem import Run
from . import trial
from .problem import Recurrent
from .products import Linear
from .steps import Steps

THREADS = 256  # as in mask.hip

Addresses = Sequence[int]


class Launch(NamedTuple):
    """What all the layers of one call share."""

    stream: int
    workspace: int
    lengths: int  # their address, or 0


class Kept(NamedTuple):
    """What a layer's gradient needs of its forward pass, for every step: addresses, or offsets."""

    h: int  # from before the step
    saved: int  # see cells.h

    @staticmethod
    def reserved(problem: Recurrent, layout: scratch.Layout) -> "Kept":
        return Kept(layout.reserve(problem.y_bytes), layout.reserve(problem.saved_bytes))

    def within(self, address: int) -> "Kept":
        return Kept(address + self.h, address + self.saved)


NOTHING_KEPT = Kept(0, 0)


def masker(problem: Recurrent, device: GPU, width: int) -> kernels.Launch:
    """`mask(stream, sequences, lengths, out)`"""
    variant = kernels.source(__file__, "mask.hip", T=problem.dtype)
    blocks = ceil_div(problem.steps * problem.batch * width, THREADS)
    return kernels.bind(device, variant, "recurrent_mask", blocks, THREADS, width=width, **problem.row_sizes)


class Forward:
    """The layers whose input has the width of this one's. `layout` is theirs to add to."""

    def __init__(self, problem: Recurrent, layer: int, context: Context, layout: scratch.Layout) -> None:
        self.problem, self.device = problem, context.device
        size, self.steps = problem.dtype.itemsize, Steps(problem, context, backward=False)
        self.rows, self.values = problem.steps * problem.batch, problem.directions * problem.hidden
        self.linear = Linear(self.rows, problem.width_of(layer), problem.gates * self.values, problem.dtype, context)
        self._projection = self.linear.forward()
        self.weight_bytes = [math.prod(shape) * size for shape in problem.weight_shapes(layer)]  # of one direction
        self._joined_at = [layout.reserve(2 * nbytes) for nbytes in self.weight_bytes if problem.directions == 2]
        self.gates_at = layout.reserve(problem.gate_bytes)
        self._room_at = layout.reserve(max(self._projection.workspace_bytes, self.steps.workspace_bytes))

    def joined(self, launch: Launch, weights: Sequence[Sequence[int]]) -> list[int]:
        """The four addresses of the layer's weights, each with its directions end to end."""
        joined = [launch.workspace + offset for offset in self._joined_at]
        for direction, unit in enumerate(weights):
            for target, source, nbytes in zip(joined, unit, self.weight_bytes, strict=False):
                self.device.call("MemcpyDtoDAsync", target + direction * nbytes, source, nbytes, launch.stream)
        return [*(joined or weights[0]), 0, 0][:4]

    def runner(self) -> Callable[..., None]:
        """`run(launch, x, joined weights, first state, last state, y, kept)`. Only x is never 0."""
        project, run_steps = self._projection.runner(), trial.checked_runner(self.steps, self.steps)

        def run(
            launch: Launch, x: int, weights: Addresses, first: Addresses, last: Addresses, y: int, kept: Kept
        ) -> None:
            (stream, workspace, lengths), (weight_ih, weight_hh, *biases) = launch, weights
            gates, room = workspace + self.gates_at, workspace + self._room_at
            project(stream, x, weight_ih, gates, room)
            states = first[0], first[-1], last[0], last[-1]
            run_steps(stream, room, weight_hh, lengths, gates, *biases, *states, y, *kept)

        return run


class Backward:
    """The gradients of the same layers."""

    def __init__(self, forward: Forward, context: Context, layout: scratch.Layout) -> None:
        self._forward, problem, rows, values = forward, forward.problem, forward.rows, forward.values
        dtype, gates = problem.dtype, problem.gates * values
        self._steps = Steps(problem, context, backward=True)
        recurrence = Linear(rows, values, gates, dtype, context, problem.directions)
        self._products = forward.linear.data_gradient(), forward.linear.weight_gradient(), recurrence.weight_gradient()
        self._sums = Passes([Run(rows, True, 0), Run(gates, False, 0)], Method("SUM"), dtype, dtype, context.device)
        self._by_h_at = layout.reserve(problem.gate_bytes) if problem.cell == "gru" else forward.gates_at
        self._matrix_at = layout.reserve(problem.directions * max(forward.weight_bytes))
        self._room_at = layout.reserve(max(part.workspace_bytes for part in (*self._products, self._sums, self._steps)))

    def runner(self) -> Callable[..., None]:
        """`run(launch, dy, x, joined weights, kept, the last state's gradient, dx, dweights, the first's gradient)`"""
        forward, problem, device = self._forward, self._forward.problem, self._forward.device
        run_steps, add = trial.checked_runner(self._steps, forward.steps), self._sums.runner()
        of_data, *of_weights = (product.runner() for product in self._products)

        def of_bias(stream: int, by_gates: int, result: int, room: int) -> None:
            add(stream, by_gates, result, 0, room)

        of_weights += [of_bias, of_bias]

        def run(
            launch: Launch,
            dy: int,
            x: int,
            weights: Addresses,
            kept: Kept,
            last_gradient: Addresses,
            dx: int,
            dweights: int,
            first_gradient: Addresses,
        ) -> None:
            stream, workspace, lengths = launch
            offsets = forward.gates_at, self._by_h_at, self._matrix_at, self._room_at
            by_x, by_h, matrix, room = (workspace + offset for offset in offsets)
            inputs = lengths, dy, kept.saved, last_gradient[0], last_gradient[-1]
            run_steps(stream, room, weights[1], *inputs, by_x, by_h, first_gradient[0], first_gradient[-1])
            of_data(stream, by_x, weights[0], dx, room)
            factors = [(by_x, x), (by_h, kept.h), (by_x,), (by_h,)]
            for index, nbytes in enumerate(forward.weight_bytes):
                if index < 3 or by_h != by_x:  # or else the two biases have one gradient
                    made = dweights if problem.directions == 1 and dweights % kernels.ALIGNMENT == 0 else matrix
                    of_weights[index](stream, *factors[index], made, room)
                for direction in range(0 if made == dweights else problem.directions):
                    target = dweights + direction * sum(forward.weight_bytes)
                    device.call("MemcpyDtoDAsync", target, made + direction * nbytes, nbytes, stream)
                dweights += nbytes

        return run
