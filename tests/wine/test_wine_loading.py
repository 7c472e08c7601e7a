"""Finding ROCm's DLLs. As on a user's machine, the system's folder has the display driver's HIP runtime and comgr."""

import shutil

import pytest

FOUND = """
from miopen_py.raw import loader
from miopen_py.runtime import rocblas
libraries = loader.miopen(), loader.hip_runtime(), loader.hiprtc()
answer(libraries[0].origin, *(os.path.dirname(library.path) for library in libraries))
answer(*map(os.path.dirname, loader.mapped("amd_comgr")))
answer(rocblas.has_tensile_files("gfx1100"), rocblas.has_tensile_files("gfx1031"))
"""
# As in AMD's wheels: one package has HIP, another has the libraries, and a third says where they are.
ROCM_SDK = """
from pathlib import Path
PLACES = {"miopen": "_rocm_sdk_libraries/bin/MIOpen*.dll", "amdhip64": "_rocm_sdk_core/bin/amdhip64*.dll"}
def find_libraries(*names):
    return [next(Path(__file__).parent.glob(PLACES[name])) for name in names]
"""


def install(rocm, folder, without=()):
    return shutil.copytree(rocm / "bin", folder, ignore=shutil.ignore_patterns(*without))


def assert_found(windows, origin, miopen, runtime, before="", **variables):
    libraries, comgr, has_tensile_files = windows.answers(before + FOUND, **variables)
    assert libraries == [origin, windows.path(miopen), windows.path(runtime), windows.path(runtime)]
    assert (comgr, has_tensile_files) == ([windows.path(runtime)], [True, False])


def test_at_hip_path(windows, rocm):
    assert_found(windows, "HIP_PATH", rocm / "bin", rocm / "bin")


def test_the_newest_in_program_files(windows, rocm, tmp_path):
    _, newest = (install(rocm, tmp_path / "Program Files/AMD/ROCm" / version / "bin") for version in ("7.2", "7.10"))
    program_files = windows.path(tmp_path / "Program Files")
    assert_found(windows, "usual prefix", newest, newest, HIP_PATH=None, PROGRAMFILES=program_files)


def test_in_amds_wheels_before_hip_path(windows, rocm, tmp_path):
    (tmp_path / "rocm_sdk.py").write_text(ROCM_SDK)
    core = install(rocm, tmp_path / "_rocm_sdk_core/bin", without=["MIOpen*", "rocblas*"])
    libraries = install(rocm, tmp_path / "_rocm_sdk_libraries/bin", without=["amd*", "hiprtc*"])
    assert_found(windows, "rocm_sdk", libraries, core)


def test_in_pytorchs_folder_before_hip_path(windows, rocm, tmp_path):
    folder = install(rocm, tmp_path / "torch/lib")
    (tmp_path / "torch/__init__.py").write_text("raise AssertionError('PyTorch was imported')")
    assert_found(windows, "PyTorch", folder, folder)


def test_already_loaded_before_hip_path(windows, rocm, tmp_path):
    folder = install(rocm, tmp_path / "用户")
    load = f"ctypes.CDLL({windows.path(folder / 'MIOpen.dll')!a})"
    assert_found(windows, "already in the process", folder, folder, before=load)


@pytest.mark.parametrize("runtime_is_the_drivers", [False, True])
def test_our_kernels_run_on_a_hip_sdk_that_has_no_miopen(windows, rocm, tmp_path, runtime_is_the_drivers):
    (runtime,) = install(rocm, tmp_path / "sdk/bin", without=["MIOpen*"]).glob("amdhip64*")
    code = f"""
        from miopen_py.raw import loader
        if {runtime_is_the_drivers}:
            ctypes.CDLL("{runtime.name}")
        x = np.zeros((3, 32), np.float32)
        plan = mi.plan(mi.softmax, x)
        answer(plan.backend, plan(x)[0, 0].item(), "system32" in loader.hip_runtime().path.lower())
    """
    assert windows.answers(code, HIP_PATH=windows.path(tmp_path / "sdk")) == [["hip", 1 / 32, runtime_is_the_drivers]]


def test_with_only_the_display_driver_the_reference_runs_and_the_places_tried_are_listed(windows, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/MIOpen.dll").write_text("not a library")
    code = """
        answer(mi.plan(mi.softmax, np.ones(2)).backend)
        try:
            mi.raw.miopenGetVersion()
        except mi.LibraryNotFoundError as error:
            answer(error)
    """
    (backend,), (message,) = windows.answers(code, HIP_PATH=windows.path(tmp_path))
    assert backend == "reference"
    for words in ("MIOpen was not found", "rocm_sdk: not installed", "HIP_PATH: [WinError 193]", "AMD\\ROCm"):
        assert words in message


def test_two_hip_runtimes_are_both_named(windows, rocm, tmp_path):
    (ours,) = rocm.glob("bin/amdhip64*")
    other = shutil.copy(ours, tmp_path / "amdhip64_5.dll")
    code = f"""
        ctypes.CDLL({windows.path(other)!a})
        try:
            mi.softmax(np.ones(2))
        except mi.DeviceError as error:
            answer(error)
    """
    ((message,),) = windows.answers(code)
    assert all(words in message for words in ("more than one HIP runtime", windows.path(ours), windows.path(other)))
