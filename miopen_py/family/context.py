"""What a backend may use while it lists and builds its routes."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..arrays import Adapter, DeviceArray
from ..arrays.adapter import OWN
from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..errors import DeviceError
from ..runtime import GPU
from ..runtime.handle import Handle, for_new_problem
from ..settings import Options
from .rule import Rule


@lru_cache(maxsize=64)
def bytes_tensor(nbytes: int) -> TensorDescriptor:
    return TensorDescriptor((nbytes,), DType.int8)


@dataclass(frozen=True)
class Context:
    device: GPU
    options: Options
    stream: int = 0
    adapter: Adapter = OWN  # the caller's framework, whose allocator gives scratch memory
    rules: tuple[Rule, ...] = ()  # those that apply to the problem: a route makes the corrections that they ask for
    searching: bool = False  # whether to look for every route, however long that takes
    wanted: str | None = None  # the only route that will be taken, as when the tuning file names one
    will_be_reused: bool = False  # whether the problem is sure to run often, as a plan's is

    @cached_property
    def handle(self) -> Handle:
        handle = self.options.handle or for_new_problem(self.device)
        if handle.device is not self.device:
            raise DeviceError(f"the handle belongs to {handle.device}, but the work is on {self.device}")
        return handle

    @contextlib.contextmanager
    def scratch(self, nbytes: int) -> Iterator[int]:
        """The address of memory from the caller's allocator, for work that the block queues on the stream."""
        array, pointer = self.adapter.allocator(bytes_tensor(max(nbytes, 1)), self.device)(self.stream)
        with array._using(self.stream, write=True) if isinstance(array, DeviceArray) else contextlib.nullcontext():
            yield pointer
