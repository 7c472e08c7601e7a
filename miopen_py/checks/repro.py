"""A call as Python source."""

import math
from collections.abc import Sequence
from typing import Any

from ..descriptors.activation import ActivationDescriptor, fields_of
from ..family import Call
from ..settings import Options
from . import data

IMPORTS = """\
import ml_dtypes
import numpy as np
import miopen_py as mi
"""
SEEDED = """\
random = np.random.default_rng(0)

def seeded(shape, dtype, strides, low, high):
    array = np.ndarray(shape, dtype, strides=[s * np.dtype(dtype).itemsize for s in strides])
    array[...] = random.uniform(low, high, shape)
    return array
"""
NO_VERDICTS = """
import os, tempfile
os.environ["MIOPEN_PY_VERDICT_FILE"] = os.path.join(tempfile.mkdtemp(), "verdicts.jsonl")  # to check it afresh
"""
SAVED = """\
def saved(name, dtype, strides):
    values = np.load({path!r})[name].view(dtype)
    array = np.ndarray(values.shape, dtype, strides=[s * values.itemsize for s in strides])
    array[...] = values
    return array
"""


class _Source(str):
    """Source text, which `repr` leaves without quotes."""

    def __repr__(self) -> str:
        return self


def source(call: Call) -> str:
    """The call, with each array under its parameter's name."""
    op, words = call.op, []
    arrays = {name for name, tensors in call.by_operand(call.tensors).items() if tensors is not None}
    values: dict[str, Any] = (
        dict(zip((p.name for p in op.parameters), call.parameters, strict=True)) | call.named_scalars
    )
    for name, parameter in op.signature.parameters.items():
        is_positional = parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY
        prefix = "" if is_positional else f"{name}="
        if parameter.kind is parameter.VAR_KEYWORD:
            words += [f"{key}={_literal(value)}" for key, value in values[name]]
        elif name in arrays:
            words.append(prefix + name)
        elif name in values and values[name] != parameter.default:
            words.append(prefix + _literal(values[name]))
    return f"mi.{op.name}({', '.join(words)})"


def program(calls: Sequence[Call], options: Options) -> str:
    """A program that makes these calls on seeded data, and checks the results."""
    return "\n".join([IMPORTS, SEEDED, *(_verified(call, _seeded(call), options) for call in calls)])


def program_with_check(call: Call, options: Options, checked: Options) -> str:
    """The same for one call. It then repeats the cross-check, which finds more kinds of fault, under `checked`."""
    again = _under(checked._replace(cross_check=True, tune=False), call)
    return f"{program([call], options)}{NO_VERDICTS}{again}"


def program_with_file(call: Call, options: Options, path: str) -> str:
    """A program that makes this call on the inputs that are saved in a file, and checks the results."""
    named = zip(call.names, call.problem.inputs, strict=True)
    arrays = [_Source(f"saved({name!r}, {t.dtype!r}, {t.strides})") if t else None for name, t in named]
    return "\n".join([IMPORTS, SAVED.format(path=path), _verified(call, arrays, options)])


def _verified(call: Call, arrays: Sequence[_Source | None], options: Options) -> str:
    lines = [f"{name} = {array!r}" for name, array in call.by_operand(arrays).items() if array is not None]
    return "\n".join([*lines, _under(options._replace(verify=True), call)])


def _under(options: Options, call: Call) -> str:
    settings = [
        f"{name}={sorted(value) if name == 'exclude' else value!r}"
        for name, value in options._replace(handle=None, observer=None)._asdict().items()
        if value != Options._field_defaults[name] and value != "auto"
    ]
    return f"with mi.options({', '.join(settings)}):\n    result = {source(call)}\n"


def _seeded(call: Call) -> list[_Source | None]:
    arrays: list[_Source | None] = []
    for index, t in enumerate(call.problem.inputs):
        low, high = data.value_range(call, index, data.ORDINARY)
        arrays.append(_Source(f"seeded({t.shape}, {t.dtype!r}, {t.strides}, {low:.3g}, {high:.3g})") if t else None)
    return arrays


def _literal(value: object) -> str:
    if isinstance(value, ActivationDescriptor):
        parameters = [f"{name}={_literal(getattr(value, name))}" for name in fields_of(value.kind)]
        return f"mi.ActivationDescriptor({', '.join([repr(value.kind), *parameters])})"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)
