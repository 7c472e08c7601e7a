"""MIOpen's faults in pooling."""

from ...dtypes import DType
from ...family import Rule, Versions, tensor_rules
from ...family.rule import inexact
from .problem import Pool

MAX_WINDOW = 1024


def _overlap(problem: Pool) -> bool:
    return any(axis.windows > 1 and axis.stride < axis.window for axis in problem.axes)


SPECIAL_VALUES = Rule(
    id="pool-special-values",
    message="MIOpen's max pooling ignores NaN, and gives the lowest finite number for a window of -inf",
    effect="wrong",
    remedy="correct",
    applies=lambda case: case.problem.mode == "max",
    code=None,
)
LONG_STRIDE = Rule(
    id="pool-long-stride",
    message="MIOpen's pooling gradient overflows its indices at a stride near 2**31",
    effect="wrong",
    remedy="correct",  # it is told of a shorter stride, which gives the same one window
    applies=lambda case: any(axis.stride > axis.padded for axis in case.problem.axes),
    code=None,
)
NARROW_INDICES = Rule(
    id="pool-index-type",
    message="max pooling's indices have 8 bits by default, and MIOpen fails with UnknownError if they are too narrow",
    effect="declines",
    remedy="restate",
    applies=lambda case: False,  # ours have 32 bits; only a MIOpenDriver command can ask for fewer
    code="overflow",
    fix="Set the index type to miopenIndexUint32 (-I). It is not logged.",
)

RULES = [
    Rule(
        id="pool-arguments",
        message="MIOpen's pooling has no dilation, unequal padding, ceil_mode or divisor_override",
        details=lambda case: f"MIOpen's pooling has no {case.problem.beyond_miopen}",
        effect="declines",
        applies=lambda case: case.problem.beyond_miopen,
    ),
    tensor_rules.no_float64(
        "pool", "MIOpen has no float64 pooling, and its backward does not check for it", "declines"
    ),
    tensor_rules.no_bfloat16(
        "pool",
        "pooling",
        versions=Versions(before=(3, 6, 0)),
        applies=lambda case: case.problem.dtype == DType.bfloat16,
    ),
    Rule(
        id="pool-channels-last",
        message="MIOpen transposes channels-last pooling through a workspace whose size it underestimates",
        effect="crash",
        applies=lambda case: case.problem.folded[1] > 1,
        code="layout",
        fix="Make it contiguous, or use our kernels, which take either layout.",
    ),
    Rule(
        id="pool-large-window",
        message=f"MIOpen pools each window in one thread, which is slow or fails to build above {MAX_WINDOW} elements",
        effect="declines",
        applies=lambda case: case.problem.taps > MAX_WINDOW,
    ),
    tensor_rules.grid_limit(
        "pool-grid-limit",
        "plane",
        lambda case: max(case.problem.folded[0], *(axis.length for axis in case.problem.axes[:-1]), 0),
    ),
    inexact(
        id="pool-float16-gradient",
        message="MIOpen adds up the float16 gradients of overlapping windows in float16, where a sum can overflow",
        applies=lambda case: case.problem.backward and case.problem.dtype == DType.float16 and _overlap(case.problem),
    ),
    LONG_STRIDE,
    SPECIAL_VALUES,
    NARROW_INDICES,
    tensor_rules.only_ranks("pool", [4, 5], "it answers UnknownError", "declines"),
]
