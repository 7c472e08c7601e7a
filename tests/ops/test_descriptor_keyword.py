"""`descriptor=` in place of the parameters of convolution, pooling and softmax."""

import importlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, imported, run, seeded, to_device, wide

import miopen_py as mi

pytestmark = pytest.mark.once

X, WEIGHT = seeded((2, 4, 10, 11)), seeded((4, 2, 3, 3))
GEOMETRY = {"stride": 2, "padding": (1, 0), "dilation": (1, 2), "groups": 2}
CONVOLUTION = mi.ConvolutionDescriptor(**GEOMETRY)
TRANSPOSED = mi.ConvolutionDescriptor(**GEOMETRY, transposed=True, output_padding=(1, 0))
MAX, MEAN, INCLUSIVE = (
    mi.PoolingDescriptor(m, 3, stride=2, padding=1) for m in ("max", "average", "average_inclusive")
)
CASES = {  # the op, its arrays, the descriptor, and PyTorch's function
    "conv": (mi.conv2d, (X, WEIGHT), CONVOLUTION, lambda x, w: F.conv2d(x, w, **GEOMETRY)),
    "transposed": (
        mi.conv_transpose,
        (X, WEIGHT),
        TRANSPOSED,
        lambda x, w: F.conv_transpose2d(x, w, **GEOMETRY, output_padding=(1, 0)),
    ),
    "max": (mi.max_pool, (X,), MAX, lambda x: F.max_pool2d(x, 3, 2, 1)),
    "mean": (mi.avg_pool, (X,), MEAN, lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    "inclusive": (mi.avg_pool, (X,), INCLUSIVE, lambda x: F.avg_pool2d(x, 3, 2, 1)),
    "softmax": (mi.softmax, (X,), mi.SoftmaxDescriptor(), lambda x: x.softmax(1)),
    "log": (mi.softmax, (X,), mi.SoftmaxDescriptor("log"), lambda x: x.log_softmax(1)),
}


def expected(name):
    """y, a dy, and the gradient of each array."""
    _, arrays, _, function = CASES[name]
    leaves = [wide(array).requires_grad_() for array in arrays]
    y = function(*leaves)
    dy = seeded(y.shape, seed=1)
    return y, dy, torch.autograd.grad(y, leaves, wide(dy))


@pytest.mark.parametrize("name", ["conv", "mean", "softmax"])
def test_each_backend_runs_it(backend, name):
    op, arrays, descriptor, _ = CASES[name]
    assert_close(run(op, *arrays, descriptor=descriptor, backend=backend), expected(name)[0])


def test_warm_calls_tell_descriptors_apart():
    x = to_device(X)
    for name in ["mean", "inclusive"] * 3:
        assert_close(mi.avg_pool(x, descriptor=CASES[name][2], backend="reference"), expected(name)[0])
    with pytest.raises(mi.ShapeError, match="Pass window, or descriptor"):
        mi.avg_pool(x, backend="reference")


@pytest.mark.parametrize("name", CASES)
def test_plans_and_reports(name):
    op, arrays, descriptor, _ = CASES[name]
    plan = mi.plan(op, *arrays, descriptor=descriptor, backend="reference")
    assert_close(plan(*arrays), expected(name)[0])
    assert plan.driver_command in str(mi.explain(op, *arrays, descriptor=descriptor))


@pytest.mark.parametrize(
    ("name", "op", "others", "index"),
    [
        ("conv", mi.conv_backward_data, (WEIGHT, X.shape), 0),
        ("conv", mi.conv_backward_weights, (X, WEIGHT.shape), 1),
        ("max", mi.max_pool_backward, (X,), 0),
        ("mean", mi.avg_pool_backward, (X.shape,), 0),
        ("log", mi.softmax_backward, (torch.from_numpy(X).log_softmax(1).numpy(),), 0),
    ],
)
def test_backward_ops(name, op, others, index):
    _, dy, gradients = expected(name)
    assert_close(op(dy, *others, descriptor=CASES[name][2], backend="reference"), gradients[index])


@pytest.mark.parametrize("name", CASES)
def test_autograd(name):
    (op, arrays, descriptor, _), (_, dy, gradients) = CASES[name], expected(name)
    leaves = [torch.from_numpy(array).requires_grad_() for array in arrays]
    op(*leaves, descriptor=descriptor, backend="reference").backward(torch.from_numpy(dy))
    for leaf, gradient in zip(leaves, gradients, strict=True):
        assert_close(leaf.grad, gradient)


@pytest.mark.parametrize("name", ["conv", "max", "log"])
def test_jax(name):
    jax, mj = imported("jax"), importlib.import_module("miopen_py.jax")
    (op, arrays, descriptor, _), (_, dy, gradients) = CASES[name], expected(name)

    def loss(*arrays):
        return (getattr(mj, op.__name__)(*arrays, descriptor=descriptor, backend="reference") * dy).sum()

    assert_close(np.asarray(jax.jit(jax.grad(loss))(*arrays)), gradients[0])


def test_it_goes_with_the_parameters_that_it_lacks():
    y = mi.conv2d(X, WEIGHT, activation="relu", descriptor=CONVOLUTION, backend="reference")
    assert_close(y, expected("conv")[0].relu())
    y = mi.max_pool(X, ceil_mode=True, descriptor=MAX, backend="reference")
    assert_close(y, F.max_pool2d(wide(X), 3, 2, 1, ceil_mode=True))


@pytest.mark.amd
def test_a_deterministic_descriptor_sets_the_option():
    descriptor = mi.ConvolutionDescriptor(**GEOMETRY, deterministic=True)
    with mi.options(deterministic=True):
        reason = mi.plan(mi.conv2d, X, WEIGHT, **GEOMETRY).reason
    assert mi.plan(mi.conv2d, X, WEIGHT, descriptor=descriptor).reason == reason
    assert mi.plan(mi.conv2d, X, WEIGHT, **GEOMETRY).reason != reason


@pytest.mark.parametrize(
    ("op", "keywords", "error", "words"),
    [
        (mi.conv2d, {"descriptor": CONVOLUTION, "stride": 2}, mi.ShapeError, "stride is given both"),
        (mi.max_pool, {"descriptor": MAX, "window": 3}, mi.ShapeError, "window is given both"),
        (mi.avg_pool, {"descriptor": MEAN, "count_include_pad": False}, mi.ShapeError, "count_include_pad is given"),
        (mi.softmax, {"descriptor": mi.SoftmaxDescriptor(), "axis": 1}, mi.ShapeError, "axis is given both"),
        (mi.conv2d, {"descriptor": MAX}, mi.DTypeError, "must be a ConvolutionDescriptor"),
        (mi.softmax, {"descriptor": [1]}, mi.DTypeError, "must be a SoftmaxDescriptor"),
        (mi.conv2d, {"descriptor": TRANSPOSED}, mi.ShapeError, "transposed=True"),
        (mi.conv_transpose, {"descriptor": CONVOLUTION}, mi.ShapeError, "transposed=False"),
        (mi.max_pool, {"descriptor": MEAN}, mi.ShapeError, "mode is average"),
        (mi.avg_pool, {"descriptor": MAX}, mi.ShapeError, "mode is max"),
        (mi.max_pool, {"descriptor": mi.PoolingDescriptor("max", (2, 2, 2))}, mi.ShapeError, "not fit 2 spatial axes"),
        (mi.softmax, {"descriptor": mi.SoftmaxDescriptor(mode="instance")}, mi.ShapeError, "mode is instance"),
        (mi.softmax, {"descriptor": mi.SoftmaxDescriptor(beta=1)}, mi.ShapeError, "beta=1"),
    ],
)
def test_a_bad_call_names_its_cause(op, keywords, error, words):
    arrays = (X, WEIGHT) if "conv" in op.__name__ else (X,)
    for call in (op, lambda *a, **k: mi.plan(op, *a, **k), lambda *a, **k: mi.explain(op, *a, **k)):
        with pytest.raises(error, match=words) as caught:
            call(*arrays, **keywords)
        assert caught.value.op == op.__name__ and caught.value.hint
