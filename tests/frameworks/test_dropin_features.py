"""The drop-in under PyTorch's features: autocast, transforms, compilers, checkpoints and graphs."""

import contextlib
import functools
import io

import pytest
import torch
import torch.nn.functional as F
from dropin_model import CONVOLUTIONS, CONVOLVER, OTHERS, OURS, assert_convolved, images, network, step
from dropins import DEVICES, compare, left, ran, tensor, with_gradients
from torch import nn
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import miopen_py as mi
import miopen_py.torch as mt

pytestmark = pytest.mark.once


@DEVICES
def test_autocast_with_a_grad_scaler(device):
    def program():
        model, scaler = network(device), torch.amp.GradScaler(device, init_scale=2.0**19, backoff_factor=2.0**-12)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for seed in range(3):  # the first overflows
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                y = model(images(device, seed))
            scaler.scale((y.float() * tensor(y.shape, device, torch.float32)).sum()).backward()
            scaler.step(optimizer), scaler.update()
        assert scaler.get_scale() == 2.0**7
        return y, list(model.parameters())

    drop_in = compare(program, device, tolerance=1e-2)

    assert_convolved(drop_in, ["conv"])
    assert_convolved(drop_in, CONVOLUTIONS[1:], OURS)  # MIOpen rounds these too early in float16
    assert {*CONVOLUTIONS, *OTHERS} <= ran(drop_in).keys() and not left(drop_in)


@DEVICES
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("has_library", [True, False])
@pytest.mark.parametrize("is_cast", [False, True])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_autocast_gives_a_recurrent_layer_the_same_dtypes(layer, is_cast, has_library, dtype, device):
    def program():
        x = tensor((5, 3, 8), device, dtype if is_cast else torch.float32)
        no_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)  # which needs a recent CPU for these
        with torch.autocast(device, dtype), torch.backends.cudnn.flags(enabled=has_library), no_onednn:
            return layer(8, 8).to(device)(x)

    drop_in = compare(program, device, tolerance=3e-2)

    assert bool(ran(drop_in)) == (device == "cuda")


@DEVICES
def test_a_gradient_penalty(device):
    def program():
        model, x = network(device), images(device)
        _, dx = with_gradients(model(x), [x], create_graph=True)
        return with_gradients(dx.square(), list(model.parameters()))

    drop_in = compare(program, device)

    assert_convolved(drop_in, CONVOLUTIONS[1:])
    assert left(drop_in)["group_norm_backward"] == "the gradient itself needs a derivative"


TRANSFORMS = {
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sin().sum())(x),
    "per-sample gradients": lambda f, x: torch.func.vmap(torch.func.grad(lambda x: f(x).sin().sum()))(x[None]),
    "vmap": lambda f, x: torch.func.vmap(f)(x[None]),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x.cos(),)),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "batched gradients": lambda f, x: torch.autograd.grad(y := f(x), x, y.cos()[None], is_grads_batched=True),
}


@DEVICES
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func(name, device):
    drop_in = compare(lambda: TRANSFORMS[name](network(device, batch_norm=False), images(device)), device)

    assert_convolved(drop_in, ["conv"])


@DEVICES
def test_forward_mode(device):
    def program():
        with torch.autograd.forward_ad.dual_level():
            x = torch.autograd.forward_ad.make_dual(images(device), images(device, 1))
            return tuple(torch.autograd.forward_ad.unpack_dual(network(device)(x)))

    assert "no forward-mode derivative" in left(compare(program, device))["layer_norm"]


def compiled(model, device, **keywords):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"  # on the CPU, Inductor needs a C++ compiler and a minute
    return torch.compile(model, backend=backend, **keywords)


@DEVICES
@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_makes_one_graph(dynamic, device):
    def program():
        model = network(device).to(memory_format=torch.contiguous_format if dynamic else torch.channels_last)
        return step(model, device, compiled(model, device, fullgraph=True, dynamic=dynamic))

    assert_convolved(compare(program, device), backend=CONVOLVER if dynamic else OURS)  # its channels-last one is naive


@DEVICES
def test_compile_in_inference_mode(device):
    @torch.inference_mode()
    def program():
        model, x = network(device).eval(), images(device).detach()
        return model(x), compiled(model, device, fullgraph=True)(x)

    assert {"conv", "batch_norm", "group_norm", "layer_norm"} <= ran(compare(program, device)).keys()


@DEVICES
def test_compile_does_not_trace_us_after_a_graph_break(device):
    graphs = []

    def program():
        layer, x = nn.GRU(4, 3).to(device, torch.float64), tensor((5, 2, 4), device)
        torch.compiler.reset()
        run = torch.compile(lambda x: layer(x.sin())[0].cos(), backend=lambda graph, _: graphs.append(1) or graph)
        results = with_gradients(run(x), [x])
        return results, torch.tensor(float(len(graphs))), graphs.clear()

    assert ran(compare(program, device, "reference")).keys() == {"gru", "gru_backward"}


def exported(model, x):
    return torch.export.export(model, (x,)).run_decompositions().module()


def preserved(model, x):
    return torch.export.export(model, (x,)).run_decompositions({}).module()


def saved_trace(model, x):
    torch.jit.save(torch.jit.trace(model, x, check_trace=False), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


@DEVICES
@pytest.mark.parametrize(
    "capture",
    [exported, preserved, saved_trace, lambda m, x: torch.jit.script(m), lambda m, x: torch.fx.symbolic_trace(m)],
    ids=["export", "export with no decomposition", "jit.trace", "jit.script", "fx"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
def test_a_model_is_captured_and_its_copy_runs_on_our_ops(capture, device):
    def program():
        return capture(network(device).eval(), images(device).detach())(images(device, 1).detach())

    assert_convolved(compare(program, device), ["conv"])


def test_an_export_has_the_same_operators():
    def operators():
        graph = exported(network("cpu").eval(), images("cpu").detach()).graph
        return [node.target for node in graph.nodes if node.op == "call_function"]

    with mt.enable(devices=["cpu"]):
        now = operators()

    assert now == operators() and torch.ops.aten.native_layer_norm.default in now


@DEVICES
@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing(reentrant, device):
    def program():
        model, x = network(device), images(device)
        checkpoint(model, x, use_reentrant=reentrant).sin().sum().backward()
        return x.grad, [parameter.grad for parameter in model.parameters()]

    drop_in = compare(program, device)

    assert_convolved(drop_in)
    assert not left(drop_in)


@DEVICES
@pytest.mark.parametrize("counted", ["forward", "backward"])
def test_a_checkpoint_may_have_a_dispatch_mode_in_only_one_pass(counted, device):
    """It fails if the function saves other tensors when it is repeated."""

    def during(name):
        return FlopCounterMode(display=False) if name == counted else contextlib.nullcontext()

    def program():
        model, x = nn.Sequential(nn.LayerNorm(4), nn.GRU(4, 3)).to(device, torch.float64), tensor((5, 2, 4), device)
        with during("forward"):
            y, _ = checkpoint(model, x, use_reentrant=False)
        with during("backward"):
            y.sin().sum().backward()
        return x.grad, [parameter.grad for parameter in model.parameters()]

    assert {"layer_norm_backward", "gru_backward"} <= ran(compare(program, device, "reference")).keys()


@DEVICES
@pytest.mark.parametrize("policy", [CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_RECOMPUTE], ids=str)
def test_selective_checkpointing(policy, device):
    def program():
        model, x = network(device, batch_norm=False), images(device)[:1]
        contexts = functools.partial(create_selective_checkpoint_contexts, lambda *arguments, **keywords: policy)
        return with_gradients(checkpoint(model, x, use_reentrant=False, context_fn=contexts), [x, *model.parameters()])

    assert "conv" in ran(compare(program, device, "reference"))


@DEVICES
def test_a_flop_counter_sees_pytorchs_own_operators(device):
    def program():
        with FlopCounterMode(display=False) as counter:
            (model := network(device))(images(device)).sin().sum().backward()
        return model[0].weight.grad, torch.tensor(counter.get_total_flops(), dtype=torch.float64)

    assert_convolved(compare(program, device))


@DEVICES
def test_a_subclass_of_tensor_keeps_its_class(device):
    class Image(torch.Tensor):
        pass

    def program():
        x = images(device)
        y = network(device)(x.as_subclass(Image))
        assert type(y) is Image
        return with_gradients(y, [x])

    assert not left(compare(program, device))


@DEVICES
def test_parameters_in_a_flat_buffer_that_moves_and_is_freed_between_the_passes(device):
    """As under FSDP. A call that is warm on aligned parameters then gets unaligned ones of the same shapes."""

    def program():
        model, results = network(device), []
        parameters = list(model.parameters())
        values, sizes = nn.utils.parameters_to_vector(parameters).detach(), [p.numel() for p in parameters]
        for offset in (0, 0, 1, 3, 0):
            flat = F.pad(values, (offset, 0))
            for parameter, part in zip(parameters, flat[offset:].split(sizes), strict=True):
                parameter.data = part.view(parameter.shape)
            y = model(x := images(device, offset))
            flat.fill_(torch.nan).untyped_storage().resize_(0)
            in_its_place = torch.full_like(values, torch.nan)
            flat.untyped_storage().resize_(flat.nbytes)
            flat[offset:] = values
            results += with_gradients(y, [x, *parameters])
            del in_its_place
        return results

    drop_in = compare(program, device)

    assert {*CONVOLUTIONS, *OTHERS} <= ran(drop_in).keys() and not left(drop_in)


@DEVICES
def test_a_result_may_be_changed_in_place_but_a_saved_input_may_not(device):
    x = images(device)
    with mi.options(backend="reference"), mt.enable(devices=[device]):
        F.group_norm(x, 2).relu_().sum().backward()
        y = F.group_norm(inner := x * 2, 2)
        inner += 1
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.hardware
def test_a_training_step_is_captured_in_a_graph():
    def program():
        model, x, graph, side = network("cuda"), images("cuda").detach(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            model(x).sin().sum().backward()
        model.zero_grad()
        with torch.cuda.graph(graph):
            model(x).sin().sum().backward()
        x.copy_(images("cuda", 1).detach())
        graph.replay()
        return [parameter.grad for parameter in model.parameters()], list(model.buffers())

    drop_in = compare(program, "cuda")

    assert_convolved(drop_in, ["conv", "conv_backward_weights"])
    assert not left(drop_in)


@pytest.mark.hardware
def test_a_problem_that_is_new_during_capture_is_left_to_pytorch(cold):
    def program():
        x, graph = images("cuda").detach(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = F.layer_norm(x, [6])
        graph.replay()
        return y

    assert "while a graph was being captured" in left(compare(program, "cuda"))["layer_norm"]
