"""MIOpenDriver's `lrn` command."""

from ...dtypes import DType
from ...family import call_of
from ...family.driver import IMAGE_FLAGS, SUFFIXES, Command, Grammar, NoOpError, Reader, Reading
from ...raw.binding import Version
from . import local_response_norm, local_response_norm_backward
from .problem import ResponseNorm

FLAGS = f"""n batchsize=100 {IMAGE_FLAGS} N lrnN=5 A alpha=0.001 B beta=0.75 K lrnK=1. F forw=0|1|2
    m mode=within|cross|0|1"""


def command(problem: ResponseNorm) -> str | None:
    if problem.dtype not in (DType.float32, DType.float16) or problem.is_empty:
        return None
    outer, channels, inner = problem.folded
    return (
        f"MIOpenDriver lrn{SUFFIXES[problem.dtype]} -n {outer} -c {channels} -H 1 -W {inner} -m cross "
        f"-N {problem.size} -A {problem.alpha!r} -B {problem.beta!r} -K {problem.k!r} -F {1 + problem.backward} -t 1"
    )


def _as_meant(logged: Command, release: Version | None) -> Command:
    """The logger writes the mode's number, but the driver takes only its name."""
    return logged.changed(mode="cross") if logged.given().get("mode") == 1 else logged


def _read(reader: Reader) -> Reading:
    flags = reader.flags
    if flags["mode"] in ("within", 0):
        raise NoOpError("miopen_py has no op for 'lrn' within a channel, only across channels (-m cross)")
    x, (size,) = reader.image(), reader.numbers("lrnN")
    numbers = {"alpha": flags["alpha"], "beta": flags["beta"], "k": flags["lrnK"]}
    forward = call_of(local_response_norm, x, size, **numbers)
    return {"x": x, "y": x}, reader.directions(forward, call_of(local_response_norm_backward, x, x, size, **numbers))


GRAMMARS = [
    Grammar(name="lrn", flags=FLAGS, idle_flags="P printconv=", late_flag="batchsize", as_meant=_as_meant, read=_read)
]
