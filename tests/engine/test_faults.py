"""Failures that the virtual GPU injects, and the ends of a process: fork, Ctrl-C and exit."""

import re

import control
import numpy as np
import pytest
from samples import CALLS, HELPERS, expected, flat, sample, several
from support import GPU, assert_close, python, to_device

import miopen_py as mi
from miopen_py.runtime import memory

pytestmark = pytest.mark.vgpu

MIB = 1 << 20


def test_out_of_memory_trims_the_pool_and_tries_again():
    memory.pool(GPU).trim()
    with control.capacity(control.counters().live_bytes + 3 * MIB):
        mi.DeviceArray.empty((2 * MIB,), "int8")  # and so it is idle
        kept = mi.DeviceArray.empty((5 * MIB // 2,), "int8")
        with pytest.raises(MemoryError, match="cannot allocate 1,048,576 bytes; 524,288 of") as caught:
            mi.DeviceArray.empty((MIB,), "int8")
        assert isinstance(caught.value, mi.OutOfMemoryError)
        del kept
        assert mi.asarray(np.ones(MIB, np.int8)).numpy().all()


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("backend", ["miopen", "hip"])
def test_one_failed_allocation_costs_nothing(backend, warm, cold):
    op, arrays, _ = sample("softmax", mi.asarray)
    if warm:
        op(**arrays, backend=backend)
    memory.pool(GPU).trim()
    with control.failing(allocations=1):
        assert_close(op(**arrays, backend=backend), expected("softmax")[0])


@pytest.mark.parametrize("backend", [pytest.param("auto", marks=pytest.mark.once), "hip"])
@pytest.mark.parametrize("name", CALLS)
def test_a_failed_op_leaves_its_inputs_and_the_next_call_works(name, backend, cold):
    op, arrays, parameters = sample(name, mi.asarray)
    before = [array.numpy() for array in flat(arrays)]

    def fails(error, **failures):
        memory.pool(GPU).trim()
        with control.failing(**failures), pytest.raises(error):
            op(**arrays, **parameters, backend=backend)
        for array, values in zip(flat(arrays), before, strict=True):
            np.testing.assert_array_equal(array.numpy(), values)

    fails(MemoryError, allocations=99)
    op(**sample(name, mi.asarray)[1], **parameters, backend=backend)
    fails(MemoryError, allocations=99)
    fails((mi.DeviceError, mi.MIOpenError), launches=99)
    for result, value in zip(several(op(**arrays, **parameters, backend=backend)), expected(name), strict=True):
        assert_close(result, value)


@pytest.mark.parametrize("name", ["softmax", "conv"])
def test_a_fallback_after_miopens_failure_leaves_no_error_for_a_framework_to_find(name, cold):
    op, arrays, parameters = sample(name, mi.asarray)
    op(**arrays, **parameters, backend="hip")
    with (
        mi.options(cross_check=False),
        control.failing(launches=1),
        pytest.warns(RuntimeWarning, match="MIOpen failed"),
    ):
        assert_close(op(**arrays, **parameters), expected(name)[0])
    assert control.last_error() == "hipSuccess"


def test_a_handle_that_was_left_on_a_destroyed_stream_plans_and_runs_cleanly(cold):
    op, arrays, parameters = sample("softmax", mi.asarray)
    with control.stream() as stream:
        op(**arrays, **parameters, backend="miopen", stream=stream)
        control.synchronize(stream)
    for name in ("conv", "softmax", "max_pool"):
        op, arrays, parameters = sample(name, mi.asarray)
        assert mi.plan(op, **arrays, **parameters).backend == "miopen" and control.last_error() == "hipSuccess"
        assert_close(op(**arrays, **parameters), expected(name)[0])
        assert control.last_error() == "hipSuccess"


@pytest.mark.parametrize("layout", ["packed", "with gaps"])
@pytest.mark.parametrize("backend", ["miopen", "hip"])
def test_running_statistics_survive_a_failure_of_any_launch(backend, layout, cold, monkeypatch):
    def place(array):
        return to_device(array if layout == "packed" or array.ndim == 1 else np.repeat(array, 2, -1)[..., ::2])

    launch, countdown = GPU.launch, [-1]

    def failing_in_turn(*arguments):
        countdown[0] -= 1
        with control.failing(launches=countdown[0] == 0):
            return launch(*arguments)

    monkeypatch.setattr(GPU, "launch", failing_in_turn)
    op, arrays, _ = sample("batch_norm_training", place)
    out = tuple(place(result) for result in expected("batch_norm_training"))
    op(**arrays, out=out, backend=backend)
    countdown[0] = -1
    op(**arrays, out=out, backend=backend)
    for turn in range(1, -countdown[0]):
        before, countdown[0] = [arrays[key].numpy() for key in ("running_mean", "running_var")], turn
        with pytest.raises(mi.DeviceError, match="launching"):
            op(**arrays, out=out, backend=backend)
        np.testing.assert_array_equal([arrays[key].numpy() for key in ("running_mean", "running_var")], before)


@pytest.mark.once
@pytest.mark.parametrize("name", ["softmax", "conv"])
def test_a_miopen_kernel_that_fails_to_build_falls_back(name, tmp_path):
    code = f"""
        import warnings, control, numpy as np, pytest, miopen_py as mi
        from samples import expected, sample

        op, arrays, parameters = sample("{name}", mi.asarray)
        op(**arrays, **parameters, backend="hip")
        with control.failing(compilations=99):
            with pytest.raises(mi.UnsupportedError, match="MIOpen failed"):
                op(**arrays, **parameters, backend="miopen")
            with pytest.warns(RuntimeWarning, match="MIOpen failed on a valid problem"):
                y = op(**arrays, **parameters)
        np.testing.assert_allclose(y.numpy(), expected("{name}")[0], 1e-4)
        with warnings.catch_warnings(), control.counting() as change:
            warnings.simplefilter("error")
            op(**arrays, **parameters)
            print(mi.plan(op, **arrays, **parameters))
        assert change.compilations == 0
    """
    done = python(code=code, env={"PYTHONPATH": HELPERS, "MIOPEN_CUSTOM_CACHE_DIR": tmp_path})
    assert re.search(r"on hip .*MIOpen failed: \w+ returned miopenStatusUnknownError \(.+\)", done.stdout), done.stdout
    assert "injected compilation failure" in done.stderr


@pytest.mark.once
def test_our_kernel_that_fails_to_build_gives_way_to_the_next_and_the_last_raises_with_the_log(tmp_path):
    code = """
        import control, numpy as np, pytest, miopen_py as mi

        x = np.zeros((3, 32), np.float32)
        failed = pytest.warns(RuntimeWarning, match="(?s)softmax_rows cannot be compiled.*inject")
        with control.failing(compilations=99), failed, pytest.raises(mi.DeviceError, match="(?s)hiprtcCompile.*inject"):
            mi.softmax(x, backend="hip")
        assert (mi.softmax(x, backend="hip") == 1 / 32).all()

        x, weight = np.ones((1, 32, 16, 16), np.float32), np.ones((32, 32, 1, 1), np.float32)
        with control.failing(compilations=1), pytest.warns(RuntimeWarning, match="so the next kernel is tried"):
            plan = mi.plan(mi.conv2d, x, weight, backend="hip")
        assert "passed over" in plan.reason and (plan(x, weight) == 32).all()
    """
    python(code=code, env={"PYTHONPATH": HELPERS, "MIOPEN_PY_CACHE_DIR": tmp_path})


@pytest.mark.once
def test_a_child_of_fork_gets_a_clear_error_and_harms_nothing():
    code = """
        import os, sys, numpy as np, pytest, miopen_py as mi

        host = np.zeros((3, 37), np.float32)
        x, handle = mi.asarray(host), mi.Handle()
        plan = mi.plan(mi.softmax, x)
        plan(x), mi.softmax(x)
        if not os.fork():
            uses = [lambda: plan(x), lambda: mi.softmax(x), lambda: mi.softmax(host), lambda: mi.softmax(x, 0)]
            for use in [*uses, x.numpy, mi.Handle, lambda: mi.asarray(host), lambda: mi.plan(mi.softmax, x, log=True)]:
                with pytest.raises(mi.DeviceError, match="(?s)forked.*spawn"):
                    use()
            assert mi.softmax(host, backend="reference").all()
            del x, handle, plan
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        np.testing.assert_allclose(plan(x).numpy(), 1 / 37, 1e-5)
    """
    assert "Exception ignored" not in python(code=code).stderr


@pytest.mark.once
def test_ctrl_c_at_any_moment_leaves_the_library_working():
    code = """
        import faulthandler, os, signal, control, numpy as np, miopen_py as mi
        from concurrent.futures import ThreadPoolExecutor
        from miopen_py.engine import cache
        from samples import expected, sample

        op, arrays, _ = sample("softmax", mi.asarray)
        def work(stream):
            cache.forget()
            return [op(**arrays, backend=backend, stream=s) for backend in ("miopen", "hip") for s in (None, stream)]

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with control.stream() as stream, ThreadPoolExecutor(1) as other_thread:
            work(stream)
            stderr = os.fstat(2).st_ino
            for turn in range(1, 100):
                try:
                    signal.setitimer(signal.ITIMER_REAL, turn * 5e-5, 0.05)  # again, if a finalizer swallows it
                    while True:
                        work(stream)
                except KeyboardInterrupt:
                    signal.setitimer(signal.ITIMER_REAL, 0)
                faulthandler.dump_traceback_later(60, exit=True)  # which shows who waits for what
                for y in other_thread.submit(work, stream).result():  # so no lock was left held
                    np.testing.assert_allclose(y.numpy(), expected("softmax")[0], 1e-4)
            assert os.fstat(2).st_ino == stderr
    """
    python(code=code, env={"PYTHONPATH": HELPERS})


@pytest.mark.once
def test_exit_is_clean_with_everything_still_alive():
    code = """
        import threading, control, numpy as np, miopen_py as mi
        from producers import Producer

        x, holder = mi.asarray(np.zeros((3, 37), np.float32)), control.stream()
        stream, plan, handle = holder.__enter__(), mi.plan(mi.softmax, x), mi.Handle()
        alive = [plan(x, stream=stream), x.__dlpack__(stream=stream), mi.asarray(Producer(x)), x.descriptor.native]
        alive += [np.from_dlpack(mi.asarray([1.0], "cpu")), mi.softmax(Producer(x)), alive]
        used = threading.Event()
        threading.Thread(target=lambda: (plan(x), used.set(), threading.Event().wait()), daemon=True).start()
        used.wait()
    """
    done = python(code=code, env={"PYTHONPATH": HELPERS, "VGPU_DEFER": 1})
    assert [line for line in done.stderr.splitlines() if "assembler" not in line] == []
