"""What the recurrent layers keep for their gradient; and those layers and the CTC loss in a captured graph."""

import contextlib
import functools

import pytest
import support
import torch
import torch.nn.functional as F
from dropins import DEVICES, compare, left, ran, tensor, with_gradients
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

import miopen_py as mi
import miopen_py.torch as mt

pytestmark = pytest.mark.once

SEQUENCES = (5, 3, 4)
CALLS = {
    "plain": lambda layer, x: layer(x),
    "checkpoint": functools.partial(checkpoint, use_reentrant=False),
    "packed": lambda layer, x: layer(pack_padded_sequence(x, [5, 3, 2])),
    "not aligned": lambda layer, x: layer(F.pad(x.flatten(), (1, 0))[1:].view_as(x)),
    "batch first": lambda layer, x: layer(x.transpose(0, 1)),
}


@DEVICES
@pytest.mark.parametrize("call", CALLS)
def test_each_call_of_a_layer_keeps_its_own_gates_for_as_long_as_its_graph(call, device):
    def program():
        layer = nn.LSTM(4, 3, 2, bidirectional=True, batch_first=call == "batch first").to(device)
        inputs = [tensor(SEQUENCES, device, torch.float32, seed=seed) for seed in range(2)]
        results, leaves = [CALLS[call](layer, x) for x in inputs], [*inputs, *layer.parameters()]
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return [with_gradients(results, leaves, retain_graph=True) for _ in range(2)]

    drop_in = compare(program, device, "hip" if device == "cuda" else "reference")

    assert "lstm_backward" in ran(drop_in) and not left(drop_in)


@pytest.mark.hardware
@pytest.mark.parametrize(("case", "is_kept"), [("training", True), ("eval", False), ("hooks", False)])
def test_gates_are_kept_only_in_training_with_no_hooks_and_go_with_the_graph(case, is_kept):
    layer, x = nn.LSTM(8, 64).cuda().train(case != "eval"), tensor((64, 64, 8), "cuda", torch.float32)
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda saved: saved)
    with mi.options(backend="hip"), mt.enable(), hooks if case == "hooks" else contextlib.nullcontext():
        before, y = torch.cuda.memory_allocated(), layer(x)[0]
        assert (torch.cuda.memory_allocated() - before > 6 * y.nbytes) == is_kept
        y.sum().backward()
    assert torch.cuda.memory_allocated() - before < 2 * y.nbytes


def replayed(function, warm_up):
    """The results of a graph of the function."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        warm_up()
    with torch.cuda.graph(graph):
        results = function()
    graph.replay()
    return results


@pytest.mark.hardware
@pytest.mark.parametrize("call", ["plain", "packed"])
@pytest.mark.parametrize("gradient_is_warm", [True, False])
def test_a_recurrent_layer_trains_in_a_graph(call, gradient_is_warm):
    layer = nn.GRU(4, 5 + gradient_is_warm, 2).to("cuda", torch.float64)  # no other test has planned these
    x = tensor(SEQUENCES, "cuda")

    def step():
        y = CALLS[call](layer, x)[0]
        return torch.autograd.grad((y.data if call == "packed" else y).square().sum(), [x, *layer.parameters()])

    def forward_alone():
        CALLS[call](layer, x)
        torch.autograd.grad((x[0].T @ x[0]).sum(), x)  # PyTorch's own products need a warm-up in autograd's thread too

    with mi.options(backend="hip"), mt.enable() as drop_in:
        results = replayed(step, step if gradient_is_warm else forward_alone)
    assert left(drop_in).keys() == (set() if gradient_is_warm else {"gru_backward"})
    for result, expected in zip(results, step(), strict=True):
        support.assert_close(result, expected)


@pytest.mark.hardware
@pytest.mark.parametrize("name", ["targets", "input_lengths", "target_lengths"])
@pytest.mark.parametrize("loss", [mi.ctc_loss, mt.ctc_loss], ids=["op", "torch"])
def test_integers_on_the_gpu_are_refused_in_a_graph_that_then_runs_those_on_the_host(loss, name):
    x = tensor((6, 2, 5), "cuda").detach().log_softmax(2).requires_grad_()
    integers = {"targets": [[1, 2, 2], [3, 1, 0]], "input_lengths": [6, 4], "target_lengths": [3, 2]}
    on_host = {name: torch.tensor(values) for name, values in integers.items()}
    on_gpu = on_host | {name: on_host[name].cuda()}

    def refused_and_then_run():
        with pytest.raises(mi.UnsupportedError, match=f"{name} is on the GPU.* a graph is being captured"):
            loss(x, **on_gpu)
        return loss(x, **on_host)

    with mi.options(backend="hip"):
        result = replayed(refused_and_then_run, lambda: loss(x, **on_gpu))
    support.assert_close(result, F.ctc_loss(x.cpu(), **on_host, reduction="none" if loss is mi.ctc_loss else "mean"))
