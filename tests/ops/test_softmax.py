import numpy as np
import pytest
import torch
from support import FLOATS, assert_close, run, seeded, to_device, wide

import miopen_py as mi


def expected(x, axis, log):
    return (torch.log_softmax if log else torch.softmax)(wide(x), axis)


def check_both_directions(x, axis, log, **who):
    y = run(mi.softmax, x, axis, log=log, **who)
    assert (y.dtype, y.descriptor.layout) == (x.dtype, mi.asarray(x).descriptor.layout)
    assert_close(y, expected(x, axis, log))
    dy, y = seeded(x.shape, x.dtype, seed=1), y.numpy()
    gradient = torch._log_softmax_backward_data if log else torch._softmax_backward_data
    dx = run(mi.softmax_backward, dy, y, axis, log=log, **who)
    assert_close(dx, gradient(wide(dy), wide(y), axis, torch.float64))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("layout", "axis"), [("NCHW", 1), ("NCHW", -1), ("NHWC", 1), ("NHWC", 2), ("WCNH", 0)])
def test_matches_pytorch(backend, dtype, layout, axis, log):
    x = seeded((3, 8, 5, 7), dtype, layout)
    if backend == "miopen" and dtype in ("bfloat16", "float64"):
        check_both_directions(x, axis, log, backend="auto", ran_on="hip")
    else:
        check_both_directions(x, axis, log, backend=backend)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    ("shape", "axis", "kernel"),
    [
        *[((3, length), 1, "softmax_rows") for length in (2, 8, 31, 128, 257, 1024, 2049, 16384)],
        *[((3, length), 1, "softmax_chunks") for length in (65544, 70001)],
        ((300, 40), 1, "softmax_rows"),
        *[(shape, 1, "softmax_columns") for shape in ((2, 3, 1000), (2, 700, 16), (3, 5000, 3), (70, 33, 2))],
    ],
)
def test_each_strategy(shape, axis, kernel, dtype):
    for log in (False, True):
        check_both_directions(seeded(shape, dtype), axis, log, backend="hip", kernel=kernel)


@pytest.mark.gpu
@pytest.mark.once
def test_a_row_as_long_as_a_vocabulary_is_read_once_going_forward():
    x = seeded((3, 50257), "bfloat16")
    for log in (False, True):
        assert_close(run(mi.softmax, x, log=log, backend="hip", kernel="softmax_rows"), expected(x, -1, log))


@pytest.mark.gpu
def test_a_row_of_more_chunks_than_a_block_has_threads():
    x = seeded((1, 600_001), "float64")
    assert_close(run(mi.softmax, x, backend="hip", kernel="softmax_chunks"), expected(x, -1, False))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(("length", "axis"), [(4, 1), (300, 1), (20000, 1), (300, 0)])
def test_masks_and_undefined_rows_are_as_in_pytorch(backend, length, axis, log):
    x = seeded((6, length))
    x[0], x[1, : length - 1], x[2, 1::2], x[3, 1], x[4, 1] = -np.inf, -np.inf, -np.inf, np.nan, np.inf
    x = x if axis else x.T.copy()
    assert_close(run(mi.softmax, x, axis, log=log, backend=backend), expected(x, axis, log))


def test_large_logits_stay_finite(backend):
    x = np.array([[1000, 1000 + np.log(3)], [-1e30, -1e30]], np.float32)
    assert_close(run(mi.softmax, x, backend=backend), np.array([[0.25, 0.75], [0.5, 0.5]]), tolerance=1e-4)


@pytest.mark.parametrize("shape", [(), (1,), (5, 1), (0, 4), (4, 0), (2, 1, 3, 1, 2, 2)])
def test_any_rank(backend, shape):
    x = seeded(shape)
    for axis in range(max(x.ndim, 1)):
        assert_close(run(mi.softmax, x, axis, backend=backend), expected(x, axis, False))


def test_in_place(backend):
    x = seeded((5, 37))
    on_device = to_device(x)
    assert run(mi.softmax, on_device, out=on_device, backend=backend) is on_device
    assert_close(on_device, expected(x, -1, False))


@pytest.mark.vgpu
@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [
        ((4, 8), "bfloat16", "miopenStatusNotImplemented"),
        ((4, 8), "float64", "no float64"),
        ((4, 4096), "float16", "sums float16"),
        ((2**20, 8), "float32", "24-bit"),
    ],
)
def test_the_reason_for_a_fallback(shape, dtype, words, capfd):
    x = mi.TensorDescriptor(shape, dtype)
    plan = mi.plan(mi.softmax, x)
    assert plan.backend == "hip"
    assert words in plan.reason
    with pytest.raises(mi.UnsupportedError, match=words):
        mi.plan(mi.softmax, x, backend="miopen")
    assert "MIOpen Error" not in capfd.readouterr().err


@pytest.mark.vgpu
def test_a_new_shape_compiles_nothing():
    import control

    run(mi.softmax, seeded((3, 64), "bfloat16"), backend="hip")
    with control.counting() as change:
        run(mi.softmax, seeded((7, 2048), "bfloat16"), log=True, backend="hip")
    assert (change.compilations, change.launches) == (0, 1)
