"""Reads the calls that MIOPEN_ENABLE_LOGGING=1 prints: a function's signature, a line for each argument, and "}"."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..descriptors import TensorDescriptor
from ..dtypes import BY_MIOPEN_CODE, DType
from ..family import Finding
from ..family.driver import SUFFIXES, CommandError, NoOpError
from ..family.operation import FAMILIES
from ..family.trace import CutShort, Description, Function, TracedCall, integers_in
from ..layouts import Ints
from . import commands, finder, workloads
from .workloads import Workload

MAX_ARGUMENTS, MAX_ARGUMENT_LENGTH = 32, 4000
MAX_SHAPES_REMEMBERED = 1 << 15
MAX_NOTES = 1 << 10

_SIGNATURE = re.compile(r"miopenStatus_t (?:__cdecl )?(miopen\w{1,80})\(")
_SETS_TENSOR = re.compile(r"miopenSet(?:4d|Nd)?TensorDescriptor(?:Ex|V2|WithLayout)?")
_COMPUTES = re.compile(r"miopen(?!Get|Set|Create|Destroy|Init)\w*(?:Forward|Backward|Tensor|Execute)\w*")
_SUFFIXES = SUFFIXES | {DType.int8: "int8", DType.float64: "fp64"}

ASK_FOR_COMMANDS = "MIOPEN_ENABLE_LOGGING_CMD=1 adds a line that shows it."


class Dtypes:
    """A call's descriptors are printed without their dtypes. This remembers the dtype that each shape was set with."""

    def __init__(self) -> None:
        self._latest: dict[Ints, DType] = {}
        self._several: set[Ints] = set()

    def note(self, arguments: dict[str, str]) -> None:
        lengths = arguments.get("dim.values") or arguments.get("lens_in.values")
        shape = integers_in(lengths or " ".join([arguments.get(axis, "") for axis in "nchw"]))
        dtype = next((BY_MIOPEN_CODE.get(code) for code in integers_in(arguments.get("dataType", ""))), None)
        if len(self._latest) >= MAX_SHAPES_REMEMBERED:
            self._latest, self._several = {}, set()
        if dtype and len(shape) <= 8:
            if self._latest.setdefault(shape, dtype) != dtype:
                self._several.add(shape)
            self._latest[shape] = dtype

    def latest(self, tensor: TensorDescriptor) -> DType | None:
        return self._latest.get(tensor.shape)

    def certain(self, tensor: TensorDescriptor) -> DType | None:
        return None if tensor.shape in self._several else self._latest.get(tensor.shape)


class Traced(NamedTuple):
    """A call that stands for a problem. It can be hashed, since most calls repeat."""

    name: str
    flags: str
    tensors: tuple[tuple[str, TensorDescriptor, DType | None], ...]  # each with its dtype, if that is certain
    dtype: DType | None  # the likeliest of the first tensor
    guessed: str

    @property
    def has_dtype(self) -> bool:
        return self.tensors[0][2] is not None

    def workload(self, text: str) -> Workload:
        """`text` is that of the command which MIOpen wrote for the same call, or "". Raises CommandError."""
        logged = None
        with contextlib.suppress(CommandError):
            logged = commands.parse(finder.words(text)) if text else None
        findings, dtype = [], self.tensors[0][2]
        if dtype is None and logged:
            dtype = logged.grammar.dtypes[logged.name]
            if dtype == DType.float32 and self.dtype and _name(self.name, self.dtype) == self.name:
                dtype = self.dtype  # the logger has no name for it
        elif dtype is None:
            dtype = self.dtype or DType.float32
            why = "tensors of this shape had several dtypes" if self.dtype else "the trace does not show the dtype"
            findings.append(Finding("lossy-log", f"{why}, so {dtype} is assumed", ASK_FOR_COMMANDS))
        if self.guessed:
            findings.append(Finding("lossy-log", self.guessed, ASK_FOR_COMMANDS))
        workload = workloads.of(commands.parse([_name(self.name, dtype), *self.flags.split()]), dtype=dtype)
        if logged:
            with contextlib.suppress(CommandError):
                workload = _completed(workload, workloads.of(logged, logged=True))
        described = {name: (tensor, own) for name, tensor, own in self.tensors}
        return workloads.with_descriptors(workload._replace(findings=(*findings, *workload.findings)), described)


def _completed(traced: Workload, logged: Workload) -> Workload:
    """With what only the command shows: the solver, a fused step, and flags that earn a finding."""
    if len(logged.calls) > len(traced.calls):
        return logged
    found = [finding for finding in logged.findings if finding.code != "lossy-log"]
    return traced._replace(solver=logged.solver, findings=tuple(dict.fromkeys([*traced.findings, *found])))


def _name(command: str, dtype: DType) -> str:
    """With the dtype's suffix, if the command has one for it."""
    name = command + _SUFFIXES.get(dtype, "")
    return name if name in commands.by_name() else command


class Finished(NamedTuple):
    """A call that computes, searches or asks about a problem."""

    line: int
    problem: Traced | CommandError
    purpose: str = "run"
    solver: int = 0
    arguments: Mapping[str, str] = {}  # as the trace has them; none if they may be of several calls


@functools.cache
def _functions() -> list[Function]:
    return [function for family in FAMILIES if family.has("trace") for function in family.module("trace").FUNCTIONS]


@functools.lru_cache(maxsize=1 << 10)
def _function_named(name: str) -> Function | None:
    return next((function for function in _functions() if re.fullmatch(function.names, name)), None)


class Tracer:
    """The calls of one thread."""

    def __init__(self, dtypes: Dtypes) -> None:
        self._dtypes = dtypes
        self._notes: dict[object, Any] = {}
        self._function = self._latest_argument = ""
        self._line = 0
        self._arguments: dict[str, str] | None = None  # None between calls
        self._is_mixed = False  # whether another call's lines may be among this one's
        self._has_strangers = False  # whether they surely are

    @property
    def is_inside(self) -> bool:
        return self._arguments is not None

    def read(self, number: int, text: str) -> Finished | None:
        """Takes a line of the trace, without MIOpen's prefix. Gives the call that the line ends, if it matters."""
        if text == "}":
            return self.finish(is_whole=True)
        name, equals, value = text.partition(" =")
        if equals and "(" not in name:
            if self._arguments is None:  # the log starts inside a call
                self._start(number, "")
            self._add(name, value.lstrip())
            return None
        signature = _SIGNATURE.match(text)
        if not signature and not text.endswith("{"):
            return None
        was_inside = self.is_inside
        interrupted = self.finish(is_whole=False)
        self._start(number, signature[1] if signature else "inside MIOpen")
        self._is_mixed = was_inside
        return interrupted

    def continue_argument(self, text: str) -> None:
        """Takes a line with no prefix. One kind of descriptor is printed on several lines."""
        value = (self._arguments or {}).get(self._latest_argument, "")
        if self._arguments and "Descriptor :" in value and len(value) < MAX_ARGUMENT_LENGTH:
            self._arguments[self._latest_argument] = f"{value} {text.rpartition(':')[2][:40]}"

    def _start(self, number: int, function: str) -> None:
        self._function, self._line, self._arguments = function, number, {}
        self._is_mixed = self._has_strangers = False

    def _add(self, name: str, value: str) -> None:
        assert self._arguments is not None
        if name in self._arguments:
            self._is_mixed = self._has_strangers = True
        elif len(self._arguments) < MAX_ARGUMENTS:
            self._arguments[name], self._latest_argument = value[:MAX_ARGUMENT_LENGTH], name

    def finish(self, is_whole: bool) -> Finished | None:
        arguments, self._arguments = self._arguments, None
        if not arguments:
            return None
        if "dataType" in arguments and (not self._function or _SETS_TENSOR.fullmatch(self._function)):
            self._dtypes.note(arguments)
            return None
        if self._function:
            function = _function_named(self._function)
        else:
            function = next((function for function in _functions() if function.mark in arguments), None)
        if function is None:
            if _COMPUTES.fullmatch(self._function):
                return Finished(self._line, NoOpError(f"miopen_py does not read {self._function} from a trace"))
            return None
        if self._has_strangers:
            return Finished(self._line, CutShort(self._flaw()))
        return self._described(function, arguments, is_whole and bool(self._function) and not self._is_mixed)

    def _described(self, function: Function, arguments: dict[str, str], is_sound: bool) -> Finished | None:
        if len(self._notes) > MAX_NOTES:
            self._notes.clear()
        try:
            description = function.read(TracedCall(self._function, arguments, self._notes))
        except CommandError as error:
            return Finished(self._line, error if is_sound else CutShort(self._flaw()))
        if description is None:
            return None
        traced = self._traced(description, is_sound)
        return Finished(self._line, traced, description.purpose, description.solver, arguments if is_sound else {})

    def _flaw(self) -> str:
        if self._is_mixed:
            return "the call's lines are mixed with those of another; MIOPEN_ENABLE_LOGGING_MPMT=1 tells threads apart"
        return "the log holds only a part of the call"

    def _traced(self, description: Description, is_sound: bool) -> Traced:
        tensors = tuple((name, t, self._dtypes.certain(t)) for name, t in description.tensors.items())
        guessed = description.guessed if is_sound else self._flaw()
        return Traced(description.name, description.flags, tensors, self._dtypes.latest(tensors[0][1]), guessed)
