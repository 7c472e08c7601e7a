"""The recurrent layers on MIOpen. Each call copies the weights into the one buffer, and the order, that it wants.

It is always asked to train: its inference demands a reserve space too, but says that it needs none. It is always given
a first state: with none, it leaves bias_hh out of the first step.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ... import raw
from ...descriptors import TensorDescriptor
from ...family import Context, Route, Runner, c_call, scratch, void
from ...layouts import Ints
from ...runtime import rocblas
from . import layers, rules
from .problem import Operands, Recurrent

MODES = {"relu": 0, "tanh": 1, "lstm": 2, "gru": 3}  # miopenRNNMode_t
GATE_ORDERS = {"lstm": (0, 1, 3, 2), "gru": (1, 0, 2)}  # for each of PyTorch's gates, MIOpen's number
FUNCTIONS = "miopenRNNForward", "miopenRNNBackwardSeqData", "miopenRNNBackwardWeightsSeqTensor"


class Block(NamedTuple):
    """One gate's part of one weight. All but `weight` count bytes."""

    weight: int  # its index among all the weights
    within: int
    packed_at: int  # in MIOpen's buffer
    nbytes: int


class Parts(NamedTuple):
    """Of the workspace: their sizes, offsets or addresses. From `dpacked` on, only a gradient has them."""

    packed: int  # the weights
    zeros: int  # a state
    lengths: int
    work: int
    reserve: int
    dpacked: int
    y: int
    h: int
    c: int


def routes(problem: Recurrent, context: Context) -> Iterator[Route]:
    network = _Network(problem, context)
    note = "a launch of ours then zeroes the steps past each sequence's end" if network.is_corrected else ""
    yield Route(FUNCTIONS[problem.backward], network.runner, network.workspace_bytes, note=note, needs_trial=True)


class _Network:
    def __init__(self, problem: Recurrent, context: Context) -> None:
        self._problem, self._context, self.is_corrected = problem, context, rules.PADDING in context.rules
        self._rnn, handle, dtype = raw.miopenCreateRNNDescriptor(), context.handle, problem.dtype
        kinds = raw.miopenRNNlinear, problem.directions - 1, MODES[problem.cell], int(problem.has_bias)
        raw.miopenSetRNNDescriptor(self._rnn, problem.hidden, problem.layers, *kinds, raw.miopenRNNdefault, dtype)
        self._step, self._state = TensorDescriptor((problem.batch, problem.width), dtype), problem.outputs[-1]
        self._whole = self._sequences((problem.steps,) * problem.batch)
        weights, state = raw.miopenGetRNNParamsSize(handle, self._rnn, self._step, dtype), self._state.nbytes
        work, reserve = raw.miopenGetRNNTempSpaceSizes(handle, self._rnn, self._whole[0], raw.miopenRNNTraining)
        y = problem.steps * state // problem.layers
        for_gradient = (weights, y, state, state) if problem.backward else (0, 0, 0, 0)
        self._sizes, layout = Parts(weights, state, 4 * problem.batch, work, reserve, *for_gradient), scratch.Layout()
        self._offsets = [layout.reserve(nbytes) for nbytes in self._sizes]
        self.workspace_bytes = layout.nbytes

    def _sequences(self, lengths: Ints) -> list[Any]:
        """The descriptors of x and y."""
        problem, descriptors = self._problem, []
        layout = raw.miopenRNNDataBatchMajorPadded if problem.batch_first else raw.miopenRNNDataSeqMajorPadded
        for width in (problem.width, problem.directions * problem.hidden):
            descriptors.append(raw.miopenCreateSeqTensorDescriptor())
            sizes = problem.steps, problem.batch, width
            raw.miopenSetRNNDataSeqTensorDescriptor(descriptors[-1], problem.dtype, layout, *sizes, list(lengths), None)
        return descriptors

    def _blocks(self) -> Iterator[Block]:
        problem, size, part = self._problem, self._problem.dtype.itemsize, raw.miopenCreateTensorDescriptor()
        for unit in range(problem.layers * problem.directions):
            shapes = problem.weight_shapes(unit // problem.directions)
            for index, shape in enumerate(shapes):
                offset_of = raw.miopenGetRNNLayerParamOffset if index < 2 else raw.miopenGetRNNLayerBiasOffset
                nbytes = math.prod(shape) * size // problem.gates
                for gate, number in enumerate(GATE_ORDERS.get(problem.cell, (0,))):
                    offset = offset_of(self._rnn, unit, self._step, index % 2 * problem.gates + number, part)
                    yield Block(unit * len(shapes) + index, gate * nbytes, offset * size, nbytes)

    def runner(self) -> Runner:
        problem, device, blocks, sizes = self._problem, self._context.device, list(self._blocks()), self._sizes
        call_forward, call_data, call_weights = (c_call(self._context.handle, name) for name in FUNCTIONS)
        mask = layers.masker(problem, device, problem.outputs[0].shape[2]) if self.is_corrected else None
        rnn, state = self._rnn.native, self._state.native

        def spaces(at: Parts) -> tuple[Any, ...]:
            return sizes.packed, void(at.work), sizes.work, void(at.reserve), sizes.reserve

        def forward(stream: int, given: Operands, of_x: Any, of_y: Any, at: Parts, y: int, *last: int) -> None:
            weights = [address for unit in given.weights for address in unit]
            for block in blocks:
                source = weights[block.weight] + block.within
                device.call("MemcpyDtoDAsync", at.packed + block.packed_at, source, block.nbytes, stream)
            device.zero(at.zeros, sizes.zeros, stream)
            (h, c), (last_h, last_c) = _pair(given.state, at.zeros), _pair(last, 0)
            tensors = of_x, void(given.x), state, h, last_h, state, c, last_c, of_y, void(y)
            call_forward(stream, rnn, raw.miopenRNNTraining, *tensors, void(at.packed), *spaces(at))

        def backward(stream: int, given: Operands, of_x: Any, of_y: Any, at: Parts, *results: int) -> None:
            dx, dweights, *dfirst = results
            forward(stream, given, of_x, of_y, at, at.y, at.h, at.c)
            (h, c), (dlast_h, dlast_c) = _pair(given.state, at.zeros), _pair(given.dstate, at.zeros)
            (dh, dc), y = _pair(dfirst, 0), (of_y, void(at.y))
            states = state, h, dlast_h, dh, state, c, dlast_c, dc
            call_data(stream, rnn, *y, void(given.dy), *states, of_x, void(dx), void(at.packed), *spaces(at))
            device.zero(at.dpacked, sizes.dpacked, stream)
            call_weights(stream, rnn, of_x, void(given.x), state, h, *y, void(at.dpacked), *spaces(at))
            for block in blocks:
                device.call("MemcpyDtoDAsync", dweights, at.dpacked + block.packed_at, block.nbytes, stream)
                dweights += block.nbytes

        def run(stream: int, *arguments: Any) -> None:
            *results, workspace, lengths = arguments[len(problem.inputs) :]
            at, given = Parts(*(workspace + offset for offset in self._offsets)), problem.sorted(arguments)
            of_x, of_y = self._whole if lengths is None else self._sequences(lengths)
            (backward if problem.backward else forward)(stream, given, of_x.native, of_y.native, at, *results)
            if mask:
                scratch.upload(device, stream, at.lengths, lengths)
                mask(stream, results[0], at.lengths, results[0])

        return rocblas.in_turn(run, device)


def _pair(addresses: Sequence[int], absent: int) -> list[Any]:
    """Pointers to h and c."""
    return [void(address or absent) for address in (*addresses, 0)[:2]]
