"""Compares the addresses in a trace with their descriptors: a wrong dtype often shows in where the buffers lie."""

import functools
import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..descriptors import TensorDescriptor
from ..dtypes import FLOATS, DType
from ..family import Finding
from ..family.driver import CommandError
from ..family.trace import TracedCall, integers_in
from .lookup import Outcome
from .tally import Entry, Note, Tally
from .traces import Finished
from .workloads import Workload

MAX_NOTES = 3
RESULTS = {"y", "hy", "cy", "mean", "rstd", "gradients"}  # of a call that has none of the GRADIENTS
GRADIENTS = {"dx", "dw"}
USUAL_NAMES = {"A": "x", "B": "b", "C": "y"}  # for the arguments of miopenReduceTensor and miopenOpTensor

_ADDRESS = re.compile(r"0x[0-9a-f]{1,16}|[0-9A-F]{16}")  # the second is Windows' form
_OF_SOLUTION = re.compile(r"Conv([XWY]): [^>]*-> (\w+)")
_SEQUENCES = re.compile(r"\{lens\{[0-9]+, [0-9]+, ([0-9]{1,9}) \}.*sequence_len\[([0-9, ]+)\]")


class Buffer(NamedTuple):
    name: str
    address: int
    tensor: TensorDescriptor
    nbytes: int
    is_written: bool


def shows_dtype(entry: Entry) -> bool:
    """Whether the log says which dtype the problem has, so that it was not assumed."""
    return not any(f.code == "lossy-log" and re.search("dtype|data type", f.message) for f in entry.findings)


def describe_as(dtypes: tuple[DType, ...], name: str) -> str:
    if len(dtypes) == 1:
        return f"Describe {name} as {dtypes[0].miopen.name}."
    return f"Describe {name} as {' or '.join(f'{dtype.miopen.name} ({dtype})' for dtype in dtypes)}, whichever it is."


class Buffers:
    """Those of one process."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._results: list[Buffer] = []  # of the latest call
        self._line = 0  # of that call
        self._overlapping: set[Entry] = set()
        self._retyped: dict[Entry, tuple[int, Finding]] = {}  # the first in each problem, with its line

    def check(self, call: Finished, outcome: Outcome) -> None:
        if isinstance(outcome, CommandError) or call.purpose == "query" or not shows_dtype(entry := outcome[0]):
            return
        buffers = _buffers(call.arguments, entry.workload)
        if entry not in self._overlapping and (found := _overlaps(buffers)):
            self._overlapping.add(entry)
            entry.note(found)
        for buffer, result in itertools.product(buffers, self._results):
            is_passed_on = (buffer.address, buffer.tensor.shape) == (result.address, result.tensor.shape)
            if is_passed_on and not buffer.is_written and buffer.tensor.dtype != result.tensor.dtype:
                self._retyped.setdefault(entry, (call.line, self._new_dtype(buffer, result)))
        self._results, self._line = [buffer for buffer in buffers if buffer.is_written], call.line

    def _new_dtype(self, buffer: Buffer, result: Buffer) -> Finding:
        message = (
            f"{buffer.name}'s descriptor says {buffer.tensor.dtype}, but the call at {self._tally.place(self._line)} "
            f"has just written {result.tensor.dtype} with the same address and shape"
        )
        return Finding("dtype-mismatch", message, describe_as((result.tensor.dtype,), buffer.name))

    def finish(self) -> None:
        """A trace does not show the program's own kernels, which may have filled the buffer with another tensor.

        So a new dtype at an address is a finding only if MIOpen then found a NaN or an infinity in the call's input.
        """
        for entry, (line, finding) in self._retyped.items():
            if any(incident.id == "nan-input" for incident, *_ in entry.incidents):
                entry.note((finding,))
            elif len(self._tally.notes) < MAX_NOTES:
                fix = f"{finding.fix} If the program has put a new tensor there in between, nothing is wrong."
                self._tally.notes.append(Note(entry, line, Finding("unsure", finding.message, fix)))


def _buffers(arguments: Mapping[str, str], workload: Workload) -> list[Buffer]:
    """The call's tensors that have an address, in the order of those."""
    tensors, first = workload.tensors, next(iter(workload.tensors.values()))
    found: dict[str, tuple[str, TensorDescriptor | None]] = {}
    for argument, text in arguments.items():
        if descriptor := arguments.get(f"{argument.lower()}Desc"):
            name = USUAL_NAMES.get(argument, argument)
            dtype = (tensors.get(name) or tensors.get(name.removeprefix("d")) or first).dtype
            found[name] = text, _tensor(descriptor, dtype)
    if "tensors_vector" in arguments:  # Find 2.0, which has one set of names for all three directions
        names = {"2": ("dx", "w", "dy"), "4": ("x", "dw", "dy")}.get(workload.command[-1], ("x", "w", "y"))
        for letter, text in _OF_SOLUTION.findall(arguments["tensors_vector"]):
            found[names["XWY".index(letter)]] = text, tensors.get(letter.lower())
    written = RESULTS if GRADIENTS.isdisjoint(found) else GRADIENTS
    buffers = [
        Buffer(name, int(text, 16), tensor, tensor.nbytes, name in written)
        for name, (text, tensor) in found.items()
        if tensor and _ADDRESS.fullmatch(text) and int(text, 16)
    ]
    return sorted(buffers, key=lambda buffer: buffer.address)


@functools.lru_cache(maxsize=1 << 12)
def _tensor(descriptor: str, dtype: DType) -> TensorDescriptor | None:
    if sequences := _SEQUENCES.match(descriptor):  # without any padding, so this is the least that they take
        descriptor = f"{{{sum(integers_in(sequences[2]))}, {sequences[1]}}}, {{{sequences[1]}, 1}}"
    tensor = TracedCall("", {"": descriptor}, {}).tensors(only="").get("only")
    is_sound = tensor and descriptor.startswith("{") and max(tensor.size, *tensor.strides) < 1 << 59
    return TensorDescriptor(tensor.shape, dtype, tensor.strides) if tensor and is_sound else None


def _overlaps(buffers: list[Buffer]) -> tuple[Finding, ...]:
    """A finding for each tensor that runs into the next, if a result is among those that overlap.

    These are all fair: tensors with one address, inputs that overlap, and a tensor in the gaps of another.
    """
    pairs, harms_a_result = [], False
    for buffer in buffers:
        inside = [other for other in buffers if 0 < other.address - buffer.address < buffer.nbytes]
        if inside:  # an operand that MIOpen does not read is often given the address of a smaller one
            nbytes = min(other.nbytes for other in buffers if other.address == buffer.address)
            inside = [other for other in inside if other.address - buffer.address < nbytes]
        if inside and buffer.tensor.layout != "strided":
            pairs.append((buffer, inside[0]))
            harms_a_result |= any(other.is_written for other in (buffer, *inside))
    return tuple(itertools.starmap(_overlap, pairs)) if harms_a_result else ()


def _overlap(buffer: Buffer, following: Buffer) -> Finding:
    name, tensor, room = buffer.name, buffer.tensor, following.address - buffer.address
    message = (
        f"{name}'s descriptor says {tensor.dtype} {tensor.shape}, which takes {tensor.nbytes:,} bytes, but "
        f"{following.name} starts only {room:,} bytes after {name}"
    )
    itemsize = max((dtype.itemsize for dtype in FLOATS if dtype.itemsize * tensor.size <= room), default=0)
    if not itemsize:
        return Finding("overlap", message, f"Check {name}'s shape and dtype, and the size of its allocation.")
    fitting = tuple(dtype for dtype in FLOATS if dtype.itemsize == itemsize)
    fix = f"{describe_as(fitting, name)} If it really is {tensor.dtype}, its allocation is too small."
    return Finding("dtype-mismatch", f"{message}: room for elements of {itemsize} bytes", fix)
