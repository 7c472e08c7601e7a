"""The cross-check catches each kind of subtle fault, in each function of MIOpen's that the ops call."""

import warnings
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import sabotage

import miopen_py as mi
from miopen_py.checks import judge, reference, trial, verdicts
from miopen_py.engine import cache
from miopen_py.family import call_of
from miopen_py.ops.conv.find import Finder
from miopen_py.ops.recurrent.calls import Network
from miopen_py.raw import binding

pytestmark = [pytest.mark.vgpu, pytest.mark.once, pytest.mark.usefixtures("cold")]

BOUNDED = ("saturates at 100", "saturates as float16 does")
# The recurrent route's own workspace surrounds MIOpen's, and its buffer of weights.
RECURRENT = ("writes after its workspace",)
PACKED_WEIGHTS = (*RECURRENT, "writes before its result", "writes after its result")


class Victim(NamedTuple):
    call: object
    function: str
    input: str  # this and `result` are C's names
    result: str
    number: int = 0  # of that result among the op's
    harmless: tuple[str, ...] = ()  # the faults that cannot change what a user gets


def victims(dtype):
    def tensor(*shape):
        return mi.TensorDescriptor(shape, dtype)

    x, w, y, pooled = tensor(2, 4, 8, 8), tensor(6, 4, 3, 3), tensor(2, 6, 6, 6), tensor(2, 4, 4, 4)
    rows, row, channels = tensor(8, 256), tensor(256), mi.TensorDescriptor((4,), "float32")
    conv, data = call_of(mi.conv, x, w), call_of(mi.conv_backward_data, y, w, x.shape)
    weights = call_of(mi.conv_backward_weights, y, x, w.shape)
    inference = call_of(mi.batch_norm, x, *[channels] * 4)
    training = call_of(mi.batch_norm_training, x, channels, channels)
    normalized = call_of(mi.batch_norm_backward, x, x, *[channels] * 3)
    groups = call_of(mi.group_norm, tensor(4, 8, 16), 8, tensor(8), tensor(8))
    layer, rms = (call_of(op, rows, rows, 256, row) for op in (mi.layer_norm_backward, mi.rms_norm_backward))
    lstm, relu = (Network(cell, 3, 2, 8, 8, x.dtype) for cell in ("lstm", "relu"))
    ctc = tensor(6, 2, 4), [[1, 2], [3, 3]], [6, 6], [2, 2]
    return {
        "conv": Victim(conv, "RunSolution", "x", "y"),
        "conv data": Victim(data, "RunSolution", "dy", "dx"),
        "conv weights": Victim(weights, "RunSolution", "dy", "dw"),
        "conv immediate": Victim(conv, "ConvolutionForwardImmediate", "w", "y"),
        "conv data immediate": Victim(data, "ConvolutionBackwardDataImmediate", "w", "dx"),
        "conv weights immediate": Victim(weights, "ConvolutionBackwardWeightsImmediate", "x", "dw"),
        "conv epilogue": Victim(call_of(mi.conv, x, w, tensor(6), activation="relu"), "RunSolution", "x", "y"),
        "conv bias": Victim(call_of(mi.conv_backward_bias, y), "ConvolutionBackwardBias", "dy", "db"),
        "softmax": Victim(call_of(mi.softmax, rows), "SoftmaxForward_V2", "x", "y", harmless=BOUNDED),
        "log softmax": Victim(call_of(mi.softmax, rows, log=True), "SoftmaxForward_V2", "x", "y"),
        "softmax backward": Victim(call_of(mi.softmax_backward, rows, rows), "SoftmaxBackward_V2", "y", "dx"),
        "log softmax backward": Victim(
            call_of(mi.softmax_backward, rows, rows, log=True), "SoftmaxBackward_V2", "y", "dx"
        ),
        "relu": Victim(call_of(mi.activation, x, "relu"), "ActivationForward", "x", "y"),
        "tanh": Victim(call_of(mi.activation, x, "tanh"), "ActivationForward", "x", "y", harmless=BOUNDED),
        "tanh backward": Victim(call_of(mi.activation_backward, x, x, "tanh"), "ActivationBackward", "dy", "dx"),
        "batch norm": Victim(inference, "BatchNormalizationForwardInference", "estimatedVariance", "y"),
        "batch norm training": Victim(training, "BatchNormalizationForwardTraining", "x", "y"),
        "batch norm's mean": Victim(training, "BatchNormalizationForwardTraining", "bnBias", "resultSaveMean", 1),
        "batch norm backward": Victim(normalized, "BatchNormalizationBackward", "dy", "dx"),
        "batch norm's dscale": Victim(normalized, "BatchNormalizationBackward", "savedMean", "resultBnScaleDiff", 1),
        "layer norm": Victim(call_of(mi.layer_norm, rows, 256, row, row), "LayerNormForward", "bias", "y"),
        "layer norm backward": Victim(layer, "LayerNormBackward", "dy", "dx"),
        "rms norm": Victim(call_of(mi.rms_norm, rows, 256, row), "T5LayerNormForward", "weight", "y"),
        "rms norm backward": Victim(rms, "T5LayerNormBackward", "dy", "dx"),
        "rms norm's dweight": Victim(rms, "T5LayerNormBackward", "x", "dw", 1),
        "group norm": Victim(groups, "GroupNormForward", "x", "y"),
        "max pool": Victim(call_of(mi.max_pool, x, 2), "PoolingForward", "x", "y"),
        "avg pool": Victim(call_of(mi.avg_pool, x, 2), "PoolingForward", "x", "y"),
        "max pool backward": Victim(call_of(mi.max_pool_backward, pooled, x, 2), "PoolingBackward", "dy", "dx"),
        "avg pool backward": Victim(call_of(mi.avg_pool_backward, pooled, x.shape, 2), "PoolingBackward", "dy", "dx"),
        "mean": Victim(call_of(mi.reduce, rows, "mean", 1), "ReduceTensor", "A", "C"),
        "lstm": Victim(lstm.forward(), "RNNForward", "x", "y", 0, BOUNDED + RECURRENT),
        "lstm's c": Victim(lstm.forward(), "RNNForward", "cx", "cy", 2, BOUNDED + RECURRENT),
        "relu rnn": Victim(relu.forward(), "RNNForward", "hx", "y"),
        "lstm backward": Victim(lstm.backward(), "RNNBackwardSeqData", "dy", "dx"),
        "lstm's dweights": Victim(lstm.backward(), "RNNBackwardWeightsSeqTensor", "x", "dw", 1, PACKED_WEIGHTS),
        "ctc": Victim(call_of(mi.ctc_loss, *ctc), "CTCLoss", "probs", "losses"),
        "ctc backward": Victim(
            call_of(mi.ctc_loss_backward, tensor(2), *ctc), "CTCLoss", "probs", "gradients", harmless=BOUNDED
        ),
    }


ONLY_IN_FLOAT32 = ("ctc", "ctc backward", "layer norm backward")
USUAL_DTYPES = {name: "float32" if name in ONLY_IN_FLOAT32 else "float16" for name in victims("float32")}
CASES = list(USUAL_DTYPES.items())
CASES += [(name, "bfloat16") for name in ("conv", "conv weights", "batch norm's dscale", "rms norm")]
CASES += [(name, "float32") for name in ("conv", "softmax", "batch norm", "layer norm", "relu rnn")]
ONE_OF_EACH_FAMILY = ["conv", "softmax", "relu", "batch norm", "rms norm", "avg pool", "mean", "lstm", "ctc"]
each_family = pytest.mark.parametrize(("name", "dtype"), [(name, USUAL_DTYPES[name]) for name in ONE_OF_EACH_FAMILY])


@pytest.fixture
def victim(name, dtype, lift):
    """No rule about speed or accuracy keeps it from MIOpen."""
    victim = victims(dtype)[name]
    if not binding.exported(f"miopen{victim.function}"):
        pytest.skip("this MIOpen lacks the function")
    for rule in victim.call.op.family.rules:
        if rule.remedy == "avoid" and rule.effect in ("slow", "inexact"):
            lift(rule.id)
    return victim


def as_a_new_process():
    cache.forget(), trial.forget(), verdicts.forget()


def plan_of(call, **keywords):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*failed the cross-check")
        return mi.plan(call.op.function, **call.keywords(call.tensors), **keywords)


def attempt(victim, fault):
    """The plan that "auto" makes on a new machine whose MIOpen has this fault, and MIOpen's launches."""
    as_a_new_process()
    verdicts.FILE.path().unlink(missing_ok=True)
    call, function = victim.call, f"miopen{victim.function}"
    with pytest.MonkeyPatch.context() as patch:
        if function.endswith("Immediate"):
            patch.setattr(Finder, "find", lambda *arguments, **keywords: [])
        launches = sabotage.sabotage(patch, function, victim.input, victim.result, call.problem, victim.number, fault)
        return plan_of(call), launches


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_every_fault_is_caught(victim, dtype):
    right, launches = attempt(victim, sabotage.none)
    assert right.backend == "miopen" and launches, right.reason
    faults = sabotage.FAULTS | (sabotage.OF_A_WORKSPACE if launches[0].workspace_bytes else {})
    faults |= sabotage.OF_WIDE_TYPES if dtype != "float16" else {}

    plans = {name: attempt(victim, fault)[0] for name, fault in faults.items() if name not in victim.harmless}

    missed = [name for name, plan in plans.items() if f"{right.kernel} failed the cross-check" not in plan.reason]
    assert not missed, "; ".join(missed)
    assert right.kernel not in {plan.kernel for plan in plans.values()}


def spoil_our_kernel(monkeypatch, victim, change):
    """Our best kernel runs, and then `change` gets its result. Returns that kernel's name."""
    call, name = victim.call, plan_of(victim.call, backend="hip").kernel
    ours, index = call.op.family.module("hip"), len(call.tensors) + victim.number

    def build(route):
        real = route.build()

        def run(stream, *arguments):
            real(stream, *arguments)
            change(sabotage.values_at(arguments[index], call.problem.tensors[index]))

        return run

    def routes(problem, context, real=ours.routes):
        return [r._replace(build=partial(build, r)) if r.name == name else r for r in real(problem, context)]

    monkeypatch.setattr(ours, "routes", routes)
    return name


def is_used(call, kernel, **keywords):
    try:
        return plan_of(call, **keywords).kernel == kernel
    except mi.UnsupportedError as error:
        assert "failed the cross-check" in str(error)
        return False


@pytest.fixture
def too_large(monkeypatch):
    """For the reference to compute whole."""
    monkeypatch.setattr(reference, "MAX_ELEMENTS", 0)


@each_family
def test_on_a_large_problem_a_slice_shows_that_miopen_is_the_wrong_one(victim, too_large):
    plan, _ = attempt(victim, sabotage.is_right_only_once)

    assert "the reference" in plan.reason and judge.TOO_LARGE not in plan.reason


@each_family
def test_on_a_large_problem_a_slice_shows_that_ours_is_the_wrong_one(victim, too_large, monkeypatch):
    theirs = attempt(victim, sabotage.none)[0].kernel
    ours = spoil_our_kernel(monkeypatch, victim, sabotage.spoil)

    assert attempt(victim, sabotage.none)[0].kernel == theirs
    as_a_new_process()
    assert not is_used(victim.call, ours, backend="hip")


@each_family
def test_nan_from_both_is_no_agreement(victim, too_large, monkeypatch):
    def with_nan(values):
        values[-1] = np.nan

    @contextmanager
    def leaves_nan(launch):
        yield
        with_nan(launch.values)

    theirs = attempt(victim, sabotage.none)[0].kernel
    ours = spoil_our_kernel(monkeypatch, victim, with_nan)

    with suppress(mi.UnsupportedError):  # we may have no other kernel
        attempt(victim, leaves_nan)

    as_a_new_process()
    assert not is_used(victim.call, theirs) and not is_used(victim.call, ours, backend="hip")


@pytest.mark.parametrize(("name", "dtype"), [("softmax", "float32")])
def test_a_new_build_of_our_kernels_drops_their_verdicts_but_not_miopens_faults(victim, monkeypatch):
    def as_a_new_build(name):
        monkeypatch.setattr(verdicts, "our_build", lambda: name)
        as_a_new_process()

    theirs = attempt(victim, sabotage.none)[0].kernel
    with monkeypatch.context() as patch:
        ours = spoil_our_kernel(patch, victim, sabotage.spoil)
        attempt(victim, sabotage.none)
    as_a_new_process()
    assert not is_used(victim.call, ours, backend="hip")

    as_a_new_build("second")
    assert is_used(victim.call, ours, backend="hip")
    with monkeypatch.context() as patch:  # the first build found MIOpen right, and this one must look again
        sabotage.sabotage(patch, theirs, "x", "y", victim.call.problem, 0, sabotage.is_right_only_once)
        assert not is_used(victim.call, theirs)

    as_a_new_build("third")
    assert not is_used(victim.call, theirs)


@pytest.mark.parametrize(
    ("name", "is_new_build"),
    [
        ("ops/conv/igemm.hip", True),
        ("ops/conv/tiling.py", True),
        ("family/matrix.h", True),
        ("ops/__pycache__/__init__.cpython-311.opt-2.pyc", False),
        ("ops/conv/tiling.py.orig", False),
    ],
)
def test_only_the_source_of_our_kernels_makes_a_new_build(name, is_new_build, monkeypatch, tmp_path):
    monkeypatch.setattr(verdicts, "__file__", str(tmp_path / "checks/verdicts.py"))
    before = verdicts.our_build.__wrapped__()
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("changed")
    assert (verdicts.our_build.__wrapped__() != before) == is_new_build
