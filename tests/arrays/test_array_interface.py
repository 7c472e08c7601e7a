"""A DeviceArray's own `__cuda_array_interface__`."""

import types

import control
import pytest
from support import assert_close, seeded, wide

import miopen_py as mi

pytestmark = pytest.mark.once

X = seeded((3, 37))


@pytest.mark.gpu
def test_it_describes_any_view():
    array = mi.asarray(X)
    whole = {"version": 3, "shape": (3, 37), "strides": None, "typestr": "<f4", "data": (array.ptr, False), "stream": 1}
    flipped = {"shape": (3, 18), "strides": (-148, 8), "data": (array.ptr + 300, False)}
    assert array.__cuda_array_interface__ == whole
    assert array[::-1, 1::2].__cuda_array_interface__ == whole | flipped
    assert array[:0].__cuda_array_interface__["data"] == (0, False)
    mask = mi.DeviceArray.from_pointer(array.ptr, (4,), "bool", owner=array, readonly=True)
    assert mask.__cuda_array_interface__ == whole | {"shape": (4,), "typestr": "|b1", "data": (array.ptr, True)}


@pytest.mark.parametrize(("dtype", "device"), [("float32", "cpu"), ("bfloat16", None), ("float8_e5m2fnuz", None)])
def test_it_is_absent_where_it_would_be_untrue(dtype, device):
    assert not hasattr(mi.DeviceArray.empty((2,), dtype, device=device), "__cuda_array_interface__")


@pytest.mark.vgpu
def test_its_stream_comes_after_the_work_on_any_other():
    x, y = mi.asarray(X), mi.asarray(0 * X)
    with control.stream() as stream, mi.options(backend="hip"):
        mi.softmax(x, stream=stream)  # planning would wait
        with control.deferred():
            mi.softmax(x, out=y, stream=stream)
            consumer = types.SimpleNamespace(__cuda_array_interface__=y.__cuda_array_interface__)
            assert_close(mi.asarray(consumer), wide(X).softmax(-1))
