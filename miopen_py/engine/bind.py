"""Binds an op's arguments: finds each array's view and the stream, and makes the Call."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from ..arrays import Adapter, DeviceArray, View, adapter_for, view
from ..arrays.adapter import OWN, Pointer
from ..arrays.device_array import borrow
from ..descriptors import TensorDescriptor
from ..errors import DeviceError, Error, ShapeError
from ..family import Call, Operation, Tensors, require_like
from ..family.call import Arguments, array_names, call_with
from ..family.described import options_with
from ..family.operation import flatten, nested
from ..runtime import CPU, GPU, Device, as_device
from ..settings import Options
from . import overlap, streams

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Bound:
    """A call with its arrays. Each sequence has an item for each input, and then for each array of `out`, if any."""

    call: Call
    options: Options
    stream: int
    names: Sequence[str]
    operands: Sequence[Any]
    adapters: Sequence[Adapter | None]
    views: Sequence[View | None]  # None for an absent array, and for one that a descriptor stands in for
    tensors: Tensors
    omits_absent: bool = False  # whether its launcher is given only the operands that are present, as a plan's is

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The inputs, in the form that a launcher takes: one item for each operand."""
        items = nested(self.operands, self.call.nesting)
        return tuple(item for item in items if item is not None) if self.omits_absent else items

    @property
    def outs(self) -> tuple[Any, ...]:
        return tuple(self.operands[len(self.call.tensors) :])

    @property
    def pointers(self) -> list[int]:
        return [view.pointer if view else 0 for view in self.views]

    @cached_property
    def home(self) -> Device | None:
        """Where the arrays are; None if there are only descriptors."""
        places = {view.device: name for name, view in zip(self.names, self.views, strict=True) if view}
        if len(places) > 1:
            where = " and ".join(f"{name} is on {device}" for device, name in places.items())
            raise DeviceError(
                f"operands must be on one device, but {where}", "Move them first, as with mi.asarray(x, device)."
            )
        return next(iter(places), None)

    @cached_property
    def device(self) -> Device:
        """Where the work runs. Host arrays are copied to the current GPU, except DeviceArrays made on "cpu"."""
        stays = self.home is not CPU or self.options.backend == "reference" or isinstance(self.operands[0], DeviceArray)
        if self.home and stays:
            return self.home
        return self.options.handle.device if self.options.handle else as_device()

    @property
    def allocator(self) -> Adapter:
        """The adapter that gives GPU memory for results and workspace."""
        first = self.adapters[0]
        return first if first and first.is_direct and isinstance(self.home, GPU) else OWN

    def validate(self) -> list[int]:
        """Raise unless the call is valid and `out` fits it. Returns the indices of the inputs that `out` overwrites."""
        count = len(self.call.tensors)
        for name, given, wanted in zip(self.names[count:], self.tensors[count:], self.call.problem.outputs):  # noqa: B905
            assert given
            require_like(name, given, wanted.shape, wanted.dtype)
        return overlap.check(self.call, self.names, self.views)

    def write_markers(self) -> dict[Callable[[Sequence[Any]], None], list[int]]:
        """The functions that tell autograd about a write, each with the indices of the operands to pass it."""
        markers: dict[Callable[[Sequence[Any]], None], list[int]] = {}
        for index, (operand, adapter) in enumerate(zip(self.operands, self.adapters, strict=True)):
            if adapter and index in self.call.written and (marker := adapter.write_marker(operand)):
                markers.setdefault(marker, []).append(index)
        return markers

    def of_plan(self, call: Call) -> "Bound":
        return dataclasses.replace(self, call=call, omits_absent=True)

    def with_operands(self, operands: Sequence[Any]) -> "Bound":
        """The same call, with some of the caller's arrays replaced by DeviceArrays: views of them, or copies."""
        adapters, views = list(self.adapters[: len(operands)]), list(self.views[: len(operands)])
        for index, operand in enumerate(operands):
            if operand is not self.operands[index]:
                adapters[index], views[index] = OWN, view(operand)
        tensors = tuple(view and view.descriptor for view in views)
        names = self.names[: len(views)]
        return dataclasses.replace(
            self, names=names, operands=operands, adapters=adapters, views=views, tensors=tensors
        )

    def with_device_arrays(self) -> "Bound":
        """The same call, with a DeviceArray around each array that is slow to read, such as a DLPack producer."""
        if all(adapter.is_direct for adapter in self.adapters if adapter):
            return self
        return self.with_operands(
            [
                borrow(view, ready_on=self.stream) if view and adapter and not adapter.is_direct else operand
                for operand, adapter, view in zip(self.operands, self.adapters, self.views, strict=True)
            ]
        )

    def error_context(self) -> contextlib.AbstractContextManager[None]:
        return error_context(self.call.op, self._described)

    def _described(self) -> dict[str, str]:
        return {
            name: f"{tensor}, {type(operand).__module__.partition('.')[0]} on {view.device}" if view else str(tensor)
            for name, operand, view, tensor in zip(self.names, self.operands, self.views, self.tensors, strict=True)
            if tensor
        }


def bind(arguments: Arguments, options: Options, *, descriptors: bool = False, pointed_at: Tensors = ()) -> Bound:
    """With `descriptors`, an operand may be a TensorDescriptor. Operand i may be a pointer to `pointed_at[i]`."""
    op, options = arguments.op, options_with(arguments.descriptor, options)
    with error_context(op):
        inputs, nesting = flatten(op.operands, arguments.arrays)
        outs = _outs(op, arguments.out)
        operands = (*inputs, *outs)
        names = [name for name, _ in array_names(op, nesting)]
        names += ["out"] if len(outs) == 1 else [f"out[{index}]" for index in range(len(outs))]
        adapters: list[Adapter | None] = []
        for index, operand in enumerate(operands):
            tensor = pointed_at[index] if index < len(pointed_at) else None
            is_array = operand is not None and not (descriptors and isinstance(operand, TensorDescriptor))
            adapters.append(_naming(names[index], _adapter, operand, tensor) if is_array else None)
        # The first array's framework decides the stream. It must be known early, since a DLPack producer is told it.
        adapter = (adapters[0] if adapters else None) or OWN
        first = _naming(names[0], view, operands[0], 0, adapter) if adapter is not OWN and adapter.is_direct else None
        stream = streams.resolve(arguments.stream, streams.default_stream(adapter, first and first.device, options))
        views: list[View | None] = [first] if first else []
        for index in range(len(views), len(operands)):
            reader = adapters[index]
            views.append(_naming(names[index], view, operands[index], stream, reader) if reader else None)
        tensors = tuple(view.descriptor if view else operand for view, operand in zip(views, operands, strict=True))
        call = call_with(arguments._replace(stream=stream), tensors[: len(inputs)], nesting)
    return Bound(call, options, stream, names, operands, adapters, views, tensors)


def _outs(op: Operation, out: Any) -> tuple[Any, ...]:
    outs = () if out is None else out if isinstance(out, tuple) else (out,)
    if len(outs) not in (0, len(op.results)) or any(array is None for array in outs):
        wanted = f"a tuple ({', '.join(op.results)})" if len(op.results) > 1 else "one array"
        raise ShapeError(f"out must be {wanted}", "Pass an array for every result, or for none.")
    return outs


def _adapter(operand: object, pointed_at: TensorDescriptor | None) -> Adapter:
    return Pointer(pointed_at) if pointed_at and Pointer.takes(operand) else adapter_for(operand)


def _naming(name: str, function: Callable[..., T], *arguments: Any) -> T:
    """Call the function, and put an operand's name in front of its error."""
    try:
        return function(*arguments)
    except Error as error:
        error.rule = f"{name}: {error.rule}"
        raise


@contextlib.contextmanager
def error_context(op: Operation, operands: Callable[[], dict[str, str]] = dict) -> Iterator[None]:
    """Add the op's name and its operands to an error from the block."""
    try:
        yield
    except Error as error:
        if not error.op:
            error.op, error.operands = op.name, operands()
        raise
