"""One record for each of MIOpen's faults. Objections, findings and the manual's table are all made from these."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..descriptors import TensorDescriptor
from ..errors import LibraryNotFoundError
from ..raw import binding
from ..raw.binding import Version
from .call import Call

ASSUMED_VERSION: Version = (3, 4, 0)  # where there is no MIOpen to ask

Effect = Literal[
    "wrong",  # it reports success
    "inexact",  # it is less accurate than PyTorch; backend="miopen" still runs it
    "crash",
    "declines",  # it returns a bad status, or its API cannot describe the problem
    "slow",  # backend="miopen" still runs it, and tuning may choose it
]
Remedy = Literal[
    "avoid",  # another kernel runs
    "correct",  # the route finds the rule in its context, and mends MIOpen's arguments or its result
    "restate",  # the ops always describe or copy the tensors so that it cannot arise; it is only ever a finding
]


class Finding(NamedTuple):
    """Something that would go wrong in MIOpen.

    Attributes:
        code: The kind of finding, for programs, such as "dtype-mismatch".
        message: What is wrong.
        fix: How to mend it.
    """

    code: str
    message: str
    fix: str


class Versions(NamedTuple):
    since: Version | None = None
    before: Version | None = None

    def include(self, version: Version) -> bool:
        return (self.since is None or self.since <= version) and (self.before is None or version < self.before)


class Case(NamedTuple):
    """What a rule may look at."""

    call: Call
    tensors: Mapping[str, TensorDescriptor]  # by name, as MIOpen would be given them
    version: Version
    arch: str = ""  # empty if there is no AMD GPU
    kernel: str = ""  # the route in question, if there is one
    workspace_bytes: int = 0  # that route's
    ranked_after: tuple[str, ...] = ()  # the routes that MIOpen listed before it

    @property
    def problem(self) -> Any:
        return self.call.problem

    @property
    def images(self) -> dict[str, TensorDescriptor]:
        """The tensors that have a layout: not biases or statistics, whatever rank they are described with."""
        rank, own = next(iter(self.tensors.values())).ndim, self.call.packed_tensors
        vectors = {name for name, tensor in own.items() if tensor.ndim != next(iter(own.values())).ndim}
        return {name: tensor for name, tensor in self.tensors.items() if tensor.ndim == rank and name not in vectors}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    id: str
    message: str
    effect: Effect
    remedy: Remedy = "avoid"
    versions: Versions = Versions()  # noqa: RUF009  (it is immutable)
    applies: Callable[[Case], object] = lambda case: True
    kernels: tuple[str, ...] = ()  # if there are any, it holds only for the routes whose names start with one
    details: Callable[[Case], str] | None = None  # the message, with this case's own names and numbers
    code: str | None = "unsafe"  # of its finding; None for a fault that nobody could act on from a report
    fix: str = 'Keep it from MIOpen: backend="auto" runs it on our own kernel.'

    @property
    def marks_last_resort(self) -> bool:
        """Whether its kernels are so slow that a report says so wherever one would run."""
        return self.effect == "slow" and bool(self.kernels and self.code)

    def holds(self, case: Case) -> bool:
        return self.versions.include(case.version) and bool(self.applies(case))

    def names(self, kernel: str) -> bool:
        """A solver such as TransposedConvWinoFuryRxS runs its namesake between transposes, and so has its faults."""
        return kernel.removeprefix("Transposed").startswith(self.kernels)

    def sentence(self, case: Case) -> str:
        return self.details(case) if self.details else self.message

    def finding(self, message: str) -> Finding:
        assert self.code
        return Finding(self.code, message, self.fix)


# A rule for a result that is less accurate than PyTorch's. Reports make no finding of those.
inexact = functools.partial(Rule, effect="inexact", code=None)


@functools.cache  # or every report would search for an absent library again
def miopen_is_installed() -> bool:
    try:
        return bool(binding.version())
    except LibraryNotFoundError:
        return False


def miopen_version() -> Version:
    return binding.version() if miopen_is_installed() else ASSUMED_VERSION
