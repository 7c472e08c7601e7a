"""Whole models: convert, torch.compile and DistributedDataParallel."""

import copy
import datetime
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import support
import torch
from samples import HELPERS
from support import assert_close
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import miopen_py as mi
import miopen_py.torch as mt

pytestmark = pytest.mark.once


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def device(request):
    return request.param


def network(dtype=torch.float64):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.ConvTranspose2d(4, 4, 2, stride=2, groups=2),
        nn.AvgPool2d(3),
        nn.LogSoftmax(1),
    ).to(dtype)


def images(batch=4, size=8, seed=0):
    return torch.from_numpy(support.seeded((batch, 3, size, size), "float64", seed=seed))


def step(model, x):
    """The result, and then the gradients and the state, of one pass."""
    x = x.clone().requires_grad_()
    y = model(x)
    dy = torch.from_numpy(support.seeded(y.shape, seed=9)).to(y)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], dy), *(b.double() for b in model.buffers())]


def assert_same_step(ours, theirs, x, tolerance=1e-10):
    for result, expected in zip(step(ours, x), step(theirs, x), strict=True):
        assert_close(result, expected, tolerance)


class Names(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if any(word in operator.name() for word in ("conv", "batch_norm", "pool", "softmax")):
            self.seen.append(operator.name())
        return operator(*arguments, **keywords or {})


LAYERS = [
    (lambda: nn.Conv1d(3, 4, 4, padding="same", padding_mode="circular"), 1),
    (lambda: nn.Conv2d(3, 6, 3, 2, (2, 1), 2, 3, padding_mode="reflect"), 2),
    (lambda: nn.Conv3d(3, 2, 2, padding="valid"), 3),
    (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 2)), 1),
    (lambda: nn.ConvTranspose1d(3, 2, 3, 2, 1, 1, dilation=2), 1),
    (lambda: nn.ConvTranspose3d(3, 3, 2, groups=3), 3),
    (lambda: nn.BatchNorm1d(3, momentum=None), 0),
    (lambda: nn.BatchNorm2d(3, affine=False, momentum=0.4, eps=0.1), 2),
    (lambda: nn.BatchNorm3d(3, track_running_stats=False), 3),
    (lambda: nn.MaxPool1d(2, 1, 1, 2), 1),
    (lambda: nn.MaxPool3d(2, ceil_mode=True), 3),
    (lambda: nn.AvgPool1d(3, 2, 1, count_include_pad=False), 1),
    (lambda: nn.AvgPool3d(2, ceil_mode=True, divisor_override=3), 3),
    (lambda: nn.Softmax(1), 2),
    (nn.Softmax2d, 1),
    (network, 2),
]


@pytest.mark.parametrize(("make", "rank"), LAYERS, ids=[type(make()).__name__ for make, _ in LAYERS])
def test_a_converted_layer_runs_our_operators_and_behaves_as_before(make, rank, device):
    theirs = make().to(device, torch.float64)
    ours = mt.convert(copy.deepcopy(theirs))

    for seed, training in enumerate([True, True, False]):
        x = torch.from_numpy(support.seeded((4, 3, *[5] * rank), "float64", seed=seed)).to(device)
        assert_same_step(ours.train(training), theirs.train(training), x)
    with Names() as converted:
        step(ours, x)
    with Names() as original:
        step(theirs, x)

    assert {name.partition("::")[0] for name in converted.seen} == {"miopen_py"}
    assert {name.partition("::")[0] for name in original.seen} == {"aten"}


def test_convert_keeps_the_parameters_the_state_dict_and_the_hooks():
    model, called = network(), []
    model[0].register_forward_hook(lambda *arguments: called.append(True))
    before, text = model.state_dict(keep_vars=True), repr(model)

    assert mt.convert(mt.convert(model)) is model
    model(images())

    assert [(k, id(v)) for k, v in model.state_dict(keep_vars=True).items()] == [(k, id(v)) for k, v in before.items()]
    assert called == [True] and repr(model) == text and isinstance(model[1], nn.BatchNorm2d)
    network().load_state_dict(model.state_dict(), strict=True)


def test_a_converted_model_is_pickled_as_such():
    model = mt.convert(network())

    assert [type(layer) for layer in pickle.loads(pickle.dumps(model))] == [type(layer) for layer in model]


def test_a_converted_transposed_layer_takes_an_output_size():
    theirs = nn.ConvTranspose2d(3, 2, 3, stride=2).double()

    y = mt.convert(copy.deepcopy(theirs))(images(), output_size=(18, 17))

    assert_close(y, theirs(images(), output_size=(18, 17)))


def test_convert_names_the_customized_layers_that_it_leaves():
    class Doubled(nn.Conv2d):
        def forward(self, x):
            return 2 * super().forward(x)

    with pytest.warns(RuntimeWarning, match=r"stay on PyTorch: 1 \(Doubled\), 2 \(LazyBatchNorm2d\)$"):
        model = mt.convert(nn.Sequential(nn.Conv2d(3, 3, 1), Doubled(3, 3, 1), nn.LazyBatchNorm2d()))

    assert type(model[0]) is not nn.Conv2d and type(model[1]) is Doubled


def test_convert_changes_nothing_if_a_layer_cannot_be_honoured():
    model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.MaxPool2d(2, return_indices=True))

    with pytest.raises(mi.UnsupportedError, match="1 returns indices"):
        mt.convert(model)

    assert type(model[0]) is nn.Conv2d


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_converted_model_compiles_as_one_graph(device, dynamic):
    torch.compiler.reset()
    layout = torch.contiguous_format if dynamic else torch.channels_last
    theirs = network().to(device, memory_format=layout)
    backend = "inductor" if device == "cuda" else "aot_eager"  # on the CPU, Inductor needs a C++ compiler and a minute
    ours = torch.compile(mt.convert(copy.deepcopy(theirs)), fullgraph=True, dynamic=dynamic, backend=backend)

    assert_same_step(ours, theirs, images(5, 9).to(device, memory_format=layout))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_step(ours, theirs, (images(6, 11) if dynamic else images(5, 9, 1)).to(device, memory_format=layout))


def test_compiled_code_follows_autocast(device):
    torch.compiler.reset()
    x, weight = images().float().to(device), images(2, 3).float().to(device)
    compiled = torch.compile(lambda x, w: mt.conv2d(x, w, padding="same"), fullgraph=True, backend="aot_eager")

    with torch.autocast(device, torch.bfloat16):
        y = compiled(x, weight)

    assert y.dtype == torch.bfloat16 and compiled(x, weight).dtype == torch.float32
    assert_close(y, nn.functional.conv2d(x.double(), weight.double(), padding="same"))


@pytest.mark.hardware
def test_a_training_step_is_captured_in_a_graph():
    theirs, x, graph, side = network().cuda(), images().cuda(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    ours = mt.convert(copy.deepcopy(theirs))
    theirs(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        ours(x).square().sum().backward()
    ours.zero_grad()
    with torch.cuda.graph(graph):
        ours(x).square().sum().backward()

    x.copy_(images(seed=1))
    graph.replay()

    theirs(x).square().sum().backward()
    for result, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(result.grad, expected.grad, 1e-10)
    assert_close(ours[1].running_var, theirs[1].running_var, 1e-10)


def train_as_rank(rank, folder):
    torch.distributed.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2, timeout=datetime.timedelta(minutes=2)
    )
    states = {"start": network().state_dict()}
    for name, model in (("ours", mt.convert(network())), ("theirs", network())):
        parallel, optimizer = nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.1)
        for number in range(3):
            optimizer.zero_grad()
            parallel(images(seed=10 * rank + number))[:, rank].mean().neg().backward()
            optimizer.step()
        states[name] = model.state_dict()
    torch.save(states, f"{folder}/{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_ranks_train_a_converted_model_to_the_same_weights(tmp_path):
    def start(rank):
        backend = "hip" if support.GPU else "reference"
        env = {"GLOO_SOCKET_IFNAME": "lo", "MIOPEN_PY_BACKEND": backend, "PYTHONPATH": HELPERS}
        support.python(__file__, str(rank), tmp_path, env=env)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(start, range(2)))

    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    for name, _ in network().named_parameters():
        assert not torch.allclose(ranks[0]["ours"][name], ranks[0]["start"][name])
        assert torch.equal(ranks[0]["ours"][name], ranks[1]["ours"][name])
    for states in ranks:
        torch.testing.assert_close(states["ours"], states["theirs"], rtol=1e-9, atol=1e-12)


if __name__ == "__main__":
    train_as_rank(int(sys.argv[1]), sys.argv[2])
