"""Each family's examples with data, for tests of what all ops share. It imports no framework."""

import os

import numpy as np

import miopen_py as mi
from miopen_py.family import samples

HELPERS = os.pathsep.join(os.path.join(os.path.dirname(__file__), name) for name in ("", "../vgpu"))  # as a PYTHONPATH
CALLS = {call.op.name: call for call in samples.of_every_family("examples", samples.Style(mi.DType.float32))}


def sample(name, place=lambda array: array):
    """The op, its arrays by name, each passed through `place`, and those other arguments that are not defaults."""
    call = CALLS[name]
    shapes = {key: tensor.shape for key, tensor in zip(call.names, call.tensors, strict=True) if tensor}
    arrays = {
        key: place(np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(np.float32))
        for seed, (key, shape) in enumerate(shapes.items())
    }
    defaults = {key: parameter.default for key, parameter in call.op.signature.parameters.items()}
    return (
        call.op.function,
        arrays,
        {k: value for k, value in call.named_parameters.items() if value != defaults.get(k)},
    )


def several(results):
    return results if isinstance(results, tuple) else (results,)


def expected(name):
    """The sample's results from the reference, which each family's tests hold against PyTorch."""
    op, arrays, parameters = sample(name)
    return several(op(**arrays, **parameters, backend="reference"))
