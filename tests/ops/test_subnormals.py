"""float16 gradients below 6e-5 survive. On gfx90a, the float16 matrix instruction would flush them to zero."""

import numpy as np
import oracles
import pytest
from support import GPU, assert_close, run, seeded

import miopen_py as mi

pytestmark = [pytest.mark.gpu, pytest.mark.matrix]

EXACT = 1e-3  # one rounding to float16


def small(shape, layout="contiguous"):
    """Every one is subnormal."""
    return np.asarray(2e-5 * seeded(shape, layout=layout, seed=2).clip(-3, 3), "float16")


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "kernel"),
    [((2, 66, 7, 6), (12, 66, 3, 2), "conv_igemm"), ((2, 8, 6, 13), (8, 1, 2, 7), "conv_depthwise")],
)
def test_our_kernels_keep_them_in_each_direction(x_shape, w_shape, kernel):
    given = {"stride": (2, 1), "padding": 1, "groups": x_shape[1] // w_shape[1]}
    x, w = seeded(x_shape, "float16", "NHWC"), seeded(w_shape, "float16", "NHWC")
    dy, who = small(oracles.conv_shape(x_shape, w_shape, **given), "NHWC"), {"backend": "hip", "kernel": kernel}
    _, dx, dw = oracles.conv_and_gradients(x, w, dy, **given)
    assert_close(run(mi.conv_backward_data, dy, w, x_shape, **given, **who), dx, EXACT)
    assert_close(run(mi.conv_backward_weights, dy, x, w_shape, **given, **who), dw, EXACT)
    x = small(x_shape, "NHWC")  # as in the gradient of a transposed convolution
    with mi.options(exclude=["conv_plain"]):
        assert_close(run(mi.conv, x, w, **given, **who), oracles.conv_and_gradients(x, w, dy, **given)[0], EXACT)


@pytest.mark.amd
@pytest.mark.parametrize("cross_check", [False, True])
def test_auto_keeps_them_with_miopen(cross_check, cold):
    """On gfx90a, MIOpen's gradients have bfloat16's precision, as they do in PyTorch."""
    x, w, dy = seeded((1, 8, 5, 5), "float16"), seeded((6, 8, 1, 1), "float16"), small((1, 6, 5, 5))
    _, dx, dw = oracles.conv_and_gradients(x, w, dy)
    who = {"backend": "auto", "ran_on": "miopen"}
    with mi.options(cross_check=cross_check, verify=True):
        assert_close(run(mi.conv_backward_data, dy, w, x.shape, **who), dx)
        assert_close(run(mi.conv_transpose, dy, w, **who), dx)
        assert_close(run(mi.conv_backward_weights, dy, x, w.shape, **who), dw)
        x, who["ran_on"] = small(x.shape), "hip" if GPU.arch == "gfx90a" else "miopen"
        assert_close(run(mi.conv, x, w, **who), oracles.conv_and_gradients(x, w, dy)[0])


def test_auto_keeps_them_in_a_recurrent_layer():
    x, dy = seeded((3, 5, 16), "float16"), small((3, 5, 16))
    weights = [[seeded((16, 16), "float16", seed=seed) / 8 for seed in (1, 2)]]
    _, expected = oracles.recurrent("tanh", x, weights, None, dy, None)
    results = run(mi.rnn_backward, dy, x, weights, backend="auto", ran_on="hip")
    for result, wanted in zip(results, expected, strict=True):
        assert_close(result, wanted, 1e-2)  # a subnormal number has few bits
