"""The examples, run as a user would run them. Each that compares with PyTorch exits with an error if it differs."""

import re

import pytest
import support

pytestmark = pytest.mark.once


def example(name, *arguments):
    return support.python(support.ROOT / "examples" / name, *arguments).stdout


def backends(output):
    return re.findall(r" on (miopen|hip|reference) \(", output)


@pytest.mark.parametrize(
    "expected",
    [
        pytest.param(["miopen", "hip"], marks=pytest.mark.vgpu),
        pytest.param(["reference"] * 2, marks=pytest.mark.no_gpu),
    ],
    ids=["gpu", "cpu"],
)
def test_quickstart_says_who_ran_each_op(expected):
    output = example("quickstart.py")

    assert backends(output) == expected
    assert output.count("gave bfloat16") == 2
    assert [float(total) for total in re.findall(r"\d\.\d{3}", output)] == pytest.approx([1, 1], abs=0.01)


@pytest.mark.vgpu
def test_dinov2_first_layer_runs_on_miopen_and_then_on_the_fallback():
    output = example("dinov2_first_layer.py", "--size", "112")

    assert backends(output) == ["miopen", "hip"]
    assert "miopenStatusNotImplemented" in output
    assert [0 < float(error) < 2**-7 for error in re.findall(r"at most (\S+)", output)] == [True, True]


@pytest.mark.vgpu
def test_dinov2_encoder_stays_in_bfloat16_and_on_our_ops():
    output = example("dinov2_encoder.py", "--size", "42")

    assert "pretrained weights" in output
    assert backends(output) == ["miopen", "hip", "hip"]
    assert "{'miopen_py::conv': 1, 'miopen_py::layer_norm': 25, 'miopen_py::softmax': 12}" in output
    assert re.search(r"results of all operators: \{torch.bfloat16: \d+\}", output)
    assert 0 < float(re.search(r"(\S+) on our ops", output)[1]) < 0.1


@pytest.mark.hardware
def test_dinov2_encoder_needs_less_memory_in_bfloat16():
    output = example("dinov2_encoder.py", "--random-weights", "--size", "224", "--batch", "8")

    wide, narrow = (int(peak.replace(",", "")) for peak in re.findall(r"our ops .* ms +(\S+) MiB", output))
    assert narrow < 0.75 * wide


@pytest.mark.vgpu
def test_a_framework_of_pointers_gets_the_right_answer_when_work_is_held_back():
    output = support.python(support.ROOT / "examples/pointers_and_a_stream.py", env={"VGPU_DEFER": 1}).stdout

    assert backends(output) == ["miopen", "hip"]
    assert 0 < float(re.search(r"at most (\S+)", output)[1]) < 0.01
