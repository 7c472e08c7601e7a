import itertools

import numpy as np
import oracles
import pytest
from support import assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.family import strides

pytestmark = pytest.mark.once

OURS = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])
SPECIAL = np.float32(list(itertools.product([0, 1, -2.5, 3e38, np.inf, -np.inf, np.nan], repeat=2))).T.copy()


def check(a, b, kind, gradient=False, backend="hip", **who):
    dy = seeded(np.broadcast_shapes(a.shape, b.shape), a.dtype, seed=2)
    y, *gradients = oracles.with_gradients(oracles.ELEMENTWISE[kind], [a, b], dy)
    assert_close(run(mi.elementwise, a, b, kind, backend=backend, **who), y)
    if gradient:
        for result, expected in zip(
            run(mi.elementwise_backward, dy, a, b, kind, backend=backend), gradients, strict=True
        ):
            assert_close(result, expected)


@OURS
@pytest.mark.parametrize("kind", oracles.ELEMENTWISE)
def test_each_kind_matches_pytorch_at_ties_nan_and_infinities(backend, kind):
    a, b, dy = *SPECIAL, np.float32([0.5, -1, np.inf, 1] * 13)[:49]
    results = [
        run(mi.elementwise, a, b, kind, backend=backend),
        *run(mi.elementwise_backward, dy, a, b, kind, backend=backend),
    ]
    for result, expected in zip(results, oracles.with_gradients(oracles.ELEMENTWISE[kind], [a, b], dy), strict=True):
        ordinary = (a != 3e38) & (b != 3e38) | (result is results[0])  # a gradient's steps may leave float32's range
        np.testing.assert_allclose(np.array(result)[ordinary], expected.detach().float()[ordinary], 1e-6, 1e-37)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("a_shape", "b_shape", "dtype"),
    [
        ((5, 1, 1024), (3, 1), "bfloat16"),  # whole packs, and one element for a pack
        ((7, 3, 9, 1), (3, 1, 11), "float16"),  # packs that span two rows
        ((1501, 3), (3,), "bfloat16"),  # and more
        ((), (4099,), "float64"),
        ((2, 1) * 5, (1, 2) * 5, "float32"),
    ],
)
def test_each_way_to_broadcast(a_shape, b_shape, dtype):
    check(seeded(a_shape, dtype), seeded(b_shape, dtype, seed=1), "sub")


@OURS
@pytest.mark.parametrize(("kind", "dtype"), [("sub", "float32"), ("mul", "bfloat16"), ("max", "float32")])
def test_gradients_are_summed_over_broadcast_axes(backend, kind, dtype):
    a, b = (np.round(seeded(shape)).astype(dtype) for shape in ((6, 1, 8), (40, 1)))
    check(a, b, kind, gradient=True, backend=backend)


@pytest.mark.gpu
def test_the_terms_of_a_float16_gradient_do_not_overflow():
    dy, a, b = np.float16([300, -300, 1]), np.float16([300, 300, 2]), np.float16([1])
    assert run(mi.elementwise_backward, dy, a, b, "mul", backend="hip")[1].numpy().tolist() == [2]


@pytest.mark.amd
@pytest.mark.parametrize(("kind", "dtype"), [("sub", "float32"), ("mul", "float16")])
def test_miopen_takes_either_side_broadcast_in_either_layout(kind, dtype):
    for layout in ("NCHW", "NHWC"):
        x, per_channel = seeded((2, 8, 3, 5), dtype, layout), seeded((8, 1, 1), dtype)
        check(x, per_channel, kind, backend="miopen", kernel="miopenOpTensor")
        check(per_channel, x, kind, backend="miopen", kernel="miopenOpTensor")


@pytest.mark.vgpu
def test_auto_runs_miopen_unless_both_sides_are_broadcast():
    check(seeded((9, 12)), seeded((9, 12), seed=1), "sub", backend="auto", ran_on="miopen")
    assert "broadcasts only one operand" in mi.explain(mi.elementwise, seeded((9, 1)), seeded((12,)), "sub").reason


@pytest.mark.gpu
def test_views_are_read_with_no_copy():
    x = seeded((6, 40))
    for a, b in [(x[:, 4:20], np.broadcast_to(x[0, :16], (6, 16))), (x[::-1, ::2], x[:, 1:21].copy()[:, :1])]:
        check(a, b, "add", backend="auto", ran_on="hip")
        assert mi.plan(mi.elementwise, to_device(a), to_device(b), "add").workspace_bytes == 0


@OURS
def test_the_result_lies_like_the_larger_operand(backend):
    x, per_channel = seeded((2, 8, 3, 5), layout="NHWC"), seeded((8, 1, 1))
    for other in (per_channel, np.broadcast_to(per_channel, x.shape)):
        assert mi.plan(mi.elementwise, other, x, "mul", backend=backend).outputs[0].layout == "NHWC"
    check(per_channel, x, "mul", gradient=True, backend=backend)
    check(seeded(x.shape, seed=1), x, "mul", backend=backend)


@pytest.mark.parametrize("side", [0, 1])
def test_out_may_be_an_operand(backend, side):
    a, b = seeded((9, 12)), seeded((9, 12), seed=1)
    arrays = [mi.asarray(a.copy()), mi.asarray(b.copy())]
    mi.elementwise(*arrays, "sub", out=arrays[side], backend=backend)
    assert_close(arrays[side], wide(a) - wide(b))


@OURS
def test_an_operand_that_meets_no_element_has_a_zero_gradient(backend):
    check(seeded((1, 3)), seeded((0, 1)), "mul", gradient=True, backend=backend)


@pytest.mark.gpu
def test_the_kernel_for_2_to_the_31_elements(monkeypatch):
    monkeypatch.setattr(strides, "is_huge", lambda result: True)
    check(seeded((7, 1, 13)), seeded((3, 1)), "min")


def test_bad_arguments_are_named():
    a = seeded((2, 3))
    with pytest.raises(mi.ShapeError, match=r"a has shape \(2, 3\) and b has \(2,\), which cannot be broadcast"):
        mi.elementwise(a, seeded((2,)), "add")
    with pytest.raises(mi.ShapeError, match="kind must be one of add, sub, mul, div, max, min, not 'pow'"):
        mi.elementwise(a, a, "pow")
    with pytest.raises(mi.DTypeError, match="b is float16, but must be float32"):
        mi.elementwise(a, a.astype("float16"), "add")
    with pytest.raises(mi.ShapeError, match=r"dy has shape \(3,\), but must have \(2, 3\)"):
        mi.elementwise_backward(a[0], a, a[0], "add")
    with pytest.raises(mi.ShapeError, match="out overlaps b"):
        mi.elementwise(a.copy(), a[0], "add", out=a)
