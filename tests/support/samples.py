"""One small, valid call of every op, for tests of what all ops share. It imports no framework."""

import os

import numpy as np

import miopen_py as mi

HELPERS = os.pathsep.join(os.path.join(os.path.dirname(__file__), name) for name in ("", "../vgpu"))  # as a PYTHONPATH
X, Y, C = (2, 4, 6, 6), (2, 4, 3, 3), (4,)


def _values(shape, seed):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(np.float32)


# The shapes of the arrays, by name, and the other arguments.
CALLS = {
    "conv": ({"x": X, "weight": (4, 4, 3, 3), "bias": C, "residual": X}, {"padding": 1, "activation": "relu"}),
    "conv1d": ({"x": X[:3], "weight": (4, 4, 1)}, {}),
    "conv2d": ({"x": X, "weight": (4, 4, 1, 1)}, {}),
    "conv3d": ({"x": (*X, 2), "weight": (4, 4, 1, 1, 1)}, {}),
    "conv_transpose": ({"x": X, "weight": (4, 4, 1, 1)}, {}),
    "conv_backward_data": ({"dy": X, "weight": (4, 4, 1, 1)}, {"x_shape": X}),
    "conv_backward_weights": ({"dy": X, "x": X}, {"weight_shape": (4, 4, 1, 1)}),
    "conv_backward_bias": ({"dy": X}, {}),
    "softmax": ({"x": (3, 37)}, {}),
    "softmax_backward": ({"dy": (3, 37), "y": (3, 37)}, {}),
    "batch_norm": ({"x": X, "scale": C, "bias": C, "mean": C, "var": C}, {}),
    "batch_norm_training": ({"x": X, "scale": C, "bias": C, "running_mean": C, "running_var": C}, {}),
    "batch_norm_backward": ({"dy": X, "x": X, "scale": C, "saved_mean": C, "saved_inv_std": C}, {}),
    "max_pool": ({"x": X}, {"window": 2}),
    "avg_pool": ({"x": X}, {"window": 2}),
    "max_pool_backward": ({"dy": Y, "x": X}, {"window": 2}),
    "avg_pool_backward": ({"dy": Y}, {"x_shape": X, "window": 2}),
    "activation": ({"x": X}, {"kind": "tanh"}),
    "activation_backward": ({"dy": X, "x": X}, {"kind": "tanh"}),
}


def sample(name, place=lambda array: array):
    """The op, its arrays by name, each passed through `place`, and its other arguments."""
    shapes, parameters = CALLS[name]
    arrays = {key: place(_values(shape, seed)) for seed, (key, shape) in enumerate(shapes.items())}
    return getattr(mi, name), arrays, dict(parameters)


def several(results):
    return results if isinstance(results, tuple) else (results,)


def expected(name):
    """The sample's results from the reference, which each family's tests hold against PyTorch."""
    op, arrays, parameters = sample(name)
    return several(op(**arrays, **parameters, backend="reference"))
