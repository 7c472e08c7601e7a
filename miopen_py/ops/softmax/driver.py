"""MIOpenDriver's `softmax` command."""

import math

from ...family import call_of
from ...family.driver import IMAGE_FLAGS, SUFFIXES, Grammar, Reader, Reading
from . import rules, softmax, softmax_backward
from .problem import Softmax

FAST, ACCURATE, LOG = 0, 1, 2


def command(problem: Softmax) -> str | None:
    if problem.dtype not in SUFFIXES or problem.is_empty:
        return None
    outer, length, inner = problem.folded
    return (
        f"MIOpenDriver softmax{SUFFIXES[problem.dtype]} -n {outer} -c {length} -H {inner} -W 1 "
        f"-F {2 if problem.backward else 1} -a {LOG if problem.log else ACCURATE} -m 1 -t 1"
    )


def _read(reader: Reader) -> Reading:
    image, log = reader.image(), reader.flags["algorithm"] == LOG
    x = image if reader.flags["mode"] else reader.tensor((image.shape[0], math.prod(image.shape[1:]), 1, 1))
    if reader.flags["algorithm"] == FAST:
        reader.breaks(rules.FAST_ALGORITHM)
    reader.ignore_scaling()
    calls = reader.directions(call_of(softmax, x, 1, log=log), call_of(softmax_backward, x, x, 1, log=log))
    return {"x": image, "y": image}, calls


GRAMMARS = [
    Grammar(
        name="softmax",
        flags=f"n batchsize=100 {IMAGE_FLAGS} a algorithm=1|0|2 m mode=1|0 A alpha=1. B beta=0. F forw=0|1|2",
        late_flag="beta",
        read=_read,
    )
]
