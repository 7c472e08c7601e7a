"""Finding libraries. Each case is a process of its own, with small C libraries that only say who they are."""

import ctypes
import os
import re
import subprocess
import sys
import textwrap

import pytest
from support import python

from miopen_py.raw import process

pytestmark = pytest.mark.once

VARIABLES = ("MIOPEN_PY_LIBRARY", "ROCM_PATH", "ROCM_HOME", "LD_LIBRARY_PATH")
PRELUDE = """
import ctypes, os, sys, types, warnings
at_start = set(sys.modules)
import numpy as np
import miopen_py as mi
from miopen_py import runtime
from miopen_py.raw import binding, loader
loader.PREFIXES = ()
def attempt(step):
    try:
        print(step())
    except mi.Error as error:
        print(type(error).__name__, error)
"""
AN_NVIDIA_GPU = "runtime.nvidia.devices = lambda: ['the NVIDIA GPU']"
NO_NVIDIA_GPU = "runtime.nvidia.devices = list"


def library(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
    return str(path)


def miopen(prefix, minor):
    version = f"int miopenGetVersion(long *a, long *b, long *c) {{ *a = 3, *b = {minor}, *c = 0; return 0; }}"
    return library(prefix / "lib/libMIOpen.so.1", version + "int miopenSetProblemTensorDescriptor() { return 0; }")


def hip(prefix, status=0, count=0):
    source = f"int hipGetDeviceCount(int *count) {{ *count = {count}; return {status}; }}"
    return library(prefix / "lib/libamdhip64.so.6", source)


def alone(code, **variables):
    """What the code prints, in a process that is on no virtual GPU and knows of no ROCm."""
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_order_of_search(tmp_path):
    names = ["process", "chosen", "wheel", "path", "rocm-6.10", "rocm-6.9", "system"]
    paths = [miopen(tmp_path / name, minor) for minor, name in enumerate(names)]
    code = f"""
        paths = {paths}
        loader.PREFIXES = ("{tmp_path}/rocm-*",)
        sys.modules["rocm_sdk"] = types.SimpleNamespace(find_libraries=lambda name: [paths[2]])

        def show(before=lambda: None):  # in a child, since a library stays loaded
            if not os.fork():
                before()
                print(binding.version()[1], loader.miopen().origin, loader.miopen().path, flush=True)
                os._exit(0)
            os.wait()

        show(lambda: ctypes.CDLL(paths[0]))
        show()
        del os.environ["MIOPEN_PY_LIBRARY"]
        show()
        sys.modules["rocm_sdk"] = None
        show()
        del os.environ["ROCM_PATH"]
        show()
        loader.PREFIXES = ()
        show()
    """
    shown = alone(code, MIOPEN_PY_LIBRARY=paths[1], ROCM_PATH=tmp_path / "path", LD_LIBRARY_PATH=paths[6][:-15])
    origins = ["already in the process", "MIOPEN_PY_LIBRARY", "rocm_sdk", "ROCM_PATH", "usual prefix", "system loader"]
    expected = zip((0, 1, 2, 3, 4, 6), origins, strict=True)
    assert shown.splitlines() == [f"{minor} {origin} {paths[minor]}" for minor, origin in expected]


def test_not_found_lists_the_places_tried(tmp_path):
    broken, other = tmp_path / "broken/lib/libMIOpen.so.1", library(tmp_path / "other/libMIOpen.so", "int nothing;")
    broken.parent.mkdir(parents=True)
    broken.write_text("not a library")
    code = f"""
        loader.PREFIXES = ("{tmp_path}/absent",)
        sys.modules["rocm_sdk"] = None
        search = loader._candidates  # a real ROCm on this machine must stay unseen
        loader._candidates = lambda name: [(o, f"{{p}}.404" if o == "system loader" else p) for o, p in search(name)]
        attempt(lambda: mi.raw.miopenGetErrorString(0))
        print(mi.TensorDescriptor((2, 3), "bf16"), hash(mi.ConvolutionDescriptor()) != hash(mi.SoftmaxDescriptor()))
        os.environ["MIOPEN_PY_LIBRARY"] = "{other}"
        attempt(loader.miopen)
    """
    first, second = alone(code, ROCM_PATH=tmp_path / "broken").split("bfloat16 (2, 3) contiguous True")
    assert first.startswith("LibraryNotFoundError libMIOpen was not found")
    for words in ("MIOPEN_PY_LIBRARY: not set", "rocm_sdk: not installed", f"ROCM_PATH: {broken}", "system loader:"):
        assert words in first
    assert f"{tmp_path}/absent/lib/libMIOpen.so.1 does not exist" in first
    assert f"{other} is not MIOpen" in second
    assert "system loader" not in second  # no other copy stands in for the one that was asked for


def test_an_older_miopen(tmp_path):
    code = """
        raw = mi.raw
        attempt(lambda: raw.miopenSetConvolutionFindMode(None, 1))
        for number in (raw.miopenTensorActivationX, raw.miopenTensorConvolutionX, 4):
            attempt(lambda: raw.miopenSetProblemTensorDescriptor(None, number, None).name)
        print(binding.exported("miopenGetVersion"), binding.exported("miopenSetConvolutionFindMode"))
    """
    missing, _, renumbered, _, *sent = alone(code, MIOPEN_PY_LIBRARY=miopen(tmp_path, 1)).splitlines()
    assert missing.startswith(f"UnsupportedError miopenSetConvolutionFindMode is not in MIOpen 3.1.0 ({tmp_path}")
    assert re.match(r"UnsupportedError miopenTensorActivationX is 37 .* in 3\.1\.0", renumbered)
    assert sent == ["miopenStatusSuccess", "miopenStatusSuccess", "True False"]


def test_two_hip_runtimes_are_both_named(tmp_path):
    copies = [hip(tmp_path / name) for name in "ab"]
    code = f"""
        [ctypes.CDLL(path) for path in {copies}]
        {NO_NVIDIA_GPU}
        attempt(lambda: mi.softmax(np.ones(2)))
        {AN_NVIDIA_GPU}
        print(runtime.survey().gpus)
    """
    shown = alone(code, MIOPEN_PY_LIBRARY=miopen(tmp_path, 4))
    assert shown.startswith("DeviceError softmax: this process has loaded more than one HIP runtime")
    assert all(path in shown for path in copies)
    assert shown.endswith("['the NVIDIA GPU']\n")  # to which they do no harm


def test_rocm_without_an_amd_gpu_leaves_the_way_to_an_nvidia_one(tmp_path):
    hip(tmp_path, status=100)
    code = f"{AN_NVIDIA_GPU}; print(runtime.survey(), 'hip' in sys.modules)"
    shown = alone(code, ROCM_PATH=tmp_path, MIOPEN_PY_LIBRARY=miopen(tmp_path, 4))
    assert re.fullmatch(r".*the NVIDIA GPU.*'AMD': 'the runtime is loaded, but sees no device'.* False\n", shown)


@pytest.mark.parametrize(
    ("status", "count", "words"), [(3, 0, "could not start (HIP error 3)"), (0, 1, "there is an AMD GPU, but hip-")]
)
def test_a_gpu_that_cannot_be_reached_is_an_error_and_no_fallback(tmp_path, status, count, words):
    hip(tmp_path, status, count)
    code = f"""
        {NO_NVIDIA_GPU}
        sys.modules["hip"] = None
        attempt(lambda: mi.softmax(np.ones(2)))
        print(mi.softmax(np.ones(2), backend="reference"))
    """
    shown = alone(code, ROCM_PATH=tmp_path, MIOPEN_PY_LIBRARY=miopen(tmp_path, 4))
    assert shown.startswith("DeviceError")
    assert words in shown
    assert shown.endswith("[0.5 0.5]\n")


def test_a_bare_name_can_be_led_to_any_folder(tmp_path):
    path = library(tmp_path / "libanswer.so.7", "int answer(void) { return 42; }")
    with pytest.raises(OSError, match="cannot open"):
        ctypes.CDLL("libanswer.so")
    process.alias("libanswer.so", path)
    assert ctypes.CDLL("libanswer.so").answer() == 42
    assert process.mapped("answer") == [path]


@pytest.mark.vgpu
def test_our_kernels_run_without_miopen():
    code = """
        import numpy as np, miopen_py as mi
        x = np.zeros((3, 32), np.float32)
        plan = mi.plan(mi.softmax, x)
        print(plan.backend, plan.reason, plan(x)[0, 0])
    """
    done = python(code=code, env={"MIOPEN_PY_LIBRARY": "/nowhere/libMIOpen.so"})
    assert re.fullmatch(r"hip MIOpen was not found .* 0.03125\n", done.stdout)
    assert "RuntimeWarning: miopen_py: MIOpen was not found" in done.stderr


def test_importing_loads_no_native_library_and_no_framework():
    code = """
        mi.as_dtype("torch.bfloat16"), mi.TensorDescriptor((2, 3), "bf16"), mi.raw.miopenHalf, mi.raw.miopenCreate
        print([name for name in ("MIOpen", "amdhip64", "hiprtc", "cuda", "nvrtc") if loader.mapped(name)])
        heavy = "torch jax paddle cupy tensorflow hip rocm cuda ml_dtypes cffi pycparser"
        print([name for name in heavy.split() if name in set(sys.modules) - at_start])
    """
    assert alone(code, MIOPEN_PY_BACKEND="not read at import").split() == ["[]"] * 2


def test_with_no_gpu_there_is_one_warning():
    code = f"""
        runtime.amd.devices = list
        {NO_NVIDIA_GPU}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mi.softmax(np.ones(2), backend="reference")
            print(len(caught))
            print([mi.softmax(np.ones(n))[0].item() for n in (1, 2, 4)], mi.plan(mi.softmax, np.ones(3)))
        print(*[(warning.filename, str(warning.message)[:27]) for warning in caught])
        attempt(lambda: mi.softmax(np.ones(2), backend="hip"))
    """
    assert alone(code).splitlines()[:4] == [
        "0",
        "[1.0, 0.5, 0.25] <Plan softmax on reference (numpy): no GPU was found>",
        "('<string>', 'miopen_py: no GPU was found')",
        'UnsupportedError softmax: backend "hip" needs a GPU, but no GPU was found',
    ]
