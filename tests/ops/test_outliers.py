"""One outlier, wherever it lies, costs the other results of a norm no accuracy. Each kernel has its own way to sum."""

import numpy as np
import pytest
import torch
from support import assert_close, run, seeded, wide

import miopen_py as mi

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize(("dtype", "outlier"), [("float32", 3e4), ("float64", -3e9)]),
]
ROUNDINGS = 16  # the error allowed, as a multiple of the dtype's epsilon


def with_outliers(sets, length, dtype, outlier):
    """Each set has one: at its start, where a thread or a block starts, or at its end."""
    x = seeded((sets, length), dtype)
    x[range(sets), np.resize([0, length - 1, 4, 1, 1024 % length, 4096 % length], sets)] = outlier
    return x


def check(x, y, dx, dy):
    """All have a row for each set. The gradient of the outlier itself cancels, in PyTorch too."""
    exact = wide(x).requires_grad_()
    deviations = exact - exact.mean(1, keepdim=True)
    expected = deviations / (deviations.square().mean(1, keepdim=True) + 1e-5).sqrt()
    others, tolerance = np.abs(x) < 100, ROUNDINGS * np.finfo(x.dtype).eps
    assert_close(y[others], expected.detach()[others], tolerance)
    assert_close(y[~others], expected.detach()[~others], tolerance)
    assert_close(dx[others], torch.autograd.grad(expected, exact, wide(dy))[0][others], tolerance)


@pytest.mark.parametrize(("length", "kernel"), [(2048, "norm_rows"), (65536, "norm_pieces")])
def test_layer_norm(dtype, outlier, length, kernel):
    x, dy = with_outliers(6, length, dtype, outlier), seeded((6, length), dtype, seed=1)
    y = run(mi.layer_norm, x, length, backend="auto", ran_on="hip", kernel=kernel)
    dx, *_ = run(mi.layer_norm_backward, dy, x, length, backend="auto", ran_on="hip", kernel=kernel)
    check(x, y.numpy(), dx.numpy(), dy)


def channels(sets, last):
    """The sets as the channels of one image."""
    return np.asfortranarray(sets)[None] if last else sets[None]


@pytest.mark.parametrize(
    ("length", "last", "kernel"),
    [(length, False, "group_norm_whole") for length in (64, 16384)]
    + [(length, False, "group_norm_planes") for length in (64, 65536)]
    + [(length, True, "group_norm_columns") for length in (64, 65536)],
)
def test_group_norm(dtype, outlier, length, last, kernel):
    x, dy = with_outliers(6, 2 * length, dtype, outlier), seeded((6, 2 * length), dtype, seed=1)
    given = [channels(array.reshape(12, length), last) for array in (dy, x)]
    with mi.options(exclude={"group_norm_whole"} - {kernel}):
        y = run(mi.group_norm, given[1], 6, backend="auto", ran_on="hip", kernel=kernel)
        dx, *_ = run(mi.group_norm_backward, *given, 6, backend="auto", ran_on="hip", kernel=kernel)
    check(x, y.numpy().reshape(x.shape), dx.numpy().reshape(x.shape), dy)


@pytest.mark.parametrize(
    ("length", "last", "kernel"),
    [(16384, False, "batch_norm_whole"), (2048, True, "batch_norm_whole")]
    + [(length, False, "batch_norm_planes") for length in (64, 65536)]
    + [(length, True, "batch_norm_columns") for length in (64, 65536)],
)
def test_batch_norm(dtype, outlier, length, last, kernel):
    x, dy, ones = with_outliers(8, length, dtype, outlier), seeded((8, length), dtype, seed=1), np.ones(8, dtype)
    who = {"backend": "auto", "ran_on": "hip", "kernel": kernel}
    with mi.options(exclude={"batch_norm_whole"} - {kernel}):
        y, *saved = run(mi.batch_norm_training, channels(x, last), ones, 0 * ones, **who)
        dx, *_ = run(mi.batch_norm_backward, channels(dy, last), channels(x, last), ones, *saved, **who)
    check(x, y.numpy()[0], dx.numpy()[0], dy)
