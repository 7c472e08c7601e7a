"""DeviceArray's zeros, views, astype and copy_from, against NumPy."""

import gc

import control
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import assert_close, python, seeded, to_device, wide

import miopen_py as mi
from miopen_py.dtypes import BY_MIOPEN_CODE

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
X = seeded((4, 6, 5))


def numbered(shape):
    return np.arange(np.prod(shape, dtype=int), dtype="int32").reshape(shape)


def assert_same(array, expected):
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype.name)
    np.testing.assert_array_equal(array.numpy().astype(np.float64), expected.astype(np.float64))


def draw_view(data, array, expected):
    """The same random slice and transposition of both."""
    index = data.draw(arrays.basic_indices(expected.shape, allow_newaxis=True))
    array, expected = array[index], np.asarray(expected[index])
    axes = data.draw(st.permutations(range(expected.ndim)))
    return array.transpose(axes), expected.transpose(axes)


@DEVICES
@pytest.mark.parametrize("dtype", list(mi.DType))
def test_zeros(device, dtype):
    mi.asarray(np.ones((2, 3, 4, 5), dtype.numpy), device)  # leaves a dirty block in the pool
    array = mi.DeviceArray.zeros((2, 3, 4, 5), dtype, "NHWC", device)
    assert array.descriptor.layout == "NHWC"
    assert_same(array, np.zeros((2, 3, 4, 5), dtype.numpy))
    assert mi.DeviceArray.zeros((0, 3), dtype, device=device).shape == (0, 3)


@DEVICES
@settings(max_examples=300)
@given(SHAPES, st.data())
def test_views_of_views_are_numpys(device, shape, data):
    values = numbered(shape)
    array, expected = draw_view(data, *draw_view(data, mi.asarray(values, device), values))
    assert_same(array, expected)


@DEVICES
@settings(max_examples=300)
@given(st.data())
def test_reshape_copies_only_where_numpy_does(device, data):
    values = numbered((4, 6, 2))
    base = mi.asarray(values, device)
    array, expected = draw_view(data, base, values)
    first = data.draw(st.sampled_from([n for n in range(1, 49) if expected.size % n == 0]))
    second = data.draw(st.sampled_from([n for n in range(1, 49) if expected.size // first % n == 0]))
    shape = data.draw(st.permutations([first, second, -1]))

    array, expected = array.reshape(*shape), expected.reshape(shape)

    assert_same(array, expected)
    if expected.size > 1:
        assert (base.ptr <= array.ptr < base.ptr + base.nbytes) == np.shares_memory(expected, values)


@DEVICES
def test_a_view_shares_the_memory_and_keeps_it(device):
    array, expected = mi.asarray(X, device), X.copy()
    array[1:, ::-2].transpose()[2].copy_from(7)
    expected[1:, ::-2].transpose()[2] = 7
    view = array.reshape([24, 5])[3:]
    del array
    gc.collect()
    mi.DeviceArray.zeros(X.shape, "float32", device=device)  # would take the block, if it were free
    assert_same(view, expected.reshape(24, 5)[3:])


def test_ops_take_views(backend):
    array, out = mi.asarray(X), mi.DeviceArray.zeros((3, 5, 7), "float32")
    mi.softmax(array[1:, 1], out=out[:, :, 3], backend=backend)
    assert_close(out[..., 3], wide(X[1:, 1]).softmax(-1))
    assert not out[..., 2::2].numpy().any()


@pytest.mark.parametrize(
    "index",
    [4, -5, (0, 0, 0, 0), (..., ...), [0, 1], np.array([0]), True, 1.0, "x", slice(0, 2, 0), slice(1.5), 2**70],
    ids=repr,
)
def test_a_bad_index_raises(index):
    with pytest.raises(IndexError) as caught:
        mi.asarray(X, "cpu")[index]
    assert isinstance(caught.value, mi.ShapeError)


def test_bad_shapes_and_axes_raise():
    array = mi.asarray(X, "cpu")
    for shape in [(7, -1), (-1, -1), (121,), (-4, -30), (0, -1), (2.0, 60), (), ("ab",)]:
        with pytest.raises(mi.ShapeError):
            array.reshape(*shape)
    for axes in [(0, 1), (0, 1, 1), (0, 1, 3), (0, 1, -4), (0.0, 1, 2)]:
        with pytest.raises(mi.ShapeError):
            array.transpose(*axes)
    with pytest.raises(TypeError, match="not iterable"):
        iter(array)


def hard_values(dtype, target):
    """Every short float; and for the long types, what lies on or beside a tie of each shorter type."""
    with np.errstate(all="ignore"):
        if dtype.itemsize <= 2:
            values = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype.numpy)
        else:
            halves = np.arange(0, 2**16, 8, dtype="u2").view("float16").astype("float64")
            scales = [
                1,
                1 + 2**-11,
                1 + 2**-11 + 2**-40,
                1 + 2**-11 - 2**-40,
                1 + 2**-8,
                1 + 2**-4 + 2**-40,
                1e34,
                1e-38,
            ]
            values = np.outer(halves, scales).ravel()
            if "int" in dtype:
                limits = np.iinfo(dtype.numpy)
                near = values[abs(values) < 2**31].astype(dtype.numpy)
                values = np.concatenate([near, np.array([limits.min, limits.max, 2**24 + 1, 2**30 + 65], dtype.numpy)])
            values = values.astype(dtype.numpy)
        if "int" in target and "int" not in dtype:  # NumPy leaves the others undefined
            values = values[abs(values.astype("float64")) < np.iinfo(target.numpy).max]
        return values, values.astype("float64" if "float8" in dtype else dtype.numpy).astype(target.numpy)


@pytest.mark.once
@DEVICES
@pytest.mark.parametrize("dtype", BY_MIOPEN_CODE.values())
def test_astype_rounds_as_numpy_does(device, dtype):
    for target in BY_MIOPEN_CODE.values():
        values, expected = hard_values(dtype, target)
        result = mi.asarray(values, device).astype(target).numpy()
        assert result.dtype == expected.dtype
        with np.errstate(invalid="ignore"):
            wrong = (result != expected) & ~(np.isnan(result.astype("f8")) & np.isnan(expected.astype("f8")))
            if dtype == "float64":  # some releases of ml_dtypes round twice, and then we are nearer
                wrong &= ~(abs(result.astype("f8") - values) < abs(expected.astype("f8") - values))
        assert not wrong.any(), (target, values[wrong][:5], result[wrong][:5], expected[wrong][:5])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "x",
    [seeded((2, 3, 4, 5), layout="NHWC"), X[::-1, 1::2], np.broadcast_to(X[0], X.shape), X[:0], np.array(2.5, "f")],
    ids=["channels-last", "sliced", "broadcast", "empty", "scalar"],
)
def test_astype_gives_a_packed_copy_of_any_view(x, dtype):
    array = to_device(x)
    result = array.astype(dtype)
    assert_same(result, x.astype(dtype))
    assert result.descriptor.layout == ("NHWC" if x.ndim == 4 else mi.TensorDescriptor(x.shape, dtype).layout)
    assert result.ptr != array.ptr or x.size == 0


def test_a_misaligned_array_is_converted():
    x = np.frombuffer(b"\0" + X.tobytes(), "float32", offset=1)
    assert_same(to_device(x).astype("float64"), x.astype("float64"))


@DEVICES
@settings(max_examples=100)
@given(st.data())
def test_copy_from_between_any_two_views(device, data):
    values = numbered((4, 3, 4))
    array = mi.asarray(values, device)
    index = data.draw(arrays.basic_indices(values.shape))
    shape = values[index].shape
    source = (-numbered([2 * n for n in shape])).astype(data.draw(st.sampled_from(["int32", "float32"])))
    picked = tuple(slice(None, None, data.draw(st.sampled_from([2, -2]))) for _ in shape)

    array[index] = mi.asarray(source, device)[picked]

    values[index] = source[picked]
    assert_same(array, values)


@DEVICES
def test_copy_from_takes_any_source_and_broadcasts_it(device):
    row = X[0, 0]
    sources = [2.5, -3, row.tolist(), row.astype("float64"), row > 0, np.uint8(9), X[:, :1], X[None], X[::-1]]
    for source in [*sources, torch.from_numpy(X), mi.asarray(row, "cpu"), mi.asarray(X.astype("bfloat16"))]:
        array, expected = mi.DeviceArray.zeros(X.shape, "float32", "channels_last", device), np.zeros_like(X)
        array.copy_from(source)
        expected[...] = np.asarray(source)
        assert_same(array, expected)


@DEVICES
def test_assigning_to_an_index(device):
    array, expected = mi.asarray(X, device), X.copy()
    for target in (array, expected):
        target[1, 2, 3] = -np.inf
        target[0, ::2] = [[1], [2], [3]]
        target[..., -1] = X[0, :, 0] > 0
        target[1:, None] = target[:-1, None, ::-1]
        target[4:] = 7
    for index, source, error in [(4, 0, IndexError), ([0], 0, IndexError), (0, X, mi.ShapeError)]:
        with pytest.raises(error):
            array[index] = source
    assert_same(array, expected)


@DEVICES
def test_len_and_size_leave_every_array_true(device):
    array = mi.asarray(X, device)
    assert (len(array), array.size, len(array[:0]), array[:0].size, array[0, 0, 0].size) == (4, 120, 0, 0, 1)
    assert array[:0] and array[0, 0, 0]
    with pytest.raises(TypeError, match="no len"):
        len(array[0, 0, 0])
    np.testing.assert_array_equal(np.array([array[0], array[1]]), X[:2], strict=True)


@DEVICES
def test_copy_from_may_overlap(device):
    for pick_target, pick_source in [
        (lambda a: a[1:], lambda a: a[:-1]),
        (lambda a: a, lambda a: a[::-1, ::-1]),
        (lambda a: a, lambda a: a.transpose()),
    ]:
        values = numbered((70, 70))
        array = mi.asarray(values, device)
        pick_target(array).copy_from(pick_source(array))
        pick_target(values)[...] = pick_source(values).copy()
        assert_same(array, values)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((3, 328, 8, 9), "float16"),
        ((2, 76, 21, 21), "bfloat16"),
        ((9, 130, 7, 8), "float16"),
        ((50, 150, 3, 3), "float32"),
        ((2, 3, 104, 108), "int32"),
    ],
)
def test_a_large_change_of_layout_and_back(shape, dtype):
    values = (numbered(shape) % 251).astype(dtype)
    last, first = (mi.DeviceArray.zeros(shape, dtype, layout) for layout in ("channels_last", "contiguous"))
    last.copy_from(mi.asarray(values))
    first.copy_from(last)
    assert_same(last, values)
    assert_same(first, values)


@DEVICES
def test_a_bad_copy_raises_and_writes_nothing(device):
    array = mi.asarray(X, device)
    for source, error in [(X[:3], mi.ShapeError), (np.stack([X, X]), mi.ShapeError), ([[1], [1, 2]], mi.DTypeError)]:
        with pytest.raises(error):
            array.copy_from(source)
    for source in ("text", None, ["1"], X.astype("complex64")):
        with pytest.raises(mi.DTypeError):
            array.copy_from(source)
    where = {"device": device, "owner": array}
    with pytest.raises(mi.ShapeError, match="read-only"):
        mi.DeviceArray.from_pointer(array.ptr, X.shape, "float32", readonly=True, **where)[0].copy_from(0)
    with pytest.raises(mi.ShapeError, match="share memory"):
        mi.DeviceArray.from_pointer(array.ptr, (2, 3), "float32", (0, 1), **where).copy_from(0)
    with pytest.raises(mi.DTypeError):
        array.astype("uint16")
    assert_same(array, X)


@pytest.mark.vgpu
def test_views_and_copies_are_ordered_with_work_on_other_streams():
    expected = wide(X).softmax(-1)
    with control.stream() as stream, mi.options(backend="hip"):
        x, target = mi.asarray(X), mi.DeviceArray.zeros(X.shape, "float32")
        mi.softmax(x), mi.softmax(x, stream=stream)  # planning would wait
        steps = [
            lambda y: y.astype("float64").astype("float32"),
            lambda y: y[::-1].reshape(-1).reshape(X.shape)[::-1],
            lambda y: target.copy_from(y[...]) or target,
        ]
        for step in steps * 2:  # the first round loads the kernels
            with control.deferred():
                written = mi.softmax(x, stream=stream)
                assert_close(step(written), expected)

        flipped = mi.asarray(-X)
        with control.deferred():
            read = mi.softmax(x, stream=stream)
            x[...].copy_from(flipped)
            assert_same(x, -X)
            assert_close(read, expected)
        with control.deferred():
            x[...].copy_from(flipped[::-1])
            assert_close(mi.softmax(x, stream=stream), wide(-X[::-1]).softmax(-1))


@pytest.mark.vgpu
def test_copy_from_another_gpu():
    code = """
        import numpy as np, miopen_py as mi
        target = mi.DeviceArray.zeros((2, 3), "float16", device=1)
        target[:, ::-1].copy_from(mi.asarray(np.float32([1, 2, 3]), 0))
        print(target.astype("int32").device, target.transpose().reshape(-1).numpy().tolist())
    """
    assert python(code=code, env={"VGPU_DEVICES": 2}).stdout == "rocm:1 [3.0, 3.0, 2.0, 2.0, 1.0, 1.0]\n"


@pytest.mark.hardware
def test_a_tensor_is_read_on_pytorchs_current_stream():
    target = mi.DeviceArray.zeros((1 << 22,), "float16")
    with torch.cuda.stream(torch.cuda.Stream()):
        source = torch.ones(1 << 22, device="cuda")
        for _ in range(50):
            source += 1
        target.copy_from(source)
        source.zero_()
    assert (target.numpy() == 51).all()
