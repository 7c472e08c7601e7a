"""The cross-check when our own side fails: a kernel of ours is wrong, or cannot be compiled or launched."""

import contextlib
import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import control
import pytest
from samples import HELPERS
from support import GPU, assert_close, python, run, seeded, to_device, wide

import miopen_py as mi
from miopen_py.checks import reference, trial, verdicts
from miopen_py.debug import replay
from miopen_py.engine import cache
from miopen_py.family import Context, call_of
from miopen_py.ops.activation import hip as our_activation
from miopen_py.ops.activation import miopen as miopens_activation
from miopen_py.ops.softmax import hip as our_softmax
from miopen_py.ops.softmax import miopen as miopens_softmax
from miopen_py.runtime import files, kernels
from miopen_py.settings import Options

pytestmark = [pytest.mark.vgpu, pytest.mark.usefixtures("cold")]

MIOPENS, ROWS, CHUNKS = "miopenSoftmaxForward_V2", "softmax_rows", "softmax_chunks"
X = seeded((4, 10))
CALL = call_of(mi.softmax, mi.TensorDescriptor.from_array(X))


@pytest.fixture(params=["small", "too large for the reference"])
def is_large(request, monkeypatch):
    if request.param != "small":
        monkeypatch.setattr(reference, "MAX_ELEMENTS", 0)
    return request.param != "small"


def spoil(monkeypatch, backend, byte, only=None):
    """The real kernels run, and then their first result is overwritten. Returns the names of those that have run."""
    ran = []

    def spoiled(route, device):
        def build():
            real = route.build()

            def run(stream, x, y, *rest):
                real(stream, x, y, *rest)
                device.call("MemsetD8Async", y, byte, 4, stream)
                ran.append(route.name)

            return run

        return route._replace(build=build) if only in (None, route.name) else route

    def routes(problem, context, real=backend.routes):
        return [spoiled(route, context.device) for route in real(problem, context)]

    monkeypatch.setattr(backend, "routes", routes)
    return ran


def fail_to_bind(monkeypatch, error, names, times=99):
    """Our kernels with these names fail to compile, this many times in all."""
    left, real = [times], kernels.bind

    def bind(device, variant, name, *arguments, **fields):
        if name.startswith(names) and left[0]:
            left[0] -= 1
            raise error("the compiler failed")
        return real(device, variant, name, *arguments, **fields)

    monkeypatch.setattr(kernels, "bind", bind)
    return left


@contextlib.contextmanager
def warnings_seen():
    seen = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield seen
    seen += [str(warning.message) for warning in caught]


def is_wrong():
    """The verdict file, by kernel."""
    lines = verdicts.FILE.path().read_text().splitlines()[1:] if verdicts.FILE.path().exists() else []
    return {record["kernel"]: bool(record["fault"]) for record in map(json.loads, lines)}


def as_a_new_process():
    cache.forget(), trial.forget(), verdicts.forget()


def assert_right_on(kernel, backend="auto"):
    ran_on = "miopen" if kernel == MIOPENS else "hip"
    assert_close(run(mi.softmax, X, backend=backend, ran_on=ran_on, kernel=kernel), wide(X).softmax(-1))


@pytest.mark.once
def test_after_one_real_compile_fails_miopen_is_still_checked(tmp_path):
    code = """
        import control, numpy as np, miopen_py as mi
        x = np.zeros((4, 10), "float32")
        mi.softmax(x, backend="miopen")
        with control.failing(compilations=1):
            assert mi.plan(mi.softmax, x).backend == "miopen"
    """
    env = {"PYTHONPATH": HELPERS, "MIOPEN_PY_CACHE_DIR": tmp_path}
    assert "injected compilation failure" in python(code=code, env=env).stderr
    assert is_wrong() == {MIOPENS: False}


@pytest.mark.parametrize("failing", ["activation_map", "fill_seeded", "summarize_parts"])
@pytest.mark.parametrize("miopen_is_wrong", [False, True])
def test_one_failed_compile_does_not_skip_the_check(monkeypatch, failing, miopen_is_wrong, is_large):
    if miopen_is_wrong:
        spoil(monkeypatch, miopens_activation, 0x40)
    left = fail_to_bind(monkeypatch, mi.DeviceError, failing, times=1)
    with warnings_seen():
        y = run(mi.activation, X, "sigmoid", backend="auto", ran_on="hip" if miopen_is_wrong else "miopen")
    assert_close(y, wide(X).sigmoid())
    assert left == [0] and list(is_wrong().values()) == [miopen_is_wrong]


def test_one_failed_launch_does_not_skip_the_check(monkeypatch, is_large):
    spoil(monkeypatch, miopens_softmax, 0x40)
    with warnings_seen(), control.failing(launches=1):
        assert_right_on(ROWS)
    assert is_wrong() == {MIOPENS: True}


def test_if_our_best_kernel_never_compiles_the_next_one_checks(monkeypatch, is_large):
    fail_to_bind(monkeypatch, mi.DeviceError, ROWS)
    assert_right_on(MIOPENS)
    assert is_wrong() == {MIOPENS: False}


@pytest.mark.parametrize("error", [mi.DeviceError, mi.LibraryNotFoundError])
def test_if_none_of_our_kernels_compiles_the_reference_checks(monkeypatch, error):
    fail_to_bind(monkeypatch, error, "")
    with warnings_seen():
        assert_right_on(MIOPENS)
    assert is_wrong() == {MIOPENS: False}
    spoil(monkeypatch, miopens_softmax, 0x40)
    with warnings_seen() as seen, pytest.raises(error, match="the compiler failed"):
        mi.softmax(X[:3])
    assert is_wrong() == {MIOPENS: True} and "failed the cross-check" in seen[-1]


def test_a_large_problem_is_refused_while_our_compiles_fail_and_is_checked_afterwards(monkeypatch):
    monkeypatch.setattr(reference, "MAX_ELEMENTS", 0)
    left = fail_to_bind(monkeypatch, mi.DeviceError, "softmax")
    with pytest.raises(mi.DeviceError, match=r"(?s)the compiler failed.*MIOPEN_PY_CROSS_CHECK=0"):
        mi.softmax(X)
    left[0] = 0
    assert_right_on(MIOPENS)
    assert is_wrong() == {MIOPENS: False}


def test_with_no_compiler_at_all_a_large_problem_runs_unchecked_with_a_warning(monkeypatch):
    monkeypatch.setattr(reference, "MAX_ELEMENTS", 0)
    fail_to_bind(monkeypatch, mi.LibraryNotFoundError, "")
    files.warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match="without a cross-check.*the compiler failed"):
        assert_right_on(MIOPENS)
    assert not is_wrong()


def test_if_ours_is_the_wrong_one_miopen_runs_and_ours_never_does(monkeypatch, is_large):
    spoil(monkeypatch, our_softmax, 0x40, only=ROWS)
    with pytest.warns(RuntimeWarning, match=r"hip \(softmax_rows\) failed the cross-check") as caught:
        assert_right_on(MIOPENS)
    as_a_new_process()
    assert_right_on(CHUNKS, backend="hip")
    with mi.options(exclude=[MIOPENS]):
        assert_right_on(CHUNKS)
    with pytest.raises(mi.VerificationError, match=ROWS):
        exec(str(caught[0].message).partition("To reproduce:")[2], {})
    runs = replay.each_kernel(CALL, "hip")  # as `run --verify --backend all` and `doctor --check` do
    assert [(run.kernel, run.verified) for run in runs] == [(ROWS, False), (CHUNKS, True)]


@pytest.mark.parametrize("fills", [(0x40, 0x41), (0xFF, 0xFF)], ids=["differently", "both with NaN"])
def test_if_both_are_wrong_another_kernel_runs(monkeypatch, fills):
    spoil(monkeypatch, miopens_softmax, fills[0]), spoil(monkeypatch, our_softmax, fills[1], only=ROWS)
    with warnings_seen() as seen:
        assert_right_on(CHUNKS)
    assert len(seen) == 2 and is_wrong() == {MIOPENS: True, ROWS: True}
    as_a_new_process()
    assert_right_on(CHUNKS)


def test_if_every_kernel_is_wrong_the_call_raises(monkeypatch, is_large):
    spoil(monkeypatch, miopens_softmax, 0x40)
    spoil(monkeypatch, our_softmax, 0x41, only=ROWS), spoil(monkeypatch, our_softmax, 0x42, only=CHUNKS)
    for _ in range(2):
        with warnings_seen(), pytest.raises(mi.UnsupportedError, match=f"{CHUNKS} failed the cross-check"):
            mi.softmax(X)
        as_a_new_process()


def test_if_our_only_kernel_is_wrong_too_the_call_raises_even_when_warnings_are_errors(monkeypatch):
    spoil(monkeypatch, miopens_activation, 0x40), spoil(monkeypatch, our_activation, 0x41)
    with pytest.raises(RuntimeWarning, match=r"miopen .* failed the cross-check"):
        mi.activation(X, "sigmoid")
    with pytest.raises(mi.UnsupportedError, match="activation_map failed the cross-check"):
        mi.activation(X, "sigmoid")


def test_a_kernel_that_was_found_wrong_checks_no_other(monkeypatch):
    """Here it has the same fault as MIOpen, so they would agree."""
    spoil(monkeypatch, miopens_softmax, 0x40)
    ran = spoil(monkeypatch, our_softmax, 0x40, only=ROWS)
    verdicts.store({verdicts.key(CALL, ROWS, Context(GPU, Options())): verdicts.Verdict("it was wrong")})
    as_a_new_process()
    with warnings_seen(), mi.options(verify="always"):
        assert_right_on(CHUNKS)
    assert is_wrong()[MIOPENS] and not ran


def test_a_kernel_that_was_chosen_before_it_was_found_wrong_stops_running(monkeypatch):
    spoil(monkeypatch, our_softmax, 0x40, only=ROWS)
    x = to_device(X)

    def without_miopen(function, *arguments):
        with mi.options(exclude=[MIOPENS]):
            return function(*arguments)

    with ThreadPoolExecutor(1) as thread:
        plan = without_miopen(mi.plan, mi.softmax, x)
        assert thread.submit(without_miopen, mi.softmax, x).result().numpy()[0, 0] > 1
        with warnings_seen():
            assert_right_on(MIOPENS)
        for call in (lambda: thread.submit(without_miopen, mi.softmax, x).result(), lambda: plan(x)):
            with pytest.raises(mi.UnsupportedError, match=f"{ROWS} has failed the cross-check since it was chosen"):
                call()
        assert_close(thread.submit(without_miopen, mi.softmax, x).result(), wide(X).softmax(-1))
