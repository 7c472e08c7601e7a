"""The last release's documented names still take the same calls, and each version of each stored format still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import GPU
from surface import surface

import miopen_py as mi
from miopen_py.checks import crashes, saved, verdicts
from miopen_py.engine import cache

HERE = Path(__file__).parent
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def test_every_name_is_there_and_takes_the_same_calls():
    released, today = json.loads((HERE / "api.json").read_text()), surface()
    assert released.keys() - today.keys() == set()
    for name, before in released.items():
        if before is not None:
            required = {parameter for parameter, _, default in before if default is None}  # these may gain a default
            now = [[p, kind, None if p in required else default] for p, kind, default in today[name]]
            positional = [parameter for parameter in before if parameter[1] in POSITIONAL]
            assert now[: len(positional)] == positional, name
            assert [parameter for parameter in before if parameter not in now] == [], name
            assert all(default is not None for *_, default in (p for p in now if p not in before)), name


def tuned_problems():
    """For each line of the tuning file: the call, and its options."""
    x, w, y = (mi.TensorDescriptor(shape, "float32") for shape in ((2, 8, 6, 6), (8, 8, 3, 3), (2, 8, 4, 4)))
    w_last, y_last = (mi.TensorDescriptor(tensor.shape, "bfloat16", layout="NHWC") for tensor in (w, y))
    limits = {"deterministic": True, "workspace_limit": 1 << 20, "exclude": ["conv_plain"]}
    return [
        (mi.conv2d, (x, w), {}, {}),
        (mi.conv2d, (x, w, mi.TensorDescriptor((8,), "float32")), {"activation": "relu"}, {"backend": "miopen"}),
        (mi.conv_backward_data, (y_last, w_last, x.shape), {}, {"backend": "hip"}),
        (mi.conv_backward_weights, (y, x, w.shape), {}, limits),
    ]


@pytest.fixture
def use_copy(tmp_path, monkeypatch, cold):
    """Points a variable at a copy of a released file, and gives the copy's path."""
    if (GPU.arch, mi.raw.binding.version()) != ("gfx942", (3, 4, 0)):
        pytest.skip("the file was written for gfx942 and MIOpen 3.4.0")

    def use(variable, original):
        copy = shutil.copy(original, tmp_path)
        monkeypatch.setenv(variable, copy)
        return Path(copy)

    return use


@pytest.mark.vgpu
def test_a_tuning_file_of_version_1_is_obeyed_and_left_as_it_is(use_copy):
    original = HERE / "tuning-1.jsonl"
    copy = use_copy("MIOPEN_PY_TUNING_FILE", original)
    entries = map(json.loads, original.read_text().splitlines()[1:])
    for (op, arguments, keywords, options), entry in zip(tuned_problems(), entries, strict=True):
        with mi.options(**options):
            plan = mi.plan(op, *arguments, **keywords)
        assert (plan.backend, plan.kernel) == (entry["backend"], entry["kernel"])
        assert "tuning file" in plan.reason
    assert copy.read_bytes() == original.read_bytes()


@pytest.mark.vgpu
def test_a_verdict_file_of_version_1_opens_whole_and_only_its_faults_count(use_copy, monkeypatch):
    original = HERE / "verdicts-1.jsonl"
    copy = use_copy("MIOPEN_PY_VERDICT_FILE", original)
    right, wrong = map(json.loads, original.read_text().splitlines()[1:])
    x, w, rows = (mi.TensorDescriptor(shape, "float32") for shape in ((2, 8, 6, 6), (8, 8, 3, 3), (4, 10)))

    def is_still_wrong():
        monkeypatch.setattr(mi.raw.binding, "build", lambda: wrong["miopen"])  # each verdict is for one build of MIOpen
        plan = mi.plan(mi.softmax, rows)
        return plan.backend == "hip" and wrong["fault"] in plan.reason

    assert is_still_wrong() and copy.read_bytes() == original.read_bytes()

    monkeypatch.setattr(mi.raw.binding, "build", lambda: right["miopen"])
    plan = mi.plan(mi.conv2d, x, w, padding=1)
    header, *old, new = map(json.loads, copy.read_text().splitlines())
    assert (header["version"], old) == (2, [right, wrong])
    assert (new["problem"], new["fault"], new["winner"]) == (right["problem"], "", plan.kernel)  # checked again
    cache.forget(), verdicts.forget()
    assert is_still_wrong()


@pytest.mark.vgpu
def test_a_crash_file_of_version_1_is_obeyed_and_left_as_it_is(use_copy, tmp_path, monkeypatch):
    original = HERE / "crash-1.jsonl"
    (tmp_path / "crashes").mkdir()
    copy = Path(shutil.copy(original, tmp_path / "crashes"))
    monkeypatch.setenv("MIOPEN_PY_CACHE_DIR", str(tmp_path))
    (ban,) = crashes.bans()
    monkeypatch.setattr(mi.raw.binding, "build", lambda: ban.miopen)
    with pytest.warns(RuntimeWarning, match="miopenSoftmaxForward_V2 is left out"):
        assert mi.plan(mi.softmax, mi.TensorDescriptor((3, 7), "float32")).backend == "hip"
    assert copy.read_bytes() == original.read_bytes()


def test_a_saved_failure_of_version_1_loads():
    path = HERE / "failure-1.npz"
    call, (x, weight, bias, residual), backend, kernel, options, mismatch = saved.load(path)
    assert saved.is_saved(path.read_bytes()) and call.op.function is mi.conv2d
    assert call.tensors[0] == mi.TensorDescriptor((1, 2, 2, 3), "bfloat16", layout="NHWC")
    assert call.named_parameters["padding"] == (0, 1)
    assert call.named_parameters["activation"] == mi.ActivationDescriptor("clamp", min=-np.inf, max=6)
    assert (x.dtype.name, x.ravel().tolist(), weight.ravel().tolist()) == ("bfloat16", [*range(12)], [0.5, -np.inf])
    assert (bias, residual, backend, kernel, mismatch) == (None, None, "hip", "conv_plain", "this is a sample")
    assert (options.backend, options.deterministic, options.exclude) == ("hip", True, {"conv_igemm_64x64"})
