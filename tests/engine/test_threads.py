"""All threads share the choices, launchers and plans."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import control
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import GPU, assert_close, python, seeded, to_device, wide

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.engine import cache, choose, launch, lengths
from miopen_py.family.rule import miopen_version
from miopen_py.runtime import handle

THREADS = 8
X, WEIGHT, BIAS = seeded((2, 4, 6, 5)), seeded((3, 4, 3, 3)), seeded((3,))
BACKENDS = pytest.mark.parametrize(
    "backend", [pytest.param("miopen", marks=pytest.mark.amd), pytest.param("hip", marks=pytest.mark.gpu)]
)


def at_once(work, count=THREADS):
    """`work(number)` in new threads, which start together and are switched often."""
    together, interval = threading.Barrier(count, timeout=60), sys.getswitchinterval()

    def start(number):
        together.wait()
        return work(number)

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(start, range(count)))
    finally:
        sys.setswitchinterval(interval)


def in_a_new_thread(work):
    return at_once(lambda number: work(), count=1)[0]


@pytest.fixture
def forbid_planning(monkeypatch):
    def forbid():
        for owner, name in [(choose, "choose"), (choose.Choice, "runner"), (launch, "write")]:
            monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was called"))

    return forbid


def with_gaps(values):
    """It goes through a copy in the workspace, where the route reads no strides."""
    return to_device(np.repeat(values, 2, axis=-1)[..., ::2])


def expected(number):
    return torch.softmax(F.conv2d(wide(X + number), wide(WEIGHT), wide(BIAS)), 1)


@BACKENDS
@pytest.mark.parametrize(
    ("first", "place"), [(lambda work: work(), with_gaps), (in_a_new_thread, to_device)], ids=["alive", "ended"]
)
@pytest.mark.parametrize("streams", ["null", pytest.param("own", marks=pytest.mark.vgpu)])
def test_new_threads_plan_nothing_and_get_their_own_results(backend, first, place, streams, cold, forbid_planning):
    weight, bias = to_device(WEIGHT), to_device(BIAS)
    plan = first(lambda: mi.plan(mi.conv2d, place(X), weight, bias, backend=backend))
    assert plan.backend == backend

    def work(number, calls=40):
        x = place(X + number)
        with control.stream() if streams == "own" else contextlib.nullcontext() as stream, mi.options(backend=backend):
            ys = [plan(x, weight, bias, stream=stream) for _ in range(calls)]
            ys += [mi.conv2d(x, weight, bias, stream=stream) for _ in range(calls)]
            return np.stack([mi.softmax(y, 1, stream=stream) for y in ys])

    first(lambda: work(0, calls=1))
    forbid_planning()
    with control.deferred() if streams == "own" else contextlib.nullcontext():
        for number, results in enumerate(at_once(work)):
            assert_close(results, expected(number).expand(results.shape), 1e-4)


@BACKENDS
def test_an_unchecked_launch_is_shared_too(backend, forbid_planning):
    plan = mi.plan(mi.softmax, to_device(X), 1, backend=backend)

    def work(number, calls=100):
        x, ys = to_device(X * number), [to_device(0 * X) for _ in range(calls)]
        with GPU.current():
            for y in ys:
                plan.launch(0, x.ptr, y.ptr)
        return np.stack(ys)

    work(0, calls=1)
    forbid_planning()
    for number, results in enumerate(at_once(work)):
        assert_close(results, torch.softmax(wide(X * number), 1).expand(results.shape))


@pytest.mark.gpu
@pytest.mark.parametrize("verify", [False, True, "always"])
def test_threads_that_meet_new_problems_together_plan_each_once(verify, cold, monkeypatch):
    planned, real = [], choose.choose
    monkeypatch.setattr(choose, "choose", lambda call, *rest: planned.append(call) or real(call, *rest))

    def work(number):
        with mi.options(verify=verify):
            return [mi.conv2d(to_device(X[:, :, :height] + number), to_device(WEIGHT)) for height in (3, 4, 5, 6)]

    for number, results in enumerate(at_once(work)):
        for result in results:
            assert_close(result, F.conv2d(wide(X[:, :, : result.shape[2] + 2] + number), wide(WEIGHT)))
    assert len(planned) == 4


@pytest.mark.vgpu
def test_threads_go_on_while_a_shape_earns_its_check(cold, monkeypatch):
    monkeypatch.setattr(lengths, "SHAPES_CHECKED_AT_ONCE", 0)
    backends, real = [], choose.choose
    monkeypatch.setattr(choose, "choose", lambda *given: backends.append((made := real(*given)).backend) or made)

    def work(number):
        x, weight = to_device(X + number), to_device(WEIGHT)
        return np.stack([mi.conv2d(x, weight) for _ in range(lengths.CALLS_TO_EARN_A_CHECK // 2)])

    for number, results in enumerate(at_once(work)):
        assert_close(results, F.conv2d(wide(X + number), wide(WEIGHT)).expand(results.shape))
    assert backends == ["hip", "miopen"]


@pytest.mark.gpu
def test_threads_can_fill_and_empty_the_caches_together(cold, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 4)
    monkeypatch.setattr(handle, "MAX_PROBLEMS", 16)

    def work(number):
        for length in range(1, 20):
            values = seeded((4 * length,), seed=number)
            assert_close(mi.activation(to_device(values), "relu", backend="hip"), np.maximum(values, 0))
            if length == number:
                cache.forget()

    at_once(work)


@pytest.mark.vgpu
@BACKENDS
def test_a_new_thread_captures_what_another_planned(backend, cold):
    x, y = to_device(X), to_device(0 * X)
    mi.softmax(x, 1, out=to_device(X), backend=backend)

    def capture(stream):
        with control.capture(stream) as graph:
            mi.softmax(x, 1, out=y, backend=backend, stream=stream)
        return graph

    with control.stream() as stream:
        graph = in_a_new_thread(lambda: capture(stream))
        assert not y.numpy().any()
        graph.launch()
        control.synchronize(stream)
    assert_close(y, torch.softmax(wide(X), 1))


@pytest.mark.vgpu
def test_two_streams_do_not_use_rocblas_workspace_together(cold):
    if miopen_version() >= (3, 5, 1):
        pytest.skip("this rocBLAS allocates for each stream")
    plan = mi.plan(mi.conv2d, to_device(X), to_device(WEIGHT), backend="miopen")
    assert plan.kernel.startswith("Gemm")
    (x, weight, y), others = ([to_device(X), to_device(WEIGHT), plan(to_device(X), to_device(WEIGHT))] for _ in "12")
    workspaces = [mi.DeviceArray.empty((plan.workspace_bytes,), "int8") for _ in "12"]
    GPU.zero(y.ptr, y.nbytes, 0)
    with control.stream() as first, control.stream() as second, control.deferred():
        plan.launch(first, x.ptr, weight.ptr, y.ptr, workspaces[0].ptr)
        plan.launch(second, *(array.ptr for array in others), workspaces[1].ptr)
        control.synchronize(second)
        assert_close(y, F.conv2d(wide(X), wide(WEIGHT)))  # so the second stream waited for the first


@pytest.mark.gpu
def test_our_kernels_run_while_another_thread_plans(cold):
    x = to_device(X)
    mi.softmax(x, 1, backend="hip")
    with ThreadPoolExecutor(1) as thread, handle.lock_of(GPU):
        assert_close(thread.submit(mi.softmax, x, 1, backend="hip").result(60), torch.softmax(wide(X), 1))


@pytest.mark.once
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def test_the_drop_in_trains_in_new_threads_without_planning(device, cold, monkeypatch):
    def gradients(number, device, dtype):
        x, weight = (
            torch.tensor(values, device=device, dtype=dtype).requires_grad_() for values in (X + number, WEIGHT)
        )
        return torch.autograd.grad(F.conv2d(x, weight).square().sum(), [x, weight])

    def step(number):
        return gradients(number, device, torch.float64)

    with mt.enable(devices=[device]) as drop_in:
        step(0)
        monkeypatch.setattr(choose, "choose", None)
        results = at_once(step)
    assert "and left 0 to PyTorch" in drop_in.report()
    for number, both in enumerate(results):
        for result, wanted in zip(both, gradients(number, "cpu", torch.float64), strict=True):
            assert_close(result, wanted)


@pytest.mark.vgpu
@pytest.mark.once
def test_a_child_that_is_forked_while_a_thread_holds_the_locks_does_not_wait_for_them():
    code = """
        import os, signal, threading, numpy as np, miopen_py as mi
        from miopen_py.engine import cache
        from miopen_py.runtime import handle

        x, held = mi.asarray(np.zeros((2, 4), np.float32)), threading.Event()
        mi.softmax(x, backend="miopen")

        def hold():
            with handle.lock_of(x.device), cache._changing:
                held.set()
                threading.Event().wait()

        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        if not os.fork():
            signal.alarm(60)
            for axis in (-1, 0):  # a warm call and a new problem
                try:
                    mi.softmax(x, axis, backend="miopen")
                except mi.DeviceError as error:
                    print("forked" in error.rule)
            print(mi.softmax(np.zeros(2), backend="reference"), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code=code).stdout.splitlines() == ["True", "True", "[0.5 0.5]"]
