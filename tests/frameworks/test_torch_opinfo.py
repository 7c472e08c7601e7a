"""PyTorch's own OpInfo samples, valid and invalid, through our functions."""

import hypothesis
import pytest
import support
import torch
import torch.nn.functional as F
from support import assert_close, wide

import miopen_py as mi
import miopen_py.torch as mt

pytestmark = pytest.mark.once

NAMES = sorted(set(mt.__all__) - {"convert"})


@pytest.fixture(scope="module")
def infos():
    """Each function's OpInfos. The import is slow, and changes settings that belong to the whole process."""
    from torch.testing._internal.common_methods_invocations import op_db

    hypothesis.settings.load_profile("quick")
    return {name: [info for info in op_db if info.name in (name, f"nn.functional.{name}")] for name in NAMES}


def evaluate(function, sample, convert):
    """The result, each tensor operand afterwards, and the gradients."""
    tensors = []

    def converted(value):
        if not isinstance(value, torch.Tensor):
            return value
        tensors.append(convert(value).detach().clone().requires_grad_(value.requires_grad))
        return tensors[-1]

    arguments = [converted(value) for value in (sample.input, *sample.args)]
    y = function(*arguments, **{name: converted(value) for name, value in sample.kwargs.items()})
    dy = torch.from_numpy(support.seeded(y.shape)).bfloat16().to(y)
    leaves = [t for t in tensors if t.requires_grad]
    return [y, *tensors, *torch.autograd.grad(y, leaves, dy, materialize_grads=True)]


@pytest.mark.parametrize(
    ("device", "dtype", "backend", "most"),
    [
        pytest.param("cpu", torch.float64, "hip", 20, marks=pytest.mark.gpu, id="hip"),
        pytest.param("cpu", torch.float32, "auto", 2, marks=pytest.mark.amd, id="auto"),  # MIOpen compiles for each
        pytest.param("cpu", torch.float64, "reference", 12, marks=pytest.mark.no_gpu, id="reference"),
        pytest.param("cuda", torch.float32, "auto", 150, marks=pytest.mark.hardware, id="hardware"),
    ],
)
@pytest.mark.parametrize("name", NAMES)
def test_samples_give_pytorchs_results_and_gradients(infos, name, device, dtype, backend, most):
    samples = [sample for info in infos[name] for sample in info.sample_inputs(device, dtype, requires_grad=True)]
    samples = [sample for sample in samples if not sample.kwargs.get("return_indices")]
    assert len(samples) >= 7

    for index in torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))[:most]:
        sample = samples[index]
        with mi.options(backend=backend):
            results = evaluate(getattr(mt, name), sample, lambda t: t)
        assert results[0].dtype == sample.kwargs.get("dtype", dtype)
        for result, expected in zip(results, evaluate(getattr(F, name), sample, wide), strict=True):
            scale = max(1.0, float(expected.detach().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0)
            assert_close(result, expected, 10 * support.TOLERANCES[mi.as_dtype(dtype)], scale)


@pytest.mark.parametrize("name", [name for name in NAMES if name[:-2] in ("conv", "max_pool", "avg_pool")])
def test_invalid_samples_are_refused(infos, name):
    samples = [error.sample_input for info in infos[name] for error in info.error_inputs("cpu")]
    no_channels = {"max_pool1d": (0, 10), "max_pool2d": (1, 0, 10), "max_pool3d": (0, 1, 2, 10)}  # valid for us
    samples = [sample for sample in samples if sample.input.shape != no_channels.get(name)]
    assert samples

    for sample in samples:
        keywords = {key: value for key, value in sample.kwargs.items() if key != "return_indices"}
        with pytest.raises(mi.Error), mi.options(backend="reference"):
            getattr(mt, name)(sample.input, *sample.args, **keywords)
