"""Runs a kernel in scratch memory, so that a check changes none of the caller's arrays."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ..arrays.copy import copier
from ..descriptors.tensor import same_elements
from ..family import Call, Context, Runner, Tensors
from ..family.scratch import Layout
from ..settings import Options
from . import reference
from .on_device import OnDevice

NAN_BYTE = 0xFF  # in every float type, a value made of these bytes is NaN
GUARD_BYTES = 4096  # that are left unused before and after each tensor and workspace
SHARED_BYTES = 1 << 19  # smaller pieces share a block of this size, since an allocation costs more than a small check


class BuiltKernel(NamedTuple):
    """A route that is built, and that takes the problem's packed tensors."""

    name: str
    run: Runner
    workspace_bytes: int


class Catalog(NamedTuple):
    """What the checks need to ask the engine. engine/for_checks.py has these functions."""

    our_kernels: Callable[[Call, Context], Iterator[BuiltKernel]]
    options_that_choose: Callable[[Call, str, Context], Options]


class Scratch(contextlib.ExitStack):
    """The device memory of one check. It is freed at the end of the `with` block."""

    def __init__(self, call: Call, context: Context) -> None:
        super().__init__()
        self._call, self._context, self._offset, self.dirt = call, context, 0, NAN_BYTE
        self._outer: Scratch | None = None
        self._shared, self._used = 0, Layout()

    def nested(self, offset: int, dirt: int) -> "Scratch":
        """For things that are needed only for a while. Small ones still go into the shared block.

        Its tensors and workspaces start `offset` bytes past a multiple of 256, and its results start out as `dirt`.
        """
        inner = Scratch(self._call, self._context)
        inner._offset, inner.dirt, inner._outer = offset, dirt, self._outer or self
        return inner

    def memory(self, nbytes: int, byte: int | None = None) -> int:
        """The address of new memory, which is filled with `byte` if that is given."""
        owner = self._outer or self
        if owner._used.nbytes + nbytes <= SHARED_BYTES:
            owner._shared = owner._shared or owner.enter_context(self._context.scratch(SHARED_BYTES))
            address = owner._shared + owner._used.reserve(nbytes)
        else:
            address = self.enter_context(self._context.scratch(nbytes))
        if byte is not None:
            self._context.device.call("MemsetD8Async", address, byte, nbytes, self._context.stream)
        return address

    def _spaced(self, sizes: Sequence[int], byte: int | None) -> list[int]:
        """The addresses of blocks of these sizes, each between two guard bands of its own."""
        layout, margin = Layout(), GUARD_BYTES + self._offset
        offsets = [layout.reserve(margin + nbytes + GUARD_BYTES) for nbytes in sizes]
        start = self.memory(layout.nbytes, byte)
        return [start + offset + margin for offset in offsets]

    def workspace(self, nbytes: int, byte: int | None) -> list[int]:
        """A runner's workspace argument: one address, or none if it needs no workspace."""
        return self._spaced([nbytes], byte) if nbytes else []

    def allocate(self, tensors: Tensors, byte: int | None = None) -> OnDevice:
        places = iter(self._spaced([tensor.nbytes for tensor in tensors if tensor], byte))
        return OnDevice(tensors, [next(places) if tensor else 0 for tensor in tensors], self._context, self.memory)

    def _results(self, inputs: OnDevice, byte: int | None) -> tuple[OnDevice, list[int]]:
        """Room for what a kernel writes, with copies of the inputs that it updates; and each operand's address."""
        call, context = self._call, self._context
        results = self.allocate(reference.written_tensors(call), byte)
        addresses = dict(enumerate(inputs.addresses)) | dict(zip(call.written, results.addresses, strict=True))
        for index in call.updated:
            if tensor := inputs.tensors[index]:
                source = inputs.addresses[index]
                context.device.call("MemcpyDtoDAsync", addresses[index], source, tensor.nbytes, context.stream)
        return results, list(addresses.values())

    def run(self, kernel: BuiltKernel, inputs: OnDevice) -> OnDevice:
        """Queue the kernel, and return its results. An element that it does not write is still dirt."""
        results, addresses = self._results(inputs, self.dirt)
        with self.nested(self._offset, self.dirt) as brief:  # so that the next kernel can reuse a large workspace
            workspace = brief.workspace(kernel.workspace_bytes, self.dirt)
            kernel.run(self._context.stream, *addresses, *workspace, *self._call.scalars)
        return OnDevice(results.tensors, results.addresses, self._context, self.memory, kernel.name)

    def launcher(self, inputs: OnDevice, workspace_bytes: int) -> Callable[[BuiltKernel], None]:
        """What queues any kernel, and nothing else, for timing. They all get the same results and workspace."""
        addresses, workspace = self._results(inputs, None)[1], self.workspace(workspace_bytes, None)
        stream, scalars = self._context.stream, self._call.scalars
        return lambda kernel: kernel.run(stream, *addresses, *(workspace if kernel.workspace_bytes else ()), *scalars)

    def packed(
        self, indices: Sequence[int], tensors: Tensors, addresses: Sequence[int], preserve: Collection[int] = ()
    ) -> OnDevice:
        """Some of the caller's tensors. Those that are not packed, and those to `preserve`, are copied."""
        context, wanted, found = self._context, self._call.problem.tensors, list(addresses)
        for index in indices:
            given, packed = tensors[index], wanted[index]
            if given and packed and packed.size and (index in preserve or not same_elements(given, packed)):
                found[index] = self.memory(packed.nbytes)
                copier(context.device, given, packed)(context.stream, addresses[index], found[index])
        return OnDevice(tuple(wanted[i] for i in indices), [found[i] for i in indices], context, self.memory)
