import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from offline import objection, tensor
from support import BACKENDS, VGPU, assert_close, run, seeded, wide

import miopen_py as mi
from miopen_py.family import call_of
from miopen_py.ops.pool import hip

OURS = [backend for backend in BACKENDS if backend != "miopen"]
PARAMETERS = ("stride", "padding", "dilation", "ceil_mode", "count_include_pad", "divisor_override")


def check(kind, x, window, forward_kernel=None, backward_kernel=None, **keywords):
    """Both directions of "max" or "avg" pooling."""
    parameters = {name: value for name, value in keywords.items() if name in PARAMETERS}
    leaf, layout = wide(x).requires_grad_(), mi.asarray(x).descriptor.layout
    expected = getattr(F, f"{kind}_pool{x.ndim - 2}d")(leaf, window, **parameters)
    y = run(getattr(mi, f"{kind}_pool"), x, window, kernel=forward_kernel, **keywords)
    assert_close(y, expected, tolerance=0 if kind == "max" else None)
    dy = seeded(y.shape, x.dtype, layout, seed=1)
    given = x if kind == "max" else x.shape
    dx = run(getattr(mi, f"{kind}_pool_backward"), dy, given, window, kernel=backward_kernel, **keywords)
    assert_close(dx, torch.autograd.grad(expected, leaf, wide(dy))[0])
    assert y.dtype == dx.dtype == x.dtype
    assert y.descriptor.layout == dx.descriptor.layout == layout


def awkward(shape, dtype="float32", layout="contiguous"):
    """Many ties, windows of nothing but -inf or the lowest value, and several NaNs in a window."""
    x = seeded(shape, dtype, layout)
    x[...] = np.round(x)
    x[0, 0, :5], x[0, 1, ::3, ..., ::2], x[1, 0, :5], x[1, 1, 4] = -np.inf, np.nan, np.finfo(dtype).min, np.inf
    x[1, 0, 0] = -np.inf
    return x


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize(
    ("shape", "dtype", "window", "parameters"),
    [
        ((2, 3, 20), "float32", 3, {"stride": 2}),
        ((2, 3, 10, 11), "float32", (3, 2), {"stride": (2, 3), "padding": 1}),
        ((2, 3, 10, 11), "float16", 2, {}),
        ((1, 2, 7, 8, 9), "float32", 3, {"stride": 2, "padding": 1}),  # more voxels than MIOpen's default index holds
    ],
)
def test_matches_pytorch(backend, kind, shape, dtype, window, parameters):
    check(kind, seeded(shape, dtype), window, **parameters, backend=backend)


def test_padding_can_be_left_out_of_the_mean(backend):
    check("avg", seeded((2, 3, 10, 11)), 3, stride=2, padding=1, count_include_pad=False, backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kind", "dtype", "layout", "parameters"),
    [
        ("max", "bfloat16", "NHWC", {}),
        ("avg", "float16", "NHWC", {}),
        ("avg", "float64", "NCHW", {}),
        ("max", "float32", "NCHW", {"dilation": 2}),
        ("max", "float32", "NCHW", {"ceil_mode": True}),
        ("avg", "float32", "NCHW", {"divisor_override": -5}),
    ],
)
def test_our_kernel_takes_what_miopen_cannot(kind, dtype, layout, parameters):
    x = seeded((2, 16, 10, 11), dtype, layout)
    check(kind, x, 3, stride=2, padding=1, **parameters, backend="auto", ran_on="hip")


@st.composite
def geometries(draw):
    def each(least, most):
        return draw(st.tuples(*[st.integers(least, most)] * 3))

    window, kind = each(1, 5), draw(st.sampled_from(["max", "avg"]))
    padding = tuple(draw(st.integers(0, side // 2)) for side in window)
    parameters = {"stride": each(1, 4), "padding": padding, "ceil_mode": draw(st.booleans())}
    parameters |= {"dilation": each(1, 2)} if kind == "max" else {"count_include_pad": draw(st.booleans())}
    shape = (2, 3, *(side + extra for side, extra in zip(window, each(1, 6), strict=True)))
    return kind, seeded(shape, layout=draw(st.sampled_from(["NCDHW", "NDHWC"]))), window, parameters


@settings(max_examples=60)
@given(geometries())
def test_any_geometry(geometry):
    kind, x, window, parameters = geometry
    try:
        getattr(F, f"{kind}_pool3d")(wide(x), window, **parameters)
    except RuntimeError:
        with pytest.raises(mi.ShapeError, match="does not fit"):
            getattr(mi, f"{kind}_pool")(x, window, **parameters)
        assume(False)
    for backend in OURS:
        check(kind, x, window, **parameters, backend=backend)


@pytest.mark.parametrize("shape", [(2, 3, 10, 11), (2, 2, 7, 8, 9)])
def test_ties_nan_and_infinities_are_as_in_pytorch(backend, shape):
    check("max", awkward(shape), 3, stride=2, padding=1, backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "layout", "window", "parameters"),
    [
        ((2, 3, 17, 17), "NCHW", 17, {}),
        ((2, 3, 6, 8), "NCHW", (6, 8), {}),  # in packs along the window
        ((2, 2, 200, 200), "NCHW", 200, {}),  # several blocks for each window
        ((2, 12, 50, 50), "NHWC", 50, {}),
        ((2, 3, 20, 21), "NCHW", (6, 9), {"stride": 4, "padding": 3, "ceil_mode": True}),
    ],
)
def test_large_windows_are_reductions(shape, layout, window, parameters):
    check("max", awkward(shape, layout=layout), window, "pool_reduce", **parameters, backend="hip")
    check("avg", seeded(shape, layout=layout), window, "pool_reduce", **parameters, backend="hip")


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 101, 7, 7), (5, 11, 9, 13)])  # the last block is partly full
def test_short_global_windows(shape):
    check("max", awkward(shape), shape[2:], "pool_rows", backend="hip")
    check("avg", seeded(shape), shape[2:], "pool_rows", backend="hip")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "window", "padding", "kernel"),
    [
        ((3, 5, 20, 20), 5, 2, "pool_bands"),  # several planes in a block
        ((2, 2, 70, 90), 5, 2, "pool_bands"),  # several bands in a plane
        ((2, 2, 61, 75), (4, 6), (2, 3), "pool_bands"),  # more windows than elements
        ((2, 2, 64, 80), (6, 3), 0, "pool_bands"),
        ((2, 2, 20, 400), 5, 2, "pool_gather"),  # too wide for a band
    ],
)
def test_overlapping_maxima_on_contiguous_planes(shape, window, padding, kernel):
    check("max", awkward(shape), window, backward_kernel=kernel, stride=1, padding=padding, backend="hip")


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 3, 255, 255), (1, 4, 410, 400), (1, 2, 128, 64)])
def test_long_float16_sums_do_not_saturate(shape):
    x = np.random.default_rng(0).random(shape).astype(np.float16)
    y = run(mi.avg_pool, x, shape[2:], stride=1, backend="auto", ran_on="hip", kernel="pool_reduce")
    assert_close(y, wide(x).mean((2, 3), keepdim=True), tolerance=2**-11)


@pytest.mark.amd
@pytest.mark.once
def test_miopen_sums_its_largest_float16_window_in_float32():
    check("avg", seeded((1, 2, 32, 32), "float16") + 100, 32, backend="auto", ran_on="miopen")


@pytest.mark.gpu
@pytest.mark.once
def test_64_bit_indices(monkeypatch, cold):
    monkeypatch.setattr(hip, "LARGEST_INT_INDEX", 0)
    check("max", awkward((2, 3, 40, 41)), 17, stride=8, padding=3, dilation=2, backend="hip")
    check("avg", seeded((2, 3, 10, 11)), 3, stride=2, padding=1, backend="hip")


@pytest.mark.hardware
def test_more_than_two_billion_elements():
    x = torch.zeros((2**15 + 1, 1, 256, 256), dtype=torch.bfloat16, device="cuda")
    x[-1].normal_()
    y = mi.max_pool(x, 2, backend="hip")
    leaf = x[-1:].clone().requires_grad_()
    expected = F.max_pool2d(leaf, 2)
    assert torch.equal(y[-1:], expected)
    dx = mi.max_pool_backward(y, x, 2, backend="hip")
    assert torch.equal(dx[-1:], torch.autograd.grad(expected, leaf, expected)[0])


@pytest.mark.parametrize("backend", OURS)
def test_a_dilated_window_can_miss_every_element(backend):
    x, parameters = np.ones((1, 1, 1), np.float32), {"padding": 1, "dilation": 2, "backend": backend}
    assert run(mi.max_pool, x, 2, **parameters).numpy().item() == -np.inf
    assert run(mi.max_pool_backward, x, x, 2, **parameters).numpy().item() == 0


def test_an_empty_batch(backend):
    x = seeded((0, 3, 8, 8))
    y = run(mi.max_pool, x, 2, backend=backend)
    assert y.shape == (0, 3, 4, 4)
    assert run(mi.avg_pool_backward, y, x.shape, 2, backend=backend).shape == x.shape


@pytest.mark.parametrize(
    ("op", "arguments", "keywords", "words"),
    [
        (mi.max_pool, (tensor(2, 8), 2), {}, "3 to 5 axes"),
        (mi.max_pool, (tensor(2, 3, 0), 2), {"padding": 1}, "nothing to pool"),
        (mi.max_pool, (tensor(2, 3, 4, 4), 5), {}, "does not fit an axis"),
        (mi.max_pool, (tensor(2, 3, 4, 4), (2, 2, 2)), {}, "does not fit 2 spatial axes"),
        (mi.max_pool, (tensor(2, 3, 4, 4), 2), {"stride": 0}, "stride must be at least 1"),
        (mi.avg_pool, (tensor(2, 3, 4, 4), 3), {"padding": 2}, "more than half"),
        (mi.avg_pool, (tensor(2, 3, 4, 4), 3), {"divisor_override": 0}, "must not be 0"),
        (mi.avg_pool_backward, (tensor(2, 3, 4, 4), (2, 3, 4, 4), 2), {}, r"must have \(2, 3, 2, 2\)"),
        (mi.max_pool_backward, (tensor(2, 3, 4), tensor(2, 3, 4), 2), {}, r"must have \(2, 3, 2\)"),
    ],
)
def test_an_invalid_problem_names_its_cause(op, arguments, keywords, words):
    with pytest.raises(mi.ShapeError, match=words):
        mi.plan(op, *arguments, **keywords)


def test_ceil_mode_that_changes_nothing_is_not_kept_from_miopen():
    assert objection(mi.max_pool, tensor(2, 3, 8, 8, dtype="float32"), 2, ceil_mode=True, version=(3, 0, 0)) is None


@pytest.mark.miopen
@pytest.mark.parametrize("window", [3, (2, 3, 4)])
def test_a_descriptor_survives_miopen(window):
    descriptor = mi.PoolingDescriptor("average", window, stride=2, padding=1, index_type="uint16", index_mode="mask")
    assert mi.PoolingDescriptor.from_native(descriptor.native) == descriptor
    assert mi.PoolingDescriptor("max", window).stride == descriptor.window


def test_a_descriptor_refuses_the_stride_that_would_kill_the_process():
    with pytest.raises(mi.ShapeError, match="stride must be at least 1"):
        mi.PoolingDescriptor("max", 2, stride=0)


@pytest.mark.vgpu
@pytest.mark.once
@pytest.mark.parametrize(
    ("op", "arguments", "keywords"),
    [
        (mi.max_pool, (tensor(2, 3, 10, 11, dtype="float16"), (3, 2)), {"stride": (2, 3), "padding": 1}),
        (mi.avg_pool_backward, (tensor(1, 2, 3, 4, 4, dtype="float32"), (1, 2, 7, 8, 9), 2), {}),
    ],
)
def test_the_driver_takes_our_command(op, arguments, keywords):
    command = call_of(op, *arguments, **keywords).driver_command
    assert "Verifies" in subprocess.run([VGPU, *command.split()], capture_output=True, text=True, check=True).stdout
