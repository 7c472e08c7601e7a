import ctypes
import pickle
import types

import ml_dtypes
import numpy as np
import pytest
import torch

import miopen_py as mi

# MIOpen's number and DLPack's (code, bits), from their headers
KNOWN = {
    "float16": (0, (2, 16)),
    "float32": (1, (2, 32)),
    "int32": (2, (0, 32)),
    "int8": (3, (0, 8)),
    "bfloat16": (5, (4, 16)),
    "float64": (6, (2, 64)),
    "float8_e4m3fnuz": (7, (11, 8)),
    "float8_e5m2fnuz": (8, (13, 8)),
    "int64": (9, (0, 64)),
}


class DLDataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


@pytest.mark.parametrize("name", KNOWN)
def test_every_spelling(name):
    number, dlpack = KNOWN[name]
    tensorflow = types.SimpleNamespace(name=name, as_datatype_enum=1, is_floating="float" in name)
    spellings = [name, name.upper(), f" {name.title()} ", np.dtype(name), np.dtype(name).type, tensorflow]
    spellings += [getattr(torch, name), f"torch.{name}", dlpack, (*dlpack, 1), DLDataType(*dlpack, 1)]
    for spelling in [*spellings, mi.DType(name), mi.raw.miopenDataType_t(number)]:
        assert mi.as_dtype(spelling) is mi.DType(name), spelling
        assert mi.to_miopen_dtype(spelling) is mi.raw.miopenDataType_t(number)
    dtype = mi.DType(name)
    assert (dtype, f"{dtype}", dtype.numpy, dtype.itemsize) == (name, name, np.dtype(name), np.dtype(name).itemsize)
    assert pickle.loads(pickle.dumps(dtype)) is dtype


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("BFLOAT16", "miopenBFloat16"),
        ("bf16", "miopenBFloat16"),
        ("FP16", "miopenHalf"),
        ("double", "miopenDouble"),
        ("miopenFloat8_fnuz", "miopenFloat8"),
        (torch.float, "miopenFloat"),
        (np.intc, "miopenInt32"),
        (np.longlong, "miopenInt64"),
    ],
)
def test_other_names(spelling, name):
    assert mi.to_miopen_dtype(spelling).name == name


@pytest.mark.once
@pytest.mark.parametrize("framework", ["jax.numpy", "paddle"])
def test_a_frameworks_own_dtypes(framework):
    module = pytest.importorskip(framework)
    for name in ("float16", "bfloat16", "float32", "float64", "int8", "int32", "int64"):
        assert mi.to_miopen_dtype(getattr(module, name)) == KNOWN[name][0]
    assert mi.as_dtype(module.ones([1]).astype("bfloat16").dtype) == "bfloat16"
    assert (mi.as_dtype(module.bool), mi.as_dtype(module.uint8)) == ("bool", "uint8")
    for name in ("int16", "complex64", "float8_e4m3fn", "float8_e5m2"):
        with pytest.raises(mi.DTypeError):
            mi.as_dtype(getattr(module, name))


@pytest.mark.parametrize(
    "unknown",
    [
        *[None, "", "banana", "float", float, int, 1, 5, object(), np.floating, np.zeros(2, np.float32)],
        *[np.uint16, np.dtype("V2"), np.dtype(">f4"), np.longdouble, torch.complex64, torch.bool],
        *[(2, 32, 4), (1, 16), (2,), ([2], 32)],
    ],
    ids=lambda value: type(value).__name__,
)
def test_there_is_no_default(unknown):
    with pytest.raises(mi.DTypeError) as caught:
        mi.to_miopen_dtype(unknown)
    assert isinstance(caught.value, TypeError)
    assert caught.value.hint


@pytest.mark.parametrize("ocp", [ml_dtypes.float8_e4m3fn, torch.float8_e5m2, "FLOAT8_E4M3FN", "fp8", (10, 8), (12, 8)])
def test_ocp_fp8_is_not_miopens(ocp):
    with pytest.raises(mi.DTypeError, match="FNUZ"):
        mi.as_dtype(ocp)
