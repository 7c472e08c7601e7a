"""MIOpen's faults in elementwise arithmetic."""

from ...dtypes import DType
from ...family import Case, Rule
from .problem import OPERATORS

MAX_RANK = 5


def _has_too_many_runs(case: Case) -> bool:
    return any(len(case.problem.runs(operand)) > MAX_RANK for operand in (case.problem.a, case.problem.b))


RULES = [
    Rule(
        id="elementwise-kind",
        message="MIOpen has no division of tensors, and no gradient of their arithmetic",
        effect="declines",
        applies=lambda case: case.problem.backward or case.problem.kind not in OPERATORS,
        code=None,
    ),
    Rule(
        id="elementwise-bfloat16",
        message="miopenOpTensor accepts bfloat16, and then fails to compile its kernel",
        effect="declines",
        applies=lambda case: case.problem.dtype == DType.bfloat16,
        code="bfloat16",
    ),
    Rule(
        id="elementwise-both-broadcast",
        message="miopenOpTensor broadcasts only one operand",
        effect="declines",
        applies=lambda case: case.problem.y.size not in (case.problem.a.size, case.problem.b.size),
    ),
    Rule(
        id="elementwise-rank",
        message=f"miopenOpTensor takes at most {MAX_RANK} axes",
        effect="declines",
        applies=_has_too_many_runs,
        code="rank",
    ),
    Rule(
        id="elementwise-nan",
        message="MIOpen's maximum and minimum drop a NaN in the first operand",
        effect="wrong",
        applies=lambda case: case.problem.kind in ("max", "min"),
    ),
    Rule(
        id="elementwise-strides",
        message="miopenOpTensor would need a copy of an operand that is a view, or in another layout",
        effect="slow",
        applies=lambda case: case.problem.is_strided,
        code=None,
    ),
]
