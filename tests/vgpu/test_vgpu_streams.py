"""The virtual GPU holds work until something waits for it, and captures graphs."""

import ctypes
import os
from ctypes import byref

import control
import numpy as np
import pytest
from harness import TO_DEVICE, TO_HOST, cell, gemm, increment, make, ok, status, value

pytestmark = pytest.mark.skipif(
    "VGPU_ARCH" not in os.environ, reason="needs the virtual GPU: tests/vgpu/vgpu python -m pytest"
)


# ---- held work


@pytest.fixture
def held():
    """Two cells and two non-blocking streams, with work being held."""
    cells = cell(), cell()
    with control.deferred(), control.stream() as first, control.stream() as second:
        yield *cells, first, second


def test_waiting_runs_only_that_stream(held):
    x, y, first, second = held
    with control.counting() as change:
        increment(x, x, first)
        increment(y, x, second)
    assert change.held == 2
    control.synchronize(second)
    assert (value(x), value(y)) == (0, 1)


def test_device_synchronization_exposes_a_missing_dependency(held):
    x, y, first, second = held
    increment(x, x, first)
    increment(y, x, second)
    control.synchronize()
    assert (value(x), value(y)) == (1, 1)


def test_event_orders_only_what_came_before_it(held):
    x, y, first, second = held
    event = make("hipEventCreate")
    increment(x, x, first)
    ok("hipEventRecord", event, first)
    increment(x, x, first)
    ok("hipStreamWaitEvent", second, event, 0)
    ok("hipEventDestroy", event)
    increment(y, x, second)
    control.synchronize(second)
    assert (value(x), value(y)) == (1, 2)


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("null_first", [False, True])
def test_null_stream_orders_blocking_streams_only(held, non_blocking, null_first):
    x, y, *_ = held
    with control.stream(non_blocking=non_blocking) as other:
        producer, consumer = (0, other) if null_first else (other, 0)
        increment(x, x, producer)
        increment(y, x, consumer)
        control.synchronize(consumer)
    assert value(y) == (1 if non_blocking else 2)


def test_copies_fills_and_rocblas_are_held(held):
    x, y, stream, _ = held
    source, result = np.float32([3]), np.float32([0])
    ok("hipMemcpyAsync", x, source, 4, TO_DEVICE, stream)
    source[0] = 5  # allowed: the source is pageable
    gemm(x, x, y, 1, 1, 1, stream)
    ok("hipMemcpyAsync", result, y, 4, TO_HOST, stream)
    ok("hipMemsetAsync", x, 255, 4, stream)
    assert (value(x), value(y), result[0]) == (0, 0, 0)
    control.synchronize(stream)
    assert (value(x), result[0]) == (-1, 9)


def test_free_waits_for_the_device(held):
    x, y, stream, _ = held
    increment(y, x, stream)
    ok("hipFree", x)
    assert value(y) == 1


def test_polling_ends(held):
    x, _, stream, _ = held
    start, stop, elapsed = make("hipEventCreate"), make("hipEventCreate"), ctypes.c_float()
    ok("hipEventRecord", start, stream)
    increment(x, x, stream)
    ok("hipEventRecord", stop, stream)
    assert status("hipStreamQuery", stream) == "hipErrorNotReady"
    assert status("hipEventElapsedTime", byref(elapsed), start, stop) == "hipErrorNotReady"
    assert any(status("hipEventQuery", stop) == "hipSuccess" for _ in range(100))
    ok("hipEventElapsedTime", byref(elapsed), start, stop)
    assert value(x) == 1
    assert elapsed.value > 0


# ---- graphs


def test_graph_replays_work_from_joined_streams(held):
    x, y, first, second = held
    event = make("hipEventCreate")
    with control.capture(first) as graph:
        increment(x, x, first)
        ok("hipEventRecord", event, first)
        ok("hipStreamWaitEvent", second, event, 0)
        increment(y, x, second)
        ok("hipEventRecord", event, second)
        ok("hipStreamWaitEvent", first, event, 0)
    control.synchronize()
    assert (value(x), value(y)) == (0, 0)
    graph.launch()
    graph.launch()
    control.synchronize(first)
    assert (value(x), value(y)) == (2, 3)


@pytest.mark.parametrize("name", ["hipMalloc", "hipFree", "hipMemcpy", "hipStreamSynchronize", "hipDeviceSynchronize"])
def test_capture_refuses(held, name):
    x, _, stream, _ = held
    arguments = {
        "hipMalloc": (byref(ctypes.c_void_p()), 4),
        "hipFree": (x,),
        "hipMemcpy": (np.zeros(1, np.int32), x, 4, TO_HOST),
        "hipStreamSynchronize": (stream,),
        "hipDeviceSynchronize": (),
    }
    with pytest.raises(control.HipError, match="CaptureInvalidated"), control.capture(stream):
        assert status(name, *arguments[name]) == "hipErrorStreamCaptureUnsupported"


def test_graph_refuses_memory_freed_since_its_capture(held):
    x, _, stream, _ = held
    with control.capture(stream) as graph:
        increment(x, x, stream)
    ok("hipFree", x)
    with pytest.raises(control.HipError, match="InvalidValue"):
        graph.launch()
