"""MIOpenDriver's `tensorop` command, whose three tensors have one shape."""

from ...dtypes import DType
from ...family import call_of
from ...family.driver import IMAGE_FLAGS, Grammar, NoOpError, Reader, Reading, image_flags
from . import elementwise
from .problem import OPERATORS, Elementwise

FIRST_OPERATOR = 2  # the command's 0 and 1 set and scale a tensor
KINDS = {FIRST_OPERATOR + code: kind for kind, code in OPERATORS.items() if kind != "sub"}
# The last two are not MIOpenDriver's: they carry the shapes that only a trace shows.
FLAGS = f"""n batchsize=64 {IMAGE_FLAGS} o tensor_op=0|1|2|3|4|5 A alpha1=1. B alpha2=1. G beta=0. v tensor_val=1.
    F forw=1 . a_shape= . b_shape="""


def command(problem: Elementwise) -> str | None:
    is_plain = problem.a.size == problem.b.size == problem.y.size > 0 and not problem.backward
    if not is_plain or problem.dtype != DType.float32 or problem.kind not in OPERATORS:
        return None
    operator, factor = FIRST_OPERATOR + OPERATORS[problem.kind], -1 if problem.kind == "sub" else 1
    return f"MIOpenDriver tensorop {image_flags(problem.y)} -o {operator} -B {factor} -t 1"


def _read(reader: Reader) -> Reading:
    flags = reader.flags
    if flags["tensor_op"] not in KINDS:
        raise NoOpError("miopen_py has no op that sets or scales a tensor (tensorop -o 0 or 1)")
    kind, factors = KINDS[flags["tensor_op"]], (flags["alpha1"], flags["alpha2"], flags["beta"])
    if (kind, factors) == ("add", (1, -1, 0)):
        kind = "sub"
    elif factors != (1, 1, 0):
        reader.ignored("-A, -B and -G scale the operands and the old result, but our op does not", "Scale them first.")
    if reader.logged:
        reader.lossy("the line does not show whether b was broadcast", "MIOPEN_ENABLE_LOGGING=1 shows its shape.")
    a, b = (reader.tensor(reader.listed(name)) if flags[name] else reader.image() for name in ("a_shape", "b_shape"))
    reader.command = reader.command.without("a_shape").without("b_shape")
    return {"x": a, "b": b, "y": a}, [call_of(elementwise, a, b, kind)]


GRAMMARS = [Grammar(name="tensorop", flags=FLAGS, late_flag="tensor_op", read=_read)]
