import ctypes
import enum
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import cffi
import numpy as np
import pytest
import torch
from support import ROOT, assert_close, seeded, wide

import miopen_py as mi
from miopen_py import raw
from miopen_py.raw import binding, ffi

HEADER = (ROOT / "include/miopen.h").read_text()
FUNCTIONS = re.findall(r"^(?:miopenStatus_t|const char\*) (miopen\w+)\(", HEADER, re.MULTILINE)


def test_every_declared_function_and_enumerator_is_there():
    assert len(FUNCTIONS) == 258
    assert {name for name in dir(raw) if type(getattr(raw, name)).__name__ == "function"} == set(FUNCTIONS)
    for body, kind in re.findall(r"typedef enum \{(.*?)\} (\w+);", HEADER, re.DOTALL):
        assert issubclass(getattr(raw, kind), enum.IntEnum)
        for name, value in re.findall(r"(\w+) = (-?\d+)", body):
            assert getattr(raw, name) is getattr(raw, kind)(int(value))
    with pytest.raises(AttributeError, match="declares no 'miopenBanana'"):
        _ = raw.miopenBanana


@pytest.mark.vgpu
def test_every_function_binds_to_the_library():
    for name in FUNCTIONS:
        count = len(ffi.typeof(binding.symbol(name)).args)
        with pytest.raises(TypeError, match=f"{name} takes {count} arguments"):
            getattr(raw, name)(*[None] * 99)


@pytest.mark.vgpu
@pytest.mark.once
def test_regenerating_the_declarations_changes_nothing():
    installed = Path(os.environ["VGPU_HOME"]) / "root/usr/include/miopen/miopen.h"
    made = subprocess.run([sys.executable, ROOT / "include/generate.py", installed], capture_output=True, text=True)
    assert made.stdout == HEADER, made.stderr
    assert not re.search(r"//|/\*", HEADER)


@pytest.mark.miopen
def test_a_bad_status_raises():
    tensor = mi.TensorDescriptor((2,), "float32")
    with pytest.raises(mi.MIOpenError, match="miopenSet4dTensorDescriptor returned miopenStatusBadParm") as caught:
        raw.miopenSet4dTensorDescriptor(tensor, raw.miopenFloat, 1, -1, 1, 1)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.function, error.status) == ("miopenSet4dTensorDescriptor", raw.miopenStatusBadParm)
    assert raw.miopenGetErrorString(caught.value.status) == "miopenStatusBadParm"
    assert "unknown status 99" in str(binding.failure("miopenCreate", 99))


@pytest.mark.miopen
def test_every_kind_of_pointer_is_taken():
    value, tensor = ctypes.c_int(), mi.TensorDescriptor((2, 3, 4), "float32")
    where = ctypes.addressof(value)
    pointers = [where, np.uint64(where), ctypes.byref(value), ctypes.pointer(value), ctypes.c_void_p(where)]
    pointers += [(ctypes.c_int * 1).from_address(where), np.frombuffer(value, np.int32)]
    for pointer in [*pointers, ffi.cast("int *", where), cffi.FFI().cast("int *", where)]:
        value.value = 0
        assert raw.miopenGetTensorDescriptorSize(tensor, pointer) is raw.miopenStatusSuccess
        assert value.value == 3, pointer
    for wrong in ("text", 1.5, -1, ffi.new("double *")):
        with pytest.raises(TypeError):
            raw.miopenGetTensorDescriptorSize(tensor, wrong)


@pytest.mark.miopen
def test_a_dtype_stands_for_its_enumerator():
    scratch = mi.TensorDescriptor((1,), "float32")
    raw.miopenSetTensorDescriptor(scratch, mi.DType.bfloat16, 2, [2, 3], None)
    assert mi.TensorDescriptor.from_native(scratch) == mi.TensorDescriptor((2, 3), "bfloat16")


@pytest.mark.amd
def test_softmax_by_hand():
    x, one, zero = seeded((3, 37, 1, 1)), ffi.new("float *", 1), ffi.new("float *", 0)
    how = raw.MIOPEN_SOFTMAX_ACCURATE, raw.MIOPEN_SOFTMAX_MODE_CHANNEL

    def softmax(x):
        y = mi.DeviceArray.empty(x.shape, x.dtype)
        raw.miopenSoftmaxForward_V2(mi.Handle.current(), one, x.descriptor, x, zero, y.descriptor, y, *how)
        return y

    assert_close(softmax(mi.asarray(x)), torch.softmax(wide(x), 1))
    if binding.version() < (3, 5, 0):
        with pytest.raises(mi.MIOpenError, match="NotImplemented"):
            softmax(mi.asarray(x.astype("bfloat16")))
