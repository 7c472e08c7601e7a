"""Plans, and what an embedder lends them: pointers, a handle, a stream and workspace."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import control
import numpy as np
import pytest
import torch
from samples import CALLS, HELPERS, expected, flat, sample, several
from support import GPU, assert_close, python, seeded, to_device, wide

import miopen_py as mi
from miopen_py.engine import bind, cache
from miopen_py.engine.workspace import has_gaps
from miopen_py.raw import binding, ffi

X = seeded((3, 37))
SOFTMAX = torch.softmax(wide(X), -1)
ON_THE_GPU = pytest.mark.parametrize("backend", ["miopen", "hip"])


def with_gaps(x):
    """A view that needs workspace."""
    return to_device(np.repeat(x, 2, -1)[:, ::2])


@pytest.mark.parametrize("described", [False, True], ids=["arrays", "descriptors"])
def test_a_plan_refuses_other_operands(backend, described):
    x, y = mi.asarray(X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x.descriptor if described else x, backend=backend)
    assert (plan.backend, plan.outputs) == (backend, (y.descriptor,))
    wrong = [
        (mi.asarray(X[:2]), mi.ShapeError, r"this plan is for x as float32 \(3, 37\)"),
        (mi.asarray(np.asfortranarray(X)), mi.ShapeError, r"with strides \(37, 1\)"),
        (mi.asarray(X.astype(np.float64)), mi.DTypeError, "this plan is for x as float32"),
        *[(X, mi.DeviceError, "on one device")] * bool(GPU),
        (None, mi.DTypeError, "x must be an array"),
    ]
    for _ in ("cold", "warm"):
        for bad, error, words in wrong:
            with pytest.raises(error, match=words):
                plan(bad, out=y)
        with pytest.raises(mi.ShapeError, match="out has shape"):
            plan(x, out=mi.asarray(X[:2]))
        assert_close(plan(x, out=y), SOFTMAX)


@pytest.mark.gpu
def test_a_plan_refuses_another_device():
    with pytest.raises(mi.DeviceError, match=f"this plan is for arrays on {GPU}, not on cpu"):
        mi.plan(mi.softmax, mi.asarray(X))(X)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_plans_usual_call_binds_no_arguments(name, monkeypatch):
    op, arrays, parameters = sample(name, mi.asarray)
    plan = mi.plan(op, **arrays, **parameters, backend="hip")
    out = plan(*arrays.values(), out=plan(*arrays.values()))
    all_wanted = expected(name)
    fresh, blank = sample(name, mi.asarray)[1].values(), tuple(mi.asarray(0 * a.numpy()) for a in several(out))
    monkeypatch.setattr(bind, "bind", None)
    for results in plan(*fresh), plan(*fresh, out=blank if len(blank) > 1 else blank[0]):
        for result, wanted in zip(several(results), all_wanted, strict=True):
            assert_close(result, wanted, 1e-4)
    assert several(results) == blank


@pytest.mark.vgpu
def test_a_launcher_hands_over_overlaps_and_other_streams():
    whole = mi.asarray(np.concatenate([X, X]))
    x, y, overlapping = (
        mi.DeviceArray.from_pointer(whole.ptr + offset, X.shape, "fp32", owner=whole) for offset in (0, 444, 16)
    )
    plan = mi.plan(mi.softmax, x, backend="hip")
    plan(x, out=mi.asarray(X))
    plan(x)
    with pytest.raises(mi.ShapeError, match="overlaps"):
        plan(x, out=overlapping)
    assert_close(plan(x, out=y), SOFTMAX)
    with control.deferred(), control.stream() as side:
        assert_close(plan(plan(x, stream=side)), torch.softmax(SOFTMAX, -1))


@pytest.mark.parametrize("empty", [lambda n: torch.empty(n, dtype=torch.uint8), lambda n: np.empty(n, np.uint8)])
def test_a_workspace_of_a_dtype_that_miopen_lacks_is_judged_by_its_strides(empty):
    assert not has_gaps(empty(64))
    assert has_gaps(empty(64)[::2])


def test_arrays_in_order_or_by_name():
    op, arrays, parameters = sample("conv")
    x, weight, _, residual = arrays.values()
    plan = mi.plan(op, x, weight, residual=residual, **parameters, backend="reference")
    wanted = torch.relu(torch.conv2d(wide(x), wide(weight), padding=1) + wide(residual))
    assert_close(plan(x, weight, residual), wanted)
    assert_close(plan(x, residual=residual, weight=weight), wanted)
    for few, named in (((x, weight), {}), ((x, weight, residual), {"bias": x})):
        with pytest.raises(mi.DTypeError, match="takes exactly the arrays x, weight, residual"):
            plan(*few, **named)


def test_planning_checks_its_arguments():
    for op, out, words in (
        (len, None, "not one of the ops"),
        (mi.softmax, (X, X), "one array"),
        (mi.softmax, X.T, "3"),
    ):
        with pytest.raises(mi.Error, match=words):
            mi.plan(op, X, out=out)


@pytest.mark.vgpu
@ON_THE_GPU
def test_raw_pointers(backend, monkeypatch):
    from hip import hip

    plan, x = mi.plan(mi.softmax, mi.TensorDescriptor(X.shape, X.dtype), backend=backend), mi.asarray(X)
    for convert in (int, ctypes.c_void_p, lambda address: ffi.cast("float *", address)):
        y = mi.asarray(0 * X)
        plan(convert(x.ptr), out=convert(y.ptr))
        assert_close(y, SOFTMAX)
    _, theirs = hip.hipMalloc(X.nbytes)
    with monkeypatch.context() as patch:
        plan(x.ptr, out=theirs)
        patch.setattr(bind, "bind", pytest.fail)  # pointers have a warm path too
        assert_close(plan(x.ptr, out=theirs), SOFTMAX)
    hip.hipFree(theirs)
    for stale in (theirs, X.ctypes.data, 0):
        with pytest.raises(mi.DeviceError, match="does not lie in GPU memory"):
            plan(stale)
    with pytest.raises(mi.ShapeError, match="out overlaps x"):
        plan((both := mi.asarray(np.zeros(999, np.float32))).ptr, out=both.ptr + 16)
    with pytest.raises(mi.DTypeError, match="from_pointer"):
        mi.softmax(x.ptr)


@pytest.mark.gpu
def test_a_pointer_as_out_has_the_planned_strides():
    x, y = mi.asarray(X), mi.asarray(np.asfortranarray(0 * X))
    mi.plan(mi.softmax, x.descriptor, out=y.descriptor)(x.ptr, out=y.ptr)
    assert_close(y, SOFTMAX)


@pytest.mark.vgpu
@ON_THE_GPU
def test_lent_workspace(backend):
    x, y = with_gaps(X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend=backend)
    plan(x, out=y)
    size = plan.workspace_bytes
    for lend in (lambda array: array, lambda array: array.ptr):
        workspace, y = mi.asarray(np.zeros(size, np.int8)), mi.asarray(0 * X)
        assert_close(plan(x, out=y, workspace=lend(workspace)), SOFTMAX)
        assert workspace.numpy().any()
    roomy = mi.DeviceArray.empty((4 * size,), "int8")
    for bad, words in [
        (mi.DeviceArray.empty((size - 1,), "int8"), f"must have {size} bytes"),
        (roomy.ptr + 1, "aligned to 16"),
        (y, "overlaps an operand"),
        (mi.DeviceArray.from_pointer(roomy.ptr, (size,), "int8", readonly=True), "read-only"),
        (mi.DeviceArray.from_pointer(roomy.ptr, (size,), "int8", (2,)), "gaps"),
        (torch.zeros(size), "does not lie in GPU memory"),
        ("memory", "must be a GPU array or a pointer"),
    ]:
        with pytest.raises(mi.Error, match=words):
            plan(x, out=y, workspace=bad)


@pytest.mark.vgpu
def test_workspace_bytes_counts_the_copy_of_an_input_that_is_out():
    op, arrays, parameters = sample("conv", mi.asarray)
    plan = mi.plan(op, **arrays, **parameters, out=arrays["residual"], backend="miopen")
    workspace = mi.DeviceArray.empty((plan.workspace_bytes,), "int8")
    assert_close(plan(**arrays, out=arrays["residual"], workspace=workspace), expected("conv")[0])


@pytest.mark.vgpu
def test_a_lent_handle_keeps_its_stream_and_stays_its_owners():
    slot, x = ffi.new("miopenHandle_t *"), mi.asarray(X)
    with control.stream() as its, control.stream() as other:
        mi.raw.miopenCreateWithStream(slot, its)
        handle = mi.Handle.from_native(binding.address(slot[0]))
        with mi.options(handle=handle, backend="miopen"):
            plan = mi.plan(mi.softmax, x)
        plan(x)
        for given, used in ((None, its), (other, other)):
            with control.deferred():
                y = plan(x, stream=given)
                control.synchronize(used)
                assert control.counters().held == 0
            assert_close(y, SOFTMAX)
            assert handle.stream == its
        del plan, handle
        cache.forget()
        assert mi.raw.miopenDestroy(slot[0]) == mi.raw.miopenStatusSuccess


@pytest.mark.vgpu
def test_the_threads_handle_is_not_left_on_a_destroyed_stream():
    def in_a_new_thread():
        with control.stream() as stream:
            mi.softmax(X, stream=stream, backend="miopen")
        return mi.Handle.current().stream, mi.softmax(X, backend="miopen")

    stream, result = ThreadPoolExecutor(1).submit(in_a_new_thread).result()
    assert stream == 0
    assert_close(result, SOFTMAX)


@pytest.mark.vgpu
def test_streams_of_any_kind():
    from hip import hip

    x, theirs = mi.asarray(X), hip.hipStreamCreateWithFlags(1)[1]
    number = binding.address(theirs)
    mi.softmax(x)
    likes = [{"cuda_stream": number}, {"ptr": number}, {"__cuda_stream__": lambda self: (0, number)}]
    for stream in (theirs, ctypes.c_void_p(number), *(type("Stream", (), like)() for like in likes)):
        with control.deferred():
            y = mi.softmax(x, stream=stream)
            control.synchronize(0)
            assert control.counters().held
            control.synchronize(number)
            assert not control.counters().held
        assert_close(y, SOFTMAX)
    hip.hipStreamDestroy(theirs)
    for bad in (theirs, 3, -1, 0xDEAD0000, 2**64, "default", 1.0, x):
        with pytest.raises((mi.DeviceError, mi.DTypeError)):
            mi.softmax(x, stream=bad)
    assert_close(mi.softmax(x), SOFTMAX)


@pytest.mark.vgpu
@pytest.mark.parametrize("backend", [pytest.param("auto", marks=pytest.mark.once), "hip"])
@pytest.mark.parametrize("name", CALLS)
def test_a_warm_call_never_waits_and_can_be_captured(name, backend):
    op, arrays, parameters = sample(name, mi.asarray)
    plan = mi.plan(op, **arrays, **parameters, backend=backend)
    assert plan.backend in ("miopen", "hip")
    out = several(plan(**arrays))
    plan(**arrays), plan(**arrays, out=out), op(**arrays, **parameters, backend=backend)
    with control.stream() as stream:
        with control.counting() as change:
            plan(**arrays), op(**arrays, **parameters, backend=backend)
        assert (change.synchronizations, change.allocations, change.compilations) == (0, 0, 0)
        out = tuple(mi.asarray(0 * result) for result in expected(name))
        with control.capture(stream) as graph:
            plan(**arrays, out=out, stream=stream)
            made = several(plan(**arrays, stream=stream))
        assert not out[0].numpy().any()
        graph.launch()
        control.synchronize(stream)
    for result, value in zip(out + made, expected(name) * 2, strict=True):
        assert_close(result, value)


@pytest.mark.vgpu
@ON_THE_GPU
def test_a_graph_keeps_its_workspace_and_reads_new_values(backend):
    x, y = with_gaps(0 * X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend=backend)
    with control.stream() as stream:
        plan(x, out=y, stream=stream)
        with control.counting() as change:
            plan(x, out=y, stream=stream)
        assert change.synchronizations == 0
        with control.capture(stream) as graph:
            plan(x.ptr, out=y.ptr, stream=stream)
        later = plan(x, stream=stream)  # as large as the workspace
        mi.softmax(mi.asarray(X), log=True, out=x, stream=stream, backend="hip")
        graph.launch()
        control.synchronize(stream)
    assert_close(y, SOFTMAX)
    assert_close(later, np.full(X.shape, 1 / 37))


@pytest.mark.vgpu
def test_a_plan_runs_its_own_kernel_in_every_thread(cold, monkeypatch):
    from miopen_py.family import Rule
    from miopen_py.ops.softmax import rules

    x = mi.asarray(X)
    with monkeypatch.context() as patch:
        patch.setattr(rules, "RULES", [Rule(id="passing", message="a reason that passes", effect="wrong")])
        plan = mi.plan(mi.softmax, x)
    assert plan.backend == "hip"
    with ThreadPoolExecutor(1) as thread:
        assert_close(thread.submit(plan, x).result(), SOFTMAX)
        with control.counting() as change:
            monkeypatch.setattr(mi.Handle, "stream", property(pytest.fail))  # MIOpen would need it for a new stream
            with control.stream() as stream:
                assert_close(thread.submit(plan, x, stream=stream).result(), SOFTMAX)
    assert change.launches == 1


@pytest.mark.vgpu
@pytest.mark.once
def test_two_devices():
    code = """
        import ctypes, numpy as np, pytest, control, miopen_py as mi
        from samples import expected, sample

        def current():
            ordinal = ctypes.c_int()
            ctypes.CDLL(None).hipGetDevice(ctypes.byref(ordinal))
            return ordinal.value

        for selected, used in ((0, 1), (1, 0), (1, 1)):
            with control.on_device(selected):
                assert mi.asarray([1.0]).device.ordinal == mi.asarray([1.0], "gpu").device.ordinal == selected
                for name in ("softmax", "conv"):
                    for backend in ("miopen", "hip", "reference") * 2:
                        op, arrays, parameters = sample(name, lambda array: mi.asarray(array, used))
                        y = op(**arrays, **parameters, backend=backend)
                        assert (y.device.ordinal, current()) == (used, selected)
                        np.testing.assert_allclose(y.numpy(), expected(name)[0], 1e-4)
                assert mi.DeviceArray.from_pointer(y.ptr, y.shape, y.dtype).device is y.device
        assert control.counters().violations == 0

        x = sample("softmax")[1]["x"]
        here, there = mi.asarray(x, 0), mi.asarray(mi.asarray(x, 0), 1)
        assert mi.Handle.current(0) is not mi.Handle.current(1)
        plan = mi.plan(mi.softmax, here)
        plan(here)
        with mi.options(handle=mi.Handle(1)):
            assert mi.plan(mi.softmax, here.descriptor).device is there.device
            with pytest.raises(mi.DeviceError, match="the handle belongs to rocm:1"):
                mi.softmax(here)
        for wrong in (there, there.ptr):
            with pytest.raises(mi.DeviceError, match="for arrays on rocm:0, not on rocm:1"):
                plan(wrong)
        with pytest.raises(mi.DeviceError, match="x is on rocm:0 and out is on rocm:1"):
            mi.softmax(here, out=there)
        with control.stream() as of_device_0, pytest.raises(mi.DeviceError):
            mi.softmax(there, stream=of_device_0)
        np.testing.assert_allclose(mi.softmax(there).numpy(), expected("softmax")[0], 1e-4)
        assert current() == 0
    """
    python(code=code, env={"VGPU_DEVICES": 2, "VGPU_DEFER": 1, "PYTHONPATH": HELPERS})


@pytest.mark.parametrize("name", CALLS)
def test_launch_takes_the_addresses_of_inputs_outputs_and_workspace(name):
    op, arrays, parameters = sample(name, mi.asarray)
    plan = mi.plan(op, **arrays, **parameters)
    outs = [mi.asarray(np.full_like(result, np.nan)) for result in expected(name)]
    workspace = mi.DeviceArray.empty((plan.workspace_bytes,), "int8")
    assert plan.launch(0, *(array.ptr for array in [*flat(arrays), *outs, workspace])) is None
    for result, value in zip(outs, expected(name), strict=True):
        assert_close(result, value, 1e-4)


@pytest.mark.vgpu
@ON_THE_GPU
def test_launch_allocates_nothing_and_can_be_captured_in_any_thread(backend):
    x, y = with_gaps(X), mi.asarray(0 * X)
    plan = mi.plan(mi.softmax, x, backend=backend)
    workspace = mi.DeviceArray.empty((plan.workspace_bytes,), "int8")

    def capture(stream):
        plan.launch(stream, x.ptr, mi.asarray(X).ptr, workspace.ptr)
        control.synchronize(stream)
        with control.counting() as change, control.capture(stream) as graph:
            plan.launch(stream, x.ptr, y.ptr, workspace.ptr)
        assert (change.allocations, change.synchronizations, change.compilations) == (0, 0, 0)
        return graph

    with control.stream() as stream:
        with ThreadPoolExecutor(1) as thread:
            graph = thread.submit(capture, stream).result()
        graph.launch()
        control.synchronize(stream)
    assert_close(y, SOFTMAX)


@pytest.mark.gpu
def test_a_route_that_reads_strides_saves_the_copies():
    x = np.flip(seeded((2, 6, 5, 8))[:, ::2, :, :4], 0)
    weight = np.broadcast_to(seeded((4, 1, 3, 3), layout="NHWC"), (4, 3, 3, 3))
    dy = seeded((2, 4, 3, 4))[..., :2]
    leaves = [wide(array).requires_grad_() for array in (x, weight)]
    y = torch.conv2d(*leaves)
    x, weight, dy = map(to_device, (x, weight, dy))
    calls = [(mi.conv2d, x, weight), (mi.conv_backward_data, dy, weight, x.shape)]
    calls += [(mi.conv_backward_weights, dy, x, weight.shape)]
    for (op, *arguments), wanted in zip(calls, [y, *torch.autograd.grad(y, leaves, wide(dy))], strict=True):
        plan = mi.plan(op, *arguments, backend="hip")
        assert (plan.kernel, plan.workspace_bytes, "copy" in plan.reason) == ("conv_plain", 0, False)
        assert_close(plan(*arguments[:2]), wanted)


@pytest.mark.gpu
def test_an_operand_that_already_lies_as_the_route_wants_is_not_copied():
    x, weight = mi.TensorDescriptor((2, 32, 20, 21), "bf16"), mi.TensorDescriptor((32, 32, 3, 3), "bf16", layout="NHWC")
    reason = mi.plan(mi.conv2d, x, weight, backend="hip").reason
    assert ("x goes through" in reason, "weight goes through" in reason) == (True, False)
