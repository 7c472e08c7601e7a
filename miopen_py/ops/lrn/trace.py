"""Local response normalization in MIOpen's trace."""

from ...family.driver import image_flags
from ...family.trace import Description, Function, TracedCall, direction_flag, images


def _read(call: TracedCall) -> Description:
    tensors, numbers = images(call), call.reals("lrnDesc")
    if len(numbers) != 4:
        raise call.unreadable("lrnDesc")
    mode = "cross" if "CrossChannel" in call.text("lrnDesc") else "within"
    flags = "-N {} -A {} -B {} -K {}".format(*numbers)
    return Description("lrn", f"{image_flags(tensors['x'])} -m {mode} {flags} {direction_flag(call)}", tensors)


FUNCTIONS = [Function("miopenLRN(Forward|Backward)", _read, mark="lrnDesc")]
