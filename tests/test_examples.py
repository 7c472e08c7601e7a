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
