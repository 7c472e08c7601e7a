"""The virtual GPU runs MIOpen correctly, refuses misuse, and obeys its switches."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref
from pathlib import Path

import control
import numpy as np
import pytest
from harness import (
    HERE,
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    code_object,
    compile_source,
    download,
    function,
    gemm,
    kernel,
    launch,
    make,
    ok,
    peek,
    status,
    upload,
)

pytestmark = pytest.mark.skipif(
    "VGPU_ARCH" not in os.environ, reason="needs the virtual GPU: tests/vgpu/vgpu python -m pytest"
)


def vgpu(*arguments, script=HERE / "vgpu", **variables):
    return subprocess.run([script, *arguments], env=os.environ | variables, capture_output=True, text=True)


def run_python(script, **variables):
    return vgpu(sys.executable, "-c", script, PYTHONPATH=str(HERE), **variables)


def cell(value=0):
    return upload(np.int32([value]))


def value(pointer):
    return peek(pointer, 1, np.int32)[0]


def increment(to, source, stream=0):
    return launch(kernel("increment"), to, source, stream=stream)


# ---- MIOpen, judged by its own verifier


@pytest.mark.parametrize("defer", ["0", "1"])
@pytest.mark.parametrize(
    ("problem", "verdicts"),
    [
        ("conv -n 2 -c 4 -H 9 -W 9 -k 6", 3),
        ("softmax -n 2 -c 5 -H 3 -W 3", 2),
        ("bnorm -n 2 -c 3 -H 4 -W 4 -m 1", 1),
        ("pool --input 2x3x8x8,192x64x8x1", 2),
        ("reduce -D 4,5,6 -R 1", 1),
        ("activ -n 2 -c 3 -H 4 -W 4", 2),
    ],
)
def test_miopen_driver_verifies(problem, verdicts, defer):
    done = vgpu("MIOpenDriver", *problem.split(), "-V", "1", "-i", "1", VGPU_DEFER=defer)
    assert (done.returncode, done.stdout.count("Verifies")) == (0, verdicts), done.stdout + done.stderr
    assert "vgpu:" not in done.stderr


def test_miopen_driver_notices_skipped_kernels():
    done = vgpu("MIOpenDriver", "activ", "-n", "2", "-c", "3", "-H", "4", "-W", "4", "-V", "1", VGPU_SKIP_KERNELS="1")
    assert "too large" in done.stdout
    assert "Verifies" not in done.stdout


# ---- the command


def test_missing_setup_is_explained(tmp_path):
    done = vgpu("true", VGPU_HOME=str(tmp_path))
    assert done.returncode == 2
    assert "setup' first" in done.stderr


def test_caches_follow_the_compiler_and_the_target(tmp_path):
    root = Path(os.environ["VGPU_ROOT"])
    (tmp_path / root.name).symlink_to(root)
    script = shutil.copytree(HERE, tmp_path / "copy") / "vgpu"

    def cache(*options, arch="gfx942"):
        variables = {"VGPU_HOME": str(tmp_path), "VGPU_ARCH": arch, "MIOPEN_PY_CACHE_DIR": ""}
        return vgpu(*options, "printenv", "MIOPEN_PY_CACHE_DIR", script=script, **variables).stdout

    folders = [cache(), cache(arch="gfx1100"), cache("--real")]
    assert cache() == folders[0]
    with open(script.with_name("retarget.py"), "a") as file:
        file.write("\n")
    folders.append(cache())
    assert len(set(folders)) == 4
    assert all(folder.startswith(str(tmp_path)) for folder in folders)


@pytest.mark.parametrize(("options", "elf_machine"), [([], 62), (["--real"], 224)], ids=["x86-64", "amdgpu"])
def test_hip_python_reaches_the_chosen_compiler(options, elf_machine):
    pytest.importorskip("hip")
    script = f"""if True:
        from hip import hiprtc
        _, program = hiprtc.hiprtcCreateProgram(b'extern "C" __global__ void k() {{}}', b"k", 0, [], [])
        hiprtc.hiprtcCompileProgram(program, 1, [b"--offload-arch={os.environ["VGPU_ARCH"]}"])
        code = bytearray(hiprtc.hiprtcGetCodeSize(program)[1])
        hiprtc.hiprtcGetCode(program, code)
        print(code[18])
    """
    done = vgpu(*options, sys.executable, "-c", script)
    assert done.stdout.strip() == str(elf_machine), done.stderr


def test_variables_set_the_devices_and_their_capacity():
    script = """if True:
        import ctypes
        count, total, hip = ctypes.c_int(), ctypes.c_size_t(), ctypes.CDLL("libamdhip64.so")
        hip.hipGetDeviceCount(ctypes.byref(count))
        hip.hipDeviceTotalMem(ctypes.byref(total), 1)
        print(count.value, total.value)
    """
    assert vgpu(sys.executable, "-c", script, VGPU_DEVICES="2", VGPU_CAPACITY="1000").stdout == "2 1000\n"
    assert "must be a number" in vgpu("true", VGPU_DEVICES="two").stderr


@pytest.mark.parametrize(("variable", "count"), [("", 8), ("304", 304)])
def test_a_variable_sets_the_compute_units(variable, count):
    script = """if True:
        import ctypes, harness
        count, multiprocessor_count = ctypes.c_int(), 63
        harness.ok("hipDeviceGetAttribute", ctypes.byref(count), multiprocessor_count, 0)
        print(count.value)
    """
    assert run_python(script, VGPU_COMPUTE_UNITS=variable).stdout == f"{count}\n"


def test_the_release_decides_which_miopen_runs():
    script = """if True:
        import ctypes
        version = [ctypes.c_size_t() for _ in range(3)]
        ctypes.CDLL("libMIOpen.so.1").miopenGetVersion(*map(ctypes.byref, version))
        print(*(number.value for number in version), sep=".")
    """
    assert run_python(script).stdout.strip() == {"6.4": "3.4.0", "7.2": "3.5.1"}[os.environ["VGPU_ROCM"]]
    assert "must be one of 6.4 7.2" in vgpu("true", VGPU_ROCM="5.7").stderr


def test_the_system_database_is_read_only_on_request():
    def first_solver(switch):
        problem = "convfp16 -n 32 -c 3 -H 224 -W 224 -k 384 -y 14 -x 14 -u 14 -v 14 -F 1 -S 0 -V 0 -i 1"
        done = vgpu("MIOpenDriver", *problem.split(), VGPU_SYSTEM_DB=switch, VGPU_ARCH="gfx942", VGPU_SKIP_KERNELS="1")
        return re.search(r"- id: .*name: (\w+)", done.stdout)[1]

    if os.environ["VGPU_ROCM"] == "6.4":
        assert "has no system database" in vgpu("true", VGPU_SYSTEM_DB="1").stderr
    else:
        assert (first_solver("0"), first_solver("1")) == ("GemmFwdRest", "ConvDirectNaiveConvFwd")


# ---- faults of real cards


@pytest.mark.parametrize(("arch", "groups"), [("gfx1201", [70000, 65535, 65535]), ("gfx1100", [70000] * 3)])
def test_rdna4_cuts_a_grid_in_y_and_z(arch, groups):
    script = """if True:
        import numpy as np
        from harness import *
        for grid in (70000, 1, 1), (1, 70000, 1), (1, 1, 70000):
            count = upload(np.int32([0]))
            assert launch(kernel("increment"), count, count, grid=grid) == "hipSuccess"
            print(download(count, 1, np.int32)[0])
    """
    done = run_python(script, VGPU_ARCH=arch)
    assert list(map(int, done.stdout.split())) == groups, done.stderr


GEMM = "import harness; x = harness.make('hipMalloc', 4); print(harness.gemm(x, x, x, 1, 1, 1))"


@pytest.mark.parametrize("arch", ["gfx1031", "gfx1032", "gfx1035", "gfx1103"])
def test_rocblas_aborts_on_a_card_without_tensile_files(arch):
    done = run_python(GEMM, VGPU_ARCH=arch)
    assert done.returncode == -signal.SIGABRT
    assert "rocblas/library/TensileLibrary.dat: No such file" in done.stderr


def test_rocblas_reads_the_tensile_folder_that_a_variable_names(tmp_path):
    (tmp_path / "TensileLibrary_lazy_gfx1031.dat").touch()
    assert run_python(GEMM, VGPU_ARCH="gfx1031:xnack-", ROCBLAS_TENSILE_LIBPATH=str(tmp_path)).stdout == "0\n"
    assert run_python(GEMM, VGPU_ARCH="gfx1030", ROCBLAS_TENSILE_LIBPATH=str(tmp_path)).returncode == -signal.SIGABRT
    assert run_python(GEMM, VGPU_ARCH="gfx1030").stdout == "0\n"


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


def test_miopen_kernel_refuses_a_host_pointer():
    script = """if True:
        from ctypes import *
        miopen, handle, tensor = CDLL("libMIOpen.so.1"), c_void_p(), c_void_p()
        miopen.miopenCreate(byref(handle))
        miopen.miopenCreateTensorDescriptor(byref(tensor))
        miopen.miopenSet4dTensorDescriptor(tensor, 1, 1, 1, 1, 4)
        print(miopen.miopenSetTensor(handle, tensor, (c_float * 4)(), byref(c_float(1))))
    """
    done = vgpu(sys.executable, "-c", script)
    assert int(done.stdout) != 0
    assert "not device memory" in done.stderr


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
    assert found == ("hipSuccess" if valid else "hipErrorInvalidConfiguration")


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


def test_injected_miopen_compilation_failure(tmp_path):
    script = """if True:
        from ctypes import *
        import control, harness
        miopen, handle, tensor = CDLL("libMIOpen.so.1"), c_void_p(), c_void_p()
        miopen.miopenCreate(byref(handle))
        miopen.miopenCreateTensorDescriptor(byref(tensor))
        miopen.miopenSet4dTensorDescriptor(tensor, 1, 1, 1, 1, 4)
        x = c_void_p(harness.make("hipMalloc", 16))
        with control.failing(compilations=1):
            print([miopen.miopenSetTensor(handle, tensor, x, byref(c_float(1))) == 0 for _ in range(2)])
    """
    done = vgpu(sys.executable, "-c", script, PYTHONPATH=str(HERE), MIOPEN_CUSTOM_CACHE_DIR=str(tmp_path))
    assert done.stdout == "[False, True]\n", done.stderr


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
        "hipMemcpy": (HOST, x, 4, TO_HOST),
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
