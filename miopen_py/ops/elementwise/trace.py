"""`miopenOpTensor` in MIOpen's trace."""

from ...family.driver import image_flags
from ...family.trace import Description, Function, TracedCall
from .driver import FIRST_OPERATOR


def _read(call: TracedCall) -> Description:
    a, b = call.tensor("aDesc"), call.tensor("bDesc")
    flags = f"{image_flags(a)} -o {FIRST_OPERATOR + call.integer('tensorOp')}"
    flags += "".join(f" --{name}_shape {','.join(map(str, t.shape))}" for name, t in (("a", a), ("b", b)))
    return Description("tensorop", flags, {"x": a, "b": b} | call.tensors(y="cDesc"))


FUNCTIONS = [Function("miopenOpTensor", _read, mark="tensorOp")]
