import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from offline import objection, tensor
from support import TOLERANCES, VGPU, assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.family import call_of

KINDS = {
    "identity": ({}, lambda x: x * 1),
    "sigmoid": ({}, torch.sigmoid),
    "tanh": ({"alpha": 0.5, "beta": 2}, lambda x: 2 * torch.tanh(x / 2)),
    "relu": ({}, F.relu),
    "softplus": ({}, F.softplus),
    "abs": ({}, torch.abs),
    "power": ({"shift": 1, "scale": 0.5, "exponent": 3}, lambda x: (1 + x / 2) ** 3),
    "clipped_relu": ({}, F.relu6),
    "leaky_relu": ({"negative_slope": 0.2}, lambda x: F.leaky_relu(x, 0.2)),
    "elu": ({"alpha": 1.5}, lambda x: F.elu(x, 1.5)),
    "clamp": ({"min": -2, "max": 6}, lambda x: x.clamp(-2, 6)),
    "gelu": ({}, F.gelu),
    "gelu_tanh": ({}, lambda x: F.gelu(x, approximate="tanh")),
    "silu": ({}, F.silu),
    "hardsigmoid": ({}, F.hardsigmoid),
    "hardswish": ({}, F.hardswish),
    "mish": ({}, F.mish),
    "quick_gelu": ({}, lambda x: x * torch.sigmoid(1.702 * x)),
}
NOT_IN_MIOPEN = list(KINDS)[list(KINDS).index("clamp") :]
SPECIAL = [0, -0.0, 6, -2, 3, -3, 12, -12, 30, -30, 1e-4, -1e-4, np.inf, -np.inf, np.nan]


def assert_each_close(result, expected):
    """Element by element, so that a large value excuses nothing."""
    tolerance = TOLERANCES[mi.as_dtype(result.dtype)]
    np.testing.assert_allclose(wide(result), wide(expected), rtol=tolerance, atol=tolerance)


def check(kind, dtype, backend):
    parameters, function = KINDS[kind]
    x, dy = seeded((1101,), dtype), seeded((1101,), dtype, seed=1)
    x[: 16 * len(SPECIAL) : 16] = SPECIAL  # each in a pack of its own
    x[-1], dy[-1] = -1, np.inf if kind in ("relu", "clipped_relu", "clamp") else 1
    leaf = wide(x).requires_grad_()
    expected = function(leaf)
    ours = kind in NOT_IN_MIOPEN or (kind, dtype) == ("power", "float16")
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" and ours else {"backend": backend}
    assert_each_close(run(mi.activation, x, kind, **parameters, **who), expected)
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" and kind == "power" else who
    dx = run(mi.activation_backward, dy, x, kind, **parameters, **who).numpy()
    settled = ~np.isnan(x) | (kind not in ("clipped_relu", "elu", "hardswish"))  # there PyTorch's own kernels disagree
    assert_each_close(dx[settled], torch.autograd.grad(expected, leaf, wide(dy))[0][settled])


@pytest.mark.once
@pytest.mark.parametrize("kind", KINDS)
def test_matches_pytorch(backend, kind):
    check(kind, "float32", backend)


@pytest.mark.once
@pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])
@pytest.mark.parametrize("kind", ["hardsigmoid", "hardswish", "mish", "quick_gelu"])
def test_large_values_do_not_overflow_and_small_results_keep_their_digits(backend, kind):
    sizes = np.float32([1e-30, 1e-5, 2.999, 3.001, 15, 40, 200, 1e10, 3e38])
    x = np.concatenate([sizes, -sizes])
    leaf = wide(x).requires_grad_()
    expected = KINDS[kind][1](leaf)
    dx = run(mi.activation_backward, np.ones_like(x), x, kind, backend=backend)
    np.testing.assert_allclose(wide(run(mi.activation, x, kind, backend=backend)), wide(expected), 1e-5, 1e-37)
    np.testing.assert_allclose(wide(dx), torch.autograd.grad(expected.sum(), leaf)[0], 1e-5, 1e-37)


@pytest.mark.once
@pytest.mark.gpu
def test_a_convolution_ends_in_hardswish():
    x, weight = 3 * seeded((2, 3, 5, 7)), seeded((4, 3, 2, 2))
    y = run(mi.conv2d, x, weight, activation="hardswish", backend="hip")
    assert_close(y, F.hardswish(F.conv2d(wide(x), wide(weight))))


@pytest.mark.parametrize("kind", ["softplus", "elu"])
def test_float16(backend, kind):
    check(kind, "float16", backend)


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "dtype"), [("relu", "bfloat16"), ("tanh", "float64")])
def test_other_dtypes_run_on_our_kernel(kind, dtype):
    check(kind, dtype, "hip")
    assert mi.plan(mi.activation, tensor(8, dtype=dtype), kind).backend == "hip"


def test_tanh_with_no_parameters_is_tanh(backend):
    x = seeded((1101,))
    assert_close(run(mi.activation, x, "tanh", backend=backend), torch.tanh(wide(x)))


def test_elu_keeps_small_values(backend):
    x = -abs(seeded((1101,))) * 1e-6
    assert_close(run(mi.activation, x, "elu", backend=backend), F.elu(wide(x)))


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4, 1, 2, 3), (9000,)])
def test_any_shape(backend, shape):
    x = seeded(shape)
    assert_close(run(mi.activation, x, "relu", backend=backend), F.relu(wide(x)))


def test_operands_in_different_layouts(backend):
    dy, x = seeded((2, 3, 4, 5), layout="NHWC", seed=1), seeded((2, 3, 4, 5))
    dx = run(mi.activation_backward, dy, x, mi.ActivationDescriptor("relu"), backend=backend)
    assert dx.descriptor.layout == "NHWC"
    assert_close(dx, dy * (x > 0))


def test_in_place(backend):
    x = to_device(np.array([-np.inf, -1, 2], np.float32))
    assert run(mi.activation, x, "relu", out=x, backend=backend) is x
    assert x.numpy().tolist() == [0, 0, 2]


@pytest.mark.hardware
def test_more_than_two_billion_elements():
    x = torch.full((2**31 + 11,), -2, dtype=torch.bfloat16, device="cuda")
    assert mi.activation(x, "abs", out=x, backend="hip").min() == 2


@pytest.mark.parametrize(
    ("dtype", "kind", "parameters", "words"),
    [
        ("int32", "relu", {}, "x is int32"),
        ("float32", "banana", {}, "must be one of identity"),
        ("float32", "relu", {"alpha": 2}, "relu has no parameter alpha"),
        ("float32", "elu", {"alpha": "1"}, "alpha must be a number"),
    ],
)
def test_an_invalid_problem_names_its_cause(dtype, kind, parameters, words):
    with pytest.raises(mi.Error, match=words):
        mi.activation(seeded((4,), dtype), kind, **parameters)


@pytest.mark.parametrize(
    ("x", "kind", "parameters", "words"),
    [
        (tensor(2**31, dtype="float32"), "relu", {}, "32 bits"),
        (tensor(4, dtype="float16"), "leaky_relu", {"negative_slope": 1e-8}, "rounds"),
        (tensor(4, dtype="float32"), "tanh", {"beta": 1e-7}, "divides by beta"),
    ],
)
def test_extremes_are_kept_from_miopen(x, kind, parameters, words):
    assert words in objection(mi.activation_backward, x, x, kind, **parameters)


@pytest.mark.vgpu
@pytest.mark.once
def test_the_driver_takes_our_command():
    command = call_of(mi.activation, tensor(2, 3, 5, dtype="float16"), "leaky_relu").driver_command
    assert "Verifies" in subprocess.run([VGPU, *command.split()], capture_output=True, text=True, check=True).stdout


def test_elu_has_no_cancellation_just_below_zero(backend):
    x = -np.geomspace(1e-4, 1, 400, dtype="float32")
    y = run(mi.activation, x, "elu", backend=backend)
    np.testing.assert_allclose(wide(y), F.elu(wide(x)), rtol=1e-6)
