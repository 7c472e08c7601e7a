import numpy as np
import oracles
import pytest
import torch.nn.functional as F
from support import assert_close, run, seeded, wide

import miopen_py as mi
from miopen_py.engine import lengths

pytestmark = pytest.mark.once


def check(x_shape, features, dtype="float32", **who):
    x, weight = seeded(x_shape, dtype), seeded((features, x_shape[-1]), dtype, seed=1)
    bias, dy = seeded((features,), dtype, seed=2), seeded((*x_shape[:-1], features), dtype, seed=3)
    y, *gradients = oracles.with_gradients(F.linear, [x, weight, bias], dy)
    assert_close(run(mi.linear, x, weight, bias, **who), y)
    assert_close(run(mi.linear, x, weight, bias, residual=dy, activation="gelu", **who), F.gelu(y + wide(dy)))
    for result, expected in zip(run(mi.linear_backward, dy, x, weight, **who), gradients, strict=True):
        assert_close(result, expected)


@pytest.mark.parametrize(
    ("x_shape", "features"), [((2, 5, 7), 3), ((7,), 3), ((9, 1), 1), ((2, 1, 3, 1), 5), ((1, 1), 1), ((3, 0, 7), 3)]
)
def test_any_rank_and_size_matches_pytorch(backend, x_shape, features):
    check(x_shape, features, backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize(("x_shape", "features"), [((4, 0), 3), ((4, 3), 0)])
def test_no_features(x_shape, features):
    check(x_shape, features, backend="hip")


@pytest.mark.gpu
def test_bfloat16_runs_on_the_implicit_gemm():
    check((2, 70, 64), 32, "bfloat16", backend="hip", kernel="conv_igemm")


@pytest.mark.gpu
def test_it_is_the_channels_last_convolution_with_no_copy(backend):
    def tensor(*shape, layout=None):
        return mi.TensorDescriptor(shape, "float32", layout=layout)

    plan = mi.plan(mi.linear, tensor(2, 5, 7), tensor(3, 7), backend=backend)
    conv = mi.plan(mi.conv2d, tensor(1, 7, 1, 10, layout="NHWC"), tensor(3, 7, 1, 1), backend=backend)
    assert (plan.kernel, plan.reason, plan.workspace_bytes) == (conv.kernel, conv.reason, conv.workspace_bytes)
    assert plan.driver_command == conv.driver_command and "--in_layout NHWC" in plan.driver_command


def test_out_may_be_the_residual(backend):
    x, weight, residual = seeded((2, 5, 7)), seeded((3, 7)), seeded((2, 5, 3))
    out = mi.asarray(residual.copy())
    mi.linear(mi.asarray(x), mi.asarray(weight), residual=out, out=out, backend=backend)
    assert_close(out, F.linear(wide(x), wide(weight)) + wide(residual))


def test_int8_gives_int32():
    x, weight = seeded((5, 7), "int8"), seeded((3, 7), "int8")
    np.testing.assert_array_equal(mi.linear(x, weight), x.astype("int32") @ weight.T, strict=True)


@pytest.mark.amd
def test_the_reason_has_each_stage_of_the_gradient():
    plan = mi.plan(mi.linear_backward, seeded((10, 3)), seeded((10, 7)), seeded((3, 7)))
    assert plan.kernel.endswith("+miopenConvolutionBackwardBias") and plan.kernel.count("+") == 2
    assert "; conv_backward_weights runs on hip: MIOpen offers its naive solver" in plan.reason
    assert "; conv_backward_bias runs on miopen: " in plan.reason


@pytest.mark.amd
def test_a_stage_whose_check_was_put_off_earns_it(monkeypatch, cold):
    monkeypatch.setattr(lengths, "SHAPES_CHECKED_AT_ONCE", 0)
    monkeypatch.setattr(lengths, "CALLS_TO_EARN_A_CHECK", 3)
    settled = []
    monkeypatch.setattr(lengths, "settle", settled.append)
    x, weight = mi.asarray(seeded((11, 7))), mi.asarray(seeded((3, 7)))
    for calls in range(1, 6):
        mi.linear(x, weight)
        assert len(settled) == (calls > 3)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "keywords", "words"),
    [
        ((4, 3), (3, 5), {}, r"x has 3 features, but weight expects 5(?s:.*)Pass weight\.T"),
        ((), (3, 1), {}, r"x must be \(\.\.\., in_features\)"),
        ((4, 3), (3,), {}, r"not \(4, 3\) and \(3,\)"),
        ((4, 3), (5, 3), {"bias": seeded((3,))}, r"bias has shape \(3,\), but must have \(5,\)"),
        ((4, 3), (5, 3), {"residual": seeded((5,))}, r"residual has shape \(5,\), but must have \(4, 5\)"),
    ],
)
def test_bad_shapes_are_named(x_shape, weight_shape, keywords, words):
    with pytest.raises(mi.ShapeError, match=words):
        mi.linear(seeded(x_shape), seeded(weight_shape), **keywords)
