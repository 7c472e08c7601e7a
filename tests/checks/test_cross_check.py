"""Under "auto", MIOpen serves a problem only after it has agreed with our own kernel."""

import json
import os
import subprocess
from pathlib import Path

import control
import numpy as np
import pytest
import torch.nn.functional as F
from support import GPU, assert_close, python, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.checks import data, trial, verdicts
from miopen_py.checks.on_device import filler
from miopen_py.checks.verdicts import Verdict
from miopen_py.engine import cache
from miopen_py.family import call_of
from miopen_py.family.rule import miopen_version
from miopen_py.raw import loader
from miopen_py.runtime import memory

pytestmark = [pytest.mark.vgpu, pytest.mark.usefixtures("cold")]

MIB = 1 << 20
LAUNCHES_OF_A_CHECK = 2 * 6  # in each round: to fill, ours, MIOpen's, the guard bands, the input, and to compare
PROGRAM = """
    import json, sys, warnings
    import numpy as np, miopen_py as mi
    from miopen_py.checks import cross_check
    {setup}
    x, w = np.ones((2, 4, 8, 8), "float32"), np.ones((4, 4, 3, 3), "float32")
    for op, arguments in [(mi.conv2d, (x, w)), (mi.softmax, (x,)), (mi.conv_backward_bias, (x[:, :1],))]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            plan = mi.plan(op, *arguments)
        result = op(*arguments)
        seen = dict(backend=plan.backend, reason=plan.reason, warnings=[str(warning.message) for warning in caught])
        print(json.dumps(dict(seen, values=np.unique(result).tolist(), explained=mi.explain(op, *arguments).backend)))
"""
RIGHT_VALUES = [[36], [1 / 8], [128]]


@pytest.fixture(scope="module")
def wrong_miopen(tmp_path_factory):
    """The environment for a process that loads it."""
    library, real = tmp_path_factory.mktemp("wrong") / "libwrong.so", loader.miopen().path
    source = Path(__file__).with_name("wrong_miopen.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source, "-Wl,--no-as-needed", real], check=True)
    return {"MIOPEN_PY_LIBRARY": library}


def outcomes(env, setup=""):
    return [json.loads(line) for line in python(code=PROGRAM.format(setup=setup), env=env).stdout.splitlines()]


def saved():
    header, *records = map(json.loads, verdicts.FILE.path().read_text().splitlines())
    assert header == {"format": "miopen_py verdict", "version": 2}
    return records


def as_a_new_process():
    cache.forget(), trial.forget(), verdicts.forget()


def launches_to_plan(*arguments, **keywords):
    with control.counting() as change:
        assert mi.plan(*arguments, **keywords).backend == "miopen"
    return change.launches


@pytest.mark.once
def test_a_wrong_miopen_is_caught_once_and_its_verdicts_are_its_own(wrong_miopen):
    first = outcomes(wrong_miopen)
    assert [(o["backend"], o["explained"], o["values"]) for o in first] == [("hip", "hip", v) for v in RIGHT_VALUES]
    for outcome in first:
        assert "failed the cross-check" in outcome["reason"] and "differ from the reference's" in outcome["reason"]
        assert "to reproduce" in outcome["reason"]
    for (warning,) in (outcome["warnings"] for outcome in first[:2]):
        repro = warning.partition("To reproduce:\n\n")[2]
        assert "VerificationError" in python(code=repro, env=wrong_miopen, check=False).stderr
        python(code=repro)

    later = outcomes(wrong_miopen, setup="cross_check.Scratch = None")  # so it cannot check again
    assert [(o["reason"], o["values"]) for o in later] == [(o["reason"], o["values"]) for o in first]

    real = outcomes({})
    assert [(o["backend"], o["values"], o["warnings"]) for o in real] == [("miopen", v, []) for v in RIGHT_VALUES]
    assert len({record["miopen"] for record in saved()}) == 2
    assert len({record["miopen"].split()[0] for record in saved()}) == 1  # though their version is the same


@pytest.mark.once
def test_without_the_reference_ours_runs(wrong_miopen):
    found = outcomes(
        wrong_miopen, setup="cross_check.reference.MAX_ELEMENTS = cross_check.reference.MAX_FLOPS_OF_A_PART = 0"
    )
    assert [(o["backend"], o["values"]) for o in found] == [("hip", values) for values in RIGHT_VALUES]
    conv, softmax, bias = (outcome["reason"] for outcome in found)
    assert all("too large for the reference to decide" in reason for reason in (conv, bias)) and "has nan" in softmax


@pytest.mark.once
def test_the_variable_turns_it_off(wrong_miopen):
    found = outcomes({**wrong_miopen, "MIOPEN_PY_CROSS_CHECK": 0})
    assert [o["backend"] for o in found] == ["miopen"] * 3 and found[0]["values"] == [0, 36]
    assert not verdicts.FILE.path().exists()


def test_the_option_overrides_the_variable(monkeypatch):
    x = mi.TensorDescriptor((4, 10), "float32")
    with mi.options(cross_check=False):
        assert launches_to_plan(mi.softmax, x) == 1  # which loads the kernel
    assert not verdicts.FILE.path().exists()
    monkeypatch.setenv("MIOPEN_PY_CROSS_CHECK", "0")
    with mi.options(cross_check=True):
        assert launches_to_plan(mi.softmax, x) == LAUNCHES_OF_A_CHECK
    monkeypatch.setenv("MIOPEN_PY_CROSS_CHECK", "no")
    with pytest.raises(mi.OptionError, match="MIOPEN_PY_CROSS_CHECK must be 0 or 1"):
        mi.plan(mi.softmax, x, 0)


@pytest.mark.once
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_it_catches_awkward_channels_in_batch_norm_with_no_rule(dtype, lift):
    if miopen_version() < (3, 5, 0):
        pytest.skip("this MIOpen gets them right")
    for rule in ("awkward-channels", "variance", "compiles-each-shape"):
        lift(f"batch_norm-{rule}")
    x, scale = seeded((4, 12, 14, 14), dtype, "NHWC"), np.ones(12, "float32")
    with pytest.warns(RuntimeWarning, match="miopenBatchNormalizationForwardTraining. failed the cross-check"):
        _, _, inv_std = run(mi.batch_norm_training, x, scale, scale, backend="auto", ran_on="hip")
    assert_close(inv_std, (wide(x).var((0, 2, 3), correction=0) + 1e-5).rsqrt())
    sixteen = np.ones(16, "float32")
    run(
        mi.batch_norm_training,
        seeded((4, 16, 14, 14), dtype, "NHWC"),
        sixteen,
        sixteen,
        backend="auto",
        ran_on="miopen",
    )


def test_a_later_process_and_a_warm_call_check_nothing():
    x, w = to_device(seeded((2, 4, 8, 8))), to_device(seeded((4, 4, 3, 3)))
    checked = launches_to_plan(mi.conv2d, x, w)
    mi.conv2d(x, w)
    with control.counting() as warm:
        mi.conv2d(x, w)
    as_a_new_process()
    assert launches_to_plan(mi.conv2d, x, w) == warm.launches < checked and warm.synchronizations == 0
    (record,) = saved()
    assert (record["kernel"], record["fault"]) == ("GemmFwdRest", "") and GPU.arch in record["gpu"]


def test_it_leaves_the_callers_arrays_alone(lift):
    lift("batch_norm-variance"), lift("batch_norm-compiles-each-shape")
    values = [seeded((3, 4, 6, 8)), *[np.full(4, number, "float32") for number in (1, 2, 3, 4)]]
    arrays = [to_device(array) for array in values]
    assert mi.plan(mi.batch_norm_training, *arrays).backend == "miopen" and saved()
    for array, before in zip(arrays, values, strict=True):
        np.testing.assert_array_equal(array.numpy(), before)


def test_the_data_has_a_mean_and_its_sums_stay_in_range():
    dy, x = (mi.TensorDescriptor((256, channels, 112, 112), "float16") for channels in (64, 3))
    low, high = data.value_range(call_of(mi.conv_backward_weights, dy, x, (64, 3, 1, 1)), 0, data.SCALED)
    array = mi.DeviceArray.empty((1 << 16,), "float16")
    filler(GPU, array.descriptor, 0, low, high)(0, array.ptr, 0, 1.0)
    values = array.numpy().astype(np.float64)
    assert values.mean() == pytest.approx((low + high) / 2, abs=high / 100) and low + high > 0
    assert values.std() == pytest.approx((high - low) / 12**0.5, rel=0.01)
    assert 256 * 112 * 112 * high**2 < 65504  # even if every product were the largest


def with_free_bytes(nbytes):
    memory.pool(GPU).trim()
    return control.capacity(control.counters().live_bytes + nbytes)


@pytest.mark.parametrize("checks", [True, False])
def test_with_no_room_to_check_ours_runs_in_place(checks):
    values = seeded((MIB,))
    x = to_device(values)
    with with_free_bytes(2 * MIB), mi.options(cross_check=checks):
        assert "too little free memory" in mi.plan(mi.activation, x, "sigmoid", out=x).reason
        run(mi.activation, x, "sigmoid", out=x, backend="auto", ran_on="hip")
    assert_close(x, wide(values).sigmoid())
    assert not verdicts.FILE.path().exists()


@pytest.mark.parametrize("how", ["op", "plan", "host arrays"])
def test_if_miopens_workspace_no_longer_fits_ours_runs(how):
    x, w = seeded((1, 4, 64, 64)), seeded((2, 4, 5, 5))
    arrays = (x, w) if how == "host arrays" else (to_device(x), to_device(w))
    plan, expected = mi.plan(mi.conv2d, *arrays), F.conv2d(wide(x), wide(w))
    call = plan if how == "plan" else mi.conv2d
    assert plan.kernel == "GemmFwdRest" and plan.workspace_bytes > MIB
    assert_close(call(*arrays), expected)
    with with_free_bytes(MIB):
        assert_close(call(*arrays), expected)
        assert_close(call(*arrays), expected)
        with pytest.raises(mi.OutOfMemoryError):
            mi.conv2d(*arrays, backend="miopen")
    now = plan if how == "plan" else mi.plan(mi.conv2d, *arrays)
    assert now.backend == "hip" and "workspace did not fit" in now.reason
    assert control.last_error() == "hipSuccess"
    workspace = mi.DeviceArray.empty((now.workspace_bytes,), "int8")
    assert_close(now(*arrays, workspace=workspace), expected)


def test_a_large_check_gives_its_memory_back(monkeypatch):
    monkeypatch.setattr(GPU, "memory_bytes", 16 * MIB)
    memory.pool(GPU).trim()
    with control.counting() as change:
        assert mi.plan(mi.activation, mi.TensorDescriptor((MIB,), "float32"), "tanh").backend == "miopen"
    assert saved() and change.live_bytes < MIB


def test_a_cold_call_in_a_capture_does_not_run_miopen_unchecked():
    values = seeded((4, 10))
    x, y = to_device(values), to_device(0 * values)
    with control.stream() as stream:
        with control.capture(stream) as graph:
            plan = mi.plan(mi.softmax, x, stream=stream)
            plan(x, out=y)
        graph.launch()
        control.synchronize(stream)
    assert plan.backend == "hip" and "being captured" in plan.reason
    assert_close(y, wide(values).softmax(-1))


def test_the_file_is_bounded_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(verdicts.FILE, "_max_bytes", 4096)
    keys = [verdicts.Key(f"problem {number}", "kernel", "gpu", "build", "") for number in range(200)]
    for key in keys:
        verdicts.store({key: Verdict("")})
        assert verdicts.FILE.lookup(key) == Verdict("") and verdicts.FILE.path().stat().st_size < 4096 + 300
    assert (verdicts.FILE.lookup(keys[0]), verdicts.FILE.lookup(keys[-10])) == (None, Verdict(""))
    assert saved()[-1]["problem"] == "problem 199"


@pytest.mark.once
def test_ranks_share_the_file():
    python(
        code="""
        import multiprocessing
        from miopen_py.checks import verdicts
        def work(rank):
            for number in range(50):
                verdicts.store({verdicts.Key(f"{rank} {number}", "", "", "", ""): verdicts.Verdict(f"fault {rank}")})
        ranks = [multiprocessing.get_context("fork").Process(target=work, args=[rank]) for rank in range(6)]
        [rank.start() for rank in ranks], [rank.join() for rank in ranks]
        """
    )
    assert len(saved()) == 300
    assert all(verdicts.fault(verdicts.Key(f"{rank} 49", "", "", "", "")) == f"fault {rank}" for rank in range(6))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"format": "miopen_py verdict", "version": 3}\n', "format version 3"),
        ("the user's own notes\n", "is not a verdict file"),
        (None, "cannot be (read|written)"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone_and_costs_one_check(content, words):
    path, x = verdicts.FILE.path(), mi.TensorDescriptor((4, 10), "float32")
    os.mkdir(path) if content is None else path.write_text(content)
    with pytest.warns(RuntimeWarning, match=words):
        assert launches_to_plan(mi.softmax, x) == LAUNCHES_OF_A_CHECK
    cache.forget()
    assert launches_to_plan(mi.softmax, x) == 0
    assert content is None or path.read_text() == content


def test_a_verdict_of_version_1_is_obeyed():
    """The problem's text is part of the format."""
    x = mi.TensorDescriptor((4, 10), "float32")
    record = {
        "problem": "softmax x=float32(4, 10)(10, 1) y=float32(4, 10)(10, 1) axis=-1 log=False",
        "kernel": "miopenSoftmaxForward_V2",
        "gpu": f"{GPU.name} {GPU.arch} x{GPU.multiprocessors}",
        "miopen": mi.raw.binding.build(),
        "options": "",
        "fault": "it was wrong",
    }
    verdicts.FILE.path().write_text('{"format": "miopen_py verdict", "version": 1}\n' + json.dumps(record) + "\n")
    assert "failed the cross-check (it was wrong)" in mi.plan(mi.softmax, x).reason
    assert mi.plan(mi.softmax, x, backend="miopen").backend == "miopen"
