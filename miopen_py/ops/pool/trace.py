"""Pooling in MIOpen's trace."""

from ...family.driver import CommandError
from ...family.trace import Description, Function, TracedCall, direction_flag, images

GEOMETRY_FLAGS = {2: "-y -x -p -q -v -u", 3: "-Z -y -x -o -p -q -s -v -u"}  # the window, the padding and the stride


def _read(call: TracedCall) -> Description:
    tensors, descriptor, numbers = images(call), call.text("poolDesc"), call.integers("poolDesc", at_least=6)
    x = tensors["x"]
    if descriptor.startswith("Unknown") or "Inclusive" in descriptor:  # the logger has no name for the third mode
        mode, numbers = "avg_in", numbers[len(numbers) % 3 :]
    else:
        mode = "avg" if "Average" in descriptor else "max"
    if x.ndim not in (4, 5) or len(numbers) != 3 * (x.ndim - 2):
        raise CommandError(f"the pooling has {len(numbers) // 3} spatial axes, but x is {x.shape}")
    pairs = zip(GEOMETRY_FLAGS[x.ndim - 2].split(), numbers, strict=True)
    geometry = " ".join(f"{flag} {number}" for flag, number in pairs)
    described = ",".join("x".join(map(str, part)) for part in (x.shape, x.strides))
    # The descriptor does not print its type of indices, so they are taken to be wide enough.
    indices = " -M 1 -I miopenIndexUint64" if mode == "max" else ""
    return Description("pool", f"--input {described} {geometry} -m {mode}{indices} {direction_flag(call)}", tensors)


FUNCTIONS = [Function("miopenPooling(Forward|Backward)", _read, mark="poolDesc")]
