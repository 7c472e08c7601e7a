"""Layer, RMS and group norm in MIOpen's trace."""

from ...family.driver import CommandError
from ...family.trace import Description, Function, TracedCall, direction_flag, images


def _common_flags(call: TracedCall) -> str:
    epsilon = "".join(f" -e {number}" for number in call.reals("epsilon")[:1]) if call.has("epsilon") else ""
    return f"-m {call.integer('mode')} {direction_flag(call)}{epsilon}"


def _read_rows(call: TracedCall) -> Description:
    tensors = images(call)
    flags = f"-X {'x'.join(map(str, tensors['x'].shape))} {_common_flags(call)}"
    if "T5" in call.function:
        return Description("t5layernorm", flags, tensors)
    return Description("layernorm", f"{flags} -o {call.integer('normalized_dim')}", tensors)


def _read_groups(call: TracedCall) -> Description:
    tensors = images(call)
    shape = tensors["x"].shape
    if len(shape) not in (3, 4, 5):
        raise CommandError(f"MIOpen's group norm takes 3 to 5 axes, but x is {shape}")
    sizes = "-n {} -c {} -D {} -H {} -W {}".format(*shape[:2], *(0, 0, *shape[2:])[-3:])
    return Description("groupnorm", f"{sizes} -g {call.integer('num_groups')} {_common_flags(call)}", tensors)


FUNCTIONS = [
    Function("miopen(T5)?LayerNorm(Forward|Backward)", _read_rows, mark="normalized_dim"),
    Function("miopenGroupNormForward", _read_groups, mark="num_groups"),
]
