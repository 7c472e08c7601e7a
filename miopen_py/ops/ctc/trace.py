"""The CTC loss in MIOpen's trace."""

from ...family.trace import Description, Function, TracedCall


def _note_descriptor(call: TracedCall) -> None:
    call.notes["ctc"] = f"-b {call.integer('blank_label_id')} -m {call.integer('apply_softmax_layer')}"


def _read(call: TracedCall) -> Description:
    log_probs = call.tensor("probsDesc")
    if log_probs.ndim != 3:
        raise call.unreadable("probsDesc")
    steps, batch, classes = log_probs.shape
    flags = f"-n {batch} -k {steps} -l {call.integer('labelLengths')} -c {classes - 1} {call.notes.get('ctc', '')}"
    guessed = "a trace shows the lengths of the first sequence alone"
    return Description("ctc", flags, {"log_probs": log_probs}, guessed=guessed)


FUNCTIONS = [Function("miopenSetCTCLossDescriptor", _note_descriptor), Function("miopenCTCLoss", _read, "probsDesc")]
