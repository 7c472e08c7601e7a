"""MIOpen's faults in local response normalization."""

from ...dtypes import DType
from ...family import Rule, tensor_rules
from ...family.rule import inexact

RULES = [
    tensor_rules.no_float64("lrn", "MIOpen accepts a float64 LRN, and then fails to compile it", "declines"),
    tensor_rules.no_bfloat16("lrn", "LRN", applies=lambda case: case.problem.dtype == DType.bfloat16),
    Rule(
        id="lrn-even-size",
        message="MIOpen's window of an even size holds other channels than PyTorch's",
        effect="wrong",
        applies=lambda case: case.problem.size % 2 == 0,
    ),
    Rule(
        id="lrn-base",
        message="MIOpen's LRN refuses k = 0, and gives NaN for any power of a negative base",
        effect="wrong",
        applies=lambda case: case.problem.k <= 0 or case.problem.alpha < 0,
    ),
    tensor_rules.grid_limit("lrn-grid-limit", "image", lambda case: case.problem.folded[0]),
    inexact(
        id="lrn-float16",
        message="MIOpen's LRN squares float16 data in float16, which overflows from 256 on",
        applies=lambda case: case.problem.dtype == DType.float16,
    ),
    inexact(
        id="lrn-running-sum",
        message="MIOpen's LRN slides one sum along the channels, so a large value spoils all the channels after it",
    ),
]
