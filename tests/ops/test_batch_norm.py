import contextlib
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from offline import objection, problem_of, tensor
from support import VGPU, assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.engine import cache
from miopen_py.family import call_of
from miopen_py.family.rule import miopen_version
from miopen_py.ops.batch_norm import hip, rules


@pytest.fixture(params=[(), ("batch_norm_whole",)], ids=["one launch", "three launches"])
def both_kernels(request):
    """Small data gets one launch, unless that is excluded."""
    with mi.options(exclude=request.param):
        yield


def parameters(x, dtype=None):
    """scale, bias, mean and var."""
    dtype = dtype or ("float64" if x.dtype == "float64" else "float32")
    scale, bias, mean, var = (seeded(x.shape[1:2], "float64", seed=seed) for seed in range(4))
    return [vector.astype(dtype) for vector in (scale, bias, mean, abs(var) + 0.5)]


def like(result, x):
    return (result.dtype, result.descriptor.layout) == (x.dtype, mi.asarray(x).descriptor.layout)


def check_inference(x, vectors, **who):
    y = run(mi.batch_norm, x, *vectors, eps=1e-3, **who)
    scale, bias, mean, var = map(wide, vectors)
    assert_close(y, F.batch_norm(wide(x), mean, var, scale, bias, eps=1e-3))
    return y


def check_training(x, vectors, tolerance=None, **who):
    running = [to_device(vector) for vector in vectors[2:]]
    results = run(mi.batch_norm_training, x, *vectors[:2], *running, momentum=0.3, **who)
    scale, bias, mean, var = map(wide, vectors)
    expected = torch.native_batch_norm(wide(x), scale, bias, mean, var, True, 0.3, 1e-5)
    for result, want in zip([*results, *running], [*expected, mean, var], strict=True):
        assert_close(result, want, tolerance)
    assert results[1].dtype == results[2].dtype == ("float64" if x.dtype == "float64" else "float32")
    return results[0]


def check_backward(x, vectors, **who):
    dy, leaves = np.empty_like(x), [wide(array).requires_grad_() for array in (x, *vectors[:2])]
    dy[...] = seeded(x.shape, x.dtype, seed=1)
    y, *saved = torch.native_batch_norm(*leaves, None, None, True, 0, 1e-5)
    saved = [vector.detach().numpy().astype(parameters(x)[0].dtype) for vector in saved]
    results = run(mi.batch_norm_backward, dy, x, vectors[0], *saved, **who)
    for result, want in zip(results, torch.autograd.grad(y, leaves, wide(dy)), strict=True):
        assert_close(result, want)
    assert results[1].dtype == results[2].dtype == vectors[0].dtype
    return results[0]


CHECKS = [check_inference, check_training, check_backward]


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((9, 8), "float32", "contiguous"),
        ((4, 3, 7), "float32", "contiguous"),
        ((3, 4, 6, 8), "float32", "NCHW"),
        ((3, 4, 6, 8), "float32", "NHWC"),
        ((3, 8, 2, 4, 5), "float16", "NCDHW"),
        ((3, 8, 2, 4, 5), "bfloat16", "NDHWC"),
    ],
)
def test_matches_pytorch(backend, shape, dtype, layout):
    x = seeded(shape, dtype, layout)
    # MIOpen has channels-last inference only where it is built with Composable Kernel.
    for check in CHECKS[backend == "miopen" and layout.endswith("C") :]:
        assert like(check(x, parameters(x), backend=backend), x)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "kernel"),
    [
        ((5, 3, 100, 100), "float32", "NCHW", "planes"),  # several blocks for each channel
        ((300, 2, 36), "float32", "NCW", "planes"),  # a step passes many planes
        ((3, 2, 1501), "float32", "NCW", "planes"),  # no packs
        ((70, 8, 7, 7), "bfloat16", "NCHW", "columns"),  # packs that straddle channels
        ((2, 320, 23, 23), "bfloat16", "NHWC", "columns"),
        ((2, 3, 50, 50), "float32", "NHWC", "columns"),
        ((5, 1500), "float32", "contiguous", "columns"),
        ((3, 4, 5, 6), "float32", "WCNH", "columns"),
    ],
)
def test_each_tiling(shape, dtype, layout, kernel):
    x = seeded(shape, dtype, layout)
    for check in CHECKS:
        with mi.options(exclude=["batch_norm_whole"]):
            assert like(check(x, parameters(x), backend="hip", kernel=f"batch_norm_{kernel}"), x)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((300, 2, 36), "float32", "NCW"),
        ((70, 8, 7, 7), "bfloat16", "NCHW"),  # no packs
        ((2, 40, 23, 23), "bfloat16", "NHWC"),  # the last tile is not full
        ((2, 3, 20, 20), "float32", "NHWC"),
        ((5, 1500), "float32", "contiguous"),
        ((3, 4, 5, 6), "float32", "WCNH"),
    ],
)
def test_each_tiling_of_one_launch(shape, dtype, layout):
    x = seeded(shape, dtype, layout)
    for check in CHECKS[1:]:
        assert like(check(x, parameters(x), backend="hip", kernel="batch_norm_whole"), x)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.usefixtures("both_kernels")
def test_parameters_that_are_not_float32_run_on_our_kernel(dtype):
    x = seeded((3, 8, 2, 4, 5), dtype)
    for check in CHECKS:
        check(x, parameters(x, dtype), backend="auto", ran_on="hip")
    check_training(x, parameters(x, dtype)[:2] + parameters(x)[2:], backend="auto", ran_on="hip")


def test_a_sliced_input(backend):
    x = seeded((3, 8, 6, 17))[:, ::2, :, 1::2]
    for check in CHECKS:
        check(x, parameters(x), backend=backend)


@pytest.mark.parametrize("layouts", [("NCHW", "NHWC"), ("NHWC", "NCHW")])
def test_dx_is_channels_last_if_either_operand_is(layouts):
    dy, x = (tensor(3, 4, 6, 8, dtype="float32", layout=layout) for layout in layouts)
    assert problem_of(mi.batch_norm_backward, dy, x, *[tensor(4, dtype="float32")] * 3).outputs[0].layout == "NHWC"


@pytest.mark.usefixtures("both_kernels")
def test_in_place(backend):
    x = seeded((3, 4, 6, 8))
    on_device, vectors = to_device(x), parameters(x)[:2]
    out = (on_device, *map(to_device, vectors))
    run(mi.batch_norm_training, on_device, *vectors, out=out, backend=backend)
    assert_close(on_device, F.batch_norm(wide(x), None, None, *map(wide, vectors), training=True))


@pytest.mark.parametrize("shape", [(3, 4, 6, 8), (64, 512, 1, 1)])
@pytest.mark.usefixtures("both_kernels")
def test_constant_channels_stay_finite(backend, shape):
    x = np.broadcast_to(1000 * seeded((shape[1], 1, 1)), shape).copy()
    scale, bias, mean, var = map(to_device, parameters(x))
    results = run(mi.batch_norm_training, x, scale, bias, mean, var, momentum=1, backend=backend)
    assert all(np.isfinite(result.numpy()).all() for result in results)
    assert (var.numpy() >= 0).all()
    if backend != "miopen":
        assert (results[0].numpy() == bias.numpy()[:, None, None]).all()
        assert not var.numpy().any()


@pytest.mark.gpu
@pytest.mark.usefixtures("both_kernels")
def test_a_constant_channel_with_no_eps_gives_the_bias():
    x = np.full((3, 4, 6, 8), 2.5, np.float32)
    scale, bias, *_ = parameters(x)
    y, _, inv_std = run(mi.batch_norm_training, x, scale, bias, eps=0, backend="auto", ran_on="hip")
    assert (y.numpy() == bias[:, None, None]).all()
    assert not inv_std.numpy().any()


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("first", [1000, 0])
@pytest.mark.usefixtures("both_kernels")
def test_our_kernel_is_accurate_far_from_zero(layout, first):
    x = seeded((8, 4, 40, 40), layout=layout) + 1000
    x[0, :, 0, 0] = first  # the sums start from it
    check_training(x, parameters(x), backend="hip")


@pytest.mark.vgpu
def test_miopen_loses_the_variance_far_from_zero():
    """The weakness that the manual warns of."""
    x = seeded((3, 4, 6, 8))
    check_training(x + 10, parameters(x), tolerance=1e-4, backend="miopen")
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_training(x + 1000, parameters(x), tolerance=1e-3, backend="miopen")


@pytest.mark.usefixtures("both_kernels")
def test_nan_and_infinity_spoil_their_own_channel_only(backend):
    x = seeded((3, 4, 6, 8))
    x[0, 0, 0, 0], x[1, 1, 2, 3], x[0, 2, 0, 0] = np.nan, np.inf, -np.inf
    check_training(x, parameters(x), backend=backend)


@pytest.mark.parametrize("shape", [(0, 4, 6, 8), (3, 4, 0)])
def test_an_empty_batch_leaves_the_running_statistics(backend, shape):
    x = seeded(shape)
    scale, bias, mean, var = map(to_device, parameters(x))
    y, *saved = run(mi.batch_norm_training, x, scale, bias, mean, var, backend=backend)
    assert y.shape == shape
    np.testing.assert_array_equal([mean.numpy(), var.numpy()], parameters(x)[2:])
    _, dscale, dbias = run(mi.batch_norm_backward, x, x, scale, *saved, backend=backend)
    np.testing.assert_array_equal([dscale.numpy(), dbias.numpy()], np.zeros((2, 4)))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"x": tensor(1, 4, 1, 1)}, mi.ShapeError, "more than 1 value per channel"),
        ({"x": tensor(4)}, mi.ShapeError, "2 to 5 axes"),
        ({"x": tensor(2, 4, dtype="int8")}, mi.DTypeError, "x is int8"),
        ({"x": tensor(2, 5)}, mi.ShapeError, r"scale has shape \(4,\)"),
        ({"scale": tensor(4, dtype="float16")}, mi.DTypeError, "float32 or bfloat16"),
        ({"bias": tensor(4, dtype="float32")}, mi.DTypeError, "bias is float32"),
        ({"running_var": tensor(4)}, mi.ShapeError, "both, or neither"),
        ({"eps": -1}, mi.ShapeError, "eps must not be negative"),
        ({"momentum": None}, mi.ShapeError, "momentum must be a number"),
    ],
)
def test_an_invalid_problem_names_its_cause(change, error, words):
    with pytest.raises(error, match=words):
        mi.plan(mi.batch_norm_training, **{"x": tensor(2, 4), "scale": tensor(4), "bias": tensor(4), **change})


@pytest.mark.vgpu
@pytest.mark.parametrize(
    ("check", "shape", "dtype", "layout", "neighbour"),
    [
        (check_training, (2, 2, 65, 65), "float32", "NCHW", (2, 2, 63, 65)),
        (check_training, (769, 2, 1025), "float32", "NCW", (769, 2, 1032)),
        (check_training, (3, 2, 24, 25), "float32", "NHWC", (3, 2, 16, 32)),
        (check_backward, (2, 2, 33, 33), "float32", "NCHW", (2, 2, 34, 34)),
        (check_backward, (32, 2, 23, 23), "float32", "NCHW", (31, 2, 23, 23)),
        (check_backward, (4, 2, 13, 13), "float16", "NCHW", (4, 2, 15, 15)),
    ],
)
@pytest.mark.once
def test_shapes_that_miopen_gets_wrong(check, shape, dtype, layout, neighbour, monkeypatch, cold):
    if miopen_version() >= (3, 5, 0):
        pytest.skip("these shapes are those of MIOpen 3.4's kernels")
    x, other = seeded(shape, dtype, layout), seeded(neighbour, dtype, layout)
    check(x, parameters(x), backend="auto", ran_on="hip")
    with pytest.raises(mi.UnsupportedError, match="the problem is valid, but MIOpen"):
        check(x, parameters(x), backend="miopen")
    check(other, parameters(x), backend="miopen")
    monkeypatch.setattr(rules, "RULES", [])
    cache.forget()
    with pytest.raises((AssertionError, mi.UnsupportedError), match=r"Not equal to tolerance|MIOpen failed"):
        check(x, parameters(x), backend="miopen")


@pytest.mark.parametrize(
    ("x", "version", "words"),
    [
        (tensor(2, 4, 8, 8), (3, 3, 0), "no bfloat16"),
        (tensor(2, 4, 8, 8, dtype="float32", layout="NHWC"), (3, 3, 0), "channels-last"),
        (tensor(2**7, 4, 2**9, 2**9), (3, 4, 0), "rounds its partial sums"),
        (tensor(2**11, 4, 2**9, 2**9), (3, 5, 0), "32 bits"),
    ],
)
def test_rules_for_what_cannot_be_run_here(x, version, words):
    assert words in objection(mi.batch_norm_backward, x, x, *[tensor(4, dtype="float32")] * 3, version=version)


@pytest.mark.vgpu
def test_a_kernel_that_fails_to_build_is_not_retried(lift):
    import control

    if miopen_version() >= (3, 5, 0):
        pytest.skip("this MIOpen builds it")
    for rule in ("channels-last-build", "variance", "compiles-each-shape"):
        lift(f"batch_norm-{rule}")
    x = seeded((3, 2, 24, 25), layout="NHWC")
    with pytest.warns(RuntimeWarning, match="MIOpen failed"):
        check_training(x, parameters(x), backend="auto", ran_on="hip")
    with control.counting() as change:  # a second warning would be an error
        check_training(x, parameters(x), backend="auto", ran_on="hip")
    assert (change.compilations, change.launches) == (0, 1)


@pytest.mark.vgpu
@pytest.mark.parametrize(("who", "last"), [("hip", "batch_norm_apply"), ("miopen", "batch_norm_running")])
def test_a_failure_of_the_last_launch_leaves_the_running_statistics(who, last, cold, monkeypatch):
    import control

    def bind(device, variant, name, *arguments, bind=hip.kernels.bind, **fields):
        def launch(*pointers, launch=bind(device, variant, name, *arguments, **fields)):  # noqa: B008
            with control.failing(launches=1) if armed and name == last else contextlib.nullcontext():
                launch(*pointers)

        return launch

    monkeypatch.setattr(hip.kernels, "bind", bind)
    x, armed = seeded((3, 4, 6, 8)), False
    operands = [to_device(array) for array in (x, *parameters(x))]
    with mi.options(exclude=["batch_norm_whole"]):
        plan, armed = mi.plan(mi.batch_norm_training, *operands, backend=who), True
    with pytest.raises(mi.DeviceError, match=last):
        plan(*operands)
    np.testing.assert_array_equal([operand.numpy() for operand in operands[3:]], parameters(x)[2:])


@pytest.mark.gpu
@pytest.mark.usefixtures("both_kernels")
def test_auto_keeps_its_accuracy_at_a_large_mean_and_a_tiny_variance():
    x, scale = seeded((8, 4, 6, 6)) + np.float32(3000), np.ones(4, "float32")
    y, _, _ = run(mi.batch_norm_training, x, scale, 0 * scale, backend="auto", ran_on="hip")
    assert_close(y, F.batch_norm(wide(x), None, None, training=True), tolerance=1e-4)
    tiny, mean, var = seeded(x.shape) * np.float32(1e-6), mi.asarray(0 * scale), mi.asarray(0 * scale)
    run(mi.batch_norm_training, tiny, scale, scale, mean, var, momentum=1, backend="auto", ran_on="hip")
    assert_close(var, wide(tiny).var((0, 2, 3)))


@pytest.mark.vgpu
def test_new_lengths_compile_nothing():
    import control

    def step(length):
        x = seeded((2, 4, length))
        for check in (check_training, check_backward):
            check(x, parameters(x), backend="auto", ran_on="hip")

    step(100)
    with control.counting() as change:
        for length in range(104, 136, 4):
            step(length)
    assert change.compilations == 0


@pytest.mark.gpu
def test_training_on_every_size_of_plane_takes_three_compilations(cold, monkeypatch):
    variants = set()
    monkeypatch.setattr(hip.kernels, "bind", lambda device, variant, *rest, **fields: variants.add(variant))
    for channels, side in [(32, 112), (144, 56), (240, 28), (672, 14), (112, 14), (1152, 7)]:  # of EfficientNet
        x, vector = (
            mi.TensorDescriptor((32, channels, side, side), "bfloat16"),
            mi.TensorDescriptor((channels,), "float32"),
        )
        mi.plan(mi.batch_norm_training, x, vector, vector, backend="hip")
        mi.plan(mi.batch_norm_backward, x, x, vector, vector, vector, backend="hip")
    assert len(variants) == 3


@pytest.mark.hardware
@pytest.mark.parametrize("shape", [(2**12 + 1, 8, 2**16), (2**25 + 1, 64)])
def test_more_than_two_billion_elements(shape):
    x = torch.zeros(shape, dtype=torch.bfloat16, device="cuda")
    x[-1] = 2.0**20
    ones, share = torch.ones(shape[1], device="cuda"), 1 / shape[0]
    y, mean, _ = mi.batch_norm_training(x, ones, 0 * ones, backend="hip")
    assert_close(mean, ones * 2**20 * share)
    assert_close(y[-1], torch.full(shape[1:], (1 / share - 1) ** 0.5))


@pytest.mark.vgpu
@pytest.mark.once
@pytest.mark.parametrize(
    ("op", "data", "vectors"),
    [
        (mi.batch_norm, [tensor(3, 4, 7, dtype="float32")], 4),
        (mi.batch_norm_training, [tensor(3, 4, 6, 8, dtype="float16", layout="NHWC")], 4),
        (mi.batch_norm_backward, [tensor(3, 4, 2, 4, 5, dtype="float32")] * 2, 3),
    ],
)
def test_the_driver_takes_our_command(op, data, vectors):
    command = call_of(op, *data, *[tensor(4, dtype="float32")] * vectors).driver_command
    assert "Verifies" in subprocess.run([VGPU, *command.split()], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("channels", "side", "layout"), [(1, 4096, "NCHW"), (512, 256, "NHWC")])
def test_on_gfx12_miopen_gets_no_image_that_it_would_leave_unfinished(channels, side, layout):
    def why_not(width, arch):
        x, vector = tensor(1, channels, side, width, layout=layout), tensor(channels, dtype="float32")
        return objection(mi.batch_norm, x, *[vector] * 4, arch=arch, version=(3, 5, 1))

    assert "65,535 work-groups" in why_not(side, "gfx1201")
    assert why_not(side - 1, "gfx1201") is None and why_not(side, "gfx1100") is None


@pytest.mark.gpu
def test_a_variance_is_right_where_the_sum_of_all_squares_would_overflow():
    x, ones = seeded((1, 2, 1 << 19)) * np.float32(4e16), np.ones(2, "float32")
    who = {"backend": "auto", "ran_on": "hip"}

    results = run(mi.batch_norm_training, x, ones, 0 * ones, **who)[0], run(mi.instance_norm, x, **who)

    for y in results:
        assert_close(y, torch.nn.functional.instance_norm(wide(x)))
