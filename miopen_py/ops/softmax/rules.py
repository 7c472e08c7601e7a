"""MIOpen's faults in softmax."""

import functools

from ...descriptors import TensorDescriptor
from ...dtypes import DType
from ...family import ONE, ZERO, Case, Rule, Versions, answers_not_implemented, tensor_rules, void
from ...family.rule import inexact

MAX_FLOAT16_ROW = 256
WORK_GROUP_SIZE, MAX_WORK_GROUPS = 256, 20480  # of MIOpen's kernel for long rows


def _reuses_work_groups(case: Case) -> bool:
    outer, length, inner = case.problem.folded
    return bool(length >= WORK_GROUP_SIZE and outer * inner > MAX_WORK_GROUPS)


@functools.cache
def _lacks_bfloat16() -> bool:
    tensor = TensorDescriptor((1, 1, 1, 1), DType.bfloat16)
    return answers_not_implemented("miopenSoftmaxForward_V2", ONE, tensor, void(0), ZERO, tensor, void(0), 1, 1)


UNDEFINED_ROWS = Rule(
    id="softmax-undefined-rows",
    message="MIOpen's log-softmax gives -inf for a row that is all masked, and does not spread a NaN over its row",
    effect="wrong",
    remedy="correct",
    applies=lambda case: case.problem.log and not case.problem.backward,
    code=None,
)
FAST_ALGORITHM = Rule(
    id="softmax-fast-algorithm",
    message="the fast algorithm does not subtract the row's maximum, so large values overflow to NaN",
    effect="wrong",
    remedy="restate",
    applies=lambda case: False,  # only a MIOpenDriver command can ask for it
    fix="Use -a 1, as the replay does.",
)

RULES = [
    tensor_rules.no_float64(
        "softmax", "MIOpen has no float64 softmax: it reads the bytes as float32 and reports success", "wrong"
    ),
    tensor_rules.no_bfloat16(
        "softmax",
        "softmax",
        applies=lambda case: case.problem.dtype == DType.bfloat16 and _lacks_bfloat16(),
    ),
    Rule(
        id="softmax-24-bit-rows",
        message="MIOpen's softmax indexes rows with a 24-bit multiply, which fails from 2**23 elements",
        effect="wrong",
        applies=lambda case: case.problem.folded[0] * case.problem.folded[1] >= 2**23,
        code="overflow",
    ),
    Rule(
        id="softmax-missing-barrier",
        message=(
            f"past {MAX_WORK_GROUPS:,} rows of {WORK_GROUP_SIZE} or more, MIOpen's softmax starts on a row while some "
            "threads still read the last one's sum"
        ),
        effect="wrong",
        applies=_reuses_work_groups,
    ),
    Rule(
        id="softmax-cache-key",
        message="MIOpen caches softmax kernels without their dtype, so float16 could get float32's kernel",
        effect="wrong",
        versions=Versions(before=(3, 2, 0)),
        applies=lambda case: case.problem.dtype == DType.float16,
    ),
    Rule(
        id="softmax-float16-sum",
        message=f"MIOpen sums float16 softmax in float16, which loses accuracy on rows longer than {MAX_FLOAT16_ROW}",
        effect="wrong",
        applies=lambda case: case.problem.dtype == DType.float16 and case.problem.folded[1] > MAX_FLOAT16_ROW,
    ),
    inexact(
        id="softmax-float16-arithmetic",
        message="MIOpen computes float16 softmax in float16, which loses small terms and overflows at large ones",
        applies=lambda case: case.problem.dtype == DType.float16,
    ),
    UNDEFINED_ROWS,
    FAST_ALGORITHM,
    tensor_rules.only_ranks(
        "softmax",
        [4],
        "it does not check, and reads garbage lengths or drops the axes past the fourth",
        "wrong",
        fix="Describe it as (outer, axis, inner, 1).",
    ),
    Rule(
        id="softmax-channels-last",
        message="MIOpen's softmax reads channels-last data as NCHW, and reports success",
        effect="wrong",
        remedy="restate",
        applies=tensor_rules.is_only_channels_last,
        code="layout",
        fix="Make it contiguous, or use our kernels, which take either layout.",
    ),
]
