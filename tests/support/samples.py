"""Each family's examples with data, for tests of what all ops share. It imports no framework."""

import itertools
import os

import numpy as np

import miopen_py as mi
from miopen_py.family import samples

HELPERS = os.pathsep.join(os.path.join(os.path.dirname(__file__), name) for name in ("", "../vgpu"))  # as a PYTHONPATH
CALLS = {call.op.name: call for call in samples.of_every_family("examples", samples.Style(mi.DType.float32))}


def flat(arrays):
    """The arrays in an op's arguments by name, with lists laid flat."""
    return flatten_lists(list(arrays.values()))


def flatten_lists(item):
    return [array for inner in item for array in flatten_lists(inner)] if isinstance(item, list | tuple) else [item]


def each(function, item):
    """Apply a function to each array of an operand, or of a dictionary of them."""
    if isinstance(item, dict):
        return {key: each(function, value) for key, value in item.items()}
    return [each(function, inner) for inner in item] if isinstance(item, list | tuple) else function(item)


def sample(name, place=lambda array: array):
    """The op, its arrays by name, each passed through `place`, and those other arguments that are not defaults."""
    call, seeds = CALLS[name], itertools.count()

    def values(operand, tensor):
        low, high = call.problem.value_range(operand.name) or (0.5, 1.5)
        return place(np.random.default_rng(next(seeds)).uniform(low, high, tensor.shape).astype(np.float32))

    made = [tensor and values(operand, tensor) for operand, tensor in zip(call.operands, call.tensors, strict=True)]
    arrays = {key: item for key, item in call.by_operand(made).items() if item is not None}
    defaults = {key: parameter.default for key, parameter in call.op.signature.parameters.items()}
    others = call.named_parameters | call.named_integers
    others |= {key: value for key, value in call.named_scalars.items() if key not in call.op.defaults}
    return call.op.function, arrays, {key: value for key, value in others.items() if value != defaults.get(key)}


def several(results):
    return results if isinstance(results, tuple) else (results,)


def expected(name):
    """The sample's results from the reference, which each family's tests hold against PyTorch."""
    op, arrays, parameters = sample(name)
    return several(op(**arrays, **parameters, backend="reference"))
