import numpy as np
import oracles
import pytest
from support import FLOATS, assert_close, run, seeded, to_device, wide

import miopen_py as mi

KINDS = ["sum", "mean", "prod", "max", "min", "norm1", "norm2", "argmax", "argmin"]
ALL_BUT_MIOPEN = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])


def check(x, kind, axis, keepdims=False, gradient=True, **who):
    y = run(mi.reduce, x, kind, axis, keepdims=keepdims, **who)
    assert y.dtype == ("int64" if kind.startswith("arg") else x.dtype)
    assert_close(y, oracles.reduce(wide(x), kind, axis, keepdims))
    if gradient and not kind.startswith("arg"):
        dy = seeded(y.shape, x.dtype, seed=1)
        _, dx = oracles.with_gradients(lambda x: oracles.reduce(x, kind, axis, keepdims), [x], dy)
        assert_close(run(mi.reduce_backward, dy, x, kind, axis, keepdims=keepdims, **who), dx)


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_matches_pytorch(backend, kind):
    check(seeded((3, 4, 2, 4)), kind, (0, -1), backend=backend)
    check(seeded((3, 4, 2, 4), layout="NHWC"), kind, None, keepdims=True, backend=backend)


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_dtype_and_layout(backend, dtype):
    x = seeded((3, 8, 5, 4), dtype, "NHWC")
    check(x, "norm2", 2, keepdims=True, backend=backend)
    assert mi.reduce(mi.asarray(x), "norm2", 2, keepdims=True, backend=backend).descriptor.layout == "NHWC"


@pytest.mark.amd
@pytest.mark.once
@pytest.mark.parametrize(("kind", "dtype"), [("mean", "float32"), ("max", "float16"), ("sum", "float64")])
def test_miopen_runs_them_on_request(kind, dtype):
    x = seeded((6, 4, 2, 2), dtype)
    check(x, kind, 1, gradient=False, backend="miopen", kernel="miopenReduceTensor")
    assert mi.plan(mi.reduce, x, kind, 1).backend == "hip"


@pytest.mark.amd
@pytest.mark.parametrize("kind", ["mean", "norm2"])
def test_float64_that_miopen_would_finish_in_float32_is_refused(kind):
    with pytest.raises(mi.UnsupportedError, match="in float32"):
        mi.reduce(mi.asarray(seeded((3, 7), "float64")), kind, 1, backend="miopen")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((100_003,), None),
        ((3, 40_000), 1),
        ((20_000, 8), 0),
        ((3000, 3), 0),
        ((2, 3, 1000), 1),
        ((2, 3, 2, 3, 2, 3, 2), (0, 2, 4, 6)),
        ((5, 1, 3), 1),
        ((), None),
    ],
)
def test_each_way_to_share_the_work(shape, axis):
    x = np.round(seeded(shape), 1)  # which makes ties
    for kind in ("mean", "argmin", "max"):
        check(np.asarray(x), kind, axis, backend="hip", kernel="reduce_")


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("kind", KINDS)
def test_nan_infinities_zeros_and_ties(backend, kind):
    nan, inf = np.nan, np.inf
    check(np.float32([[1, nan, 3, nan], [-inf] * 4, [inf] * 4, [inf, 1, -inf, 2]]), kind, 1, backend=backend)
    check(np.float32([[3, 1, 3, 1], [0, 2, 3, 4], [0, 2, 0, 4], [0] * 4]), kind, 1, backend=backend)


@ALL_BUT_MIOPEN
def test_an_index_counts_in_c_order_whatever_the_layout(backend):
    x = np.zeros((2, 3, 4, 5), np.float32).transpose(0, 3, 1, 2)
    x[1, 3, 0, 0] = x[1, 2, 2, 1] = 1  # the first in memory is the second in C order
    assert run(mi.reduce, x, "argmax", (3, 1, 2), backend=backend).numpy().tolist() == [0, 2 * 12 + 2 * 4 + 1]


@ALL_BUT_MIOPEN
def test_16_bit_data_is_summed_in_float32(backend):
    assert run(mi.reduce, np.full(70_000, 60_000, "float16"), "mean", backend=backend).numpy() == 60_000
    assert run(mi.reduce, np.ones(65_536, "bfloat16"), "sum", backend=backend).numpy() == 65_536
    assert run(mi.reduce, np.full(4, 30_000, "float16"), "norm2", backend=backend).numpy() == 60_000


@ALL_BUT_MIOPEN
@pytest.mark.parametrize("kind", ["sum", "mean", "prod", "norm1", "norm2"])
def test_an_axis_with_no_elements(backend, kind):
    check(seeded((3, 0, 2, 0)), kind, (1, 3), backend=backend)


@pytest.mark.gpu
def test_the_gradient_may_be_written_over_x():
    x, dy = np.round(seeded((5, 8))), seeded((5,))
    given = to_device(x)
    _, dx = oracles.with_gradients(lambda x: x.amax(1), [x], dy)
    assert_close(mi.reduce_backward(to_device(dy), given, "max", 1, out=given), dx)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "int8", "int32"])
def test_the_bias_gradient_is_a_reduction(dtype):
    dy = seeded((3, 5, 30, 30), dtype)
    assert_close(run(mi.conv_backward_bias, dy, backend="hip", kernel="reduce_lines"), wide(dy).sum((0, 2, 3)))


X = seeded((3, 0, 2))


@pytest.mark.parametrize(
    ("op", "arguments", "words"),
    [
        (mi.reduce, (X, "median"), "kind must be one of sum, mean"),
        (mi.reduce, (X, "sum", 3), "axis 3 is out of range for 3 axes"),
        (mi.reduce, (X, "sum", (0, -3)), "names an axis twice"),
        (mi.reduce, (X, "argmax", (0, 1)), "x has no elements along axis 1, so it has no argmax"),
        (mi.reduce_backward, (X[0], X, "argmax", 0), "gives indices, which have no gradient"),
        (mi.reduce_backward, (X, X, "sum", 0), r"dy has shape \(3, 0, 2\), but must have \(0, 2\)"),
    ],
)
def test_bad_input_is_named(op, arguments, words):
    with pytest.raises(mi.ShapeError, match=words):
        op(*arguments)
