"""MIOpenDriver's `dropout` command. It reads as the same work, with our mask in place of MIOpen's."""

from ...family import call_of
from ...family.driver import Grammar, Reader, Reading
from . import dropout, dropout_backward
from .problem import Dropout


def command(problem: Dropout) -> None:
    """No command draws our mask."""


def _read(reader: Reader) -> Reading:
    x, (low, high) = reader.tensor(reader.listed("input_dim")), reader.numbers("seed_low", "seed_high", least=0)
    if reader.logged:
        reader.lossy("the logger writes the tensor's rank as its shape", "MIOPEN_ENABLE_LOGGING=1 shows the shape.")
    if reader.flags["use_mask"]:
        reader.ignored("-e 1 asks for a stored mask, but our op draws its own", "mi.elementwise can apply yours.")
    calls = (call_of(op, x, reader.flags["dropout"], seed=high << 32 | low) for op in (dropout, dropout_backward))
    return {"x": x, "y": x}, reader.directions(*calls)


GRAMMARS = [
    Grammar(
        name="dropout",
        flags="F forw=0|1|2 d input_dim=:4 p dropout=0.5 l seed_low=0 m seed_high=0 e use_mask=0|1",
        idle_flags="f gen_file= o dump_output= u mt=",
        late_flag="dropout",
        read=_read,
    )
]
