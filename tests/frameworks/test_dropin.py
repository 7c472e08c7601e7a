"""The drop-in under PyTorch's features, on one small model. Where there is a MIOpen, it runs the convolutions."""

import gc
import io
import threading

import pytest
import support
import torch
import torch.nn.functional as F
from dropins import DEVICES, compare, left, ran, tensor, with_gradients
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.engine import choose
from miopen_py.torch.dropin import OVERRIDES

pytestmark = pytest.mark.once

CONVOLUTIONS = ["conv", "conv_backward_data", "conv_backward_weights"]
OTHERS = ["batch_norm_training", "batch_norm_backward", "group_norm", "group_norm_backward", "layer_norm"]
CONVOLVER = support.BACKENDS[0]


class Padded(nn.Conv2d):
    """A subclass and a functional call, which `convert` cannot reach."""

    def forward(self, x):
        return F.conv2d(F.pad(x, (1, 1, 1, 1)), self.weight, self.bias)


def network(device, batch_norm=True):
    norm = nn.BatchNorm2d(8, track_running_stats=batch_norm)
    return nn.Sequential(Padded(4, 8, 3), norm, nn.Tanh(), nn.GroupNorm(2, 8), nn.Tanh(), nn.LayerNorm(6)).to(device)


def images(device, seed=0):
    return tensor((2, 4, 6, 6), device, torch.float32, seed=seed)


def step(model, device, run=None):
    x = images(device)
    return with_gradients((run or model)(x), [x, *model.parameters()]), list(model.buffers())


def assert_convolved(drop_in, ops=CONVOLUTIONS):
    assert [ran(drop_in).get(op) for op in ops] == [{CONVOLVER}] * len(ops), drop_in.report()


@DEVICES
def test_an_unedited_model_trains_on_our_ops(device):
    drop_in = compare(lambda: step(network(device), device), device, ops=None)

    assert_convolved(drop_in)
    assert set(OTHERS) <= ran(drop_in).keys() and not left(drop_in)


@DEVICES
def test_the_report_gives_each_ops_calls_who_ran_them_and_why(device):
    x, weight = images(device).detach(), tensor((8, 4, 3, 3), device, torch.float32, grad=False)
    plan = mi.plan(mi.conv, x, weight)
    with mt.enable(devices=[device]) as drop_in:
        assert "no op that it takes was called" in drop_in.report()
        for _ in range(3):
            F.conv2d(x, weight)
        F.conv2d(x[:0], weight)
        mi.conv2d(x, weight), F.softmax(x, 1)  # not the drop-in's
    with mt.enable(devices=[device]):
        F.conv2d(x, weight)

    assert " ".join(drop_in.report().split()) == (
        "miopen_py ran 3 of 4 calls, and left 1 to PyTorch. op calls ran on why "
        f"conv 3 {plan.backend} ({plan.kernel}) {plan.reason} conv 1 PyTorch the tensor is empty"
    )


@DEVICES
def test_a_warm_step_goes_straight_to_its_plans(device, monkeypatch):
    def program():
        model = network(device)
        step(model, device)
        with monkeypatch.context() as patch:
            patch.setattr("miopen_py.torch.dropin.convolution._op", None)
            patch.setattr("miopen_py.torch.dropin.batch_norm.in_layout", None)
            return step(model, device, lambda x: model(x.sin()))

    drop_in = compare(program, device)

    assert {calls for row, calls in drop_in._counts().items()} == {2}


@DEVICES
@pytest.mark.parametrize("has_guards", [True, False])
def test_a_call_is_never_taken_for_an_earlier_one_that_differs(has_guards, device, cold, monkeypatch):
    if not has_guards:
        monkeypatch.delattr("torch._C._dynamo.guards.TensorGuards")

    def program():
        x, (a, b) = images(device), tensor((2, 4), device, torch.float32, grad=False).abs()
        last, weight = x.contiguous(memory_format=torch.channels_last), images(device, 1)
        calls = [
            lambda: F.batch_norm(x, None, None, a, a, True),  # one tensor in two places
            lambda: F.batch_norm(x, None, None, a, b, True),
            lambda: F.batch_norm(x, None, None, a, b, True, eps=0.5),
            lambda: F.batch_norm(x, None, None, None, b, True),
            lambda: F.batch_norm(x, a, b),
            lambda: F.conv2d(x, x, padding=1),
            lambda: F.conv2d(x, weight, padding=1),
            lambda: F.conv2d(x, weight, padding=2),
            lambda: F.conv2d(last, weight, padding=2),
            lambda: F.conv2d(last, weight),  # its strides are set afterwards
            lambda: F.conv2d(x.double(), weight.double()),
        ]
        return [call() for call in calls + calls]

    assert not left(compare(program, device, "reference", same_strides=22))


def dispatch_tables():
    return [torch._C._dispatch_dump_table(f"aten::{override.operator}") for override in OVERRIDES]


def test_disable_restores_every_kernel_once_no_other_enable_holds_it():
    before, x = dispatch_tables(), images("cpu")
    first, second = mt.enable(ops="all", devices=["cpu", "cuda"]), mt.enable(ops=["layer_norm"], devices="cpu")
    assert all(now != then for now, then in zip(dispatch_tables(), before, strict=True))

    with mi.options(backend="reference"):
        first.disable(), first.disable()
        y = F.layer_norm(x.softmax(1), [6])
        assert ran(second).keys() == {"layer_norm"}
        second.disable()
    y.square().sum().backward()

    assert dispatch_tables() == before and x.grad.abs().sum() > 0 and not ran(first)


def test_only_the_named_ops_and_devices_are_taken():
    def ops_that_ran(**keywords):
        with mi.options(backend="reference"), mt.enable(**keywords) as drop_in:
            F.max_pool2d(network("cpu")(images("cpu")), 2).softmax(1)
        return ran(drop_in).keys()

    default = {"conv", "batch_norm_training", "group_norm", "layer_norm"}
    assert ops_that_ran() == set()
    assert ops_that_ran(devices=["cpu"]) == default
    assert ops_that_ran(devices=["cpu"], ops=["default", "softmax"]) == {*default, "softmax"}
    assert ops_that_ran(devices=["cpu"], ops=["max_pool"]) == {"max_pool"}


@pytest.mark.parametrize("keywords", [{"ops": ["relu"]}, {"ops": 3}, {"ops": [[]]}, {"devices": ["mps"]}])
def test_a_wrong_name_changes_nothing(keywords):
    before = dispatch_tables()

    with pytest.raises(mi.OptionError, match="Choose from"):
        mt.enable(**keywords)

    assert dispatch_tables() == before


@DEVICES
def test_a_backward_pass_in_another_thread_keeps_the_options(device):
    with mt.enable(devices=[device]) as drop_in:
        with mi.options(backend="reference"):
            loss = network(device)(images(device)).square().sum()
        thread = threading.Thread(target=loss.backward)
        thread.start(), thread.join()

    assert {*CONVOLUTIONS, *OTHERS} <= ran(drop_in).keys() and set().union(*ran(drop_in).values()) == {"reference"}


def test_pytorchs_determinism_turns_on_ours(monkeypatch, cold):
    seen, original = [], choose.choose
    monkeypatch.setattr(choose, "choose", lambda *given: seen.append(given[2].deterministic) or original(*given))

    with mi.options(backend="reference"), mt.enable(devices=["cpu"]):
        for deterministic in (False, True):
            with torch.backends.cudnn.flags(deterministic=deterministic):
                F.layer_norm(images("cpu"), [6])

    assert seen == [False, True]


@pytest.mark.parametrize(
    ("error", "seen_as"),
    [(mi.OutOfMemoryError, torch.cuda.OutOfMemoryError), (mi.VerificationError, mi.VerificationError)],
)
def test_an_error_that_the_program_must_see_reaches_it(error, seen_as, monkeypatch, cold):
    def fail(*arguments):
        raise error("injected")

    monkeypatch.setattr(choose, "choose", fail)
    with mt.enable(devices=["cpu"]), pytest.raises(seen_as, match="injected"):
        network("cpu")(images("cpu"))


def test_if_our_runtime_is_broken_the_program_runs_with_a_warning(monkeypatch, cold):
    def fail(*arguments):
        raise mi.LibraryNotFoundError("hipRTC was not found")

    monkeypatch.setattr(choose, "choose", fail)
    with pytest.warns(RuntimeWarning, match="is left to PyTorch: hipRTC was not found"):
        drop_in = compare(lambda: step(network("cpu"), "cpu"), "cpu")

    assert not ran(drop_in) and left(drop_in)["conv_backward"] == "hipRTC was not found"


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

    assert set(CONVOLUTIONS) <= ran(compare(program, device)).keys()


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
def test_a_result_may_be_changed_in_place_but_a_saved_input_may_not(device):
    x = images(device)
    with mi.options(backend="reference"), mt.enable(devices=[device]):
        F.group_norm(x, 2).relu_().sum().backward()
        y = F.layer_norm(inner := x * 2, [6])
        inner += 1
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def without(monkeypatch, *paths):
    for path in paths:
        monkeypatch.delattr(path)


@DEVICES
def test_it_does_without_pytorchs_private_helpers(device, monkeypatch, cold):
    before = dispatch_tables()
    torch.compiler.reset()  # its import needs those helpers

    def program():
        model = network(device).to(memory_format=torch.channels_last)
        return model[0](images(device)), step(model, device), F.layer_norm(images(device)[:0], [6])

    with monkeypatch.context() as patch:
        without(patch, "torch._C._select_conv_backend")
        without(patch, "torch._C._dynamo.eval_frame._FrameAction", "torch.library.Library._destroy")
        without(patch, "torch._C._dynamo.guards.TensorGuards")
        drop_in = compare(program, device, same_strides=1)
    gc.collect()

    assert {*CONVOLUTIONS, *OTHERS} <= ran(drop_in).keys() and dispatch_tables() == before


@DEVICES
def test_an_older_pytorch_keeps_only_the_ops_that_we_could_not_hand_back(device, monkeypatch):
    def program():
        empty = images(device)[:0]
        return step(network(device), device), F.layer_norm(empty, [6]), network(device)[0](empty)

    without(monkeypatch, "torch.library.get_kernel")
    with pytest.warns(RuntimeWarning, match="stays on PyTorch: taking it needs PyTorch 2.9") as warnings:
        drop_in = compare(program, device, ops=None)

    assert_convolved(drop_in)
    assert left(drop_in).keys() == {"conv"} and not set(OTHERS) & ran(drop_in).keys()
    assert {"batch_norm", "lstm"} <= {str(warning.message).split()[1] for warning in warnings}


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
