"""Pooling with "same" and (before, after) padding, against PyTorch on an input that is padded by hand."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from offline import objection, tensor
from support import BACKENDS, assert_close, run, seeded, wide
from torch._subclasses import FakeTensorMode

import miopen_py as mi
from miopen_py.family import call_of

pytestmark = pytest.mark.once

OURS = [backend for backend in BACKENDS if backend != "miopen"]


def pooled(kind, x, window, pairs, count_include_pad=True, **parameters):
    ends, pool = [end for pair in reversed(pairs) for end in pair], getattr(F, f"{kind}_pool{len(pairs)}d")
    y = pool(F.pad(x, ends, value=-np.inf if kind == "max" else 0), window, **parameters)
    mean = getattr(F, f"avg_pool{len(pairs)}d")
    shares = mean(F.pad(torch.ones_like(x), ends), window, **parameters)  # of each window that is not padding
    kept = (..., *(slice(int(count)) for count in (shares[0, 0] > 0).nonzero().amax(0) + 1))
    return y[kept] if count_include_pad else y[kept] / shares[kept]


def check(kind, x, window, padding, pairs, who, backward_kernel=None, **parameters):
    leaf = wide(x).requires_grad_()
    expected = pooled(kind, leaf, window, pairs, **parameters)
    keywords = {"padding": padding, **parameters, **who}
    assert_close(run(getattr(mi, f"{kind}_pool"), x, window, **keywords), expected)
    dy, backward = seeded(expected.shape, seed=1), getattr(mi, f"{kind}_pool_backward")
    dx = run(backward, dy, x if kind == "max" else x.shape, window, kernel=backward_kernel, **keywords)
    assert_close(dx, torch.autograd.grad(expected, leaf, wide(dy))[0])


@settings(max_examples=40)
@given(st.data(), st.sampled_from(["max", "avg"]))
def test_any_pairs(data, kind):
    def each(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * 3))

    window, pairs = each(2, 5), []
    for side in window:
        before = data.draw(st.integers(0, side - 1))
        pairs.append((before, data.draw(st.integers(0, min(side - before, side - 1)))))
    parameters = {"stride": each(1, 4), "ceil_mode": data.draw(st.booleans())}
    parameters |= {"count_include_pad": data.draw(st.booleans())} if kind == "avg" else {}
    x = seeded((2, 3, *np.add(window, each(0, 4)))) - 100  # so that padding with zeros would win
    for backend in OURS:
        check(kind, x, window, pairs, pairs, {"backend": backend}, **parameters)


@pytest.mark.gpu
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_same_puts_the_odd_element_last_and_is_kept_from_miopen(kind, ceil_mode):
    x, who = seeded((2, 3, 10, 11)), {"backend": "auto", "ran_on": "hip"}
    check(kind, x, (3, 2), "same", [(0, 1), (0, 0)], who, stride=(2, 3), ceil_mode=ceil_mode)
    assert "no unequal padding" in objection(mi.max_pool, tensor(*x.shape, dtype="float32"), 2, padding="same")
    assert call_of(mi.max_pool, tensor(*x.shape, dtype="float32"), 2, padding="same").driver_command is None


@pytest.mark.parametrize("padding", ["same", [(1, 1), 1]])
def test_equal_ends_run_anywhere(backend, padding):
    x = seeded((2, 3, 11, 11))
    check("avg", x, 3, padding, [(1, 1)] * 2, {"backend": backend}, stride=2)
    assert "-p 1 -q 1" in mi.plan(mi.avg_pool, x, 3, stride=2, padding=padding).driver_command


@pytest.mark.gpu
def test_overlapping_maxima_in_bands():
    pairs = [(4, 0), (1, 3)]
    check("max", seeded((1, 2, 70, 61)), 5, pairs, pairs, {"backend": "hip"}, "pool_bands", stride=1)


def test_same_counts_the_dilation():
    x = seeded((1, 2, 9))
    y = mi.max_pool(x, 2, stride=1, padding="same", dilation=3, backend="reference")
    assert_close(y, F.max_pool1d(F.pad(wide(x), (1, 2), value=-np.inf), 2, 1, dilation=3))


@pytest.mark.parametrize(
    ("padding", "pairs"),
    [("same", [(0, 1), (1, 1)]), ("valid", [(0, 0)] * 2), ([(2, 0), 1], [(2, 0), (1, 1)]), ((0, 2), [(0, 2)])],
)
def test_autograd_and_tracers(padding, pairs):
    x = wide(seeded((2, 3, 10, 11)[: len(pairs) + 2])).requires_grad_()
    y, expected = (
        mi.avg_pool(x, 3, stride=2, padding=padding, backend="reference"),
        pooled("avg", x, 3, pairs, stride=2),
    )
    assert_close(y, expected)
    assert_close(*(torch.autograd.grad(result.square().sum(), x)[0] for result in (y, expected)))
    with FakeTensorMode():
        assert mi.max_pool(torch.empty(x.shape), 3, stride=2, padding=padding).shape == expected.shape


def test_an_exported_program_may_give_a_number_for_each_axis():
    import miopen_py.torch  # noqa: F401  (it registers the operator)

    x = wide(seeded((2, 3, 10, 11)))
    with mi.options(backend="reference"):
        for padding in ([1], [0, 1]):
            y = torch.ops.miopen_py.max_pool(x, [3], [2], padding, [1], False, False)
            assert_close(y, F.max_pool2d(x, 3, 2, padding))


@pytest.mark.parametrize(
    ("padding", "words"),
    [([(3, 0)], "too much"), ([(1, 3)], "too much"), ([(2, 2)], "half"), ([(0, -1)], "at least 0"), ("full", "same")],
)
def test_bad_padding_names_its_cause(padding, words):
    with pytest.raises(mi.ShapeError, match=words):
        mi.plan(mi.max_pool, tensor(2, 3, 8, 8), 3, padding=padding)
