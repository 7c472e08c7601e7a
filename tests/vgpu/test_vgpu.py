"""The `vgpu` command runs MIOpen correctly, and obeys its switches."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import HERE

pytestmark = pytest.mark.skipif(
    "VGPU_ARCH" not in os.environ, reason="needs the virtual GPU: tests/vgpu/vgpu python -m pytest"
)


def vgpu(*arguments, script=HERE / "vgpu", **variables):
    return subprocess.run([script, *arguments], env=os.environ | variables, capture_output=True, text=True)


def run_python(script, **variables):
    return vgpu(sys.executable, "-c", script, PYTHONPATH=str(HERE), **variables)


# ---- MIOpen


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
