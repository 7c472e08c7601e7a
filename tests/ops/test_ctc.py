import numpy as np
import oracles
import pytest
import torch
from support import FLOATS, assert_close, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.engine import choose

ALL_BUT_MIOPEN = pytest.mark.parametrize("backend", [pytest.param("hip", marks=pytest.mark.gpu), "reference"])
PADDED, STEPS, LABELS = [[1, 1, 4, 1], [2, 3, -1, 99], [4, 0, 0, 0]], [9, 5, 1], [4, 2, 1]


def log_probabilities(shape, dtype="float32", spread=1):
    return (spread * wide(seeded(shape))).log_softmax(2).numpy().astype(dtype)


def check(log_probs, *integers, blank=0, **who):
    dy = seeded(log_probs.shape[1:2], log_probs.dtype)
    y, dx = oracles.ctc(log_probs, *integers, dy, blank)
    assert_close(run(mi.ctc_loss, log_probs, *integers, blank=blank, **who), y)
    assert_close(run(mi.ctc_loss_backward, dy, log_probs, *integers, blank=blank, **who), dx)


@pytest.mark.parametrize("dtype", FLOATS)
def test_matches_pytorch(backend, dtype):
    who = {"backend": "auto", "ran_on": "hip"} if backend == "miopen" and dtype != "float32" else {"backend": backend}
    check(log_probabilities((9, 3, 5), dtype), PADDED, STEPS, LABELS, **who)
    check(log_probabilities((9, 3, 5), dtype), [1, 1, 0, 1, 2, 3, 0], STEPS, LABELS, blank=4, **who)


def test_the_gradient_is_written_as_zeros_past_each_sequences_end(backend):
    log_probs, out = log_probabilities((9, 3, 5)), to_device(np.full((9, 3, 5), np.nan, np.float32))
    log_probs[5:, 1] = np.nan
    mi.ctc_loss_backward(*map(to_device, (seeded((3,)), log_probs)), PADDED, STEPS, LABELS, out=out, backend=backend)
    assert np.isfinite(out.numpy()).all() and not out.numpy()[5:, 1].any() and not out.numpy()[1:, 2].any()


@ALL_BUT_MIOPEN
def test_empty_targets_no_steps_and_targets_that_do_not_fit(backend):
    targets = [[1, 1], [1, 2], [1, 2], [1, 2], [1, 2], [1, 2]]
    check(log_probabilities((3, 6, 3)), targets, [2, 2, 1, 3, 0, 0], [2, 2, 2, 0, 0, 1], backend=backend)
    check(log_probabilities((3, 2, 3)), [], [3, 2], [0, 0], backend=backend)


@pytest.mark.amd
def test_miopen_is_never_given_such_a_target_even_by_a_plan():
    log_probs = to_device(log_probabilities((9, 3, 5)))
    plan = mi.plan(mi.ctc_loss, log_probs, PADDED, STEPS, LABELS, backend="miopen")
    for changes in ({"target_lengths": [4, 0, 1]}, {"input_lengths": [4, 5, 1]}):
        with pytest.raises(mi.UnsupportedError, match="MIOpen refuses a target that is too long"):
            plan(log_probs, **changes)


@pytest.mark.gpu
@pytest.mark.once
def test_long_and_unlikely_sequences_keep_their_accuracy():
    """More states than a block has threads, more labels than one upload takes, and a loss of thousands."""
    targets = np.random.default_rng(0).integers(1, 70, (2, 300)).tolist()
    check(log_probabilities((400, 2, 70), spread=8), targets, [400, 333], [300, 260], backend="hip")


@ALL_BUT_MIOPEN
def test_a_class_that_cannot_occur_has_a_gradient_of_zero(backend):
    """PyTorch's is NaN there, so it is asked about a class that is all but impossible."""
    log_probs, dy = log_probabilities((9, 3, 5)), seeded((3,))
    log_probs[2, :, 1] = -1e4
    y, dx = oracles.ctc(log_probs, PADDED, STEPS, LABELS, dy)
    log_probs[2, :, 1] = -np.inf
    assert_close(run(mi.ctc_loss, log_probs, PADDED, STEPS, LABELS, backend=backend), y)
    assert_close(run(mi.ctc_loss_backward, dy, log_probs, PADDED, STEPS, LABELS, backend=backend), dx)


@pytest.mark.gpu
def test_new_targets_in_any_kind_of_array_need_no_new_plan_and_are_still_checked(monkeypatch):
    values = log_probabilities((9, 3, 5))
    log_probs = to_device(values)
    mi.ctc_loss(log_probs, PADDED, STEPS, LABELS)
    monkeypatch.setattr(choose, "choose", None)
    for label, kind in enumerate([np.int32, torch.tensor, lambda values: mi.asarray(np.int64(values))], 1):
        integers = [[label] * 4] * 3, [9, 8, 7], [label] * 3
        assert_close(mi.ctc_loss(log_probs, *map(kind, integers)), oracles.ctc(values, *integers, np.ones(3))[0])
    with pytest.raises(mi.ShapeError, match="the label -1 in sequence 1"):
        mi.ctc_loss(log_probs, PADDED, STEPS, [4, 3, 1])


GIVEN = {"log_probs": seeded((9, 3, 5)), "targets": PADDED, "input_lengths": STEPS, "target_lengths": LABELS}


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"log_probs": seeded((9, 5))}, mi.ShapeError, "log_probs must have 3 axes"),
        ({"log_probs": seeded((9, 3, 4))}, mi.ShapeError, "targets has the label 4 in sequence 0"),
        ({"blank": 3}, mi.ShapeError, "targets has the label 3 in sequence 1"),
        ({"blank": 5}, mi.ShapeError, "blank is 5, but log_probs has 5 classes"),
        ({"input_lengths": [9, 10, 1]}, mi.ShapeError, r"input_lengths\[1\] is 10"),
        ({"input_lengths": [9, 5]}, mi.ShapeError, r"input_lengths has shape \(2,\), but the batch has 3"),
        ({"target_lengths": [5, 2, 1]}, mi.ShapeError, r"target_lengths\[0\] is 5"),
        ({"target_lengths": [4, 2, -1]}, mi.ShapeError, r"target_lengths\[2\] is -1"),
        ({"targets": [1] * 8}, mi.ShapeError, "target_lengths add up to 7, but targets has 8 labels"),
        ({"targets": PADDED[:2]}, mi.ShapeError, "targets has 2 rows"),
        ({"targets": [[1], [1, 2], [1]]}, mi.ShapeError, "the rows of targets differ in length"),
        ({"targets": np.float32(PADDED)}, mi.DTypeError, "targets must hold integers, not float32"),
    ],
)
def test_bad_input_is_named(changes, error, words):
    with pytest.raises(error, match=words):
        mi.ctc_loss(**GIVEN | changes)
