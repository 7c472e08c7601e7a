"""What a backend may use while it builds a Runner."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..arrays import Adapter, DeviceArray
from ..arrays.adapter import Own
from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..errors import DeviceError
from ..raw import ffi
from ..runtime import GPU
from ..runtime.handle import Handle, for_new_problem
from ..settings import Options
from .problem import Problem, Runner

ONE, ZERO = ffi.new("float *", 1), ffi.new("float *", 0)  # MIOpen's alpha and beta


def void(address: int) -> Any:
    return ffi.cast("void *", address)


def bytes_tensor(nbytes: int) -> TensorDescriptor:
    return TensorDescriptor((nbytes,), DType.int8)


@dataclass(frozen=True)
class Context:
    device: GPU
    options: Options
    stream: int = 0
    adapter: Adapter = Own()  # noqa: RUF009  (it has no state)
    searching: bool = False  # whether to look for every route, however long that takes
    wanted: str | None = None  # the route that the tuning file names

    @property
    def handle(self) -> Handle:
        handle = self.options.handle or for_new_problem(self.device)
        if handle.device is not self.device:
            raise DeviceError(f"the handle belongs to {handle.device}, but the work is on {self.device}")
        return handle

    @contextlib.contextmanager
    def scratch(self, nbytes: int) -> Iterator[int]:
        """The address of zeroed memory from the caller's allocator. Leaving the block waits for the stream."""
        array, pointer = self.adapter.allocator(bytes_tensor(max(nbytes, 1)), self.device)(self.stream)
        with array._using(self.stream, write=True) if isinstance(array, DeviceArray) else contextlib.nullcontext():
            self.device.zero(pointer, nbytes, self.stream)
            try:
                yield pointer
            finally:
                self.device.call("StreamSynchronize", self.stream)

    def probed(self, problem: Problem, runner: Runner) -> Runner:
        """Run once on scratch memory. Outside convolution, only a run makes MIOpen compile, or refuse."""
        with (
            self.scratch(max(tensor.nbytes for tensor in problem.tensors if tensor)) as data,
            self.scratch(runner.workspace_bytes) as workspace,
        ):
            pointers = [data if tensor else 0 for tensor in problem.tensors]
            runner.run(self.stream, *pointers, *[workspace] * bool(runner.workspace_bytes))
        return runner
