"""The recurrent layers on our kernels: for each layer, one product with all its inputs, and a launch for each step."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...family import Context, Route, Runner, scratch
from . import layers, reserve
from .layers import NOTHING_KEPT, Kept, Launch
from .problem import Recurrent


def routes(problem: Recurrent, context: Context) -> Iterator[Route]:
    stack = _Stack(problem, context)
    yield Route("recurrent_step", stack.backward if problem.backward else stack.forward, stack.workspace_bytes)


class _Stack:
    """All the layers. Those after the first are alike, so there are at most two kinds."""

    def __init__(self, problem: Recurrent, context: Context) -> None:
        self._problem, self._device, layout = problem, context.device, scratch.Layout()
        size, rows, inner = problem.dtype.itemsize, problem.steps * problem.batch, problem.layers - 1
        y_bytes = problem.y_bytes
        self._lengths_at = layout.reserve(4 * problem.batch if problem.has_lengths else 0)
        masks_input = problem.backward and problem.has_lengths
        self._masked_at = layout.reserve(rows * problem.width * size if masks_input else 0)
        # A layer has multiplied all its input before it writes a result, and has read all its dy before it writes dx.
        # So the layers can pass these on in one place each, but for the inputs that the gradient needs again.
        self._between_at = [layout.reserve(y_bytes) for _ in range(inner if problem.backward else min(inner, 1))]
        self._dy_at = layout.reserve(y_bytes * (problem.backward and inner > 0))
        self._kept_at = Kept.reserved(problem, layout) if problem.backward else NOTHING_KEPT  # for one layer at a time
        self._reserve = scratch.Layout()
        self._reserved_between_at = [self._reserve.reserve(y_bytes) for _ in range(inner)]
        self._reserved_kept_at = [Kept.reserved(problem, self._reserve) for _ in range(problem.layers)]
        self._forwards, self._backwards, self.workspace_bytes = [], [], 0
        for layer in range(min(problem.layers, 2)):
            own = scratch.Layout(layout.nbytes)
            self._forwards.append(layers.Forward(problem, layer, context, own))
            if problem.backward:
                self._backwards.append(layers.Backward(self._forwards[-1], context, own))
            self.workspace_bytes = max(self.workspace_bytes, own.nbytes)

    def _start(self, stream: int, workspace: int, lengths: Sequence[int] | None) -> Launch:
        if lengths is None:
            return Launch(stream, workspace, 0)
        scratch.upload(self._device, stream, workspace + self._lengths_at, lengths)
        return Launch(stream, workspace, workspace + self._lengths_at)

    def _weights(self, launch: Launch, weights: Sequence[Sequence[int]], layer: int) -> list[int]:
        count = self._problem.directions
        return self._forwards[min(layer, 1)].joined(launch, weights[layer * count : (layer + 1) * count])

    def _state(self, addresses: Sequence[int], layer: int) -> list[int]:
        problem = self._problem
        offset = layer * problem.directions * problem.batch * problem.hidden * problem.dtype.itemsize
        return [address and address + offset for address in addresses]

    def _forward_runners(self) -> list[Runner]:
        if self._problem.has_lengths:
            scratch.uploader(self._device, ())
        return [kind.runner() for kind in self._forwards]

    def forward(self) -> Runner:
        problem, runners = self._problem, self._forward_runners()

        def run(stream: int, *arguments: Any) -> None:
            given, (y, *last, workspace, lengths) = problem.sorted(arguments), arguments[len(problem.inputs) :]
            launch, x = self._start(stream, workspace, lengths), given.x
            if reserved := reserve.address(x, self._reserve.nbytes):
                between = [reserved + offset for offset in self._reserved_between_at]
            else:
                between = [workspace + offset for offset in self._between_at] * (problem.layers - 1)
            for layer, result in enumerate([*between, y]):
                weights = self._weights(launch, given.weights, layer)
                states = self._state(given.state, layer), self._state(last, layer)
                kept = self._reserved_kept_at[layer].within(reserved) if reserved else NOTHING_KEPT
                runners[min(layer, 1)](launch, x, weights, *states, result, kept)
                x = result

        return run

    def backward(self) -> Runner:
        """With no reserve, it runs the layers again: once for their inputs, and once more before each gradient."""
        problem, forwards, backwards = self._problem, self._forward_runners(), [k.runner() for k in self._backwards]
        mask = layers.masker(problem, self._device, problem.width) if problem.has_lengths else None
        layer_bytes = [problem.directions * sum(self._forwards[min(n, 1)].weight_bytes) for n in range(problem.layers)]

        def run(stream: int, *arguments: Any) -> None:
            given = problem.sorted(arguments)
            dx, dweights, *dfirst, workspace, lengths = arguments[len(problem.inputs) :]
            launch, dy = self._start(stream, workspace, lengths), given.dy
            if reserved := reserve.address(given.x, self._reserve.nbytes):
                inputs = [given.x, *(reserved + offset for offset in self._reserved_between_at)]
            else:
                inputs = [given.x, *(workspace + offset for offset in self._between_at)]
            if mask:  # or a NaN past a sequence's end would reach the weights' gradient
                inputs[0] = workspace + self._masked_at
                mask(stream, given.x, launch.lengths, inputs[0])
            for layer in range(0 if reserved else problem.layers - 1):
                weights, first = self._weights(launch, given.weights, layer), self._state(given.state, layer)
                forwards[min(layer, 1)](launch, inputs[layer], weights, first, [0, 0], inputs[layer + 1], NOTHING_KEPT)
            for layer in reversed(range(problem.layers)):
                weights, result = self._weights(launch, given.weights, layer), workspace + self._dy_at if layer else dx
                first, dlast, dstate = (self._state(state, layer) for state in (given.state, given.dstate, dfirst))
                kept = self._reserved_kept_at[layer].within(reserved) if reserved else self._kept_at.within(workspace)
                if not reserved:
                    forwards[min(layer, 1)](launch, inputs[layer], weights, first, [0, 0], 0, kept)
                results = result, dweights + sum(layer_bytes[:layer]), dstate
                backwards[min(layer, 1)](launch, dy, inputs[layer], weights, kept, dlast, *results)
                dy = result

        return run
