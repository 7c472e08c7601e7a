import numpy as np
import oracles
import pytest
import torch.nn.functional as F
from support import assert_close, run, seeded

import miopen_py as mi

pytestmark = pytest.mark.once

OURS = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])


def check(x, size, backend, ran_on=None, **numbers):
    dy, who = seeded(x.shape, x.dtype, seed=1), {"backend": backend, "ran_on": ran_on}
    y, dx = oracles.with_gradients(lambda x: F.local_response_norm(x, size, **numbers), [x], dy)
    assert_close(run(mi.local_response_norm, x, size, **numbers, **who), y)
    assert_close(run(mi.local_response_norm_backward, dy, x, size, **numbers, **who), dx)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_each_backend_matches_pytorch_in_each_layout(backend, layout):
    check(seeded((2, 9, 3, 4), layout=layout), 5, backend, alpha=0.5, beta=0.6, k=2)


@OURS
@pytest.mark.parametrize("size", [1, 2, 4, 7, 30])
def test_any_size_and_rank(backend, size):
    for shape in ((2, 6, 5), (2, 1, 3), (2, 6, 1), (1, 6, 2, 2, 3, 2)):
        check(seeded(shape), size, backend, alpha=2.0)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_each_dtype_with_the_defaults_on_values_whose_squares_overflow_float16(dtype):
    check((300 * seeded((2, 9, 8))).astype(dtype), 5, "auto", ran_on="hip")


@pytest.mark.gpu
@pytest.mark.parametrize("outlier", [3e4, np.inf, np.nan])
def test_an_outlier_reaches_only_the_windows_that_hold_it(outlier):
    x = seeded((2, 12, 4))
    x[0, 1] = outlier
    check(x, 3, "auto", ran_on="hip", alpha=0.5)


@OURS
def test_a_base_that_is_not_positive(backend):
    check(seeded((2, 6, 5)), 3, backend, alpha=0.1, beta=2, k=-3)
    check(np.float32([[[0], [0], [1], [2]]]), 1, backend, alpha=1, k=0)


def test_bad_arguments_are_named():
    x = seeded((2, 3, 4))
    with pytest.raises(mi.ShapeError, match=r"at least one spatial axis, not \(3, 4\)"):
        mi.local_response_norm(x[0], 3)
    with pytest.raises(mi.ShapeError, match="size must be at least 1, not 0"):
        mi.local_response_norm(x, 0)
    with pytest.raises(mi.ShapeError, match="beta must be a number"):
        mi.local_response_norm(x, 3, beta="0.75")
    with pytest.raises(mi.ShapeError, match=r"dy has shape \(1, 3, 4\), but must have \(2, 3, 4\)"):
        mi.local_response_norm_backward(x[:1], x, 3)
