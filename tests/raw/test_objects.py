"""The lifetime of the objects that `miopenCreate...` returns."""

import copy
import gc
import re
import weakref

import control
import pytest
import torch
from support import assert_close, python, seeded, wide

import miopen_py as mi
from miopen_py import raw

pytestmark = pytest.mark.miopen


@pytest.mark.once
@pytest.mark.vgpu
def test_each_way_of_ending_destroys_the_object_once():
    code = """
        import contextlib, os, sys
        from miopen_py import raw

        def step(name):
            print("step", name, file=sys.stderr, flush=True)
            return raw.miopenCreateLRNDescriptor()

        step("dropped")
        with step("with") as made:
            print("step inside", file=sys.stderr, flush=True)
        with contextlib.suppress(KeyError), step("exception"):
            raise KeyError
        made = step("closed")
        made.close(), made.close()
        with step("destroyed") as made:
            raw.miopenDestroyLRNDescriptor(made)
        native = step("pointer kept").native
        if not os.fork():
            del native
            os._exit(0)
        os.wait()
        print("step pointer dropped", file=sys.stderr, flush=True)
        del native, made
    """
    steps = re.split(r"^step (.*)", python(code=code, env={"MIOPEN_ENABLE_LOGGING": 1}).stderr, flags=re.MULTILINE)[1:]

    counts = {name: log.count("miopenDestroyLRNDescriptor(") for name, log in zip(steps[::2], steps[1::2], strict=True)}

    assert counts == dict.fromkeys(["dropped", "inside", "exception", "closed", "destroyed", "pointer dropped"], 1) | {
        "with": 0,
        "pointer kept": 0,
    }


def test_a_destroyed_object_is_refused():
    with raw.miopenCreateLRNDescriptor() as made:
        assert isinstance(made, raw.miopenLRNDescriptor_t)
        assert re.fullmatch(r"<miopenLRNDescriptor_t 0x\w+>", repr(made))
    for function in (raw.miopenGetLRNDescriptor, raw.miopenDestroyLRNDescriptor):
        with pytest.raises(mi.ShapeError, match=rf"{function.__name__}: lrnDesc .* has been destroyed"):
            function(made)


def test_an_object_has_one_owner():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(raw.miopenCreateLRNDescriptor())
    with pytest.raises(TypeError, match="comes from the MIOpen function"):
        raw.miopenLRNDescriptor_t()


def test_an_operator_lives_as_long_as_its_plan():
    plan = raw.miopenCreateFusionPlan(raw.miopenVerticalFusion, mi.TensorDescriptor((1, 2, 3, 3), "float32"))
    operator, args = raw.miopenCreateOpActivationForward(plan, raw.miopenActivationRELU), raw.miopenCreateOperatorArgs()
    plan = weakref.ref(plan)
    raw.miopenFusionPlanGetOp(plan(), 0).close()  # it is only borrowed
    raw.miopenSetOpArgsActivForward(args, operator, 1, 0, 0, 0, 0)

    plan().close()

    with pytest.raises(mi.ShapeError, match=r"activFwdOp .* has been destroyed"):
        raw.miopenSetOpArgsActivForward(args, operator, 1, 0, 0, 0, 0)


def test_an_object_keeps_the_arrays_whose_addresses_it_holds():
    options, arrays = raw.miopenCreateFindOptions(), []
    for name in (raw.miopenTensorConvolutionX, raw.miopenTensorConvolutionW, raw.miopenTensorConvolutionX):
        array = mi.DeviceArray.empty((4,), "float32")
        raw.miopenSetFindOptionPreallocatedTensor(options, name, array)
        arrays.append(weakref.ref(array))
    del array

    assert [array() is not None for array in arrays] == [False, True, True]
    options.close()
    assert [array() for array in arrays] == [None] * 3


def test_an_rnn_keeps_its_dropout_descriptor():
    rnn, dropout = raw.miopenCreateRNNDescriptor(), raw.miopenCreateDropoutDescriptor()
    raw.miopenSetRNNDescriptor_V2(rnn, 2, 1, dropout, 0, 0, raw.miopenLSTM, 0, 0, "float32")
    dropout = weakref.ref(dropout)
    gc.collect()

    assert raw.miopenGetRNNDescriptor_V2(rnn)[2].native == dropout().native
    del rnn
    assert dropout() is None


@pytest.mark.vgpu
def test_closing_a_handle_waits_for_its_kernels():
    x = mi.asarray(values := seeded((3, 37, 1, 1)))
    with control.deferred():
        with raw.miopenCreate() as handle:
            raw.miopenSoftmaxForward(handle, 1, x.descriptor, x, 0, x.descriptor, x)
            assert control.counters().held
        assert not control.counters().held
    assert_close(x, torch.softmax(wide(values), 1))


@pytest.mark.amd
def test_the_ops_can_run_on_such_a_handle():
    x = seeded((3, 37))
    with mi.options(handle=mi.Handle.from_native(raw.miopenCreate()), backend="miopen"):
        assert_close(mi.softmax(x), torch.softmax(wide(x), 1))
