"""Finds the writes of a kernel that fall outside its results and its workspace."""

from typing import Any

import numpy as np

from ..family import Call, Context
from ..runtime import kernels
from .data import Seeded
from .on_device import THREADS
from .scratch import GUARD_BYTES, BuiltKernel, Scratch

MAX_BANDS = 32  # as in compare.hip


class Trespass:
    """Watches one run of a kernel on seeded inputs, by `Scratch.run`."""

    def __init__(self, call: Call, context: Context, scratch: Scratch, seeded: Seeded) -> None:
        self._call, self._context, self._seeded, self._dirt = call, context, seeded, scratch.dirt
        self._source = kernels.source(__file__, "compare.hip", T=call.problem.outputs[0].dtype)
        self._flags = np.empty(MAX_BANDS + len(call.tensors), np.uint8)  # one for each band, then for each input
        self._flags_at = scratch.memory(self._flags.nbytes, 0)
        self._regions: list[str] = []

    def around(self, kernel: BuiltKernel) -> BuiltKernel:
        call = self._call
        names, tensors = [*call.names, *call.op.results], call.problem.tensors
        sizes = {index: tensor.nbytes for index in call.written if (tensor := tensors[index])}
        if kernel.workspace_bytes:
            sizes[len(tensors)] = kernel.workspace_bytes
        self._regions = [[*names, "its workspace"][index] for index in sizes]

        def run(stream: int, *arguments: Any) -> None:
            kernel.run(stream, *arguments)
            starts = [
                start for i, nbytes in sizes.items() for start in (arguments[i] - GUARD_BYTES, arguments[i] + nbytes)
            ]
            fields = {"starts": starts + [0] * (MAX_BANDS - len(starts)), "length": GUARD_BYTES, "byte": self._dirt}
            inspect = kernels.bind(self._context.device, self._source, "inspect_bands", len(starts), THREADS, **fields)
            inspect(stream, self._flags_at)
            self._seeded.flag_changes(self._flags_at + MAX_BANDS)

        return kernel._replace(run=run)

    def found(self) -> str:
        """Where the kernel wrote, but should not have; empty if nowhere. This waits for the GPU."""
        flags, context = self._flags, self._context
        context.device.transfer("DtoH", flags.ctypes.data, self._flags_at, flags.nbytes, context.stream)
        if not flags.any():
            return ""
        if (first := int(flags.argmax())) >= MAX_BANDS:
            return f"it changed its input {self._call.names[first - MAX_BANDS]}"
        return f"it wrote {'past the end' if first % 2 else 'before the start'} of {self._regions[first // 2]}"
