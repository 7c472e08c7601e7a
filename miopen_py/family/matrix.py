"""What matrix.h finds of a GPU."""

from ..dtypes import DType
from ..runtime import GPU

WITH_MFMA = ("gfx908", "gfx90a", "gfx94", "gfx950")
WITH_WMMA = ("gfx11", "gfx12")


def has_matrix_cores(device: GPU, dtype: DType, tf32: bool = False) -> bool:
    if dtype == DType.float64:
        return False
    if device.kind == "cuda":
        return int(device.arch[3:]) >= 80 and (dtype.itemsize < 4 or tf32)
    return device.arch.startswith(WITH_MFMA) or (device.arch.startswith(WITH_WMMA) and dtype.itemsize < 4)


def has_long_runs(device: GPU) -> bool:
    """Whether a lane holds 32 bytes of a 16-bit operand, where most hold 16."""
    return device.arch.startswith(("gfx110", "gfx115", "gfx125"))


def depth(device: GPU, dtype: DType) -> int:
    """The terms of one multiplication, without TF32."""
    if not has_matrix_cores(device, dtype):
        return 4
    return (64 if device.arch.startswith((*WITH_MFMA, "gfx125")) else 32) // dtype.itemsize
