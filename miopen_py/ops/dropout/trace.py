"""Dropout in MIOpen's trace. A call does not show its descriptor, so the thread's latest one is taken."""

import re

from ...family.trace import Description, Function, TracedCall, direction_flag, images


def _note(call: TracedCall) -> None:
    call.notes.pop("dropout", None)
    if (p := call.reals("dropout")) and re.fullmatch("[0-9]{1,20}", call.text("seed")):
        high, low = divmod(int(call.text("seed")), 2**32)
        call.notes["dropout"] = f"-p {p[0]} -l {low} -m {high} -e {call.integer('use_mask')}"


def _read(call: TracedCall) -> Description:
    tensors, noted = images(call), call.notes.get("dropout", "")
    flags = f"-d {','.join(map(str, tensors['x'].shape))} {direction_flag(call)} {noted}"
    return Description("dropout", flags, tensors, guessed="" if noted else "the trace lacks p, so 0.5 is assumed")


FUNCTIONS = [
    Function("miopen(Set|Restore)DropoutDescriptor", _note, mark="state_evo"),
    Function("miopenDropout(Forward|Backward)", _read, mark="noise_shape"),
]
