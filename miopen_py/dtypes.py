"""Data types, and the mapping from every framework's spelling. There is no default."""

import enum
from typing import Any

import numpy as np

from .errors import DTypeError


class miopenDataType_t(enum.IntEnum):
    miopenHalf = 0
    miopenFloat = 1
    miopenInt32 = 2
    miopenInt8 = 3
    miopenBFloat16 = 5
    miopenDouble = 6
    miopenFloat8 = 7
    miopenBFloat8 = 8
    miopenInt64 = 9
    miopenFloat8_fnuz = 7  # their names after MIOpen 3.4
    miopenBFloat8_fnuz = 8


class DType(str, enum.Enum):
    """An element type: MIOpen's, and bool and uint8. It equals its own name; `.numpy` is NumPy's dtype for it."""

    itemsize: int
    _code: int | None  # MIOpen's
    dlpack: tuple[int, int]  # type code, bits

    float16 = "float16", 0, 2, 16
    bfloat16 = "bfloat16", 5, 4, 16
    float32 = "float32", 1, 2, 32
    float64 = "float64", 6, 2, 64
    int8 = "int8", 3, 0, 8
    int32 = "int32", 2, 0, 32
    int64 = "int64", 9, 0, 64
    float8_e4m3fnuz = "float8_e4m3fnuz", 7, 11, 8
    float8_e5m2fnuz = "float8_e5m2fnuz", 8, 13, 8
    uint8 = "uint8", None, 1, 8
    bool = "bool", None, 6, 8

    def __new__(cls, name: str, miopen: int | None, dlpack: int, bits: int) -> "DType":
        self = str.__new__(cls, name)
        self._value_ = name
        self.itemsize = bits // 8
        self._code = miopen
        self.dlpack = (dlpack, bits)
        return self

    @property
    def miopen(self) -> miopenDataType_t:
        if self._code is None:
            raise DTypeError(f"MIOpen has no {self} type", f"Convert to one of {', '.join(BY_MIOPEN_CODE.values())}.")
        return miopenDataType_t(self._code)

    @property
    def numpy(self) -> np.dtype[Any]:
        if self.name.startswith(("bfloat", "float8")):
            import ml_dtypes  # noqa: F401  (it teaches NumPy these names, and is slow to import)
        return np.dtype(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return repr(self.name)


FLOATS = (DType.float16, DType.bfloat16, DType.float32, DType.float64)
HALVES = (DType.float16, DType.bfloat16)

BY_MIOPEN_CODE = {dtype._code: dtype for dtype in DType if dtype._code is not None}
_NAMES = {
    **{dtype.name: dtype for dtype in DType},
    **{name.lower(): BY_MIOPEN_CODE[code] for name, code in miopenDataType_t.__members__.items()},
    **dict.fromkeys(["fp16", "f16", "half"], DType.float16),
    **dict.fromkeys(["bf16", "bfp16"], DType.bfloat16),
    **dict.fromkeys(["fp32", "f32", "single"], DType.float32),
    **dict.fromkeys(["fp64", "f64", "double"], DType.float64),
    "bool_": DType.bool,  # before NumPy 2
}
_DLPACK = {dtype.dlpack: dtype.name for dtype in DType} | {(10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2"}


def accumulator(dtype: DType) -> DType:
    """The type that our kernels sum this one in."""
    return DType.float32 if dtype in HALVES else DType.int32 if dtype == DType.int8 else dtype


def as_dtype(dtype: object) -> DType:
    """Map any spelling of a data type to ours.

    Args:
        dtype: A framework's dtype, a name in any case, or a DLPack `(code, bits[, lanes])`.

    Returns:
        The DType.

    Raises:
        DTypeError: There is no such DType, or the name is ambiguous.
    """
    if isinstance(dtype, DType):
        return dtype
    name = _name(dtype).strip().rpartition(".")[2].lower()
    if name in _NAMES:
        return _NAMES[name]
    if name.startswith(("float8", "fp8")):
        raise DTypeError(
            f"{name} has no MIOpen type: MIOpen's 8-bit floats are the FNUZ encodings, not OCP's",
            "Convert the values to float8_e4m3fnuz or float8_e5m2fnuz; the same bits mean other numbers there.",
        )
    if name == "float":
        raise DTypeError("'float' is 32 bits in C and PyTorch, but 64 in Python and NumPy", "Say float32 or float64.")
    raise DTypeError(f"{dtype!r} is not a data type that miopen_py knows", f"Use one of {', '.join(DType)}.")


def to_miopen_dtype(dtype: object) -> miopenDataType_t:
    """Map any spelling of a data type to MIOpen's.

    Args:
        dtype: Anything that `as_dtype` takes.

    Returns:
        MIOpen's enumerator.

    Raises:
        DTypeError: MIOpen has no such type, or the name is ambiguous.
    """
    return as_dtype(dtype).miopen


def _name(dtype: Any) -> str:
    if isinstance(dtype, str):
        return dtype
    if dtype is np.intc or dtype is np.longlong:  # named after C's types
        dtype = np.dtype(dtype)
    if isinstance(dtype, np.dtype):
        if not dtype.isnative:
            raise DTypeError(f"{dtype!r} has foreign byte order", "Convert with x.astype(x.dtype.newbyteorder('=')).")
        return str(dtype.name)
    if hasattr(dtype, "code") and hasattr(dtype, "bits"):  # a DLDataType
        dtype = (dtype.code, dtype.bits, getattr(dtype, "lanes", 1))
    if isinstance(dtype, tuple):
        scalar = all(isinstance(field, int) for field in dtype) and dtype[2:] in ((), (1,))
        return _DLPACK.get(dtype[:2], "") if scalar else ""
    # TensorFlow and Paddle have .name, NumPy's and JAX's scalar types .__name__, and PyTorch only its str().
    return str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
