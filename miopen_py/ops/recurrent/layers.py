"""One layer on our kernels, forward and backward. Every layer uses the same parts of the workspace."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...arrays.copy import copier
from ...descriptors import TensorDescriptor
from ...dtypes import accumulator
from ...family import Context, lines, scratch
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from ..reduce.passes import Method, Passes
from ..reduce.problem import Run
from .problem import Recurrent
from .products import Linear

THREADS, BACKWARD_SPAN = 256, 4  # as in steps.hip
# A team's sequences and threads. Sequences share the loads of the weights, and threads shorten the wait for them.
FOR_MANY, FOR_FEW, MIN_BATCH_TO_SHARE = (8, 16), (1, 32), 4


class Launch(NamedTuple):
    """What all the layers of one call share."""

    stream: int
    workspace: int
    lengths: int  # their address, or 0


def _sizes(problem: Recurrent) -> dict[str, int]:
    step_rows, sequence_rows = (1, problem.steps) if problem.batch_first else (problem.batch, 1)
    return {"steps": problem.steps, "batch": problem.batch, "step_rows": step_rows, "sequence_rows": sequence_rows}


def masker(problem: Recurrent, device: GPU, width: int) -> kernels.Launch:
    """`mask(stream, sequences, lengths, out)`"""
    variant = kernels.source(__file__, "mask.hip", T=problem.dtype)
    blocks = ceil_div(problem.steps * problem.batch * width, THREADS)
    return kernels.bind(device, variant, "recurrent_mask", blocks, THREADS, width=width, **_sizes(problem))


def _stepper(problem: Recurrent, device: GPU, backward: bool) -> kernels.Launch:
    rows, team = FOR_MANY if problem.batch >= MIN_BATCH_TO_SHARE else FOR_FEW
    kinds = {"T": problem.dtype, "CELL": problem.cell.upper(), "BACKWARD": backward}
    sharing = {"WIDTH": lines.pack_width(problem.hidden, problem.dtype), "ROWS": rows, "TEAM": team}
    spans = ceil_div(problem.hidden, BACKWARD_SPAN if backward else 1)
    return kernels.bind(
        device,
        kernels.source(__file__, "steps.hip", **kinds, **sharing),
        "recurrent_step_backward" if backward else "recurrent_step",
        ceil_div(problem.directions * ceil_div(problem.batch, rows) * spans * team, THREADS),
        THREADS,
        hidden=problem.hidden,
        directions=problem.directions,
        **_sizes(problem),
    )


class Forward:
    """The layers whose input has the width of this one's. `layout` is theirs to add to."""

    def __init__(self, problem: Recurrent, layer: int, context: Context, layout: scratch.Layout) -> None:
        self.problem, self.device = problem, context.device
        size, wide = problem.dtype.itemsize, accumulator(problem.dtype).itemsize
        self.rows, self.values = problem.steps * problem.batch, problem.directions * problem.hidden
        self.linear = Linear(self.rows, problem.width_of(layer), problem.gates * self.values, problem.dtype, context)
        self._projection = self.linear.forward()
        self.weight_bytes = [math.prod(shape) * size for shape in problem.weight_shapes(layer)]  # of one direction
        self._joined_at = [layout.reserve(2 * nbytes) for nbytes in self.weight_bytes if problem.directions == 2]
        self.gates_at = layout.reserve(self.rows * problem.gates * self.values * size)
        self._turns_at = [layout.reserve(problem.batch * self.values * size) for _ in range(2)]
        self._memories_at = layout.reserve(problem.batch * self.values * wide)
        self._product_at = layout.reserve(self._projection.workspace_bytes)

    def joined(self, launch: Launch, weights: Sequence[Sequence[int]]) -> list[int]:
        """The four addresses of the layer's weights, each with its directions end to end."""
        joined = [launch.workspace + offset for offset in self._joined_at]
        for direction, unit in enumerate(weights):
            for target, source, nbytes in zip(joined, unit, self.weight_bytes, strict=False):
                self.device.call("MemcpyDtoDAsync", target + direction * nbytes, source, nbytes, launch.stream)
        return [*(joined or weights[0]), 0, 0][:4]

    def runner(self) -> Callable[..., None]:
        """`run(launch, x, joined weights, first state, last state, y, every_h, every_saved)`. Only x is never 0."""
        project, step = self._projection.runner(), _stepper(self.problem, self.device, backward=False)
        last_step, has_c = self.problem.steps - 1, self.problem.cell == "lstm"

        def run(launch: Launch, x: int, weights: list[int], first: list[int], last: list[int], *kept: int) -> None:
            stream, workspace, lengths = launch
            gates, memories, h = workspace + self.gates_at, workspace + self._memories_at, first[0]
            project(stream, x, weights[0], gates, workspace + self._product_at)
            fixed, turns = (stream, gates, *weights[1:], lengths), [workspace + offset for offset in self._turns_at]
            for index in range(last_step):
                step(*fixed, h, first[-1], memories, turns[index % 2], 0, *kept, index)
                h = turns[index % 2]
            last_h, last_c = last[0] or turns[last_step % 2], last[1] if has_c else 0
            step(*fixed, h, first[-1], memories, last_h, last_c, *kept, last_step)

        return run


class Backward:
    """It runs the layer forward once more, to keep what each step's gradient needs for one layer at a time."""

    def __init__(self, forward: Forward, context: Context, layout: scratch.Layout) -> None:
        self._forward, problem, rows, values = forward, forward.problem, forward.rows, forward.values
        dtype, gates = problem.dtype, problem.gates * values
        size, wide = dtype.itemsize, accumulator(dtype).itemsize
        recurrence = Linear(rows, values, gates, dtype, context, problem.directions)
        self._products = forward.linear.data_gradient(), forward.linear.weight_gradient(), recurrence.weight_gradient()
        self._sums = Passes([Run(rows, True, 0), Run(gates, False, 0)], Method("SUM"), dtype, dtype, context.device)
        self._every_h_at = layout.reserve(rows * values * size)
        self._saved_at = layout.reserve(rows * values * (5 if problem.gates > 1 else 1) * wide)
        self._by_h_at = layout.reserve(rows * gates * size) if problem.cell == "gru" else forward.gates_at
        self._carried_at = layout.reserve(2 * problem.batch * values * wide)
        self._matrix_at = layout.reserve(problem.directions * max(forward.weight_bytes))
        self._product_at = layout.reserve(max(part.workspace_bytes for part in (*self._products, self._sums)))

    def runner(self) -> Callable[..., None]:
        """`run(launch, dy, x, joined weights, first state, the last's gradient, dx, dweights, the first's gradient)`"""
        forward, problem, device = self._forward, self._forward.problem, self._forward.device
        run_forward, step = forward.runner(), _stepper(problem, device, backward=True)
        of_data, of_weight_ih, of_weight_hh = (product.runner() for product in self._products)
        add = self._sums.runner()
        shape, (rows, hidden) = (problem.directions, *problem.weight_shapes(0)[1]), problem.weight_shapes(0)[1]
        transposed = TensorDescriptor(shape, problem.dtype, (rows * hidden, 1, rows))
        transpose = copier(device, TensorDescriptor(shape, problem.dtype), transposed)

        def run(
            launch: Launch,
            dy: int,
            x: int,
            weights: list[int],
            first: list[int],
            last_gradient: list[int],
            dx: int,
            dweights: int,
            first_gradient: list[int],
        ) -> None:
            stream, workspace, lengths = launch
            offsets = forward.gates_at, self._by_h_at, self._every_h_at, self._saved_at, self._matrix_at
            by_x, by_h, every_h, saved, matrix = (workspace + offset for offset in offsets)
            carried, room = workspace + self._carried_at, workspace + self._product_at
            run_forward(launch, x, weights, first, [0, 0], 0, every_h, saved)
            transpose(stream, weights[1], matrix)
            inputs = stream, dy, matrix, lengths, saved, last_gradient[0], last_gradient[-1]
            for index in reversed(range(-1, problem.steps)):
                step(*inputs, carried, by_x, by_h, first_gradient[0], first_gradient[-1], index)
            of_data(stream, by_x, weights[0], dx, room)
            parts = (
                (of_weight_ih, by_x, x, matrix),
                (of_weight_hh, by_h, every_h, matrix),
                (add, by_x, matrix, 0),
                (add, by_h, matrix, 0),
            )
            for (make, *addresses), nbytes in zip(parts, forward.weight_bytes, strict=False):
                make(stream, *addresses, room)
                for direction in range(problem.directions):
                    target = dweights + direction * sum(forward.weight_bytes)
                    device.call("MemcpyDtoDAsync", target, matrix + direction * nbytes, nbytes, stream)
                dweights += nbytes

        return run
