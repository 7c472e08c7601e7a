"""A kernel's struct, as Python fills it. ctypes knows where C puts each field."""

import ctypes

import pytest

from miopen_py.runtime import structs

TEXT = """
struct Inner { int a; i64 b; float c; };  // struct Inner { int other; };
struct Outer {
  u32 first;
  Inner inner[2];
  int from, rest[2];  // `from` is a word of Python's
  double last;
  float tail;
};
"""
FIELDS = {"first": 2**32 - 1, "inner": ((-1, 2**40, 0.5), (3, -4, 1.5)), "from": 5, "rest": (6, 7)}
FIELDS |= {"last": 0.1, "tail": 2.0}


class Inner(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int32), ("b", ctypes.c_int64), ("c", ctypes.c_float))


class Outer(ctypes.Structure):
    _fields_ = (
        ("first", ctypes.c_uint32),
        ("inner", Inner * 2),
        ("from", ctypes.c_int32),
        ("rest", ctypes.c_int32 * 2),
        ("last", ctypes.c_double),
        ("tail", ctypes.c_float),
    )


def test_fields_lie_as_in_c():
    assert structs.packer(TEXT, "Outer")(dict(reversed(FIELDS.items()))) == bytes(Outer(**FIELDS))


@pytest.mark.parametrize(("change", "error"), [({"other": 1}, TypeError), ({"rest": (1, 2, 3)}, ValueError)])
def test_fields_that_do_not_fit_are_refused(change, error):
    with pytest.raises(error):
        structs.packer(TEXT, "Outer")(FIELDS | change)
