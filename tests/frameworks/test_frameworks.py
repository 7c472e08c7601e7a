"""The real frameworks' arrays, on the CPU."""

import numpy as np
import oracles
import pytest
import support
import torch
from support import assert_close, imported, seeded, wide

import miopen_py as mi

pytestmark = pytest.mark.once


class Torch:
    def array(self, values, dtype="float32"):
        return torch.tensor(values, dtype=getattr(torch, dtype))

    def numpy(self, array):
        return array.detach().double().numpy()

    def pointer(self, array):
        return array.data_ptr()

    def permute(self, array, order):
        return array.permute(order)


class Paddle(Torch):
    def __init__(self):
        self.paddle = imported("paddle")
        self.paddle.disable_signal_handler()

    def array(self, values, dtype="float32"):
        return self.paddle.to_tensor(values, place="cpu").astype(dtype)

    def numpy(self, array):
        return array.astype("float64").numpy()

    def permute(self, array, order):
        return array.transpose(order)


class Jax:
    def __init__(self):
        self.jax = imported("jax")

    def array(self, values, dtype="float32"):
        return self.jax.device_put(values.astype(dtype), self.jax.devices("cpu")[0])

    def numpy(self, array):
        return np.asarray(array).astype(np.float64)

    def pointer(self, array):
        return array.unsafe_buffer_pointer()


@pytest.fixture(params=[Torch, Paddle, Jax])
def framework(request):
    return request.param()


@pytest.fixture(params=[Torch, Paddle])
def mutable(request):
    return request.param()


def softmax(values, axis=-1):
    return wide(values).softmax(axis)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_convolution_returns_the_callers_type_and_dtype(framework, backend, dtype):
    x, weight, bias = (framework.array(seeded(shape), dtype) for shape in [(2, 4, 7, 7), (6, 4, 3, 3), (6,)])
    assert mi.plan(mi.conv2d, x, weight, bias, backend=backend).backend == backend

    y = mi.conv2d(x, weight, bias, backend=backend)

    assert type(y) is type(x) and y.dtype == x.dtype
    expected = oracles.conv(*(wide(framework.numpy(array)) for array in (x, weight, bias)))
    assert_close(framework.numpy(y), expected, support.TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_bools_and_bytes_are_read(framework, dtype):
    values = np.float32([[0, 1, 200], [7, 0, 0]])

    array = mi.asarray(framework.array(values, dtype))

    assert array.dtype == dtype and array.numpy().tolist() == values.astype(dtype).tolist()


def test_the_reference_reads_an_array_where_it_lies(framework):
    x = framework.array(seeded((3, 5)))

    assert mi.arrays.view(x).as_numpy().ctypes.data == framework.pointer(x)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 0, 3)])
def test_scalars_and_empty_arrays_are_valid(framework, shape):
    x = framework.array(seeded(shape))

    y = mi.softmax(x)

    assert type(y) is type(x) and y.dtype == x.dtype
    assert_close(framework.numpy(y), softmax(seeded(shape)))


def test_a_sliced_channels_last_view_keeps_its_layout(mutable, backend):
    values = seeded((2, 5, 6, 8))
    x = mutable.permute(mutable.array(values), [0, 3, 1, 2])[:, 1:, ::2]

    y = mi.softmax(x, 1, backend=backend)

    assert mi.TensorDescriptor.from_array(y).layout == "NHWC"
    assert_close(mutable.numpy(y), softmax(values.transpose(0, 3, 1, 2)[:, 1:, ::2], 1), 1e-6)


def test_out_is_written_in_place_and_nothing_beside_it(mutable, backend):
    whole = mutable.array(np.zeros((3, 10), "float32"))
    out = whole[:, 1::2]

    assert mi.softmax(mutable.array(seeded((3, 5))), out=out, backend=backend) is out

    assert_close(mutable.numpy(whole)[:, 1::2], softmax(seeded((3, 5))), 1e-6)
    assert not mutable.numpy(whole)[:, ::2].any()


def test_frameworks_mix_and_the_first_decides_the_type(framework):
    x, weight = seeded((1, 2, 5)), seeded((3, 2, 2))
    first = framework.array(x)

    y = mi.conv1d(first, torch.nn.Parameter(torch.from_numpy(weight), requires_grad=False), np.zeros(3, "float32"))

    assert type(y) is type(first)
    assert_close(framework.numpy(y), oracles.conv(wide(x), wide(weight)), 1e-6)


def test_a_jax_array_is_never_written():
    x = Jax().array(seeded((3, 5)))

    with pytest.raises(mi.ShapeError, match="out is read-only"):
        mi.softmax(x, out=x)
    with pytest.raises(mi.ShapeError, match="out is read-only"):
        mi.softmax(seeded((3, 5)), out=x)

    np.testing.assert_array_equal(x, seeded((3, 5)))


def test_a_traced_jax_value_is_refused_with_a_way_out_that_works():
    jax, x = imported("jax"), Jax().array(seeded((3, 5)))

    with pytest.raises(mi.DTypeError, match=r"miopen_py\.jax"):
        jax.jit(mi.softmax)(x)

    import miopen_py.jax as mj

    y = jax.jit(lambda x: mj.softmax(x, backend="reference"))(x)
    assert_close(np.asarray(y), softmax(x))


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: torch.eye(3).to_sparse(), mi.DTypeError, "not plain strided"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj().imag, mi.DTypeError, "resolve_neg"),
        (lambda: torch.ones(3, dtype=torch.bool), mi.DTypeError, "bool"),
        (lambda: torch.ones(3, device="meta"), mi.DeviceError, "no memory"),
        (freed, mi.DeviceError, "no memory"),
        (lambda: Paddle().array(seeded((3, 3))).to_sparse_coo(2), mi.DTypeError, "not plain strided"),
    ],
    ids=["sparse", "negated", "bool", "meta", "freed", "paddle sparse"],
)
def test_a_tensor_that_is_not_plain_memory_is_refused(make, error, words):
    with pytest.raises(error, match=words):
        mi.softmax(make())


MASKED = np.ma.array([1.0, 2.0, 100.0], mask=[0, 0, 1])


@pytest.mark.parametrize(
    "use",
    [
        lambda: mi.reduce(MASKED, "sum"),
        lambda: mi.softmax(np.zeros(3), out=MASKED),
        lambda: mi.plan(mi.softmax, np.zeros(3))(MASKED),
        lambda: mi.asarray(MASKED),
        lambda: mi.asarray([[MASKED, MASKED]]),
        lambda: mi.DeviceArray.zeros((3,), "float64").copy_from(MASKED),
        lambda: mi.ctc_loss(np.zeros((4, 1, 101)), [MASKED.astype(int)], [4], [3]),
        lambda: mi.reduce(torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])), "sum"),
    ],
    ids=["an input", "out", "a plan", "asarray", "in a list", "copy_from", "labels", "PyTorch's"],
)
@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_a_mask_is_never_ignored(use):
    with pytest.raises(TypeError, match=r"(?i)mask"):
        use()


def test_a_mask_that_hides_nothing_is_accepted():
    assert mi.reduce(np.ma.array([1.0, 2.0], mask=[0, 0]), "sum") == 3
