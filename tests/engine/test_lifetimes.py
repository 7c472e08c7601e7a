"""Memory lives while queued work or a captured graph uses it, and no longer."""

import gc
import traceback
import weakref

import control
import pytest
from producers import Interface, Producer
from support import GPU, assert_close, seeded, to_device, wide

import miopen_py as mi
from miopen_py.engine import cache
from miopen_py.runtime import handle, memory

pytestmark = pytest.mark.vgpu

MIB = 1 << 20
X = seeded((3, 37))
SOFTMAX = wide(X).softmax(-1)


@pytest.fixture(autouse=True)
def no_earlier_garbage():
    """It may hold a handle. To destroy that waits for the device, and so ends the work that a test holds back."""
    gc.collect()


class Owner:
    def __init__(self):
        self.array = mi.asarray(X)

    def view(self):
        return mi.DeviceArray.from_pointer(self.array.ptr, X.shape, "float32", owner=self)


def lent_by(kind):
    """An operand that holds X, and a weak reference to what owns its memory."""
    if kind == "a pointer's owner":
        owner = Owner()
        return owner.view(), weakref.ref(owner)
    operand = (Producer if kind == "DLPack" else Interface)(mi.asarray(X))
    return operand, weakref.ref(operand)


KINDS = ["a pointer's owner", "DLPack", "the array interface"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_temporary_operand_lives_until_held_work_has_ended(kind):
    mi.softmax(mi.asarray(X))
    operand, alive = lent_by(kind)
    with control.deferred(), control.stream() as stream:
        y = mi.softmax(operand, stream=stream)
        del operand
        gc.collect()
        assert control.counters().held and alive()

        control.synchronize(stream)
        gc.collect()

        assert not alive()
    assert_close(y, SOFTMAX)


def test_a_later_call_frees_it_too_and_a_slow_stream_holds_up_no_other():
    x = mi.asarray(X)
    mi.softmax(x)
    (first, slow_alive), (second, fast_alive) = lent_by(KINDS[0]), lent_by(KINDS[0])
    with control.deferred(), control.stream() as slow, control.stream() as fast:
        results = mi.softmax(first, stream=slow), mi.softmax(second, stream=fast)
        del first, second
        control.synchronize(fast)

        mi.softmax(x), mi.softmax(x)

        assert slow_alive() and not fast_alive()
    for y in results:
        assert_close(y, SOFTMAX)


@pytest.mark.parametrize("backend", ["miopen", "hip"])
def test_a_graph_owns_its_operands_its_workspace_and_its_unused_results(backend):
    x, y = to_device(seeded((3, 74))[:, ::2]), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend=backend)
    assert plan.backend == backend and plan.workspace_bytes
    with control.stream() as stream:
        plan(x, out=y, stream=stream), plan(x, stream=stream)
        with control.capture(stream) as graph:
            plan(x, out=y, stream=stream), plan(x, stream=stream)
        del x
        gc.collect()
        memory.pool(GPU).trim()  # the virtual GPU refuses a graph whose memory has been freed

        graph.launch()
        control.synchronize(stream)

    assert_close(y, wide(seeded((3, 74))[:, ::2]).softmax(-1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_keeps_an_owner_until_it_is_destroyed_and_its_last_launch_has_ended(kind):
    mi.softmax(mi.asarray(X))
    operand, alive = lent_by(kind)
    with control.deferred(), control.stream() as stream:
        with control.capture(stream) as graph:
            y = mi.softmax(operand, stream=stream)
        del operand
        gc.collect()
        graph.launch()
        del graph
        gc.collect()
        assert alive()

        control.synchronize(stream)
        gc.collect()

        assert not alive()
    assert_close(y, SOFTMAX)


@pytest.mark.parametrize("reads_each", [False, True])
def test_the_memory_of_dropped_graphs_is_used_again(reads_each):
    x = mi.DeviceArray.zeros((256, MIB // 1024), "float32")
    plan = mi.plan(mi.softmax, x, backend="hip")
    plan(x)
    with control.skipping_kernels(), control.counting() as change:
        for _ in range(200):
            with control.stream() as stream, control.capture(stream) as graph:
                y = plan(x, stream=stream)
            if reads_each:
                y.numpy()
            del graph, y

    assert change.live_bytes <= 2 * MIB


def test_to_free_what_an_old_graph_used_does_not_spoil_a_new_capture():
    x = mi.asarray(X)
    mi.softmax(x)
    operand, alive = lent_by(KINDS[0])
    mi.softmax(operand)  # so the null stream has used it, on which no event may be recorded during this capture
    with control.stream(non_blocking=False) as stream:
        with control.capture(stream) as old:
            mi.softmax(operand, stream=stream)
        del operand, old
        with control.capture(stream) as new:
            y = mi.softmax(x, stream=stream)
            gc.collect()
        new.launch()
        gc.collect()
        control.synchronize()
    gc.collect()

    assert not alive()
    assert_close(y, SOFTMAX)


def test_a_handle_that_no_plan_uses_goes_after_its_graph(cold):
    x, y = mi.asarray(X), mi.asarray(0 * X)

    def capture(stream):
        mi.softmax(x, backend="miopen", stream=stream)
        with control.capture(stream) as graph:
            mi.softmax(x, out=y, backend="miopen", stream=stream)
        return graph, weakref.ref(handle.for_new_problem(GPU))

    def plan_and_collect(length):
        gc.collect()
        mi.plan(mi.softmax, x[:, :length], backend="miopen")

    with control.stream() as stream:
        graph, alive = capture(stream)
        cache.forget()
        plan_and_collect(5)
        assert alive()
        del graph
        plan_and_collect(6)
        assert not alive()


def test_memory_is_not_reused_while_a_consumers_destroyed_stream_has_work_on_it(cold):
    x, y = mi.asarray(X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend="hip")
    plan.launch(0, x.ptr, mi.asarray(X).ptr)
    with control.deferred():
        with control.stream() as stream:
            capsule = x.__dlpack__(stream=stream)
            plan.launch(stream, x.ptr, y.ptr)  # the consumer's own work
        del x, capsule
        mi.asarray(0 * X)  # which takes the same memory

    assert_close(y, SOFTMAX)


def test_a_traceback_shows_the_launchers_source():
    x = mi.asarray(X)
    mi.softmax(x, backend="hip")

    with control.failing(launches=1), pytest.raises(mi.DeviceError) as caught:
        mi.softmax(x, backend="hip")

    (frame,) = (frame for frame in traceback.extract_tb(caught.tb) if "miopen_py launcher" in frame.filename)
    assert frame.line.startswith("run(")
