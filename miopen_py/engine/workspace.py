"""A workspace that the caller lends, and the small one that each thread keeps."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

from ..arrays import DeviceArray, view
from ..arrays.adapter import Allocate
from ..arrays.device_array import allocator, locate
from ..descriptors import TensorDescriptor
from ..errors import DTypeError, ShapeError, is_out_of_memory
from ..family import Tensors
from ..family.context import bytes_tensor
from ..raw.binding import address
from ..runtime import GPU
from ..runtime.kernels import ALIGNMENT
from . import overlap

SMALL_BYTES = 1 << 18  # to take this little from the pool costs more than to use it


class NoRoom(Exception):
    """A workspace could not be allocated, and nothing has been queued."""


def or_no_room(allocate: Allocate) -> Allocate:
    """The same allocator, but it raises NoRoom if memory is full. A result that does not fit stays an error."""

    def attempt(stream: int) -> tuple[Any, int]:
        try:
            return allocate(stream)
        except Exception as error:
            if is_out_of_memory(error):
                raise NoRoom from None
            raise

    return attempt


class Small(threading.local):
    """One workspace for all of a thread's small calls on the null stream. They run in order, so they can share it."""

    address = 0  # until it is first used

    def __init__(self, device: GPU) -> None:
        self._device = device

    def allocate(self) -> int:
        self._array, self.address = allocator(bytes_tensor(SMALL_BYTES), self._device)(0)
        return self.address


@functools.cache
def small(device: GPU) -> Small:
    return Small(device)


class Lent:
    """Checks what a caller lends for one kind of call: a packed array of any dtype, or a pointer."""

    def __init__(self, nbytes: int, device: GPU, tensors: Tensors) -> None:
        self._nbytes, self._device, self._tensors = nbytes, device, tensors

    @functools.cached_property
    def _overlap_candidates(self) -> list[overlap.Pair]:
        return overlap.candidates((*self._tensors, bytes_tensor(self._nbytes)), [len(self._tensors)])

    def address(self, workspace: Any, pointers: Sequence[int]) -> int:
        """Check the workspace, and return its address. `pointers` are those of the operands."""
        pointer = workspace if type(workspace) is int else self._address_of_array(workspace)
        nbytes, device = self._nbytes, self._device
        if not nbytes:
            return pointer
        if pointer % ALIGNMENT:
            raise self._too_small()
        if not device.holds(pointer, pointer + nbytes - 1):
            locate(bytes_tensor(nbytes), pointer, device)  # it raises, and says whose memory this is
        for index, _, low, high in self._overlap_candidates:
            if low < pointer - pointers[index] < high:
                raise ShapeError("workspace overlaps an operand", "Pass separate memory.")
        return pointer

    def _too_small(self) -> ShapeError:
        return ShapeError(
            f"workspace must have {self._nbytes:,} bytes, aligned to {ALIGNMENT}", "See plan.workspace_bytes."
        )

    def _address_of_array(self, workspace: Any) -> int:
        try:
            holder = getattr(workspace, "data", workspace)  # CuPy keeps the address one level down
            is_tensor = hasattr(workspace, "data_ptr")
            pointer: int = workspace.data_ptr() if is_tensor else address(getattr(holder, "ptr", workspace))
        except TypeError:
            raise DTypeError(f"workspace must be a GPU array or a pointer, not {type(workspace).__name__}") from None
        if not self._nbytes:
            return pointer
        if getattr(workspace, "nbytes", self._nbytes) < self._nbytes:
            raise self._too_small()
        if isinstance(workspace, DeviceArray) and workspace._key[0].readonly:
            raise ShapeError("workspace is read-only", "Pass a writable array.")
        if hasattr(workspace, "shape") and has_gaps(workspace):
            raise ShapeError("workspace has gaps, or repeated or reversed elements", "Pass a packed array.")
        return pointer


def has_gaps(array: Any) -> bool:
    if hasattr(array, "is_contiguous") and array.is_contiguous():
        return False
    try:
        return not _is_packed(view(array).descriptor)
    except DTypeError:  # no descriptor can say its dtype, such as uint32, so its framework is asked
        if hasattr(array, "is_contiguous"):
            return True
        if hasattr(array, "flags"):
            return not array.flags.c_contiguous
        raise


@functools.lru_cache(maxsize=64)
def _is_packed(tensor: TensorDescriptor) -> bool:
    return tensor.layout != "strided"
