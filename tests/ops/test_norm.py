import numpy as np
import offline
import oracles
import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.family.rule import miopen_version

ALL_BUT_MIOPEN = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])


@pytest.fixture(params=[(), ("group_norm_whole",)], ids=["one launch", "three launches"])
def both_kernels(request):
    """Small data gets one launch, unless that is excluded."""
    with mi.options(exclude=request.param):
        yield


def check_rows(kind, x, axes, parameter_dtype=None, backward=None, **who):
    """`backward` says who runs the gradient, if not the same."""
    shape, dy = x.shape[-axes:], seeded(x.shape, x.dtype, seed=1)
    parameters = [
        seeded(shape, parameter_dtype or x.dtype, seed=seed) for seed in range(2, 4 if kind == "layer" else 3)
    ]
    function = getattr(F, f"{kind}_norm")
    y, *gradients = oracles.with_gradients(lambda x, *rest: function(x, shape, *rest, 1e-5), [x, *parameters], dy)
    result = run(getattr(mi, f"{kind}_norm"), x, shape, *parameters, eps=1e-5, **who)
    results = run(getattr(mi, f"{kind}_norm_backward"), dy, x, shape, parameters[0], eps=1e-5, **backward or who)
    check_results(x, parameters[0], [result, *results], [y, *gradients])


def check_groups(x, groups, parameter_dtype=None, activation=None, backward=None, **who):
    dy = seeded(x.shape, x.dtype, seed=1)
    parameters = [seeded(x.shape[1:2], parameter_dtype or x.dtype, seed=seed) for seed in (2, 3)]

    def function(x, weight, bias):
        y = F.group_norm(x, groups, weight, bias)
        return getattr(F, activation)(y) if activation else y

    result = run(mi.group_norm, x, groups, *parameters, activation=activation, **who)
    results = run(mi.group_norm_backward, dy, x, groups, *parameters, activation=activation, **backward or who)
    check_results(x, parameters[0], [result, *results], oracles.with_gradients(function, [x, *parameters], dy))


def check_results(x, weight, results, expected):
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        like = mi.asarray(x if index < 2 else weight).descriptor
        assert (result.dtype, result.descriptor.layout) == (like.dtype, like.layout)
        assert_close(result, wanted)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["layer", "rms"])
def test_layer_and_rms_norm_match_pytorch(backend, kind, dtype):
    who = backward = {"backend": backend}
    if backend == "miopen" and dtype == "float64":
        who = backward = {"backend": "auto", "ran_on": "hip"}
    elif backend == "miopen" and kind == "layer" and (miopen_version() < (3, 5, 1) or dtype != "float32"):
        backward = {"backend": "auto", "ran_on": "hip"}
    for layout, axes in [("NCHW", 1), ("NHWC", 3), ("NHWC", 1), ("WCNH", 2)]:
        check_rows(kind, seeded((3, 4, 2, 8), dtype, layout), axes, backward=backward, **who)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_group_norm_matches_pytorch(backend, layout, dtype):
    ours = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" else {"backend": backend}
    who = ours if dtype == "float64" else {"backend": backend}
    check_groups(seeded((4, 16, 4, 6), dtype, layout), 8, activation="silu", backward=ours, **who)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_instance_norm_matches_pytorch(backend, layout):
    x, dy = (seeded((4, 8, 2, 3, 4), layout=layout, seed=seed) for seed in (0, 1))
    weight, bias = seeded((8,)), seeded((8,), seed=1)
    expected = oracles.with_gradients(lambda x, *rest: F.instance_norm(x, None, None, *rest), [x, weight, bias], dy)
    gradients = run(mi.instance_norm_backward, dy, x, weight, backend="hip" if backend == "miopen" else backend)
    check_results(x, weight, [run(mi.instance_norm, x, weight, bias, backend=backend), *gradients], expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype", "forward", "backward"),
    [
        ((700, 384), "bfloat16", "norm_rows", "norm_rows"),  # several rows for each thread's sums, and idle teams
        ((5, 1152), "float16", "norm_rows", "norm_rows"),
        ((37, 3), "float32", "norm_rows", "norm_rows"),
        ((3, 4096), "float32", "norm_rows", "norm_rows"),
        ((3, 4090), "float32", "norm_rows", "norm_pieces"),
        ((3, 4099), "float32", "norm_pieces", "norm_pieces"),
        ((1, 270_001), "float32", "norm_pieces", "norm_pieces"),  # more pieces than a block has threads
    ],
)
def test_each_length_of_row_with_float32_parameters(shape, dtype, forward, backward):
    for kind in ("layer", "rms"):
        who = {"backend": "hip", "kernel": backward}
        check_rows(kind, seeded(shape, dtype), 1, "float32", who, backend="hip", kernel=forward)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "layout", "groups", "kernel"),
    [
        ((1, 6, 64, 64), "NCHW", 2, "group_norm_whole"),  # several waves on a channel, and a channel to spare
        ((1, 2, 75, 75), "NCHW", 1, "group_norm_whole"),  # no packs, and a last batch that is not full
        ((3, 6, 7, 7), "NCHW", 1, "group_norm_whole"),
        ((300, 6), None, 2, "group_norm_whole"),  # many groups in a block, and teams to spare
        ((2, 1100), None, 1, "group_norm_whole"),  # more channels than threads
        ((1, 4, 200, 200), "NCHW", 2, "group_norm_planes"),  # several blocks for each plane
        ((1, 40, 30, 30), "NHWC", 4, "group_norm_columns"),  # the same; and packs that span two groups
        ((3, 6, 7, 7), "NCHW", 1, "group_norm_planes"),
        ((3, 9, 5, 5), "NHWC", 3, "group_norm_columns"),
        ((300, 6), None, 2, "group_norm_planes"),
        ((2, 4, 2, 3, 2, 2), "channels_last", 2, "group_norm_columns"),
    ],
)
def test_each_way_to_share_groups_with_float32_parameters(shape, layout, groups, kernel):
    x = seeded(shape, "bfloat16", layout or "contiguous")
    with mi.options(exclude={"group_norm_whole"} - {kernel}):
        check_groups(x, groups, "float32", backend="hip", kernel=kernel)


@pytest.mark.gpu
def test_only_a_group_that_one_block_ends_soon_gets_one_launch_and_no_workspace():
    small, large = (
        mi.plan(mi.group_norm, mi.TensorDescriptor((2, 320, side, side), "bfloat16"), 32, backend="hip")
        for side in (64, 256)
    )
    assert (small.kernel, small.workspace_bytes, large.kernel) == ("group_norm_whole", 0, "group_norm_planes")


@pytest.mark.gpu
def test_one_image_fills_the_gpu():
    from miopen_py.family import lines

    device = mi.asarray([1.0]).device
    for shape in [(128, 1024 * 1024, 1), (1, 1024 * 1024, 128)]:
        assert lines.share(shape, mi.DType.bfloat16, device, 16, 64).blocks >= 4 * device.multiprocessors


@pytest.mark.gpu
@pytest.mark.parametrize("first", [1000, 0], ids=["typical", "outlying"])
@pytest.mark.usefixtures("both_kernels")
def test_a_mean_of_1000_costs_no_accuracy(first):
    """Sums start from the first value, which must not have to be a typical one."""
    who = {"backend": "auto", "ran_on": "hip"}
    for shape in [(3, 4096), (3, 4099)]:
        x = seeded(shape) + 1000
        x[:, 0] = first
        check_rows("layer", x, 1, **who)
    for layout in ("NCHW", "NHWC"):
        x = seeded((4, 16, 24, 24), layout=layout) + 1000
        x[:, :, 0, 0] = first
        check_groups(x, 8, **who)


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
@pytest.mark.usefixtures("both_kernels")
def test_an_infinity_or_a_nan_spoils_only_its_own_row_or_group(backend, odd):
    x, weight = seeded((4, 8, 16)), seeded((16,))
    x[0, 0, 0] = x[2, 3, 5] = odd
    assert_close(run(mi.layer_norm, x, 16, backend=backend), F.layer_norm(wide(x), (16,)))
    assert_close(run(mi.rms_norm, x, 16, weight, backend=backend), F.rms_norm(wide(x), (16,), wide(weight)))
    assert_close(run(mi.group_norm, x, 8, backend=backend), F.group_norm(wide(x), 8))


@ALL_BUT_MIOPEN
@pytest.mark.usefixtures("both_kernels")
def test_huge_equal_float64_values_normalize_to_zero(backend):
    """Their sum is rounded, so one pass gives a mean that differs from them."""
    x, ones = np.repeat(1e15 * seeded((7, 1), "float64"), 48, 1), np.ones(7)
    assert not run(mi.layer_norm, x, 48, backend=backend).numpy().any()
    assert not run(mi.group_norm, x, 1, backend=backend).numpy().any()
    assert not run(mi.batch_norm_training, x.T, ones, 0 * ones, backend=backend)[0].numpy().any()


@ALL_BUT_MIOPEN
@pytest.mark.usefixtures("both_kernels")
def test_float16_near_overflow_and_one_value_in_a_row(backend):
    x = np.asarray(15_000 * seeded((2, 8, 16)).clip(-4, 4), "float16")
    check_rows("layer", x, 1, backend=backend)
    check_groups(x, 4, backend=backend)
    lone = seeded((3, 1))
    assert not run(mi.layer_norm, lone, 1, backend=backend).numpy().any()
    assert not run(mi.layer_norm_backward, lone, lone, 1, backend=backend)[0].numpy().any()


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("dtype", FLOATS)
def test_rms_norms_default_eps_is_pytorchs(backend, dtype):
    x = np.full((2, 8), 1e-8 if dtype == "float64" else 3e-4, dtype)
    expected = F.rms_norm(wide(x).to(getattr(torch, dtype)), (8,))
    assert 0.5 < expected[0, 0] < 0.9
    assert_close(run(mi.rms_norm, x, 8, backend=backend), expected)


@ALL_BUT_MIOPEN
def test_with_no_weight_16_bit_data_has_float32_gradients_of_the_parameters(backend):
    x, dy = seeded((64, 8), "float16"), np.full((64, 8), 2000, "float16")
    _, dweight, dbias = run(mi.layer_norm_backward, dy, x, 8, backend=backend)
    assert (dweight.dtype, dbias.numpy().tolist()) == ("float32", [128_000] * 8)
    assert_close(dweight, 2000 * F.layer_norm(wide(x), (8,)).sum(0))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(5, 16), (2, 4099)])
@pytest.mark.usefixtures("both_kernels")
def test_out_may_be_an_input(shape):
    x, dy = seeded(shape), seeded(shape, seed=1)
    for op, between in [(mi.layer_norm, shape[1]), (mi.group_norm, 1)]:
        backward, given = getattr(mi, f"{op.__name__}_backward"), to_device(x)
        y, dx = oracles.with_gradients(lambda x: F.layer_norm(x, shape[1:]), [x], dy)
        assert_close(op(given, between, out=given, backend="hip"), y)
        for index in (0, 1):
            inputs, sums = [to_device(dy), to_device(x)], [to_device(0 * x[0]) for _ in range(2)]
            assert_close(backward(*inputs, between, out=(inputs[index], *sums), backend="hip")[0], dx)


@pytest.mark.amd
def test_auto_gives_miopen_rms_norm_alone():
    x, weight = seeded((4, 8, 16)), seeded((16,))
    check_rows("rms", x, 1, backend="auto", ran_on="miopen")
    assert "E[x^2] - E[x]^2" in mi.plan(mi.layer_norm, x, 16, weight, weight).reason
    assert "fewer than 32 groups" in mi.plan(mi.group_norm, x, 2).reason


@pytest.mark.vgpu
@pytest.mark.parametrize(("rows", "length", "ran_on"), [(4, 320, "hip"), (4, 512, "miopen"), (1000, 320, "miopen")])
def test_all_of_the_weights_gradient_is_written(rows, length, ran_on, cold):
    """With many rows, MIOpen takes another kernel, which is right."""
    with mi.options(cross_check=False):
        check_rows("rms", seeded((rows, length)), 1, None, {"backend": "auto", "ran_on": ran_on}, backend="miopen")


def test_miopen_gets_no_more_rows_than_it_can_launch():
    def objection(rows):
        return offline.objection(mi.rms_norm, offline.tensor(rows, 64), 64, offline.tensor(64))

    assert objection(2**24 - 1) is None and "2**32 threads" in objection(2**24)


@pytest.mark.amd
def test_miopen_has_nothing_to_warn_of(capfd):
    check_rows("layer", seeded((5, 8)), 1, backend="miopen", backward={"backend": "hip"})
    assert "Warning" not in capfd.readouterr().err


X, VECTOR = seeded((2, 6, 4)), seeded((6,))


@pytest.mark.parametrize(
    ("op", "arguments", "error", "words"),
    [
        (mi.group_norm, (X, 4), mi.ShapeError, "groups=4 does not divide the 6 channels of x"),
        (mi.group_norm, (X, 0), mi.ShapeError, "groups must be at least 1"),
        (mi.group_norm, (VECTOR, 1), mi.ShapeError, "x must have at least 2 axes"),
        (mi.group_norm, (X, 2, VECTOR[:3]), mi.ShapeError, r"weight has shape \(3,\), but must have \(6,\)"),
        (mi.instance_norm, (X[:, :, :1],), mi.ShapeError, "more than 1 value in each channel"),
        (mi.instance_norm, (X, VECTOR, VECTOR.astype("float64")), mi.DTypeError, "bias is float64"),
        (mi.layer_norm, (X, 6), mi.ShapeError, r"normalized_shape is \(6,\), but x has shape \(2, 6, 4\)"),
        (mi.layer_norm, (X, ()), mi.ShapeError, r"normalized_shape is \(\)"),
        (mi.rms_norm, (X, (6, 4), VECTOR), mi.ShapeError, r"weight has shape \(6,\), but must have \(6, 4\)"),
        (mi.rms_norm_backward, (X[:1], X, 4), mi.ShapeError, r"x has shape \(2, 6, 4\), but must have \(1, 6, 4\)"),
    ],
)
def test_bad_input_is_named(op, arguments, error, words):
    with pytest.raises(error, match=words):
        op(*arguments)
