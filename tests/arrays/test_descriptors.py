import copy
import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from support import seeded

import miopen_py as mi
from miopen_py import raw
from miopen_py.raw import ffi

VALUES = [
    mi.TensorDescriptor((2, 3, 4, 5), "bf16", layout="NHWC"),
    mi.TensorDescriptor((2, 3), "int8", strides=(10, 2)),
    mi.TensorDescriptor((3, 2**31), "float16"),
    mi.ConvolutionDescriptor(padding=(1, 2), stride=(3, 4), dilation=(5, 6), groups=7, deterministic=True),
    mi.ConvolutionDescriptor(stride=np.array([1, 2, 3]), transposed=True),
    mi.SoftmaxDescriptor("LOG", "instance", alpha=0.1, beta=2),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_descriptor_is_a_value(value):
    for twin in (eval(repr(value), vars(mi)), pickle.loads(pickle.dumps(value)), copy.deepcopy(value)):
        assert twin == value
        assert hash(twin) == hash(value)
    assert VALUES.count(value) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, dataclasses.fields(value)[0].name, None)


@pytest.mark.miopen
@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_it_reads_back_from_a_native_pointer(value):
    for pointer in (value.native, int(ffi.cast("uintptr_t", value.native)), ffi.cast("void *", value.native)):
        assert type(value).from_native(pointer) == value
    assert pickle.loads(pickle.dumps(value)).native != value.native


@pytest.mark.miopen
def test_one_that_c_code_made_reads_back():
    slot = ffi.new("miopenTensorDescriptor_t *")
    raw.miopenCreateTensorDescriptor(slot)
    with pytest.raises(mi.ShapeError, match="rank 0"):
        mi.TensorDescriptor.from_native(slot[0])
    raw.miopenSetNdTensorDescriptorWithLayout(slot[0], raw.miopenHalf, raw.miopenTensorNHWC, [2, 3, 4, 5], 4)
    assert mi.TensorDescriptor.from_native(slot[0]) == mi.TensorDescriptor((2, 3, 4, 5), "fp16", (60, 1, 15, 3))
    raw.miopenDestroyTensorDescriptor(slot[0])


@pytest.mark.miopen
def test_what_miopens_getters_would_cut_short_is_refused():
    with pytest.raises(mi.UnsupportedError, match="32 bits"):
        mi.TensorDescriptor.from_native(mi.TensorDescriptor((2**32 + 5,), "int8"))


@pytest.mark.miopen
@pytest.mark.parametrize("pointer", [None, 0, 8, 2**63, -1, "0x10", 1.5, ffi.new("int[64]"), VALUES[3]], ids=str)
def test_what_is_no_tensor_descriptor_is_refused(pointer):
    with pytest.raises((mi.DTypeError, mi.ShapeError)):
        mi.TensorDescriptor.from_native(pointer)


@pytest.mark.miopen
@pytest.mark.parametrize(("shape", "strides"), [((0, 2), (2, 1)), ((2, 2), (0, 1)), ((2, 2), (-2, 1))])
def test_tensors_that_miopen_cannot_describe_say_so(shape, strides):
    with pytest.raises(mi.UnsupportedError, match="empty, broadcast or flipped"):
        _ = mi.TensorDescriptor(shape, "float32", strides).native


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (seeded((2, 3, 4, 5)), "float32 (2, 3, 4, 5) NCHW"),
        (seeded((2, 3, 4, 5, 6), "bfloat16", "channels_last"), "bfloat16 (2, 3, 4, 5, 6) NDHWC"),
        (seeded((2, 3, 4), "int8", "NLC"), "int8 (2, 3, 4) NWC"),
        (np.zeros((1, 4, 1, 8)), "float64 (1, 4, 1, 8) NCHW"),  # which MIOpen itself would call NCWH
        (np.zeros((2, 3)).T, "float64 (3, 2) strides (1, 3)"),
        (np.zeros((2, 6))[::-1, ::2], "float64 (2, 3) strides (-6, 2)"),
        (np.float32(1), "float32 () contiguous"),
    ],
)
def test_from_array_reads_well(array, text):
    tensor = mi.TensorDescriptor.from_array(array)
    assert (str(tensor), tensor.size, tensor.nbytes, tensor.ndim) == (text, array.size, array.nbytes, array.ndim)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: mi.TensorDescriptor((2, -1), "float32"), "at least 0"),
        (lambda: mi.TensorDescriptor((2.0,), "float32"), "must be an integer"),
        (lambda: mi.TensorDescriptor({2, 3}, "float32"), "sequence"),
        (lambda: mi.TensorDescriptor(itertools.count(), "float32"), "at most 64"),
        (lambda: mi.TensorDescriptor((2, 3), "float32", (1,)), "needs 2 strides"),
        (lambda: mi.TensorDescriptor((2, 3), "float32", layout="NHWC"), "does not fit rank 2"),
        (lambda: mi.TensorDescriptor((2, 3), "float32", (3, 1), "contiguous"), "only one"),
        (lambda: mi.TensorDescriptor((2**31, 2**31), "float32"), "64 bits"),
        (lambda: mi.TensorDescriptor((1,), "float32", (2**62,)), "64 bits"),
        (lambda: mi.ConvolutionDescriptor(groups=0), "groups must be at least 1"),
        (lambda: mi.ConvolutionDescriptor(stride=0), "stride must be at least 1"),
        (lambda: mi.ConvolutionDescriptor(padding=2**31), "below 2"),
        (lambda: mi.ConvolutionDescriptor(stride=(1, 1), padding=(1, 1, 1)), "does not fit 3"),
        (lambda: mi.ConvolutionDescriptor(output_padding=1), "transposed"),
        (lambda: mi.SoftmaxDescriptor("quick"), "fast, accurate, log"),
        (lambda: mi.SoftmaxDescriptor(alpha=float("nan")), "must be a number"),
    ],
)
def test_bad_values_are_named(make, words):
    with pytest.raises(mi.ShapeError, match=words):
        make()
