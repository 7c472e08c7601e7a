import itertools

import numpy as np
import pytest
import torch
from support import FLOATS, assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.engine import bind
from miopen_py.family import strides

pytestmark = pytest.mark.once


def mask(shape, p, seed):
    return mi.dropout(np.ones(shape, "float32"), p, seed=seed, backend="reference") != 0


def check(x, p=0.3, seed=2**64 - 5):
    expected = wide(x) * wide(mask(x.size, p, seed).reshape(x.shape)) / (1 - p)
    for op in (mi.dropout, mi.dropout_backward):
        y = run(op, x, p, seed=seed, backend="hip", kernel="dropout_map")
        assert_close(y, expected)
        np.testing.assert_array_equal(wide(y) == 0, expected == 0)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_mask_is_the_same_in_each_dtype(dtype):
    check(seeded((3, 4099), dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [3, 9, 16])
def test_the_mask_is_the_same_in_each_layout(channels):
    check(seeded((3, channels, 15, 7), "bfloat16", "NHWC"))


@pytest.mark.gpu
def test_the_kernel_for_2_to_the_31_elements_gives_the_same_mask(monkeypatch):
    monkeypatch.setattr(strides, "is_huge", lambda result: True)
    check(seeded((3, 5, 7, 11), layout="NHWC"))


def test_a_seed_keeps_its_mask_in_every_release():
    assert np.packbits(mask(64, 0.5, 12345)).tobytes().hex() == "71f102b4a1c85e89"


def deviations(kept, share):
    """How many standard deviations the share of True is from that of independent draws."""
    return abs(kept.mean() - share) / (share * (1 - share) / kept.size) ** 0.5


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.9])
def test_elements_are_independent(p):
    kept = mask(1 << 20, p, 0)
    assert deviations(kept, 1 - p) < 5
    for lag in (
        *range(1, 35),
        55,
        64,
        89,
        233,
        987,
        1024,
        3136,
        4096,
        46368,
        65536,
    ):  # Fibonacci's suit the counter least
        pairs = kept[: kept.size // (2 * lag) * 2 * lag].reshape(-1, 2, lag)
        assert deviations(pairs[:, 0] == pairs[:, 1], p**2 + (1 - p) ** 2) < 5, lag


def test_seeds_that_are_near_or_differ_in_one_bit_give_independent_masks():
    masks = [mask(1 << 16, 0.5, seed) for seed in {*range(16), *(1 << bit for bit in range(64)), 2**63 + 1}]
    for first, second in itertools.combinations(masks, 2):
        assert deviations(first == second, 0.5) < 5 and deviations(first[1:] == second[:-1], 0.5) < 5


@pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])
def test_the_ends_of_p_and_special_values_are_pytorchs(backend):
    x = np.float32([1.5, -2, np.inf, -np.inf, np.nan] * 20)
    for p in (0, 1):
        np.testing.assert_array_equal(run(mi.dropout, x, p, seed=3, backend=backend), torch.dropout(wide(x), p, True))
    y, kept = np.array(run(mi.dropout, x, 0.5, seed=3, backend=backend)), mask(100, 0.5, 3)
    np.testing.assert_array_equal(y, np.where(kept, 2 * x, np.where(np.isfinite(x), 0, np.nan)))


@pytest.mark.gpu
def test_a_new_seed_or_p_needs_no_new_plan_and_out_may_be_x(monkeypatch):
    arrays = [to_device(np.ones(100, "float32")) for _ in range(3)]
    expected = [mask(100, 0.5, 2**63) * 2.0, mask(100, 0.75, 2**64 - 1) * 4.0]
    mi.dropout(arrays[0], 0.1, seed=0, out=arrays[0])
    monkeypatch.setattr(bind, "bind", None)
    np.testing.assert_array_equal(mi.dropout(arrays[1], 0.5, seed=np.uint64(2**63), out=arrays[1]), expected[0])
    np.testing.assert_array_equal(mi.dropout(arrays[2], 0.75, seed=-1, out=arrays[2]), expected[1])
    monkeypatch.undo()
    with pytest.raises(mi.ShapeError, match="p must be at most 1"):
        mi.dropout(arrays[0], 1.5, seed=0, out=arrays[0])


@pytest.mark.amd
def test_the_reason_says_why_miopen_cannot():
    plan = mi.plan(mi.dropout, seeded((4,)), 0.5, seed=0)
    assert plan.backend == "hip" and "cannot give a mask by seed and index" in plan.reason


@pytest.mark.parametrize(
    ("p", "seed", "words"),
    [
        (-0.1, 0, "p must not be negative"),
        (float("nan"), 0, "p must be a number"),
        (0.5, 1.0, "seed must be an integer, not 1.0"),
        (0.5, None, "seed must be an integer, not None"),
        (0.5, 2**64, "seed must fit in 64 bits"),
    ],
)
def test_bad_numbers_are_named(p, seed, words):
    with pytest.raises(mi.ShapeError, match=words):
        mi.dropout(seeded((4,)), p, seed=seed)
