"""One suite for every machine. A marker names what a test needs; `--require` makes its absence a failure."""

import gc

import hypothesis
import pytest
import support
import torch

from miopen_py.checks import crashes, saved, trial, verdicts, verify
from miopen_py.engine import cache, lengths

NEEDS = {
    "gpu": ("any GPU, real or virtual", lambda: support.GPU is not None),
    "amd": ("MIOpen on an AMD GPU, real or virtual", lambda: support.AMD),
    "vgpu": ("the virtual GPU", lambda: support.VIRTUAL and support.AMD),
    "hardware": ("a real GPU that PyTorch can use", torch.cuda.is_available),
    "miopen": ("the MIOpen library, with or without a device", support.has_miopen),
    "hiprtc": ("the real hipRTC", support.has_real_hiprtc),
    "no_gpu": ("a machine with no GPU", lambda: support.GPU is None),
}

collect_ignore = ["wine"]  # they need Wine, and run when they are named

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--require", action="append", default=[], choices=NEEDS, help="fail if this is missing")
    parser.addoption("--cases", default="0:48", metavar="START:STOP", help="which random cases test_differential runs")
    parser.addoption("--every-target", action="store_true", help="test_compile gives all kernels to all gfx targets")


def pytest_configure(config):
    for name, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{name}: needs {what}")
    config.addinivalue_line("markers", "once: is the same on every virtual GPU, so tests/run gives it to one")
    config.addinivalue_line("markers", "matrix: depends on the matrix instructions, so tests/run gives it to each kind")
    config.addinivalue_line("filterwarnings", "error:miopen_py:RuntimeWarning")  # a fallback must not hide a fault
    config.addinivalue_line("filterwarnings", "ignore:miopen_py. no GPU was found:RuntimeWarning")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")
    for name in config.getoption("require"):
        if not NEEDS[name][1]():
            raise pytest.UsageError(f"this run needs {NEEDS[name][0]}")


def pytest_collection_finish():
    gc.freeze()  # the frameworks' modules hold many objects, which every collection would walk


def pytest_runtest_setup(item):
    for mark in item.iter_markers():
        if mark.name in NEEDS and not NEEDS[mark.name][1]():
            pytest.skip(f"needs {NEEDS[mark.name][0]}")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.delenv("MIOPEN_PY_BACKEND", raising=False)
    monkeypatch.delenv("MIOPEN_PY_CROSS_CHECK", raising=False)
    monkeypatch.delenv("MIOPEN_PY_VERIFY", raising=False)
    monkeypatch.setenv("MIOPEN_PY_TUNING_FILE", str(tmp_path / "tuning.jsonl"))
    monkeypatch.setenv("MIOPEN_PY_VERDICT_FILE", str(tmp_path / "verdicts.jsonl"))
    lengths.forget()


@pytest.fixture
def failures(monkeypatch, tmp_path):
    """The folder in which this test's wrong calls are saved."""
    monkeypatch.setattr(saved, "folder", lambda: tmp_path / "failures")
    return tmp_path / "failures"


@pytest.fixture
def cold(failures):
    """No plans from other tests, and none left for them."""
    forget_everything()
    yield
    forget_everything()


def forget_everything():
    for module in (cache, crashes, lengths, trial, verdicts, verify):
        module.forget()


@pytest.fixture
def lift(cold, monkeypatch):
    """`lift(id)` takes one of MIOpen's faults off the list."""
    return lambda id: support.lift(id, monkeypatch.setattr)


@pytest.fixture(
    params=[pytest.param("miopen", marks=pytest.mark.amd), pytest.param("hip", marks=pytest.mark.gpu), "reference"]
)
def backend(request):
    return request.param
