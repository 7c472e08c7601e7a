"""Reductions in MIOpen's trace."""

from ...family.driver import CommandError, NoOpError
from ...family.trace import Description, Function, TracedCall


def _read(call: TracedCall) -> Description:
    x, y = call.tensor("aDesc"), call.tensor("cDesc")
    operator, _, propagates_nan, has_indices = call.integers("reduceTensorDesc", at_least=4)[:4]
    if x.ndim != y.ndim:
        raise CommandError(f"a reduction keeps its rank, but A is {x.shape} and C is {y.shape}")
    axes = [axis for axis, length in enumerate(y.shape) if length != x.shape[axis]]
    if not axes and 1 not in y.shape:
        raise NoOpError("this reduction has no axis to reduce")
    lengths, reduced = (",".join(map(str, numbers)) for numbers in (x.shape, axes or [y.shape.index(1)]))
    flags = f"-D {lengths} -R {reduced} -O {operator} -I {has_indices} -N {propagates_nan}"
    return Description("reduce", flags, {"x": x, "y": y})


FUNCTIONS = [Function("miopenReduceTensor", _read, mark="reduceTensorDesc")]
