"""What every op does with odd operands, which are valid, and with bad ones, which change nothing."""

import contextlib
import pickle
import re

import control
import numpy as np
import pytest
import torch
from samples import CALLS, each, expected, flat, sample, several
from support import GPU, VIRTUAL, assert_close, seeded, to_device, wide

import miopen_py as mi
from miopen_py.family import Shaped
from miopen_py.family.operation import OPERATIONS
from miopen_py.raw import binding

EVERY_OP = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(params=["host", pytest.param("device", marks=pytest.mark.gpu)])
def place(request):
    return to_device if request.param == "device" else lambda array: array


def test_every_op_has_a_sample():
    assert {op.name for op in OPERATIONS.values()} == set(CALLS)


def flipped(array):
    return np.flip(np.flip(array).copy())


def sliced(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def misaligned(array, offset=4):
    moved = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + offset, np.int8), offset)
    moved[...] = array
    return moved


def off_by_one_byte(array):
    return misaligned(array, 1)


@pytest.mark.parametrize("odd", [flipped, sliced, misaligned, off_by_one_byte, np.asfortranarray])
@EVERY_OP
def test_odd_views_as_inputs_and_as_out(name, odd, place):
    op, arrays, parameters = sample(name, lambda array: place(odd(array)))
    wanted, backend = expected(name), "hip" if GPU else "reference"
    out = tuple(place(odd(np.zeros_like(result))) for result in wanted)
    for _ in ("cold", "warm"):
        results = several(op(**arrays, **parameters, out=out, backend=backend))
        assert all(result is given for result, given in zip(results, out, strict=True))
        for result, value in zip(results, wanted, strict=True):
            assert_close(result, value)


@pytest.mark.parametrize("odd", [flipped, sliced, off_by_one_byte])
def test_odd_views_on_every_backend(odd, backend):
    x = seeded((3, 37))
    given, out = to_device(odd(x)), to_device(odd(0 * x))
    plan = mi.plan(mi.softmax, given, out=out, backend=backend)
    assert plan.backend == backend
    assert not GPU or ("x goes through" in plan.reason and "out goes through" in plan.reason)
    assert_close(plan(given, out=out), torch.softmax(wide(x), -1))


def test_the_gaps_in_out_are_left_alone(backend):
    x, whole = seeded((3, 37)), mi.asarray(np.full((3, 74), 7, np.float32))
    out = mi.DeviceArray.from_pointer(whole.ptr, x.shape, x.dtype, (74, 2), device=whole.device, owner=whole)
    mi.softmax(mi.asarray(x), out=out, backend=backend)
    assert_close(whole.numpy()[:, ::2], torch.softmax(wide(x), -1))
    assert (whole.numpy()[:, 1::2] == 7).all()


@EVERY_OP
def test_broadcast_inputs(name, place):
    op, arrays, parameters = sample(name)
    arrays = each(lambda array: np.broadcast_to(array[..., :1], array.shape) if array.ndim > 1 else array, arrays)
    wanted = op(**each(np.copy, arrays), **parameters, backend="reference")
    results = op(**each(place, arrays), **parameters, backend="hip" if GPU else None)
    for result, value in zip(several(results), several(wanted), strict=True):
        assert_close(result, value, scale=max(np.abs(value).max(), 1))


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if not call.op.integers])  # others: steps first
def test_an_empty_batch(name, place, backend):
    op, arrays, parameters = sample(name)
    batched = ("x", "y", "dy", "residual", "a", "b", "q", "k", "v")
    arrays = {key: place(array[:0] if key in batched else array) for key, array in arrays.items()}
    if "x_shape" in parameters:
        parameters["x_shape"] = (0, *parameters["x_shape"][1:])
    results = several(op(**arrays, **parameters, backend=backend))
    first, full = results[0], expected(name)[0]
    if name in ("conv_backward_weights", "conv_backward_bias"):
        assert_close(first, 0 * full)
    else:
        assert first.shape == (0, *full.shape[1:])
    assert several(op(**arrays, **parameters, out=results, backend=backend))[0] is first


@contextlib.contextmanager
def refused(error, words, *arrays):
    """The block raises before it reaches MIOpen or gives the GPU any work, and the arrays keep their values."""
    before = [np.array(array) for array in arrays]
    with (
        pytest.MonkeyPatch.context() as patch,
        control.counting() if VIRTUAL else contextlib.nullcontext(control.Counters()) as change,
        pytest.raises(error, match=words) as caught,
    ):
        patch.setattr(binding, "symbol", pytest.fail)
        yield caught
    assert (change.launches, change.allocations, change.compilations, change.violations) == (0, 0, 0, 0)
    assert caught.value.op
    for array, value in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(np.array(array), value)


def read_only(array):
    if isinstance(array, np.ndarray):
        return np.broadcast_to(array, array.shape)
    return mi.DeviceArray.from_pointer(array.ptr, array.shape, array.dtype, owner=array, readonly=True)


def over(array, shape, strides=None, offset=0):
    """Another view of an array's memory. Strides and the offset count elements."""
    if isinstance(array, np.ndarray):
        return np.ndarray(shape, array.dtype, array, 4 * offset, strides and [4 * stride for stride in strides])
    return mi.DeviceArray.from_pointer(array.ptr + 4 * offset, shape, array.dtype, strides, owner=array)


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@EVERY_OP
def test_a_bad_out(name, place, warm, cold):
    op, arrays, parameters = sample(name, place)
    good, *rest = (place(0 * result) for result in expected(name))
    names = [key for key, tensor in zip(CALLS[name].names, CALLS[name].tensors, strict=True) if tensor]
    first = names[0]
    roomy = place(np.ones(1000, np.float32))
    arrays[first] = over(roomy, arrays[first].shape)
    parameters["backend"] = "hip" if GPU else None
    if warm:
        op(**arrays, **parameters, out=(good, *rest))
    cases = [
        (place(np.zeros((7, *good.shape), np.float32)), mi.ShapeError, r"out\S* has shape \(7, "),
        (place(np.zeros(good.shape, np.float16)), mi.DTypeError, r"out\S* is float16, but must be float32"),
        (read_only(good), mi.ShapeError, r"out\S* is read-only"),
        (over(good, good.shape, [0] * good.ndim), mi.ShapeError, r"elements of out\S* share memory"),
        (over(roomy, good.shape, offset=1), mi.ShapeError, rf"out\S* overlaps {first}"),
    ]
    if GPU:
        elsewhere = mi.asarray(good) if isinstance(good, np.ndarray) else good.numpy()
        cases.append((elsewhere, mi.DeviceError, "operands must be on one device"))
    for out, error, words in cases:
        with refused(error, words, out, *rest, *flat(arrays)) as caught:
            op(**arrays, **parameters, out=(out, *rest))
        assert caught.value.hint
        assert list(caught.value.operands)[: len(names)] == names
    for out in ((good, *rest, good), (None, *rest)):
        with refused(mi.ShapeError, "out must be", good):
            op(**arrays, **parameters, out=out)


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@EVERY_OP
def test_a_bad_input_is_named(name, place, warm, cold):
    op, arrays, parameters = sample(name, place)
    parameters |= {"out": tuple(place(0 * result) for result in expected(name)), "backend": "hip" if GPU else None}
    if warm:
        op(**arrays, **parameters)
    call, given = CALLS[name], iter(flat(arrays))
    every = [tensor and next(given) for tensor in call.tensors]
    for index, (key, good) in enumerate(zip(map(re.escape, call.names), every, strict=True)):
        if good is None:
            continue
        cases = [
            (place(np.zeros(good.shape, np.int64)), mi.DTypeError, f"{key} is int64"),
            (np.zeros(good.shape, np.complex64), mi.DTypeError, f"{key}: .* not a data type"),
            ({1.0}, mi.DTypeError, f"{key}: expected an array, not set"),
            (place(np.zeros((1,) * 7, np.float32)), mi.ShapeError, None),
        ]
        for bad, error, words in cases:
            with refused(error, words, *parameters["out"], *flat(arrays)):
                op(**call.by_operand([*every[:index], bad, *every[index + 1 :]]), **parameters)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"groups": 0}, "groups must be at least 1"),
        ({"stride": (1, 0)}, "stride must be at least 1"),
        ({"dilation": -1}, "dilation must be at least 1"),
        ({"dilation": 3}, "window spans 7 on axis 2, which is larger than the padded input, 6"),
        ({"groups": 2}, "x has 4 channels, but weight with groups=2 expects 8"),
    ],
)
def test_bad_parameters(changes, words, place):
    x, weight = place(seeded((2, 4, 6, 6))), place(seeded((4, 4, 3, 3)))
    with refused(mi.ShapeError, words) as caught:
        mi.conv2d(x, weight, **changes)
    assert caught.value.hint


def test_the_whole_message():
    with pytest.raises(ValueError) as caught:
        mi.conv2d(torch.zeros(8, 64, 5, 5), seeded((128, 32, 3, 3), layout="NHWC"))
    assert str(caught.value).splitlines() == [
        "conv2d: x has 64 channels, but weight with groups=1 expects 32",
        "  x       float32 (8, 64, 5, 5) NCHW, torch on cpu",
        "  weight  float32 (128, 32, 3, 3) NHWC, numpy on cpu",
        "Pass groups=2, or a weight of shape (128, 64, 3, 3) with groups=1.",
    ]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_views_that_interleave_without_touching_are_safe(place, backend):
    x = seeded((3, 74))
    whole = place(x.copy())
    even, odd = (over(whole, (3, 37), (74, 2), offset) for offset in (0, 1))
    for _ in ("cold", "warm"):
        assert_close(mi.softmax(even, out=odd, backend=backend), torch.softmax(wide(x[:, ::2]), -1))


def test_out_may_be_the_residual_on_a_warm_call(backend):
    op, arrays, parameters = sample("conv", mi.asarray)
    op(**arrays, **parameters, out=mi.asarray(expected("conv")[0]), backend=backend)
    assert_close(op(**arrays, **parameters, out=arrays["residual"], backend=backend), expected("conv")[0])


@pytest.mark.parametrize("holding", [lambda axis: np.array(axis), lambda axis: torch.tensor(axis)])
def test_a_parameter_that_changes_is_read_again(holding):
    x, axis = mi.asarray(seeded((3, 37))), holding(0)
    for number in (0, 1):
        axis[...] = number
        assert_close(mi.softmax(x, axis, backend="hip" if GPU else None), torch.softmax(wide(x), number))


@EVERY_OP
def test_the_shape_rule_agrees_with_the_problem(name):
    call = CALLS[name]
    shaped = call.by_operand([tensor and Shaped(tensor.shape, tensor.dtype) for tensor in call.tensors])
    results = call.op.shapes(**shaped, **call.named_parameters) if call.op.shapes else [shaped[call.names[0]]]
    assert [(tuple(shape), dtype) for shape, dtype in results] == [(t.shape, t.dtype) for t in call.problem.outputs]
