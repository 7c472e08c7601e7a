"""Recurrent layers in MIOpen's trace."""

import re

from ...descriptors import TensorDescriptor
from ...family.trace import CutShort, Description, Function, TracedCall, integers_in
from .driver import BATCH_MAJOR

CELLS = {0: "relu", 1: "tanh", 2: "lstm", 3: "gru"}  # by miopenRNNMode_t
TIME_MAJOR = 2  # of MIOpenDriver's -I

_SEQUENCES = re.compile(r"lens\{([0-9, ]+)\}, layout\{([0-9]).*sequence_len\[([0-9, ]+)\]")


def _network_flags(call: TracedCall) -> str:
    hidden, layers, _, _, cell, bidirectional, _, skips_input, has_bias = call.integers("rnnDesc", at_least=9)[:9]
    if cell not in CELLS:
        raise call.unreadable("rnnDesc")
    direction = 4 if "Weights" in call.function else 2 if "Backward" in call.function else 1
    return f"-m {CELLS[cell]} -H {hidden} -l {layers} -r {bidirectional} -p {skips_input} -b {has_bias} -F {direction}"


def _note_width(call: TracedCall) -> None:
    call.notes["rnn input", call.integers("rnnDesc", at_least=2)[:2]] = call.tensor("xDesc")


def _read_by_step(call: TracedCall) -> Description:
    """These functions take an array of descriptors for x, of which a trace shows only the address."""
    state = call.tensor("hxDesc")
    step: TensorDescriptor | None = call.notes.get(("rnn input", call.integers("rnnDesc", at_least=2)[:2]))
    if step is None or state.ndim != 3:
        raise CutShort("the trace does not show the width of the recurrent layer's input")
    flags = f"{_network_flags(call)} -n {state.shape[1]} -k {call.integer('sequenceLen')} -W {step.shape[-1]}"
    return Description("rnn", flags, {"state": state}, guessed="a trace does not show the lengths of the sequences")


def _read_by_sequence(call: TracedCall) -> Description:
    found = _SEQUENCES.search(call.text("xDesc"))
    if not found or len(integers_in(found[1])) != 3:
        raise call.unreadable("xDesc")
    (batch, steps, width), lengths = integers_in(found[1]), ",".join(map(str, integers_in(found[3])))
    layout = BATCH_MAJOR if found[2] == "0" else TIME_MAJOR
    flags = f"{_network_flags(call)} -n {batch} -k {steps} -W {width} -K {lengths} -I {layout}"
    return Description("rnn_seq", flags, {"state": call.tensor("hDesc")})


FUNCTIONS = [
    Function("miopenGetRNNParams(Size|Descriptor)", _note_width),
    Function("miopenRNN(ForwardTraining|ForwardInference|BackwardData|BackwardWeights)", _read_by_step),
    Function("miopenRNN(Forward|BackwardSeqData|BackwardWeightsSeqTensor)", _read_by_sequence),
]
