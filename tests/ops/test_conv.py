import numpy as np
import oracles
import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_close, python, run, seeded, to_device, wide

import miopen_py as mi

LAYOUTS = ["contiguous", "channels_last"]
CASES = {
    "1d": ((2, 4, 11), (6, 4, 3), {"stride": 2, "padding": 1}),
    "2d": ((2, 3, 9, 8), (5, 3, 3, 2), {"stride": (2, 1), "padding": (1, 0)}),
    "3d": ((2, 3, 5, 6, 4), (4, 3, 2, 3, 3), {"stride": (1, 2, 1), "padding": 1}),
    "1x1": ((2, 8, 5, 5), (4, 8, 1, 1), {}),
    "strided 1x1": ((2, 8, 6, 5), (4, 8, 1, 1), {"stride": 2}),
    "groups with dilation": ((2, 6, 9, 9), (4, 3, 3, 3), {"groups": 2, "dilation": (2, 3), "padding": 2}),
    "depthwise": ((2, 4, 7, 7), (4, 1, 3, 3), {"groups": 4, "padding": 1}),
    "one channel": ((2, 1, 6, 6), (3, 1, 3, 3), {}),
    "one pixel": ((3, 4, 3, 3), (2, 4, 3, 3), {}),
    "padding past the window": ((1, 2, 4, 4), (3, 2, 2, 2), {"padding": 3, "stride": 3}),
}


def check_directions(x_shape, w_shape, parameters, dtype, layout, directions=(0, 1, 2), **who):
    x, w = seeded(x_shape, dtype, layout), seeded(w_shape, dtype, layout, seed=1)
    dy = seeded(oracles.conv_shape(x_shape, w_shape, **parameters), dtype, layout, seed=2)
    calls = [(mi.conv, x, w), (mi.conv_backward_data, dy, w, x_shape), (mi.conv_backward_weights, dy, x, w_shape)]
    expected = oracles.conv_and_gradients(x, w, dy, **parameters)
    for direction in directions:
        result = run(*calls[direction], **parameters, **who)
        assert result.descriptor == mi.TensorDescriptor(
            result.shape, "int32" if dtype == "int8" else dtype, layout=layout
        )
        assert_close(result, expected[direction])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("case", CASES)
def test_geometries(backend, case, layout):
    check_directions(*CASES[case], "float32", layout, backend=backend)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*FLOATS[1:], "int8"])
def test_dtypes(backend, dtype, layout):
    on_miopen = {"float64": (), "int8": (0,)}.get(dtype, (0, 1, 2))
    check_directions(*CASES["2d"], dtype, layout, on_miopen if backend == "miopen" else (0, 1, 2), backend=backend)
    if backend == "miopen":
        check_directions(*CASES["2d"], dtype, layout, {0, 1, 2} - set(on_miopen), backend="auto", ran_on="hip")


@pytest.mark.parametrize("padding", [((0, 2), (3, 1)), "same"])
def test_unequal_padding(backend, padding):
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" else {"backend": backend}
    pairs = ((1, 2), (0, 1)) if padding == "same" else padding
    x, w = seeded((2, 3, 7, 6)), seeded((4, 3, 4, 2))
    assert_close(run(mi.conv2d, x, w, padding=padding, **who), oracles.conv(wide(x), wide(w), padding=pairs))
    check_directions(x.shape, w.shape, {"padding": pairs}, "float32", "contiguous", (1, 2), **who)


def test_same_padding_with_a_stride_rounds_up():
    x, w = seeded((1, 2, 7)), seeded((3, 2, 4))
    y = run(mi.conv1d, x, w, stride=2, padding="same", backend="reference")
    assert_close(y, oracles.conv(wide(x), wide(w), stride=2, padding=((1, 2),)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "parameters"),
    [
        ((1, 4, 5, 5), (4, 8, 2, 2), {"stride": 2}),
        ((2, 6, 4, 5), (6, 2, 3, 3), {"stride": (2, 3), "padding": 1, "output_padding": (1, 2), "groups": 2}),
        ((2, 3, 6), (3, 5, 3), {"stride": 2, "dilation": 2}),
        ((1, 2, 3, 3, 3), (2, 3, 2, 2, 2), {"stride": 2, "padding": 1}),
    ],
)
def test_transposed(backend, x_shape, w_shape, parameters, layout):
    x, w = seeded(x_shape, layout=layout), seeded(w_shape)
    bias = seeded((w_shape[1] * parameters.get("groups", 1),))
    expected = getattr(F, f"conv_transpose{x.ndim - 2}d")(wide(x), wide(w), wide(bias), **parameters)
    assert_close(run(mi.conv_transpose, x, w, bias, backend=backend, **parameters), expected)


def test_output_padding_up_to_the_dilation(backend):
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" else {"backend": backend}
    x, w, parameters = seeded((1, 2, 5)), seeded((2, 3, 3)), {"dilation": 3, "output_padding": 2}
    assert_close(run(mi.conv_transpose, x, w, **parameters, **who), F.conv_transpose1d(wide(x), wide(w), **parameters))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("parts", ["bias", "bias relu", "residual", "bias residual relu"])
def test_epilogue(backend, parts, dtype, layout):
    x, w = seeded((2, 8, 6, 4), dtype, layout), seeded((16, 8, 3, 3), dtype, layout)
    bias = seeded((16,), dtype) * 4 if "bias" in parts else None
    residual = seeded((2, 16, 6, 4), dtype, layout) * 4 if "residual" in parts else None
    bias, residual = (array if array is None else array.astype(dtype) for array in (bias, residual))
    activation = "relu" if "relu" in parts else None
    y = run(mi.conv2d, x, w, bias, padding=1, residual=residual, activation=activation, backend=backend)
    expected = F.conv2d(wide(x), wide(w), wide(bias), padding=1) + (0 if residual is None else wide(residual))
    assert y.descriptor == mi.TensorDescriptor(y.shape, dtype, layout=layout)
    assert_close(y, expected.relu() if activation else expected)


def test_an_activation_with_parameters(backend):
    x, w = seeded((1, 3, 5, 5)), seeded((5, 3, 3, 3))
    y = run(mi.conv2d, x, w, activation=mi.ActivationDescriptor("elu", alpha=0.5), backend=backend)
    assert_close(y, F.elu(F.conv2d(wide(x), wide(w)), 0.5))


def test_an_epilogue_on_one_channels_last_channel_and_column(backend):
    x, w, bias = seeded((2, 1, 3, 1), layout="NHWC"), seeded((4, 1, 3, 1), layout="NHWC"), seeded((4,))
    y = run(mi.conv2d, x, w, bias, padding=1, activation="relu", backend=backend)
    assert y.descriptor.layout == "NHWC"
    assert_close(y, F.conv2d(wide(x), wide(w), wide(bias), padding=1).relu())


def test_the_residual_may_be_the_output(backend):
    x, w, residual = seeded((2, 3, 5, 5)), seeded((4, 3, 3, 3)), seeded((2, 4, 3, 3))
    for _ in range(2):
        out = to_device(residual)
        run(mi.conv2d, x, w, residual=out, out=out, backend=backend)
        assert_close(out, F.conv2d(wide(x), wide(w)) + wide(residual))


@pytest.mark.vgpu
def test_the_plan_tells_which_route_a_fused_convolution_takes():
    def plan(layout):
        x, w = (mi.TensorDescriptor(shape, "float16", layout=layout) for shape in ((1, 64, 8, 8), (64, 64, 3, 3)))
        return mi.plan(mi.conv2d, x, w, mi.TensorDescriptor((64,), "float16"), activation="relu")

    assert (plan("NCHW").backend, plan("NCHW").kernel) == ("miopen", "GemmFwdRest")
    assert "not fused" in plan("NCHW").reason
    assert plan("NHWC").backend == "hip"
    assert "its naive solver" in plan("NHWC").reason


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 5, 4, 6), (40, 3, 30, 31), (2, 300, 2, 3, 2), (7, 4)])
def test_bias_gradient(backend, shape, dtype, layout):
    dy = seeded(shape, dtype, layout)
    on_miopen = dtype in ("float32", "float16") and (layout == "contiguous" or len(shape) == 2)
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" and not on_miopen else {"backend": backend}
    assert_close(run(mi.conv_backward_bias, dy, **who), wide(dy).sum((0, *range(2, dy.ndim))))


def test_an_empty_batch_has_zero_gradients(backend):
    x, w, dy = seeded((0, 3, 5, 5)), seeded((4, 3, 3, 3)), seeded((0, 4, 3, 3))
    assert run(mi.conv2d, x, w, backend=backend).shape == dy.shape
    assert_close(run(mi.conv_backward_weights, dy, x, w.shape, backend=backend), torch.zeros(w.shape))
    assert_close(run(mi.conv_backward_bias, dy, backend=backend), torch.zeros(4))


def test_no_input_channels_leaves_the_bias(backend):
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" else {"backend": backend}
    y = run(mi.conv1d, seeded((2, 0, 5)), seeded((3, 0, 3)), np.float32([1, 2, 3]), **who)
    assert_close(y, np.broadcast_to([[1], [2], [3]], (2, 3, 3)))


@pytest.mark.vgpu
def test_miopen_runs_a_find_2_solution(monkeypatch, cold):
    from miopen_py.ops.conv.find import Finder

    monkeypatch.delattr(Finder, "immediate")
    check_directions(*CASES["2d"], "float32", "contiguous", backend="auto", ran_on="miopen", kernel="Gemm")


@pytest.mark.vgpu
def test_excluding_a_solver_keeps_miopen():
    with mi.options(exclude=["GemmFwdRest", "GemmBwdRest", "GemmWrwUniversal"]):
        check_directions(*CASES["2d"], "float32", "contiguous", backend="miopen", kernel="ConvDirectNaive")


@pytest.mark.vgpu
def test_the_workspace_limit_is_kept():
    x, w = mi.TensorDescriptor((1, 4, 8, 8), "float32"), mi.TensorDescriptor((4, 4, 3, 3), "float32")
    with mi.options(exclude=["ConvDirectNaiveConvFwd"]):
        assert mi.plan(mi.conv2d, x, w, backend="miopen").workspace_bytes == 4 * 9 * 36 * 4  # the im2col matrix
    with mi.options(workspace_limit=0):
        plan = mi.plan(mi.conv2d, x, w)
    assert (plan.backend, plan.workspace_bytes) == ("hip", 0)
    assert "5,184 bytes of workspace" in plan.reason


@pytest.mark.amd
def test_a_16_bit_weight_gradient_is_accurate_over_a_large_batch():
    x, dy = np.ones((600, 2, 3, 3), "bfloat16"), np.ones((600, 2, 1, 1), "bfloat16")
    dw = run(mi.conv_backward_weights, dy, x, (2, 2, 3, 3), backend="miopen")
    assert_close(dw, np.full((2, 2, 3, 3), 600), tolerance=0)  # a sum kept in bfloat16 stops at 256


@pytest.mark.vgpu
@pytest.mark.once
def test_a_fusion_plan_runs_where_one_compiles():
    """This build of MIOpen has one fused kernel that is not assembly, and offers it only on older GPUs."""
    code = """
        import numpy as np, miopen_py as mi
        random = np.random.default_rng(0)
        x, w, b = (random.integers(-4, 5, shape).astype("f") for shape in [(2, 4, 9, 9), (6, 4, 3, 3), 6])
        for weight, groups in (w, 1), (w[:, :2], 2):
            with mi.options(backend="miopen", exclude=["GemmFwdRest", "ConvDirectNaiveConvFwd"][groups - 1 :]):
                plan = mi.plan(mi.conv2d, x, weight, b, groups=groups, activation="relu")
            windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)).reshape(2, groups, -1, 7, 7, 3, 3)
            sums = np.einsum("ngchwrs,gkcrs->ngkhw", windows, weight.reshape(groups, -1, *weight.shape[1:]))
            assert np.array_equal(plan(x, weight, b), np.maximum(sums.reshape(2, 6, 7, 7) + b[:, None, None], 0))
            print(plan.backend, plan.kernel)
        print(mi.plan(mi.conv2d, x, w, b, activation="relu").kernel)  # untimed, it is not taken for the fastest
    """
    env = {"VGPU_ARCH": "gfx90a", "MIOPEN_DEBUG_GCN_ASM_KERNELS": 0, "MIOPEN_DEBUG_AMD_FUSED_WINOGRAD": 0}
    env |= {"VGPU_SYSTEM_DB": 0}  # which ranks the solvers otherwise
    assert python(code=code, env=env).stdout.splitlines() == ["miopen fusion plan", "miopen GemmFwdRest", "GemmFwdRest"]
