"""The ROCm build of CuPy on the virtual GPU: `tests/vgpu/vgpu --cupy python -m pytest` on this file.

Tests of ordering defer all work, so an op that does not wait for CuPy's stream reads zeros.
"""

import gc
import os
import sys

import control
import oracles
import pytest
import samples
from support import assert_close, seeded, wide

import miopen_py as mi
from miopen_py.runtime import memory

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.vgpu

X, WEIGHT = seeded((2, 8, 6, 6)), seeded((4, 8, 1, 1))
CONVOLVED = oracles.conv(wide(X), wide(WEIGHT))


@pytest.fixture(autouse=True)
def no_misuse():
    with control.counting() as change:
        yield
    assert (change.violations, control.last_error()) == (0, "hipSuccess")


@pytest.fixture(params=["miopen", "hip"])
def conv(request):
    """A warm convolution of arrays like X with WEIGHT."""
    x, weight = cupy.asarray(X), cupy.asarray(WEIGHT)
    plan = mi.plan(mi.conv2d, x, weight, backend=request.param)
    assert plan.backend == request.param
    plan(x, weight)
    control.synchronize()
    return lambda x, **keywords: plan(x, weight, **keywords)


@pytest.fixture
def late():
    """A stream, and an array that holds zeros until that stream has run a kernel of CuPy's, which writes X."""
    stream, halves, x = cupy.cuda.Stream(non_blocking=True), cupy.asarray(X / 2), cupy.zeros(X.shape, X.dtype)
    cupy.add(x, x, out=x)  # loads the kernel
    control.synchronize()
    with control.deferred():
        with stream:
            cupy.add(halves, halves, out=x)
        yield stream, x


def test_cupy_reads_and_writes_a_view_after_the_work_on_our_stream():
    x, y = mi.asarray(X), mi.DeviceArray.zeros(X.shape, "float32")
    with control.stream() as stream:
        mi.softmax(x, backend="hip", stream=stream)  # planning would wait
        with control.deferred():
            mi.softmax(x, out=y, backend="hip", stream=stream)
            shared = cupy.asarray(y[1, ::2])
            assert_close(shared.get(), wide(X).softmax(-1)[1, ::2])
    shared[...] = 5
    assert (y.numpy()[1, ::2] == 5).all() and (y.numpy()[1, 1::2] < 1).all()


def test_cupy_is_the_rocm_build():
    assert cupy.cuda.runtime.is_hip
    assert cupy.zeros(1).__dlpack_device__() == (10, 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_bools_and_bytes_are_shared_both_ways(dtype):
    given = cupy.asarray((X > 0).astype(dtype))
    array = mi.asarray(given)
    assert array.dtype == dtype and (array.numpy() == (X > 0)).all()
    back = cupy.from_dlpack(array)
    assert (back.dtype, back.data.ptr) == (given.dtype, given.data.ptr)


@pytest.mark.parametrize("name", samples.CALLS)
def test_every_op_takes_and_returns_cupy_arrays(name):
    op, arrays, parameters = samples.sample(name, cupy.asarray)
    assert mi.plan(op, **arrays, **parameters).backend != "reference"

    results = samples.several(op(**arrays, **parameters))

    for result, expected in zip(results, samples.expected(name), strict=True):
        assert type(result) is cupy.ndarray
        assert_close(result.get(), expected, tolerance=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_channels_last_halves_keep_their_dtype_and_layout(dtype):
    values = seeded((2, 6, 6, 8), dtype)
    x = cupy.asarray(values).transpose(0, 3, 1, 2)

    y = mi.activation(x, "tanh")

    assert (y.dtype, y.strides) == (x.dtype, x.strides)
    assert_close(y.transpose(0, 2, 3, 1).get(), wide(values).tanh())


def test_a_strided_out_is_written_in_place():
    whole = cupy.zeros((2, 8, 6, 12), "float32")
    out = whole[..., 1::2]

    assert mi.softmax(cupy.asarray(X), out=out) is out

    assert_close(whole.get()[..., 1::2], wide(X).softmax(-1))
    assert not whole.get()[..., ::2].any()


def test_result_and_workspace_come_from_cupys_pool(monkeypatch):
    values, pool = seeded((64, 256)), cupy.cuda.MemoryPool()
    x = cupy.asarray(values)[:, ::2]  # it is packed in the workspace
    plan = mi.plan(mi.softmax, x)
    monkeypatch.setattr(memory.Pool, "allocate", lambda *arguments: pytest.fail("our own pool was used"))

    with cupy.cuda.using_allocator(pool.malloc):
        y = plan(x)

    assert pool.used_bytes() == y.nbytes
    assert pool.free_bytes() >= plan.workspace_bytes > 0
    assert_close(y.get(), wide(values[:, ::2]).softmax(-1))


def test_a_warm_call_runs_on_the_current_stream_and_does_not_wait(conv, late):
    stream, x = late
    with stream, control.counting() as change:
        y = conv(x)

    assert change.synchronizations == 0
    assert_close(y.get(stream), CONVOLVED)


def test_a_named_stream_waits_for_the_current_one(conv, late):
    stream, x = late
    named = cupy.cuda.Stream(non_blocking=True)
    with stream:
        y = conv(x, stream=named)

    assert_close(y.get(named), CONVOLVED)


def test_a_named_stream_works_without_from_external_as_before_cupy_14(conv, monkeypatch):
    x, named = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    sys.modules["miopen_py.arrays.cupy"]._as_cupy_stream.cache_clear()
    monkeypatch.delattr(cupy.cuda.Stream, "from_external")
    with pytest.warns(DeprecationWarning, match="ExternalStream"):
        y = conv(x, stream=named)
    named.synchronize()
    assert_close(y.get(), CONVOLVED)


def test_the_wrong_stream_would_show(conv, late):
    _, x = late
    assert not conv(x).get().any()


def test_cupy_takes_a_device_array_with_no_copy_and_waits_for_it():
    x, theirs = mi.asarray(X), cupy.cuda.Stream(non_blocking=True)
    mi.softmax(mi.asarray(-X))  # plans it, and leaves another result in the pool
    with control.deferred(), control.stream() as ours, theirs:
        y = mi.softmax(x, stream=ours)
        taken = cupy.from_dlpack(y)

        assert taken.data.ptr == y.ptr
        assert_close(taken.get(), wide(X).softmax(-1))
        del taken  # before its stream


def test_a_warm_plan_is_captured_in_a_cupy_graph(conv):
    x, stream = cupy.zeros(X.shape, X.dtype), cupy.cuda.Stream(non_blocking=True)
    y, workspace = conv(x), cupy.empty(1 << 16, "int8")
    control.synchronize()

    with stream:
        stream.begin_capture()
        conv(x, out=y, workspace=workspace)
        graph = stream.end_capture()
    x.set(X)
    assert not y.get().any()
    graph.launch(stream)

    assert_close(y.get(stream), CONVOLVED)


@pytest.fixture
def pool():
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        yield pool


def test_out_lives_through_ctrl_c_just_after_the_launch(conv, pool, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    x, named = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    out = conv(x)
    conv(x, out=out)
    with control.deferred():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(memory.using, "__exit__", interrupt)
            conv(x, out=out, stream=named)
        before = pool.used_bytes()
        del out
        gc.collect()
        assert pool.used_bytes() == before


def test_a_temporary_lives_until_the_work_on_a_named_stream_has_ended(conv, pool):
    halves, named = cupy.asarray(X / 2), cupy.cuda.Stream(non_blocking=True)
    halves + halves, halves - halves  # loads the kernels
    with control.deferred():
        y = conv(halves + halves, stream=named)
        zeros = halves - halves  # this would take the temporary's memory
        control.synchronize(0)

        assert_close(y.get(named), CONVOLVED)
    gc.collect()
    assert pool.used_bytes() == sum(array.data.mem.size for array in (halves, y, zeros))


@pytest.mark.parametrize("operands", ["CuPy's", "ours"])
def test_a_lent_workspace_lives_until_the_work_on_a_named_stream_has_ended(operands, pool):
    x, named = cupy.asarray(X)[..., ::2], cupy.cuda.Stream(non_blocking=True)
    x = mi.asarray(x) if operands == "ours" else x
    plan = mi.plan(mi.softmax, x)
    with control.deferred():
        y = plan(x, stream=named, workspace=cupy.empty(plan.workspace_bytes, "int8"))
        while_held = pool.used_bytes()
    gc.collect()

    assert while_held - pool.used_bytes() >= plan.workspace_bytes > 0
    assert_close(mi.asarray(y), wide(X[..., ::2]).softmax(-1))


@pytest.mark.parametrize("named", [False, True], ids=["the current stream", "a named stream"])
def test_a_graph_owns_what_it_uses_and_frees_it(named, pool):
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, y = cupy.asarray(X)[..., ::2], cupy.empty(X[..., ::2].shape, X.dtype)
        plan = mi.plan(mi.softmax, x)
        plan(x, out=y)
        assert plan.workspace_bytes
    with cupy.cuda.Stream.null if named else stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        for _ in range(2):
            plan(x, out=y, stream=stream if named else None)
        graph = stream.end_capture()
    del x
    gc.collect()
    with stream:
        later = [cupy.full(size, 7, "int8") for size in (plan.workspace_bytes, X.nbytes) * 3]

    graph.launch(stream)

    assert_close(y.get(stream), wide(X[..., ::2]).softmax(-1))
    assert all((array.get() == 7).all() for array in later)
    del graph, later, y
    gc.collect()
    assert pool.used_bytes() == 0


@pytest.mark.skipif(os.environ.get("VGPU_DEVICES", "1") == "1", reason="needs VGPU_DEVICES=2")
def test_an_array_on_the_second_device_is_served_there():
    with cupy.cuda.Device(1):
        x = cupy.asarray(X)

    y = mi.softmax(x)

    assert (y.device.id, cupy.cuda.Device().id) == (1, 0)
    assert_close(y.get(), wide(X).softmax(-1))
