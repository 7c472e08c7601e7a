"""The drop-in's own workings: turning it on and off, its report, its options and errors, and its fallbacks."""

import ctypes

import pytest
import support
import torch
import torch.nn.functional as F
from dropin_model import CONVOLUTIONS, OTHERS, assert_convolved, images, network, step
from dropins import DEVICES, compare, left, ran, tensor, with_gradients

import miopen_py as mi
import miopen_py.torch as mt
from miopen_py.arrays.torch import Framework
from miopen_py.engine import cache, choose
from miopen_py.family import Context
from miopen_py.torch.dropin import OVERRIDES, replay, running

pytestmark = pytest.mark.once


@DEVICES
def test_an_unedited_model_trains_on_our_ops(device):
    drop_in = compare(lambda: step(network(device), device), device, ops=None)

    assert_convolved(drop_in)
    assert set(OTHERS) - ran(drop_in).keys() == {"layer_norm"} and not left(drop_in)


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
def test_a_call_is_never_taken_for_an_earlier_one_that_differs(device, cold):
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
            lambda: F.group_norm(x, 2, a, b),
            lambda: F.group_norm(x, 2, a, a),
            lambda: F.group_norm(x, 2, None, b),
            lambda: F.group_norm(x, 4, a, b),
            lambda: torch.no_grad()(F.group_norm)(x, 4, a, b),
            lambda: F.group_norm(x.detach(), 4, a, b),
            lambda: F.group_norm(last, 4, a, b),
        ]
        results = [call() for call in calls + calls]
        return results, torch.tensor([y.requires_grad for y in results]).double()

    assert not left(compare(program, device, "reference", same_strides=36))


@pytest.fixture
def in_gpu_memory(monkeypatch, cold):
    """Copies a vector to a tensor that our ops take for a GPU's. The host can reach the virtual GPU's memory."""
    arrays, view = [], Framework.view

    def copy(values):
        arrays.append(array := mi.asarray(values.numpy()))
        array.device.synchronize()
        return torch.frombuffer((ctypes.c_char * array.nbytes).from_address(array.ptr), dtype=values.dtype)

    def allocator(adapter, wanted, device):
        return lambda _: ((result := copy(torch.zeros(wanted.size)).view(wanted.shape)), result.data_ptr())

    monkeypatch.setattr(Framework, "view", lambda *given: view(*given)._replace(device=arrays[0].device))
    monkeypatch.setattr(Framework, "allocator", allocator)
    monkeypatch.setattr(Framework, "stream_getter", lambda *_: lambda: 0)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return copy


@pytest.mark.vgpu
def test_a_replay_launches_by_itself_unless_an_address_has_another_alignment(in_gpu_memory, monkeypatch):
    values = in_gpu_memory(tensor((80,), dtype=torch.float32, grad=False))
    xs, plan_calls, call = [values[start : start + 64].view(2, 4, 8) for start in (0, 4, 5, 8)], [], mi.Plan.__call__
    monkeypatch.setattr(mi.Plan, "__call__", lambda plan, x: plan_calls.append(x.storage_offset()) or call(plan, x))

    with mi.options(backend="hip"), mt.enable(devices=["cpu"]) as drop_in:
        results = [F.group_norm(x, 2) for x in xs]
    mi.asarray([0.0]).device.synchronize()

    for y, x in zip(results, xs, strict=True):
        support.assert_close(y, F.group_norm(x.double(), 2))
    assert plan_calls == [0, 5] and list(drop_in._counts().values()) == [4]


@pytest.mark.gpu
def test_a_replay_is_dropped_when_tuning_may_have_changed_its_choice(cold, monkeypatch):
    x, weight = images("cpu").detach(), tensor((8, 4, 3, 3), dtype=torch.float32, grad=False)
    plans = []
    monkeypatch.setattr(replay, "plan", lambda *given, **named: plans.append(mi.plan(*given, **named)) or plans[-1])

    def plans_after_two_calls():
        F.conv2d(x, weight), F.conv2d(x, weight)
        return len(plans)

    with mi.options(backend="hip"), mt.enable(devices=["cpu"]):
        assert plans_after_two_calls() == 1
        with mi.options(tune=True):
            mi.conv(x, weight)
        assert plans_after_two_calls() == 2
        cache.forget()
        assert plans_after_two_calls() == 3


@pytest.mark.gpu
def test_an_argument_that_changes_at_each_call_is_not_traced_for_ever(cold, monkeypatch):
    x, traces, real = images("cpu").detach(), [], replay.Tracer.replay
    monkeypatch.setattr(replay.Tracer, "replay", lambda *given: traces.append(given) or real(*given))
    ours, theirs = (torch.nn.BatchNorm2d(x.shape[1], momentum=None, dtype=x.dtype) for _ in range(2))
    for shift in range(replay.MAX_REPLAYS + 5):
        theirs(x + shift)
        with mi.options(backend="hip"), mt.enable(devices=["cpu"]):
            ours(x + shift)
    assert len(traces) == replay.MAX_REPLAYS
    torch.testing.assert_close(ours.running_mean, theirs.running_mean)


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

    default = {"conv", "batch_norm_training", "group_norm"}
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


def test_pytorchs_determinism_turns_on_ours(monkeypatch, cold):
    seen, original = [], choose.choose
    monkeypatch.setattr(choose, "choose", lambda *given: seen.append(given[2].deterministic) or original(*given))

    with mi.options(backend="reference"), mt.enable(devices=["cpu"]):
        for deterministic in (False, True):
            with torch.backends.cudnn.flags(deterministic=deterministic):
                F.group_norm(images("cpu"), 2)

    assert seen == [False, True]


@pytest.mark.gpu
def test_while_the_program_has_the_library_off_miopen_is_not_even_asked(monkeypatch, cold):
    monkeypatch.setattr(Context, "handle", property(lambda _: pytest.fail("MIOpen was asked")))

    def program():
        x, layer = tensor((3, 2, 4), dtype=torch.float32), torch.nn.GRU(4, 4)
        with torch.backends.cudnn.flags(enabled=False):
            results = step(network("cpu"), "cpu")
            loss = F.ctc_loss(layer(x)[0].log_softmax(2), torch.tensor([[1], [2]]), [3, 3], [1, 1])
        return results, with_gradients(loss, [x])

    drop_in = compare(program, "cpu", ops=["default", "layer_norm"])

    assert {*CONVOLUTIONS, *OTHERS, "gru_backward", "ctc_loss_backward"} <= ran(drop_in).keys()
    assert {(row.backend, row.reason) for row in drop_in._counts()} == {("hip", running.LIBRARY_IS_OFF)}


@pytest.mark.amd
@pytest.mark.parametrize(("named", "backends"), [(None, {"miopen", "hip"}), ("miopen", {"miopen"})])
def test_a_warm_call_follows_that_switch_unless_a_backend_is_named(named, backends):
    x, weight = images("cpu"), tensor((8, 4, 3, 3), dtype=torch.float32)
    with mi.options(backend=named), mt.enable(devices=["cpu"]) as drop_in:
        for enabled in (True, True, False):
            with torch.backends.cudnn.flags(enabled=enabled):
                F.conv2d(x, weight)

    assert ran(drop_in) == {"conv": backends}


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


@pytest.mark.parametrize("missing", ["torch.library.get_kernel", "torch._C._dynamo.eval_frame._FrameAction"])
def test_on_a_pytorch_that_lacks_what_we_need_the_program_runs_as_before_with_one_warning(missing, monkeypatch):
    monkeypatch.delattr(missing)

    with pytest.warns(RuntimeWarning, match=f"stays off.* has no {missing}. Use PyTorch 2.9") as warnings:
        drop_in = compare(lambda: step(network("cpu"), "cpu"), "cpu")

    assert len(warnings) == 1 and not drop_in._counts()
