"""The implicit GEMM and the depthwise kernels. Small integers make every result exact."""

import numpy as np
import oracles
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, run, seeded, wide

import miopen_py as mi
from miopen_py.ops.conv import igemm, trial

pytestmark = [pytest.mark.gpu, pytest.mark.matrix]


def integers(shape, dtype, seed, layout="channels_last"):
    return (seeded(shape, "int8", layout, seed) // 4).astype(dtype)


def assert_exact(result, expected):
    assert_close(result, expected.detach().to(getattr(torch, result.dtype)), tolerance=0)


def check(x_shape, w_shape, dtype, kernel, layout="channels_last", **parameters):
    x, w = integers(x_shape, dtype, 0, layout), integers(w_shape, dtype, 1, layout)
    dy = integers(oracles.conv_shape(x_shape, w_shape, **parameters), dtype, 2, layout)
    calls = [(mi.conv, x, w), (mi.conv_backward_data, dy, w, x_shape), (mi.conv_backward_weights, dy, x, w_shape)]
    for call, expected in zip(calls, oracles.conv_and_gradients(x, w, dy, **parameters), strict=True):
        assert_exact(run(*call, backend="hip", kernel=kernel, **parameters), expected)


@pytest.fixture
def only(monkeypatch, cold):
    """Pins the tiling, so that shapes share their compiled kernels."""
    return lambda m, n: monkeypatch.setattr(igemm, "TILINGS", [igemm.Tiling(m, n)])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8"])
def test_each_matrix_instruction_with_edge_tiles(dtype, only):
    only(128, 128)
    check((2, 144, 9, 8), (144, 144, 2, 1), dtype, "conv_igemm_128x128", padding=(1, 0))


@pytest.mark.parametrize(("channels", "filters", "dtype"), [(7, 67, "bfloat16"), (66, 12, "float16"), (5, 3, "int8")])
def test_odd_channel_counts(channels, filters, dtype):
    check((2, channels, 7, 6), (filters, channels, 3, 2), dtype, "conv_igemm", stride=(2, 1), padding=1)


@pytest.mark.once
@pytest.mark.parametrize("tiling", igemm.TILINGS[1:4], ids=str)
def test_each_tiling(tiling, only):
    only(*tiling)
    check((3, 72, 8, 7), (136, 72, 1, 2), "bfloat16", f"conv_igemm_{tiling}")


@pytest.mark.once
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "parameters"),
    [
        ((2, 8, 11, 10), (8, 8, 3, 3), {"stride": 2, "padding": 1}),
        ((1, 8, 13, 12), (16, 8, 2, 5), {"stride": (3, 2), "padding": ((0, 2), (3, 1))}),  # phases with no tap
        ((1, 8, 17, 19), (8, 8, 3, 4), {"stride": (4, 3), "dilation": (2, 2), "padding": 3}),
        ((1, 8, 2, 3), (8, 8, 3, 3), {"stride": 5, "padding": 4}),  # a stride past the input
        ((2, 24, 6, 6), (48, 8, 3, 3), {"groups": 3, "dilation": 2, "padding": 2}),
        ((2, 16, 7, 5), (8, 16, 1, 1), {"stride": 2}),
        ((3, 32, 7, 5), (16, 16, 1, 1), {"groups": 2}),
        ((2, 8, 50), (8, 8, 7), {"dilation": 3, "padding": 9}),
        ((2, 8, 5, 6, 7), (8, 8, 3, 2, 3), {"stride": (2, 1, 2), "padding": (1, 0, 2)}),
        ((9, 8, 20, 20), (8, 8, 3, 3), {}),  # a weight gradient in several splits
    ],
)
def test_geometries(x_shape, w_shape, parameters, only):
    only(128, 32)
    check(x_shape, w_shape, "bfloat16", "conv_igemm_128x32", **parameters)


def test_patch_embedding():
    check((2, 3, 28, 42), (40, 3, 14, 14), "bfloat16", "conv_igemm_patch", stride=14)


@pytest.mark.once
def test_patches_that_leave_a_margin():
    check((2, 3, 9, 14), (8, 3, 3, 4), "bfloat16", "conv_igemm", stride=(2, 4), padding=(1, 0))


@pytest.mark.once
def test_a_transposed_patch_embedding_adds_its_bias():
    x, w, bias = (
        integers((1, 8, 3, 3), "bfloat16", 0),
        integers((8, 3, 2, 2), "bfloat16", 1),
        integers((3,), "bfloat16", 2),
    )
    y = run(mi.conv_transpose, x, w, bias, stride=2, backend="hip", kernel="conv_igemm")
    assert_exact(y, F.conv_transpose2d(wide(x), wide(w), wide(bias), stride=2))


@pytest.mark.parametrize(
    ("x_shape", "window", "dtype", "parameters"),
    [
        ((3, 136, 9, 10), (3, 3), "bfloat16", {"padding": 1}),
        pytest.param((2, 8, 6, 13), (2, 7), "float16", {"padding": ((0, 1), (5, 2))}, marks=pytest.mark.once),
        ((20, 8, 12, 11), (7, 5), "bfloat16", {"padding": ((3, 2), (0, 4)), "dilation": (1, 2)}),
        pytest.param((2, 5, 30), (4,), "float32", {"stride": 3, "padding": 2}, marks=pytest.mark.once),
        pytest.param((2, 12, 5, 6, 7), (3, 2, 3), "int8", {"stride": 2, "padding": 1}, marks=pytest.mark.once),
    ],
)
def test_depthwise(x_shape, window, dtype, parameters):
    check(x_shape, (x_shape[1], 1, *window), dtype, "conv_depthwise", groups=x_shape[1], **parameters)


@pytest.mark.once
def test_contiguous_data_is_transposed_when_the_work_is_large(only):
    only(128, 32)
    check((2, 32, 20, 21), (32, 32, 3, 3), "bfloat16", "conv_igemm", layout="contiguous", padding=1)
    check((2, 8, 5, 5), (8, 8, 3, 3), "bfloat16", "conv_plain", layout="contiguous")


def test_channels_last_needs_no_workspace():
    x, w = (mi.TensorDescriptor(shape, "bfloat16", layout="NHWC") for shape in ((128, 256, 71, 71), (256, 256, 3, 3)))
    forward = mi.plan(mi.conv2d, x, w, stride=2, padding=1, backend="hip")
    data = mi.plan(mi.conv_backward_data, forward.outputs[0], w, x.shape, stride=2, padding=1, backend="hip")
    assert [(plan.kernel[:10], plan.workspace_bytes) for plan in (forward, data)] == [("conv_igemm", 0)] * 2


@pytest.mark.once
def test_a_split_weight_gradient_is_the_same_bits_each_time():
    x, dy = seeded((9, 8, 20, 20), "bfloat16", "NHWC"), seeded((9, 8, 18, 18), "bfloat16", "NHWC")
    with mi.options(deterministic=True):
        assert mi.plan(mi.conv_backward_weights, dy, x, (8, 8, 3, 3), backend="hip").workspace_bytes
        results = {
            run(mi.conv_backward_weights, dy, x, (8, 8, 3, 3), backend="hip").numpy().tobytes() for _ in range(3)
        }
    assert len(results) == 1


@pytest.mark.once
def test_float32_keeps_all_its_bits_unless_tf32_is_allowed():
    x, w = np.full((1, 4, 4, 32), 1 + 2**-16, np.float32).transpose(0, 3, 1, 2), np.ones((32, 32, 1, 1), np.float32)
    expected = np.full(x.shape, 32 + 2**-11)
    assert_close(run(mi.conv2d, x, w, backend="hip", kernel="conv_igemm"), expected, tolerance=0)
    with mi.options(tf32=True):
        assert_close(run(mi.conv2d, x, w, backend="hip", kernel="conv_igemm"), expected, tolerance=2**-10)


@pytest.mark.once
def test_a_variant_that_fails_its_trial_gives_way_to_the_plain_kernel(monkeypatch, cold):
    real = igemm.runner

    def with_operands_spoiled(problem, device, source):
        run = real(problem, device, source)
        return lambda stream, x, w, *rest: run(stream, x, x, *rest)

    monkeypatch.setattr(igemm, "runner", with_operands_spoiled)
    monkeypatch.setattr(trial, "_verdicts", {})
    x, w = integers((1, 8, 4, 4), "bfloat16", 0), integers((8, 8, 1, 1), "bfloat16", 1)
    with pytest.warns(RuntimeWarning, match="failed its self-check"):
        y = run(mi.conv2d, x, w, backend="hip", kernel="conv_plain")
    assert_exact(y, F.conv2d(wide(x), wide(w)))
