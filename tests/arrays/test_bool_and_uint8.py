"""The two dtypes that arrays can hold, and that MIOpen lacks."""

import dataclasses

import numpy as np
import pytest
import samples
import torch
from support import GPU, to_device

import miopen_py as mi
from miopen_py.checks import data
from miopen_py.checks.on_device import filler
from miopen_py.family import call_of

pytestmark = [pytest.mark.once, pytest.mark.parametrize("dtype", ["bool", "uint8"])]

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
VALUES = np.arange(3 * 5 * 17).reshape(3, 5, 17) * (np.arange(17) % 3 > 0)


def test_every_spelling_is_ours_but_not_miopens(dtype):
    dlpack = {"bool": (6, 8), "uint8": (1, 8)}[dtype]
    for spelling in (dtype.upper(), np.dtype(dtype), np.dtype(dtype).type, getattr(torch, dtype), dlpack):
        assert mi.as_dtype(spelling) is mi.DType(dtype)
        with pytest.raises(mi.DTypeError, match=f"MIOpen has no {dtype} type"):
            mi.to_miopen_dtype(spelling)


@pytest.mark.miopen
def test_miopen_is_never_told_of_them(dtype):
    with pytest.raises(mi.DTypeError, match=f"MIOpen has no {dtype} type"):
        _ = mi.TensorDescriptor((2, 3), dtype).native
    with pytest.raises(mi.DTypeError, match=f"MIOpen has no {dtype} type"):
        mi.raw.miopenSet4dTensorDescriptor(mi.raw.miopenCreateTensorDescriptor(), dtype, 1, 1, 2, 3)


@DEVICES
def test_views_are_copied_and_shared(device, dtype):
    values = VALUES.astype(dtype)
    array = mi.asarray(values, device)[::-1, 1:, ::2].transpose().reshape(-1)
    assert array.dtype == dtype
    np.testing.assert_array_equal(array.numpy(), values[::-1, 1:, ::2].T.ravel(), strict=True)
    assert mi.asarray(torch.from_dlpack(mi.asarray(values, "cpu")), device).numpy().tobytes() == values.tobytes()


@DEVICES
def test_astype_to_and_from_floats(device, dtype):
    floats = [0, -0.0, 1e-30, 0.75, 1, 2, 128, 255] + [256, -1, np.inf, np.nan] * (dtype == "bool")
    expected = np.float32(floats).astype(dtype)
    converted = mi.asarray(np.array(floats, "bfloat16"), device).astype(dtype)
    np.testing.assert_array_equal(converted.numpy(), expected, strict=True)
    np.testing.assert_array_equal(converted.astype("float16").numpy(), expected.astype("float16"), strict=True)


@pytest.mark.parametrize("name", samples.CALLS)
def test_no_op_takes_them_as_data(name, dtype):
    op, arrays, parameters = samples.sample(name, lambda array: to_device(array.astype(dtype)))
    with pytest.raises(mi.DTypeError, match=f"is {dtype}") as caught:
        op(**arrays, **parameters)
    assert "float32" in caught.value.hint


@pytest.mark.gpu
def test_made_up_data_is_mostly_true(dtype):
    array, call = mi.DeviceArray.empty((4096,), dtype), call_of(mi.softmax, mi.TensorDescriptor((4096,), "float32"))
    vars(call)["problem"] = dataclasses.replace(call.problem, inputs=(array.descriptor,))  # as if softmax took it
    filler(GPU, array.descriptor, 0, *data.value_range(call, 0, data.SCALED))(0, array.ptr, 0, 1.0)
    for values in (array.numpy(), *(data.on_host(call, kind)[0] for kind in (data.ORDINARY, *data.HARD))):
        assert values.dtype == dtype and 0.8 < (values != 0).mean() < 0.95
        assert values.view("uint8").max() == (1 if dtype == "bool" else 7)
