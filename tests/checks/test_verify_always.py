"""`options(verify="always")`: it catches a fault in a later call, and hard data does not alarm it."""

import contextlib
import pickle
import warnings

import numpy as np
import pytest
import support
import torch
from spoiling import NAN_BYTE, spoil
from support import assert_close, seeded, to_device, wide

import miopen_py as mi
from miopen_py.checks import reference, saved
from miopen_py.ops.batch_norm import hip as batch_norm_kernels
from miopen_py.ops.softmax import hip as softmax_kernels
from miopen_py.runtime import memory

pytestmark = [pytest.mark.gpu, pytest.mark.once, pytest.mark.usefixtures("always")]


@pytest.fixture
def always(cold):
    with mi.options(verify="always"):
        yield


def refuse_downloads(monkeypatch):
    monkeypatch.setattr(reference, "fetch", lambda *arguments: pytest.fail("a tensor was copied to the host"))


def channels():
    return [to_device(np.full(4, value, "float32")) for value in (1, 0, 0, 1)]  # scale, bias, mean and variance


@pytest.mark.amd
def test_miopens_fault_on_a_large_mean_is_caught_and_reproduced():
    for seed in range(2):
        support.run(mi.group_norm, seeded((4, 8, 16), seed=seed), 8, backend="miopen")
    x = seeded((4, 8, 16)) + 1000
    with pytest.raises(mi.VerificationError, match=r"group_norm: miopen .* call 3 .* at \(.*\) it has") as caught:
        mi.group_norm(to_device(x), 8, backend="miopen")

    message, found = str(caught.value), saved.load(caught.value.path)
    assert caught.value.path in message and f"miopen ({found.kernel})" in message and found.mismatch in message
    assert found.backend == "miopen" and np.array_equal(found.inputs[0], x)
    with pytest.raises(mi.VerificationError, match=found.kernel):
        exec(message.partition("To reproduce:")[2], {})
    support.run(mi.group_norm, x, 8, backend="auto", ran_on="hip")


@pytest.mark.parametrize("columns", [10, 3001], ids=["one block", "several blocks and a tail"])
def test_a_second_kernel_of_ours_catches_the_last_value_of_a_call_in_place(monkeypatch, columns):
    spoil(monkeypatch, softmax_kernels, from_call=3, argument=1, offset=4 * (3 * columns - 1))
    values = seeded((3, columns))
    plan = mi.plan(mi.softmax, to_device(values), log=True, backend="hip")
    plan(x := to_device(values), out=x)  # the reference checks the first call
    with monkeypatch.context() as patch:
        refuse_downloads(patch)
        assert_close(plan(x := to_device(values), out=x), wide(values).log_softmax(-1))
    with pytest.raises(mi.VerificationError, match=rf"softmax_rows.* call 3 .* at \(2, {columns - 1}\)") as caught:
        plan(x := to_device(values), out=x)
    assert np.array_equal(saved.load(caught.value.path).inputs[0], values)
    assert pickle.loads(pickle.dumps(caught.value)).path == caught.value.path


def test_with_one_kernel_nan_from_finite_inputs_is_caught_and_the_statistics_are_restored(monkeypatch):
    spoil(monkeypatch, batch_norm_kernels, from_call=2, argument=5, byte=NAN_BYTE)
    x, operands = to_device(seeded((2, 4, 6, 12))[..., ::2]), channels()
    mi.batch_norm_training(x, *operands, backend="hip")
    before = operands[2].numpy()
    with pytest.raises(mi.VerificationError, match=r"call 2 .* at \(0, 0, 0, 0\) it has nan") as caught:
        mi.batch_norm_training(x, *operands, momentum=0.5, backend="hip")
    found = saved.load(caught.value.path)
    assert before.any() and np.array_equal(operands[2].numpy(), before) and np.array_equal(found.inputs[3], before)
    assert found.call.named_scalars["momentum"] == 0.5 and found.call.tensors[0] == x.descriptor


def test_with_one_kernel_the_reference_sees_the_first_call(monkeypatch):
    spoil(monkeypatch, batch_norm_kernels, from_call=1, argument=5)
    with pytest.raises(mi.VerificationError, match=r"call 1 .* it has 0 for"):
        mi.batch_norm_training(to_device(seeded((2, 4, 6, 6))), *channels(), backend="hip")


@pytest.mark.amd
def test_running_statistics_are_updated_once_and_no_tensor_is_copied_to_the_host(monkeypatch):
    refuse_downloads(monkeypatch)
    x, operands, expected = seeded((8, 4, 6, 6)), channels(), [torch.zeros(4).double(), torch.ones(4).double()]
    for momentum in (0.1, 0.5):
        support.run(mi.batch_norm_training, x, *operands, momentum=momentum, backend="miopen")
        torch.nn.functional.batch_norm(wide(x), *expected, training=True, momentum=momentum)
    assert_close(operands[2], expected[0]), assert_close(operands[3], expected[1])


def test_where_the_reference_is_too_slow_only_nan_is_an_error(monkeypatch):
    monkeypatch.setattr(reference, "MAX_ELEMENTS", 0), monkeypatch.setattr(reference, "MAX_FLOPS_OF_A_PART", 0)
    x = to_device(seeded((3, 10)))
    spoil(monkeypatch, softmax_kernels, from_call=1, argument=1)
    with pytest.warns(RuntimeWarning, match="(?s)may be wrong in call 1.* too large for the reference.* are saved in"):
        mi.softmax(x, log=True, backend="hip")
    spoil(monkeypatch, softmax_kernels, from_call=1, argument=1, byte=NAN_BYTE)
    with pytest.raises(mi.VerificationError, match=r"differ from softmax_chunks's; at \(0, 0\) it has nan"):
        mi.softmax(x, backend="hip")


def test_a_failure_to_save_does_not_hide_the_error(monkeypatch, failures):
    failures.write_text("a file where the folder should be")
    spoil(monkeypatch, softmax_kernels, from_call=1, argument=1)
    with pytest.raises(mi.VerificationError, match=r"(?s)wrong result.*could not be saved.*seeded\(") as caught:
        mi.softmax(seeded((3, 10)), log=True, backend="hip")
    assert caught.value.path is None


def test_nan_and_masks_that_come_with_the_inputs_are_no_alarm(backend):
    x = seeded((4, 10))
    x[0, 1:], x[1, 3], x[2, ::2] = -np.inf, np.nan, np.finfo("float32").min
    assert_close(support.run(mi.softmax, x, backend=backend), wide(x).softmax(-1))
    assert support.run(mi.softmax, x[:0], backend=backend).shape == (0, 10)


@pytest.mark.parametrize("backend", support.BACKENDS[:-1])
def test_a_true_overflow_warns_once_and_names_the_call(backend):
    x, weight = np.full((1, 4, 6, 6), 100, "float16"), np.full((4, 4, 3, 3), 100, "float16")
    support.run(mi.conv2d, x / 100, weight, padding=1, backend=backend)
    with pytest.warns(RuntimeWarning, match=r"(?s)gave NaN .* call 2 .* up to 100.*conv2d\(x, weight, padding=1\)"):
        assert np.isinf(mi.conv2d(x, weight, padding=1, backend=backend)).all()
    mi.conv2d(x, weight, padding=1, backend=backend)  # another warning would be an error here


def test_an_impossible_ctc_target_only_warns():
    with pytest.warns(RuntimeWarning, match="ctc_loss.* from finite inputs"):
        loss = support.run(mi.ctc_loss, np.full((2, 1, 4), -1, "float32"), [[1, 1]], [2], [2], backend="hip")
    assert loss.numpy() == np.inf


@pytest.mark.parametrize(
    ("x", "doubt"),
    [(1e-3 * seeded((8, 4, 6, 6)) + 1000, "ill-conditioned"), (1e25 * seeded((8, 4, 6, 6)), "so large or so small")],
    ids=["ill-conditioned", "squares overflow"],
)
def test_data_that_no_float32_kernel_gets_right_only_warns(x, doubt):
    with pytest.warns(RuntimeWarning, match=f"may be wrong.* not an error, since .*{doubt}"):
        support.run(mi.batch_norm_training, x, *channels(), backend="hip")


@pytest.mark.vgpu
@pytest.mark.parametrize(("free", "loss"), [(1 << 19, "compared with a second kernel"), (0, "checked at all")])
def test_with_too_little_memory_it_warns_and_the_call_runs(free, loss):
    import control

    values = seeded((256, 1024))
    x, y = to_device(values), to_device(0 * values)
    memory.pool(support.GPU).trim()
    with control.capacity(control.counters().live_bytes + free), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            mi.softmax(x, out=y, backend="hip")
    messages = [str(warning.message) for warning in caught]
    assert len(messages) == (1 if free else 2) and f"softmax is not {loss} in call 1" in messages[-1]
    assert_close(y, wide(values).softmax(-1))


@pytest.mark.vgpu
def test_a_captured_call_is_not_checked_and_a_later_one_is(monkeypatch):
    import control

    spoil(monkeypatch, softmax_kernels, from_call=1, argument=1)
    x, y = to_device(seeded((3, 10))), to_device(seeded((3, 10)))
    with control.stream() as stream:
        plan = mi.plan(mi.softmax, x, log=True, backend="hip", stream=stream)
        with control.capture(stream) as graph:
            plan(x, out=y)
        graph.launch()
        control.synchronize(stream)
        assert y.numpy()[0, 0] == 0
        with control.deferred(), pytest.raises(mi.VerificationError, match="call 1 "):
            plan.launch(stream, x.ptr, y.ptr)


@pytest.mark.parametrize(
    ("variable", "option", "is_caught"), [("always", None, True), ("1", None, False), ("always", False, False)]
)
def test_the_variable_is_the_default_of_the_option(monkeypatch, variable, option, is_caught):
    monkeypatch.setenv("MIOPEN_PY_VERIFY", variable)
    spoil(monkeypatch, softmax_kernels, from_call=2, argument=1)
    x = to_device(seeded((3, 10)))
    with mi.settings.using(mi.settings.Options()), mi.options(verify=option, backend="hip"):
        mi.softmax(x, log=True)
        with pytest.raises(mi.VerificationError) if is_caught else contextlib.nullcontext():
            assert mi.softmax(x, log=True).numpy()[0, 0] == 0


def test_a_bad_value_is_named(monkeypatch):
    with pytest.raises(mi.OptionError, match="or \"always\", not 'often'"), mi.options(verify="often"):
        pass
    monkeypatch.setenv("MIOPEN_PY_VERIFY", "yes")
    with mi.settings.using(mi.settings.Options()), pytest.raises(mi.OptionError, match="VERIFY must be 0, 1 or always"):
        mi.softmax(seeded((3, 10)))


def test_operands_that_a_kernel_reads_through_their_strides_are_compared_rightly(monkeypatch):
    refuse_downloads(monkeypatch), monkeypatch.setattr(reference, "MAX_ELEMENTS", 0)
    x, weight = seeded((2, 4, 6, 12))[:, ::-1, :, ::2], np.broadcast_to(seeded((4, 1, 3, 3)), (4, 4, 3, 3))
    assert mi.plan(mi.conv2d, to_device(x), to_device(weight), backend="hip").workspace_bytes == 0  # so none is copied
    y = support.run(mi.conv2d, x, weight, backend="hip", kernel="conv_plain")
    assert_close(y, torch.nn.functional.conv2d(wide(x), wide(weight)))
