"""What a command stands for: the tensors that MIOpenDriver would build, and calls of our ops on them."""

from typing import NamedTuple

from ..descriptors import TensorDescriptor
from ..errors import Error
from ..family import Call, Finding
from ..family.driver import Command, CommandError, Reader
from ..family.text import printable


class Workload(NamedTuple):
    command: str
    tensors: dict[str, TensorDescriptor]
    calls: tuple[Call, ...]
    findings: tuple[Finding, ...]  # about the command's text; those about its tensors come with the report

    @property
    def flops(self) -> int:
        return sum(call.problem.flops for call in self.calls)


def of(command: Command, logged: bool = False) -> Workload:
    """Raises CommandError unless the problem is valid."""
    reader = Reader(command, logged)
    try:
        tensors, calls = command.grammar.read(reader)
        for call in calls:
            call.problem  # noqa: B018  (this validates it)
    except CommandError:
        raise
    except Error as error:
        raise CommandError(f"not a valid problem: {printable(error.rule)}") from None
    return Workload(str(reader.command), tensors, tuple(calls), tuple(reader.findings))
