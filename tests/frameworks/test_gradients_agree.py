"""Linear layers, arithmetic, dropout and local response norm have PyTorch's gradients in each framework."""

import importlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, imported, seeded, wide
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import miopen_py as mi

pytestmark = pytest.mark.once

SEED = 2**64 - 3
FACTORS = wide(mi.dropout(np.ones((2, 6, 5)), 0.3, seed=SEED, backend="reference"))
X, WEIGHT = seeded((2, 6, 5)), seeded((4, 5))

# Our function of (the module of ops, *arrays), PyTorch's of the arrays, and the arrays.
CASES = {
    "linear": (
        lambda ops, x, w, b, r: ops.linear(x, w, b, residual=r, activation="gelu"),
        lambda x, w, b, r: F.gelu(F.linear(x, w, b) + r),
        [X, WEIGHT, seeded((4,)), seeded((2, 6, 4))],
    ),
    "linear of a vector": (lambda ops, *arrays: ops.linear(*arrays), F.linear, [X[0, 0], WEIGHT, seeded((4,))]),
    "sub": (lambda ops, a, b: ops.elementwise(a, b, "sub"), torch.sub, [seeded((2, 1, 5)), seeded((6, 1))]),
    "add a scalar": (lambda ops, a, b: ops.elementwise(a, b, "add"), torch.add, [X, seeded(())]),
    "div": (lambda ops, a, b: ops.elementwise(a, b, "div"), torch.div, [seeded((2, 1, 5)), seeded((6, 1))]),
    "dropout": (lambda ops, x: ops.dropout(x, 0.3, seed=SEED), lambda x: x * FACTORS, [X]),
    "local response norm": (
        lambda ops, x: ops.local_response_norm(x, 4, alpha=0.5),
        lambda x: F.local_response_norm(x, 4, alpha=0.5),
        [X],
    ),
}


def in_torch(function, arrays, wanted, traced=False):
    def gradients(*leaves):
        return torch.autograd.grad((function(mi, *leaves) ** 2).sum(), [leaves[index] for index in wanted])

    leaves = [torch.tensor(array, requires_grad=index in wanted) for index, array in enumerate(arrays)]
    return (make_fx(gradients, tracing_mode="symbolic")(*leaves) if traced else gradients)(*leaves)


def in_traced_torch(function, arrays, wanted):
    return in_torch(function, arrays, wanted, traced=True)


def in_jax(function, arrays, wanted):
    jax, ops = imported("jax"), importlib.import_module("miopen_py.jax")
    return jax.jit(jax.grad(lambda *arrays: (function(ops, *arrays) ** 2).sum(), wanted))(*arrays)


def in_paddle(function, arrays, wanted):
    paddle = imported("paddle")
    paddle.disable_signal_handler()
    leaves = [paddle.to_tensor(a, place="cpu", stop_gradient=index not in wanted) for index, a in enumerate(arrays)]
    return [g.numpy() for g in paddle.grad((function(mi, *leaves) ** 2).sum(), [leaves[index] for index in wanted])]


@pytest.mark.parametrize("framework", [in_torch, in_traced_torch, in_jax, in_paddle])
@pytest.mark.parametrize("name", CASES)
def test_gradients(name, framework):
    ours, theirs, arrays = CASES[name]
    leaves = [wide(array).requires_grad_() for array in arrays]
    expected = torch.autograd.grad((theirs(*leaves) ** 2).sum(), leaves)
    frozen_weight = [(0, 2)] if "linear" in name else []
    for wanted in [tuple(range(len(arrays))), *frozen_weight]:
        with mi.options(backend="reference"):
            gradients = framework(ours, arrays, wanted)
        for index, gradient in zip(wanted, gradients, strict=True):
            assert_close(gradient, expected[index])


def test_pytorch_counts_the_products_of_a_linear_layer():
    importlib.import_module("miopen_py.torch")
    with mi.options(backend="reference"), FlopCounterMode(display=False) as counter:
        in_torch(lambda ops, x, weight: ops.linear(x, weight), [X, WEIGHT], (0, 1))
    assert counter.get_total_flops() == 3 * 2 * X.size * len(WEIGHT)


def test_jax_may_trace_the_seed():
    jax, ops = imported("jax"), importlib.import_module("miopen_py.jax")
    with mi.options(backend="reference"):
        gradient = jax.jit(jax.grad(lambda x, seed: ops.dropout(x, 0.3, seed=seed).sum()))
        assert_close(gradient(X, np.int32(SEED - 2**64)), FACTORS)
