"""The examples, run as a user would run them. Each that compares with PyTorch exits with an error if it differs."""

import importlib
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import support
import torch

pytestmark = pytest.mark.once


def example(name, *arguments):
    return support.python(support.ROOT / "examples" / name, *arguments).stdout


def backends(output):
    return re.findall(r" on (miopen|hip|reference) \(", output)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def first_command(tmp_path):
    """Runs examples/run in a checkout whose .venv is this Python, with a pip that only records its arguments."""
    checkout = tmp_path / "a checkout"
    shutil.copytree(support.ROOT / "examples", checkout / "examples")
    (checkout / "tests").symlink_to(support.ROOT / "tests")
    script(checkout / ".venv/bin/pip", f'echo "$@" >>"{tmp_path}/pip.log"')

    def run(*, has_gpu=False, nvidia_smi="exit 9", **variables):
        script(checkout / ".venv/bin/python", f'exec {support.VGPU if has_gpu else ""} "{sys.executable}" "$@"')
        script(tmp_path / "bin/nvidia-smi", nvidia_smi)
        environment = support.environment_with(**variables)
        environment["PATH"] = f"{tmp_path}/bin:{environment['PATH']}"
        done = subprocess.run([checkout / "examples/run"], cwd="/", env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.count("gave bfloat16") == 2
        sums = re.search(r"between (\S+) and (\S+)", done.stdout).groups()
        assert list(map(float, sums)) == pytest.approx([1, 1], abs=0.01)
        return done.stdout, done.stderr, (tmp_path / "pip.log").read_text().splitlines()

    return run


@pytest.mark.vgpu
def test_run_uses_the_gpu_that_it_finds(first_command):
    output, _, installs = first_command(has_gpu=True)

    assert "on this machine's GPU" in output and "setting up" not in output
    assert backends(output) == ["miopen", "hip"]
    assert installs == ["install --editable ."]


@pytest.mark.vgpu
def test_run_uses_the_virtual_gpu_where_there_is_no_other(first_command):
    output, errors, _ = first_command(HIP_VISIBLE_DEVICES="-1", CUDA_VISIBLE_DEVICES="-1")

    assert "no AMD GPU" in errors and "on the virtual GPU" in output
    assert backends(output) == ["miopen", "hip"]
    assert "MIOpen supports this problem" in output and "has no bfloat16 softmax" in output


@pytest.fixture
def nothing_works(tmp_path):
    """The variables of a machine with no GPU, on which the virtual GPU cannot be set up."""
    hidden = {"HIP_VISIBLE_DEVICES": "-1", "CUDA_VISIBLE_DEVICES": "-1"}
    return hidden | {"VGPU_HOME": tmp_path / "home", "DEBIAN_MIRROR": f"copy:{tmp_path}/no-archive"}


@pytest.mark.vgpu
def test_run_uses_the_reference_and_says_why(first_command, nothing_works):
    output, errors, _ = first_command(**nothing_works)

    assert "cannot read Debian's" in errors and "on the NumPy reference" in output
    assert backends(output) == ["reference"] * 2


@pytest.mark.vgpu
@pytest.mark.parametrize(("gpu", "cuda"), [("580.65.06, 9.0", 13), ("570.86.15, 12.0", 12), ("580.65.06, 7.0", 12)])
def test_run_installs_the_cuda_that_suits_the_driver_and_the_gpu(first_command, nothing_works, gpu, cuda):
    *_, installs = first_command(nvidia_smi=f"echo {gpu}; echo {gpu}", **nothing_works)

    assert installs[-1] == f"install --editable .[cuda] cuda-bindings=={cuda}.* cuda-toolkit[nvrtc]=={cuda}.*"


@pytest.mark.vgpu
def test_dinov2_first_layer_runs_on_miopen_and_then_on_the_fallback():
    output = example("dinov2_first_layer.py", "--size", "112")

    assert backends(output) == ["miopen", "hip"]
    assert "miopenStatusNotImplemented" in output
    assert [0 < float(error) < 2**-7 for error in re.findall(r"at most (\S+)", output)] == [True, True]


@pytest.fixture
def encoder(monkeypatch):
    monkeypatch.syspath_prepend(support.ROOT / "examples")
    return importlib.import_module("dinov2_encoder")


@pytest.mark.vgpu
def test_dinov2_encoder_matches_transformers_and_imports_no_framework(encoder, tmp_path):
    from transformers import Dinov2Model

    done = support.python("-X", "importtime", encoder.__file__, "--size", "42", "--save", tmp_path / "tokens.npy")

    assert backends(done.stdout) == ["hip"] * 8  # the patches, their positions, the norms, attention and four linears
    assert "(attention_matrix)" in done.stdout and "The tokens are bfloat16 (1, 10, 384)" in done.stdout
    imported = set(re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE))
    assert "miopen_py" in imported and not imported & {"torch", "transformers"}
    model, image = Dinov2Model.from_pretrained(encoder.MODEL), torch.tensor(encoder.picture(None, 42))
    with torch.no_grad():
        exact, theirs = (model.to(dtype)(image.to(dtype))[0] for dtype in (torch.float64, torch.bfloat16))
    our_error, their_error = ((support.wide(y) - exact).norm() for y in (np.load(tmp_path / "tokens.npy"), theirs))
    assert our_error < 1.5 * their_error < 0.1 * exact.norm()


@pytest.mark.parametrize("side", [1, 16, 37, 40])
def test_the_table_of_positions_is_resampled_as_in_pytorch(encoder, side):
    table = support.seeded((37 * 37, 5), "float64")
    expected = torch.nn.functional.interpolate(support.wide(table).T.reshape(1, 5, 37, 37), side, mode="bicubic")
    support.assert_close(encoder.resampled(table, side), expected.reshape(5, -1).T)


@pytest.mark.vgpu
def test_a_framework_of_pointers_gets_the_right_answer_when_work_is_held_back():
    output = support.python(support.ROOT / "examples/pointers_and_a_stream.py", env={"VGPU_DEFER": 1}).stdout

    assert backends(output) == ["miopen", "hip"]
    assert 0 < float(re.search(r"at most (\S+)", output)[1]) < 0.01
