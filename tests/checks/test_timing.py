"""Under "auto", the faster of MIOpen and our kernel runs. The virtual GPU's clock says which that is."""

import json
import os

import control
import pytest
import torch
import torch.nn.functional as F
from samples import HELPERS
from support import GPU, assert_close, python, run, seeded, to_device, wide

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.checks import race, verdicts
from miopen_py.engine import cache, lengths, tuning
from miopen_py.family import call_of
from miopen_py.ops.conv import find
from miopen_py.runtime import files
from miopen_py.settings import Options

pytestmark = [pytest.mark.vgpu, pytest.mark.usefixtures("cold")]

GEMM, NAIVE = "GemmFwd1x1_0_1", "ConvDirectNaiveConvFwd"  # each is one launch
X, W = seeded((2, 4, 6, 6)), seeded((5, 4, 1, 1))
VECTOR, ROW = abs(seeded((4,))) + 1, seeded((6,))
OPS = {
    "conv": (mi.conv2d, (X, W), {}, lambda: F.conv2d(wide(X), wide(W))),
    "softmax": (mi.softmax, (X,), {}, lambda: wide(X).softmax(-1)),
    "activation": (mi.activation, (X, "sigmoid"), {}, lambda: wide(X).sigmoid()),
    "avg_pool": (mi.avg_pool, (X, 2), {}, lambda: F.avg_pool2d(wide(X), 2)),
    "batch_norm": (mi.batch_norm, (X, *[VECTOR] * 4), {}, lambda: F.batch_norm(wide(X), *[wide(VECTOR)] * 4)),
    "rms_norm": (mi.rms_norm, (X, (6,), ROW), {"eps": 1e-5}, lambda: F.rms_norm(wide(X), (6,), wide(ROW), 1e-5)),
}


def conv_plan(**options):
    with mi.options(**options):
        return mi.plan(mi.conv2d, X, W)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize(
    ("ms", "backend"), [(0.5, "miopen"), (1, "miopen"), (1.09, "miopen"), (1.12, "hip"), (3, "hip")]
)
def test_miopen_keeps_the_problem_unless_ours_is_a_tenth_faster(name, ms, backend):
    op, arguments, keywords, expected = OPS[name]
    with control.clock(ours=1, miopen=ms):
        plan = mi.plan(op, *arguments, **keywords)
    assert plan.backend == backend and f"{plan.kernel} took" in plan.reason
    assert f" {ms:g} ms" in plan.reason and " 1 ms" in plan.reason
    assert mi.explain(op, *arguments, **keywords).reason == plan.reason
    assert_close(run(op, *arguments, **keywords, backend="auto", ran_on=backend), expected())


@pytest.mark.once
@pytest.mark.parametrize(("ms", "backend"), [(0.5, "miopen"), (1, "miopen"), (2, "hip")])
def test_a_second_process_makes_the_same_choice_with_no_timing(ms, backend):
    with control.clock(ours=1, miopen=ms):
        first = conv_plan()
    code = f"""
        import control, json, miopen_py as mi
        from miopen_py.checks import race
        race.Event = None
        x, w = (mi.TensorDescriptor(shape, "float32") for shape in {X.shape, W.shape})
        with control.clock(ours={ms}, miopen=1):
            plan = mi.plan(mi.conv2d, x, w)
        print(json.dumps([plan.backend, plan.reason]))
    """
    assert json.loads(python(code=code, env={"PYTHONPATH": HELPERS}).stdout) == [backend, first.reason]


def test_the_drop_in_reports_both_times():
    with control.clock(ours=1, miopen=3), mt.enable(devices=["cpu"]) as drop_in:
        F.conv2d(torch.tensor(X), torch.tensor(W))
    assert f"conv_plain took 1 ms, and {GEMM} 3 ms" in " ".join(drop_in.report().split())


def test_a_routes_time_includes_our_launches_around_it():
    with control.clock(ours=1, miopen=0.5):
        plan = mi.plan(mi.conv2d, X, W, seeded((5,)))
    assert plan.backend == "hip" and f"{GEMM} 1.5 ms" in plan.reason


def tune_to_miopen():
    problem = call_of(mi.conv2d, *map(mi.TensorDescriptor.from_array, (X, W))).problem
    tuning.store(tuning.key(problem, GPU, Options("auto")), tuning.Entry("miopen", GEMM, 1.0))
    cache.forget()


def test_a_named_backend_and_the_tuning_file_come_first():
    with control.clock(ours=1, miopen=2):
        assert (conv_plan().backend, conv_plan(backend="miopen").backend) == ("hip", "miopen")
        tune_to_miopen()
        assert conv_plan().kernel == GEMM and "tuning file" in conv_plan().reason


@pytest.mark.parametrize("options", [{"deterministic": True}, {"cross_check": False}])
def test_with_these_options_no_clock_takes_part(options):
    with control.clock(ours=1, miopen=1e6):
        assert conv_plan().backend == "hip"
        plan = conv_plan(**options)
    assert plan.backend == "miopen" and " ms" not in plan.reason


def test_other_limits_get_a_race_of_their_own():
    with control.clock(ours=1, miopen=2):
        assert conv_plan().kernel == "conv_plain"
    with control.clock(ours=2, miopen=1):
        assert conv_plan(exclude=["conv_plain"]).kernel == GEMM
    cache.forget(), verdicts.forget()
    assert (conv_plan().kernel, conv_plan(exclude=["conv_plain"]).kernel) == ("conv_plain", GEMM)


def runs_of_miopen(monkeypatch):
    runs, real = [], race.Stopwatch._run

    def counted(self, *arguments):
        runs.extend([self.kernel.name] * self._repeats)
        real(self, *arguments)

    monkeypatch.setattr(race.Stopwatch, "_run", counted)
    return lambda: runs.count(GEMM)


@pytest.mark.parametrize(("ms", "runs"), [(1e6, 1), (1, 3)])
def test_a_hopeless_first_run_is_not_repeated(monkeypatch, ms, runs):
    count = runs_of_miopen(monkeypatch)
    with control.clock(ours=1, miopen=ms):
        conv_plan()
    assert count() == runs


def test_a_hopeless_solver_is_checked_in_full_before_the_tuning_file_can_run_it(monkeypatch):
    with control.clock(ours=1, miopen=1e6):
        assert conv_plan().backend == "hip"
    count = runs_of_miopen(monkeypatch)
    tune_to_miopen()
    assert conv_plan().kernel == GEMM and count() == 2


@pytest.mark.parametrize(
    ("holder", "challenger", "outcome"),
    [
        ([1.3, 2.6], [1.0, 2.0], ("challenger", False)),  # the GPU's clock has halved
        ([1.0, 2.0], [1.0, 2.0], ("holder", False)),
        ([1.3], [1.0], ("holder", True)),
        ([9.0, 1.0, 1.0, 1.0], [1.0, 1.0, 1.0, 1.0], ("holder", False)),  # one disturbance does not count
        ([1.3, 1.3, 1.3, 1.3], [9.0, 1.0, 1.0, 1.0], ("challenger", False)),
        ([1.3, 1.0, 1.3, 1.0], [1.0, 1.0, 1.0, 1.0], ("holder", True)),  # the lead is within the noise
    ],
)
def test_noise_decides_nothing(holder, challenger, outcome):
    heats = [{"holder": held, "challenger": new} for held, new in zip(holder, challenger, strict=True)]
    assert race.decision(["holder", "challenger"], heats) == outcome


@pytest.mark.parametrize(("ms", "backend"), [(0.013, "hip"), (0.01, "miopen")])
def test_short_kernels_are_timed_in_batches(ms, backend):
    with control.clock(ours=0.01, miopen=ms):
        plan = conv_plan()
    assert plan.backend == backend and f" {ms} ms" in plan.reason


@pytest.mark.parametrize(("blas", "naive", "winner"), [(3, 1, NAIVE), (1, 1, GEMM), (1, 3, GEMM), (5, 5, "conv_plain")])
def test_where_miopen_guessed_its_order_a_solver_of_another_kind_takes_part(lift, blas, naive, winner):
    lift("conv-naive-solver")  # Debian's builds have no third kind
    with control.clock(ours=2, miopen=naive, blas=blas):
        plan = conv_plan()
    assert plan.kernel == winner and all(name in plan.reason for name in (GEMM, NAIVE, "conv_plain"))
    cache.forget(), verdicts.forget()
    assert_close(run(mi.conv2d, X, W, backend="auto", ran_on=plan.backend, kernel=winner), OPS["conv"][3]())


def test_where_miopen_measured_its_order_only_its_first_solver_takes_part(lift, monkeypatch):
    lift("conv-naive-solver"), monkeypatch.setattr(find, "GUESSED_TIMES", ())
    with control.clock(ours=9, miopen=1, blas=3):
        plan = conv_plan()
    assert plan.kernel == GEMM and NAIVE not in plan.reason


def test_a_patch_embedding_of_many_images_is_not_launched_image_by_image():
    x, w = (
        mi.DeviceArray.empty((1288, 3, 2, 16, 16), "bfloat16"),
        mi.DeviceArray.empty((1152, 3, 2, 16, 16), "bfloat16"),
    )
    plan = mi.plan(mi.conv3d, x, w, stride=(2, 16, 16))
    with control.skipping_kernels(), control.counting() as change:
        plan(x, w)
    assert "would launch for each of 1,288 images" in plan.reason and 1 <= change.launches <= 3


@pytest.mark.parametrize(("window", "backend"), [((1, 6), "miopen"), ((3, 3), "hip")])
def test_a_workspace_of_three_times_the_tensors_may_compete(window, backend):
    x, w = mi.TensorDescriptor((1, 64, 1024, 1024), "float32"), mi.TensorDescriptor((64, 64, *window), "float32")
    assert mi.explain(mi.conv2d, x, w).backend == backend


@pytest.mark.once
def test_find_enforce_starts_no_search_in_convolution_and_is_named_elsewhere(tmp_path):
    code = """
        import numpy as np, miopen_py as mi
        x = np.ones((2, 4, 8, 8), "float32")
        assert mi.plan(mi.conv2d, x, x[:, :, :3, :3]).backend == "miopen"
        assert (mi.conv2d(x, x[:, :, :3, :3]) == 36).all()
        mi.softmax(x)
    """
    env = {"MIOPEN_FIND_ENFORCE": "3", "MIOPEN_LOG_LEVEL": "5", "MIOPEN_USER_DB_PATH": tmp_path / "db"}
    log = python(code=code, env=env).stderr
    assert "GetSolutions" in log and "regenerating" not in log and "MIOPEN_FIND_ENFORCE=3 can make MIOpen search" in log


def test_a_tuning_file_past_the_limit_is_refused_at_once():
    path = tuning.path()
    path.write_text('{"format": "miopen_py tuning", "version": 1}\n')
    os.truncate(path, 2 << 30)
    files.warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match="larger than the limit of 64 MB"):
        assert mi.plan(mi.conv2d, X, W).backend == "miopen"
        tune_to_miopen()
    assert path.stat().st_size == 2 << 30


WEIGHT = seeded((3, 2, 3))


def speak(length, calls=1):
    """Returns the launches of the last call."""
    x = seeded((1, 2, length))
    arrays = to_device(x), to_device(WEIGHT)
    for _ in range(calls):
        with control.counting() as change:
            y = mi.conv1d(*arrays)
    assert_close(y, F.conv1d(wide(x), wide(WEIGHT)))
    return change.launches


def explained(length):
    return mi.explain(mi.conv1d, seeded((1, 2, length)), WEIGHT)


def test_with_a_new_length_in_each_call_only_the_first_few_are_checked():
    launches = [speak(length) for length in range(20, 220)]
    assert min(launches[: lengths.SHAPES_CHECKED_AT_ONCE]) > 10 and set(launches[lengths.SHAPES_CHECKED_AT_ONCE :]) == {
        1
    }
    assert (explained(20).backend, explained(219).backend) == ("miopen", "hip")
    assert "this layer has had more than 8 shapes" in explained(219).reason
    assert mi.explain(mi.conv1d, seeded((1, 2, 219)), WEIGHT[:2]).backend == "miopen"  # another layer


def test_a_later_length_is_checked_once_it_has_been_called_often_or_is_planned():
    for length in range(20, 30):
        speak(length)
    assert speak(40, calls=lengths.CALLS_TO_EARN_A_CHECK) == 1 and explained(40).backend == "hip"
    assert speak(40) > 10 and speak(40) == 2 and explained(40).backend == "miopen"
    assert mi.plan(mi.conv1d, seeded((1, 2, 29)), WEIGHT).backend == "miopen" and speak(29) == 2


def test_a_capture_puts_the_check_off_again():
    for length in range(20, 30):
        speak(length)
    x = seeded((1, 2, 40))
    arrays = to_device(x), to_device(WEIGHT)
    speak(40, calls=lengths.CALLS_TO_EARN_A_CHECK)
    with control.stream() as stream:
        with control.capture(stream) as graph:
            y = mi.conv1d(*arrays, stream=stream)
        graph.launch()
        control.synchronize(stream)
    assert_close(y, F.conv1d(wide(x), wide(WEIGHT)))
    assert speak(40, calls=lengths.CALLS_TO_EARN_A_CHECK + 1) == 2


def test_the_drop_in_puts_off_and_then_checks_too():
    weight = torch.tensor(WEIGHT)
    with mt.enable(devices=["cpu"]) as drop_in:
        for length in [*range(20, 30), *[40] * (lengths.CALLS_TO_EARN_A_CHECK + 3)]:
            x = torch.tensor(seeded((1, 2, length)))
            y = F.conv1d(x, weight)
    torch.testing.assert_close(y, F.conv1d(x, weight))
    calls = {
        backend: sum(n for row, n in drop_in._counts().items() if row.backend == backend)
        for backend in ("miopen", "hip")
    }
    assert calls == {"miopen": lengths.SHAPES_CHECKED_AT_ONCE + 3, "hip": 2 + lengths.CALLS_TO_EARN_A_CHECK}


def test_a_process_that_finishes_its_race_second_takes_the_first_ones_choice(monkeypatch):
    with control.clock(ours=1, miopen=2):
        first = conv_plan()
    saved, real = verdicts.FILE.path().read_bytes(), race.winner
    verdicts.FILE.path().unlink(), cache.forget(), verdicts.forget()
    monkeypatch.setattr(race, "winner", lambda *given: (verdicts.FILE.path().write_bytes(saved), real(*given))[1])
    with control.clock(ours=2, miopen=1):
        assert (conv_plan().backend, conv_plan().reason) == ("hip", first.reason)
