"""What is kept between calls, and for how long."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import control
import numpy as np
import pytest
import torch
from samples import CALLS, expected, flat, sample
from support import GPU, assert_close, seeded, wide

import miopen_py as mi
from miopen_py.engine import bind, cache, choose
from miopen_py.runtime import handle, memory

X = seeded((3, 37))
SOFTMAX = torch.softmax(wide(X), -1)


@pytest.fixture
def count_calls(monkeypatch):
    """`count_calls(module, name)` gives a list that grows with each call of that function."""

    def count(module, name):
        calls, real = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: calls.append(1) or real(*a, **k))
        return calls

    return count


@pytest.fixture
def small_caches(cold, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 20)
    monkeypatch.setattr(handle, "MAX_PROBLEMS", 20)


def misses(keys):
    kept, count = cache.Cache(), 0
    for key in keys:
        if kept.get(key) is None:
            kept.add(key, True)
            count += 1
    assert len(kept) <= cache.MAX_ENTRIES
    return count


def test_a_loop_over_a_few_more_keys_than_fit_still_mostly_hits():
    keys = range(cache.MAX_ENTRIES + cache.MAX_ENTRIES // 40)
    assert misses([*keys] * 11) - len(keys) < 0.15 * 10 * len(keys)


def test_a_key_in_use_outlasts_any_number_of_others():
    others = range(5 * cache.MAX_ENTRIES)
    assert misses(key for other in others for key in ("in use", other)) == len(others) + 1


def convolve(length):
    x, weight = mi.DeviceArray.empty((1, 4, length), "float32"), mi.DeviceArray.empty((4, 4, 1), "float32")
    return mi.conv1d(x, weight, backend="miopen")


@pytest.mark.vgpu
def test_problems_that_were_evicted_are_planned_again_without_waiting(small_caches, monkeypatch, count_calls):
    monkeypatch.setattr(handle, "MAX_PROBLEMS", 1000)
    for length in range(2, 40):
        convolve(length)
    planned = count_calls(choose, "choose")
    with control.counting() as change:
        for length in range(2, 40):
            convolve(length)
    assert planned and (change.synchronizations, change.compilations) == (0, 0)


def captured_softmax(stream):
    x, y = mi.asarray(X), mi.asarray(0 * X)
    mi.softmax(x, out=y, backend="miopen", stream=stream)
    y = mi.asarray(0 * X)
    with control.capture(stream) as graph:
        mi.softmax(x, out=y, backend="miopen", stream=stream)
    return graph, x, y


@pytest.mark.vgpu
@pytest.mark.parametrize("event", ["its thread ends", "other problems evict it"])
def test_a_graph_outlives_all_that_planned_it(event, small_caches):
    with control.stream() as stream:
        if event == "its thread ends":
            with ThreadPoolExecutor(1) as thread:
                graph, _, y = thread.submit(captured_softmax, stream).result()
        else:
            graph, _, y = captured_softmax(stream)
            for length in range(2, 200):
                convolve(length)
        gc.collect()
        graph.launch()
        control.synchronize(stream)
    assert_close(y, SOFTMAX)


@pytest.mark.vgpu
def test_a_handle_that_no_graph_needs_is_destroyed_even_after_handle_current(small_caches):
    mi.Handle.current()
    with control.stream() as stream:
        mi.softmax(mi.asarray(X), backend="miopen", stream=stream)
    first = weakref.ref(handle.for_new_problem(GPU))
    assert first() is not mi.Handle.current()
    for length in range(2, 200):
        convolve(length)
    gc.collect()
    assert first() is None


@pytest.mark.vgpu
def test_handle_current_leaves_the_ops_on_their_short_path(cold, monkeypatch):
    x = mi.asarray(X)
    mi.Handle.current()
    mi.softmax(x, backend="miopen")
    monkeypatch.setattr(handle, "on_stream", pytest.fail)
    assert_close(mi.softmax(x, backend="miopen"), SOFTMAX)


def test_a_new_momentum_or_eps_needs_no_new_plan(backend, cold, count_calls):
    x, ones = seeded((4, 3, 5)), np.ones(3, np.float32)
    ours = [mi.asarray(array) for array in (x, ones, ones, ones, ones)]
    theirs = [wide(array) for array in (x, ones, ones, ones, ones)]
    planned, plan = count_calls(choose, "choose"), mi.plan(mi.batch_norm_training, *ours, backend=backend)
    for step in range(1, 7):
        scalars = {"momentum": 1 / step, "eps": step / 8}
        y, *_ = plan(*ours, **scalars) if step % 2 else mi.batch_norm_training(*ours, **scalars, backend=backend)
        assert_close(y, torch.native_batch_norm(*theirs, True, *scalars.values())[0])
        assert_close(ours[4], theirs[4])
    assert (len(planned), plan.backend) == (1, backend)
    for use in (plan, mi.batch_norm_training):
        with pytest.raises(mi.ShapeError, match="eps must not be negative"):
            use(*ours, eps=-1.0)
    with pytest.raises(mi.ShapeError, match=r"eps=0\.0 needs a plan of its own"):
        plan(*ours, eps=0)


@pytest.mark.vgpu
def test_a_deleted_plan_is_freed_at_once_with_its_memory():
    def used_plan(width):
        x = mi.DeviceArray.empty((1, 4, 9, width), "float32")
        plan = mi.plan(mi.conv2d, x, weight)
        plan(x, weight)
        assert plan.workspace_bytes
        return plan

    weight = mi.DeviceArray.empty((4, 4, 3, 3), "float32")
    used_plan(3)
    memory.pool(GPU).trim()
    gc.disable()
    try:
        with control.counting() as change:
            references = [weakref.ref(used_plan(width)) for width in range(4, 34)]
            memory.pool(GPU).trim()
        assert not any(reference() for reference in references)
    finally:
        gc.enable()
    assert change.live_bytes <= 0


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_cold_call_keeps_no_array_alive(name, cold):
    op, arrays, parameters = sample(name, mi.asarray)
    references = [weakref.ref(array) for array in flat(arrays)]
    gc.disable()
    try:
        op(**arrays, **parameters, backend="hip")
        del arrays
        assert not any(reference() for reference in references)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("name", "good", "bad", "words"),
    [
        ("conv2d", {"stride": 2}, {"stride": 2.0}, "stride must be an integer"),
        ("conv2d", {"stride": (2, 2)}, {"stride": (2, 2.0)}, "stride must be an integer"),
        ("conv2d", {"stride": [2, 2]}, {"stride": np.array([2.0, 2.0])}, "stride must be an integer"),
        ("conv2d", {"groups": 1}, {"groups": np.float64(1)}, "groups must be an integer"),
        ("conv2d", {"padding": 1}, {"padding": b"11"}, "padding must be"),
        ("conv2d", {"padding": 1}, {"padding": bytearray(b"11")}, "padding must be"),
        ("softmax", {"axis": 1}, {"axis": 1.0}, "axis must be an integer"),
        ("softmax", {"log": True}, {"log": "False"}, "log must be True or False"),
        ("softmax", {"log": 1}, {"log": 1.0}, "log must be True or False"),
        ("max_pool", {"ceil_mode": False}, {"ceil_mode": "no"}, "ceil_mode must be True or False"),
        ("avg_pool", {"count_include_pad": True}, {"count_include_pad": "0"}, "count_include_pad must be True or"),
        ("batch_norm", {"eps": 1}, {"eps": "1"}, "eps must be a number"),
        ("batch_norm", {"eps": 1.0}, {"eps": float("nan")}, "eps must be a number"),
    ],
)
def test_a_bad_parameter_is_refused_after_a_good_one_that_is_like_it(name, good, bad, words):
    op, arrays, parameters = sample(name, mi.asarray)
    for _ in range(2):
        op(**arrays, **parameters | good, backend="hip" if GPU else None)
    with pytest.raises(mi.ShapeError, match=words):
        op(**arrays, **parameters | bad, backend="hip" if GPU else None)


@pytest.mark.gpu
@pytest.mark.parametrize("stride", [[1, 1], np.array([1, 1]), torch.Size([1, 1]), np.int32(1)], ids=type)
def test_any_way_of_writing_a_parameter_gets_warm(stride, monkeypatch):
    (op, arrays, _), (wanted,) = sample("conv2d", mi.asarray), expected("conv2d")
    op(**arrays, stride=stride, backend="hip")
    monkeypatch.setattr(bind, "bind", None)
    assert_close(op(**arrays, stride=stride, backend="hip"), wanted)


def test_a_plan_cannot_be_pickled_and_is_its_own_copy():
    plan = mi.plan(mi.softmax, X)
    with pytest.raises(mi.DTypeError, match="a plan cannot be pickled"):
        pickle.dumps(plan)
    assert copy.copy(plan) is copy.deepcopy([plan])[0] is plan


@pytest.mark.vgpu
@pytest.mark.parametrize("backend", ["miopen", "hip"])
def test_a_plan_gets_warm_with_a_stream_and_with_pointers(backend, count_calls):
    x, y = mi.asarray(X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend=backend)
    with control.deferred(), control.stream() as stream:
        plan(x, out=y, stream=stream), plan(x.ptr, out=y.ptr, stream=stream)
        bound = count_calls(bind, "bind")
        for keywords in ({"stream": stream}, {}):
            for convert in (lambda array: array, lambda array: array.ptr):
                y = mi.asarray(0 * X)
                assert_close(plan(convert(x), out=convert(y), **keywords), SOFTMAX)
    assert not bound
