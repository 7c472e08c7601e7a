"""The virtual HIP runtime refuses misuse, counts what it does, and fails on request."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref

import control
import numpy as np
import pytest
from harness import (
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    cell,
    code_object,
    compile_source,
    download,
    function,
    gemm,
    increment,
    kernel,
    launch,
    make,
    ok,
    status,
)

pytestmark = pytest.mark.skipif(
    "VGPU_ARCH" not in os.environ, reason="needs the virtual GPU: tests/vgpu/vgpu python -m pytest"
)


# ---- strictness

HOST = np.zeros(16, np.int32)
USES = {
    "kernel": lambda p: increment(cell(), p) == "hipSuccess",
    "copy to": lambda p: status("hipMemcpy", p, HOST, 4, TO_DEVICE) == "hipSuccess",
    "copy from": lambda p: status("hipMemcpy", HOST, p, 4, TO_HOST) == "hipSuccess",
    "copy within": lambda p: status("hipMemcpyAsync", cell(), p, 4, ON_DEVICE, 0) == "hipSuccess",
    "memset": lambda p: status("hipMemsetAsync", p, 0, 4, 0) == "hipSuccess",
    "rocBLAS": lambda p: gemm(cell(), p, cell(), 1, 1, 1) == 0,
    "free": lambda p: status("hipFree", p) == "hipSuccess",
}


@pytest.mark.parametrize("use", USES)
def test_host_and_freed_pointers_are_refused(use, capfd):
    assert USES[use](cell())
    assert not USES[use](HOST.ctypes.data)
    assert "not device memory" in capfd.readouterr().err
    freed = cell()
    ok("hipFree", freed)
    cell()  # must not bring the address back
    assert not USES[use](freed)
    assert "freed" in capfd.readouterr().err


@pytest.mark.parametrize("use", [use for use in USES if use != "free"])
def test_memory_of_another_device_is_refused(use, capfd):
    with control.devices(2):
        with control.on_device(1):
            foreign = cell()
        assert not USES[use](foreign)
    assert "memory of device 1" in capfd.readouterr().err


def test_bounds():
    x = cell()
    assert increment(0, x + 4) == "hipSuccess"
    assert increment(0, x + 5) == "hipErrorInvalidValue"
    assert status("hipMemsetAsync", x + 1, 0, 4, 0) == "hipErrorInvalidValue"
    assert status("hipFree", x + 1) == "hipErrorInvalidValue"
    assert gemm(x, x, x, 1, 1, 2) != 0


def test_new_memory_is_nan():
    assert np.isnan(download(make("hipMalloc", 400), 100, np.float32)).all()


def test_stream_and_module_of_another_device_are_refused(capfd):
    with control.devices(2), control.on_device(1), control.stream() as stream:
        foreign = function(make("hipModuleLoadData", code_object()), "bounded")
        assert launch(foreign, stream=stream) == "hipSuccess"
        with control.on_device(0):
            assert launch(foreign) == "hipErrorInvalidHandle"
            assert "loaded on device 1" in capfd.readouterr().err
            assert launch(kernel("bounded"), stream=stream) == "hipErrorInvalidHandle"
            assert "belongs to device 1" in capfd.readouterr().err


def test_destroyed_stream_and_unloaded_module_are_refused():
    with control.stream() as stream:
        pass
    with control.stream():
        assert launch(kernel("bounded"), stream=stream) == "hipErrorContextIsDestroyed"
    module = make("hipModuleLoadData", code_object())
    stale = function(module, "bounded")
    ok("hipModuleUnload", module)
    assert launch(stale) == "hipErrorInvalidHandle"


@pytest.mark.parametrize(
    ("grid", "block", "valid"),
    [
        ((2**26 - 1, 1, 1), 64, True),
        ((2**26, 1, 1), 64, False),
        ((2**26 + 1, 1, 1), 64, False),
        ((1, 0, 1), 64, False),
        ((1, 1, 1), 65, False),
    ],
)
def test_launch_limits(grid, block, valid):
    with control.skipping_kernels():
        found = launch(kernel("bounded"), grid=grid, block=block)
        ok("hipDeviceSynchronize")  # or else a launch that is held would run after this block
    assert found == ("hipSuccess" if valid else "hipErrorInvalidConfiguration")


def test_the_last_error_stays_until_it_is_read():
    status("hipSetDevice", control.MAX_DEVICES)
    ok("hipFree", cell())
    assert control.last_error() == "hipErrorInvalidDevice"
    assert [status("hipGetLastError"), status("hipGetLastError")] == ["hipErrorInvalidDevice", "hipSuccess"]


def test_rocblas_sets_the_last_error_when_it_leaves_a_destroyed_stream():
    handle = make("rocblas_create_handle")
    with control.stream() as stream:
        ok("rocblas_set_stream", handle, stream)
    status("hipGetLastError")
    ok("rocblas_set_stream", handle, 0)
    assert status("hipGetLastError") == "hipErrorContextIsDestroyed"


def test_current_device_and_last_error_belong_to_the_thread():
    def look():
        device = ctypes.c_int(-1)
        ok("hipGetDevice", byref(device))
        return device.value, status("hipGetLastError")

    with control.devices(2), control.on_device(1), ThreadPoolExecutor(1) as pool:
        status("hipSetDevice", 2)
        assert pool.submit(look).result() == (0, "hipSuccess")
        assert [look(), look()] == [(1, "hipErrorInvalidDevice"), (1, "hipSuccess")]


# ---- counters and failures


def test_counters():
    control.synchronize()
    with control.counting() as change:
        kept, freed = make("hipMalloc", 100), make("hipMalloc", 4)
        increment(kept, freed)
        increment(kept, HOST.ctypes.data)
        control.synchronize(0)
        ok("hipFree", freed)
    expected = {"live_allocations": 1, "live_bytes": 100, "allocations": 2, "launches": 1, "synchronizations": 2}
    assert change == control.Counters(**expected, violations=1)


def test_capacity():
    free, total, pointer = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_void_p()
    with control.devices(3), control.on_device(2), control.capacity(1000):
        first = make("hipMalloc", 600)
        ok("hipMemGetInfo", byref(free), byref(total))
        assert (free.value, total.value) == (400, 1000)
        assert status("hipMalloc", byref(pointer), 401) == "hipErrorOutOfMemory"
        ok("hipFree", first)
        ok("hipFree", make("hipMalloc", 1000))


def test_injected_allocation_and_launch_failures():
    x, pointer = cell(), ctypes.c_void_p()
    with control.failing(allocations=2, launches=1):
        assert [status("hipMalloc", byref(pointer), 4) for _ in range(3)] == ["hipErrorOutOfMemory"] * 2 + [
            "hipSuccess"
        ]
        assert [increment(x, x), increment(x, x)] == ["hipErrorLaunchFailure", "hipSuccess"]
    assert download(x, 1, np.int32) == [1]


def test_injected_hiprtc_failure():
    with control.failing(compilations=1):
        with pytest.raises(RuntimeError, match="injected"):
            compile_source("")
        assert compile_source("")
