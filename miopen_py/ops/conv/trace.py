"""Convolutions in MIOpen's trace: Find 1.0, immediate mode and Find 2.0."""

import re

from ...descriptors import TensorDescriptor
from ...family.driver import CommandError
from ...family.tensor_rules import deduced_layout
from ...family.trace import Description, Function, Purpose, TracedCall, integers_in
from .keys import geometry_flags

MAX_SOLUTIONS_REMEMBERED = 1 << 12
TENSOR_NAMES = {1: "xDesc", 2: "wDesc", 3: "yDesc"}  # by miopenTensorArgumentId_t
DIRECTION_FLAGS = {0: 1, 1: 2, 2: 4}  # by miopenProblemDirection_t

# Padding, stride and dilation; the groups, if there are several; and the output padding, if it is transposed.
_DESCRIPTOR = re.compile(r"\{([0-9, ]+)\}, ?\{([0-9, ]+)\}, ?\{([0-9, ]+)\}(?:, ?([0-9]{1,18}))?(?:, ?\{([0-9, ]+)\})?")


def _described(call: TracedCall, direction: int, purpose: Purpose) -> Description:
    x, w, descriptor = call.tensor("xDesc", "dxDesc"), call.tensor("wDesc", "dwDesc"), call.text("convDesc")
    found = _DESCRIPTOR.search(descriptor)
    if not found:
        raise call.unreadable("convDesc")
    padding, stride, dilation, counted, extra = (integers_in(part or "") for part in found.groups())
    _require_rank(x, w, [padding, stride, dilation])
    tensors, groups = {"x": x, "w": w} | call.tensors(y="yDesc") | call.tensors(y="dyDesc"), max((*counted, 1))
    y = tensors.get("y", x)
    layouts = deduced_layout(x), deduced_layout(w), deduced_layout(y if y.ndim == x.ndim else x)
    geometry = geometry_flags(x.shape[2:], w.shape[2:], padding, stride, dilation, layouts)
    flags = f"-n {x.shape[0]} -c {x.shape[1]} -k {w.shape[1] * groups if extra else w.shape[0]} {geometry} -g {groups}"
    if extra:
        flags += " -m trans"
        for flag, length in zip(("-X", "-Y", "--trans_output_pad_d"), reversed(extra), strict=False):
            flags += f" {flag} {length}" if length else ""
    if mode := re.search("miopenPadding(Same|Valid)", descriptor):
        flags += f" -z {mode[1].lower()}"
    solver = call.integer("solution_id") if purpose == "run" and call.has("solution_id") else 0
    return Description("conv", f"{flags} -F {direction}", tensors, purpose, solver)


def _require_rank(x: TensorDescriptor, w: TensorDescriptor, lists: list[tuple[int, ...]]) -> None:
    axes = len(lists[0])
    if axes not in (2, 3) or any(len(values) != axes for values in [x.shape[2:], w.shape[2:], *lists]):
        raise CommandError(f"the convolution has {axes} spatial axes, but x is {x.shape} and w is {w.shape}")


def _read(call: TracedCall) -> Description:
    direction = 4 if "dwDesc" in call.arguments else 2 if "dxDesc" in call.arguments else 1
    if "Find" in call.function or "requestAlgoCount" in call.arguments:
        return _described(call, direction, "search")
    return _described(call, direction, "query" if re.search("Get|Compile", call.function) else "run")


def _note_problem(call: TracedCall) -> None:
    call.notes["problem"] = {"convDesc": call.text("operatorDesc"), "direction": call.text("direction")}


def _note_tensor(call: TracedCall) -> None:
    if "problem" in call.notes and (name := TENSOR_NAMES.get(call.integer("id"))):
        call.notes["problem"][name] = call.text("descriptor")


def _read_search(call: TracedCall) -> Description | None:
    arguments = call.notes.pop("problem", None)
    call.notes["found"] = None
    if arguments:
        problem = call._replace(arguments=arguments)
        call.notes["found"] = _described(problem, DIRECTION_FLAGS.get(problem.integer("direction"), 1), "search")
    return call.notes["found"]


def _note_solution(call: TracedCall) -> None:
    """A search does not print its solutions. The program asks about them next, and so gives their addresses away."""
    solutions, address = call.notes.setdefault("solutions", {}), call.text("solution")
    if call.function == "miopenDestroySolution":
        solutions.pop(address, None)
    elif call.function == "miopenLoadSolution":
        call.notes["found"] = None
    elif len(solutions) < MAX_SOLUTIONS_REMEMBERED:
        solutions.setdefault(address, call.notes.get("found"))


def _read_solution(call: TracedCall) -> Description | None:
    found: Description | None = call.notes.get("solutions", {}).get(call.text("solution"))
    return found._replace(purpose="run") if found else None


FUNCTIONS = [
    Function(
        r"miopen(Find)?Convolution(Forward|BackwardData|BackwardWeights)(Algorithm|Immediate|Get\w+|CompileSolution)?",
        _read,
        mark="convDesc",
    ),
    Function("miopenCreateConvProblem", _note_problem),
    Function("miopenSetProblemTensorDescriptor", _note_tensor),
    Function("miopenFindSolutions", _read_search),
    Function("miopen(GetSolution(WorkspaceSize|SolverId|Time)|DestroySolution|LoadSolution)", _note_solution),
    Function("miopenRunSolution", _read_solution),
]
