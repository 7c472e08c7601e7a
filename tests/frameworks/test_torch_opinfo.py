"""PyTorch's own OpInfo samples, valid and invalid, through our functions and the drop-in."""

import hypothesis
import pytest
import support
import torch
import torch.nn.functional as F
from dropins import left, ran
from support import assert_close, wide
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.torch.library import operator_for

pytestmark = pytest.mark.once

NAMES = sorted(set(mt.__all__) - {"convert", "enable", "revert"})
REDUCTIONS = {name: name for name in ("sum", "mean", "prod", "argmax", "argmin")}  # our kind for each OpInfo
REDUCTIONS |= {"amax": "max", "amin": "min", "linalg.vector_norm": "norm"}
MACHINES = pytest.mark.parametrize(
    ("device", "dtype", "backend", "most"),
    [
        pytest.param("cpu", torch.float64, "hip", 20, marks=pytest.mark.gpu, id="hip"),
        pytest.param("cpu", torch.float32, "auto", 2, marks=pytest.mark.amd, id="auto"),  # MIOpen compiles for each
        pytest.param("cpu", torch.float64, "reference", 12, marks=pytest.mark.no_gpu, id="reference"),
        pytest.param("cuda", torch.float32, "auto", 150, marks=pytest.mark.hardware, id="hardware"),
    ],
)


@pytest.fixture(scope="module")
def infos():
    """Each function's OpInfos. The import is slow, and changes settings that belong to the whole process."""
    from torch.testing._internal.common_methods_invocations import op_db

    hypothesis.settings.load_profile("quick")
    names = [*NAMES, *REDUCTIONS]
    return {name: [info for info in op_db if info.name in (name, f"nn.functional.{name}")] for name in names}


def evaluate(function, sample, convert):
    """The result, each tensor operand afterwards, and the gradients."""
    tensors = []

    def converted(value):
        if not (isinstance(value, torch.Tensor) and value.is_floating_point()):
            return value
        tensors.append(convert(value).detach().clone().requires_grad_(value.requires_grad))
        return tensors[-1]

    arguments = [converted(value) for value in (sample.input, *sample.args)]
    y = function(*arguments, **{name: converted(value) for name, value in sample.kwargs.items()})
    if not y.requires_grad:
        return [y, *tensors]
    dy = torch.from_numpy(support.seeded(y.shape)).bfloat16().to(y)
    leaves = [t for t in tensors if t.requires_grad]
    return [y, *tensors, *torch.autograd.grad(y, leaves, dy, materialize_grads=True)]


def some(samples, most):
    return [samples[index] for index in torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))[:most]]


def assert_all_close(results, expected, dtype):
    for result, wanted in zip(results, expected, strict=True):
        scale = max(1.0, float(wanted.detach().nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0)
        assert_close(result, wanted, 10 * support.TOLERANCES[mi.as_dtype(dtype)], scale)


@MACHINES
@pytest.mark.parametrize("name", NAMES)
def test_samples_give_pytorchs_results_and_gradients(infos, name, device, dtype, backend, most):
    samples = [sample for info in infos[name] for sample in info.sample_inputs(device, dtype, requires_grad=True)]
    samples = [sample for sample in samples if not sample.kwargs.get("return_indices")]
    assert len(samples) >= 5

    for sample in some(samples, most):
        with mi.options(backend=backend):
            results = evaluate(getattr(mt, name), sample, lambda t: t)
        assert results[0].dtype == sample.kwargs.get("dtype", dtype)
        assert_all_close(results, evaluate(getattr(F, name), sample, wide), dtype)


@MACHINES
@pytest.mark.parametrize("name", NAMES)
def test_samples_give_the_same_under_the_drop_in(infos, name, device, dtype, backend, most):
    samples = [sample for info in infos[name] for sample in info.sample_inputs(device, dtype, requires_grad=True)]
    samples, function = [sample for sample in samples if not sample.kwargs.get("return_indices")], getattr(F, name)
    backends = set()

    for sample in some(samples, most):
        with mi.options(backend=backend), mt.enable(ops="all", devices=[device]) as drop_in:
            results = evaluate(function, sample, lambda t: t)
        before = evaluate(function, sample, lambda t: t)[0]
        assert results[0].dtype == before.dtype and lies_like(results[0], before)
        assert_all_close(results, evaluate(function, sample, wide), dtype)
        assert not left(drop_in) or not sample.input.numel(), drop_in.report()
        backends = backends.union(*ran(drop_in).values())
    assert backends and backends <= ({"miopen", "hip"} if backend == "auto" else {backend})


def lies_like(result, expected):
    return not result.numel() or all(
        length == 1 or ours == theirs
        for length, ours, theirs in zip(result.shape, result.stride(), expected.stride(), strict=True)
    )


@MACHINES
@pytest.mark.parametrize(("name", "kind"), REDUCTIONS.items())
def test_samples_of_reductions(infos, name, kind, device, dtype, backend, most):
    def ours(x, dim=None, keepdim=False, ord=2):
        return operator_for(mi.reduce)(x, f"norm{ord}" if kind == "norm" else kind, dim, keepdims=keepdim)

    (info,) = infos[name]
    samples = info.sample_inputs(device, dtype, requires_grad=info.supports_autograd)
    samples = [sample for sample in samples if sample.kwargs.get("ord", 2) in (1, 2) and "dtype" not in sample.kwargs]
    assert len(samples) >= 5

    for sample in some(samples, most // 2):
        with mi.options(backend=backend):
            results = evaluate(ours, sample, lambda t: t)
        assert_all_close(results, evaluate(info.op, sample, wide), dtype)


def outputs(module, *arguments):
    y, last = module(*arguments)
    return y.data if isinstance(y, PackedSequence) else y, *tree_leaves(last)


@MACHINES
@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN"])
def test_samples_of_recurrent_modules(infos, name, device, dtype, backend, most):
    from torch.testing._internal.common_modules import module_db

    (info,) = (info for info in module_db if info.module_cls is getattr(torch.nn, name))
    inputs = info.module_inputs_func(info, device=device, dtype=dtype, requires_grad=True, training=True)
    samples = [sample for sample in inputs if not sample.constructor_input.kwargs.get("proj_size")]
    assert len(samples) >= 16

    for sample in some(samples, most // 2):
        made, given = sample.constructor_input, sample.forward_input
        module = info.module_cls(*made.args, **made.kwargs).to(device, dtype)
        arguments = (*given.args, *given.kwargs.values())
        leaves = [t for t in tree_leaves(arguments) if isinstance(t, torch.Tensor) and t.requires_grad]

        def with_gradients(module, arguments=arguments, leaves=leaves):
            with mi.options(backend=backend), torch.backends.cudnn.flags(enabled=False):
                results = outputs(module, *arguments)
                dys = [torch.from_numpy(support.seeded(result.shape)).to(result) for result in results]
                return [*results, *torch.autograd.grad(results, [*leaves, *module.parameters()], dys)]

        expected = with_gradients(module)
        with mt.enable(devices=[device]) as drop_in:
            assert_all_close(with_gradients(module), expected, dtype)
        assert ran(drop_in).keys() == {name.lower(), f"{name.lower()}_backward"} and not left(drop_in)
        assert_all_close(with_gradients(mt.convert(module)), expected, dtype)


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
