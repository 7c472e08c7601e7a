"""MIOpen's faults in convolution."""

import functools
import math
from collections.abc import Callable

from ...descriptors import TensorDescriptor
from ...dtypes import HALVES, DType
from ...family import ONE, ZERO, Call, Case, Rule, Witness, answers_not_implemented, call_of, tensor_rules, void
from ...layouts import INT_MAX
from . import conv, conv_backward_bias, conv_backward_data, conv_backward_weights
from .problem import FORWARD, BiasGradient, Convolution

FUSION = "fusion plan"  # the name of its route
IM2COL_SOLVERS = ("GemmFwdRest", "GemmBwdRest", "GemmWrwUniversal")
MAX_IMAGES_SUMMED = 8  # in a 16-bit type

# Without assembly kernels, the one fused kernel is the direct one, and MIOpen offers it only on older GPUs.
_NO_ASSEMBLY = {"MIOPEN_DEBUG_GCN_ASM_KERNELS": "0", "MIOPEN_DEBUG_AMD_FUSED_WINOGRAD": "0"}


def _for_convolution(applies: Callable[[Convolution], object]) -> Callable[[Case], object]:
    return lambda case: isinstance(case.problem, Convolution) and applies(case.problem)


def _for_bias(applies: Callable[[BiasGradient], object]) -> Callable[[Case], object]:
    return lambda case: isinstance(case.problem, BiasGradient) and applies(case.problem)


def _forward(
    x: tuple[int, ...],
    w: tuple[int, ...],
    dtype: str = "float32",
    layout: str | None = None,
    bias: bool = False,
    **keywords: object,
) -> Call:
    factors = (TensorDescriptor(shape, dtype, layout=layout) for shape in (x, w))
    return call_of(conv, *factors, TensorDescriptor(w[:1], dtype) if bias else None, **keywords)


def _im2col_size(problem: Convolution) -> int:
    return int(problem.x.shape[1]) * math.prod(axis.window * axis.y for axis in problem.axes)


@functools.cache
def _lacks_bias_gradient(dtype: DType) -> bool:
    tensor = TensorDescriptor((1, 1, 1, 1), dtype)
    return answers_not_implemented("miopenConvolutionBackwardBias", ONE, tensor, void(0), ZERO, tensor, void(0))


NAIVE_SOLVER = Rule(
    id="conv-naive-solver",
    message="MIOpen's naive solvers are a last resort, and very slow",
    details=lambda case: f"MIOpen has only its naive solver, {case.kernel}, which is very slow",
    effect="slow",
    kernels=("ConvDirectNaive",),
    code="naive-solver",
    fix="Try the other layout or another dtype, or our own kernel; `miopen-py run --backend all` times them all.",
    witness=Witness(_forward((2, 4, 8, 8), (4, 4, 3, 3), layout="NHWC")),
)

BIAS_RULES = [
    Rule(
        id="conv-bias-dtype",
        message="MIOpen's bias gradient has no float64 or integer form",
        effect="declines",
        applies=_for_bias(lambda problem: problem.dy.dtype not in (DType.float32, *HALVES)),
    ),
    Rule(
        id="conv-bias-channels-last",
        message="MIOpen's bias gradient reads channels-last data as NCHW",
        effect="wrong",
        applies=_for_bias(lambda problem: problem.channels_last),
        witness=Witness(call_of(conv_backward_bias, TensorDescriptor((2, 4, 3, 3), "float32", layout="NHWC"))),
    ),
    tensor_rules.no_bfloat16(
        "conv-bias",
        "bias gradient",
        applies=_for_bias(lambda problem: problem.dy.dtype == DType.bfloat16 and _lacks_bias_gradient(DType.bfloat16)),
        witness=Witness(call_of(conv_backward_bias, TensorDescriptor((2, 4, 3, 3), "bfloat16"))),
    ),
]

PROBLEM_RULES = [
    tensor_rules.no_float64(
        "conv",
        "MIOpen has no float64 convolution",
        "declines",
        Witness(_forward((1, 2, 4, 4), (2, 2, 3, 3), "float64")),
    ),
    Rule(
        id="conv-int8-gradients",
        message="MIOpen's int8 convolution is forward only",
        effect="declines",
        applies=_for_convolution(lambda problem: problem.dtype == DType.int8 and problem.direction != FORWARD),
        witness=Witness(call_of(conv_backward_data, *[TensorDescriptor((2, 2, 3, 3), "int8")] * 2, (2, 2, 5, 5))),
    ),
    Rule(
        id="conv-empty",
        message="MIOpen has no empty tensors",
        effect="declines",
        applies=_for_convolution(lambda problem: not problem.has_products),
        code=None,  # the rule for lengths below 1 gives the finding
        witness=Witness(_forward((2, 0, 4, 4), (2, 0, 3, 3), bias=True)),
    ),
    Rule(
        id="conv-unequal-padding",
        message="MIOpen pads both ends of an axis equally, and cannot be told of unequal padding",
        effect="declines",
        applies=_for_convolution(lambda problem: not all(axis.symmetric for axis in problem.axes)),
    ),
    Rule(
        id="conv-padded-axis",
        message="a padded axis has 2**31 elements or more, and MIOpen's kernels index with 32 bits",
        effect="wrong",
        applies=_for_convolution(lambda problem: any(axis.x + 2 * axis.pad > INT_MAX for axis in problem.axes)),
        code="overflow",
    ),
    Rule(
        id="conv-grid-limit",
        message="MIOpen may launch 256 threads for each image and channel, which passes the grid limit of 2**32",
        effect="declines",
        applies=_for_convolution(lambda p: p.x.shape[0] * max(p.x.shape[1], p.y.shape[1]) >= 2**24),
        code="overflow",
    ),
    tensor_rules.only_ranks("conv", [4, 5], "it answers InternalError", "declines"),
]

SOLVER_RULES = [
    NAIVE_SOLVER,
    Rule(
        id="conv-im2col-size",
        message="MIOpen's GEMM solvers index their im2col buffer with 32 bits, and past that give wrong numbers",
        details=lambda case: (
            f"{case.kernel or 'a GEMM solver'} would index an im2col buffer of "
            f"{_im2col_size(case.problem):,} elements with 32 bits"
        ),
        effect="wrong",
        kernels=IM2COL_SOLVERS,
        applies=_for_convolution(lambda problem: _im2col_size(problem) > INT_MAX >= problem.x.size),
        code="overflow",
        fix="Set MIOPEN_DEBUG_CONV_GEMM=0, or tile the image. Our ops pass over those solvers.",
    ),
    Rule(
        id="conv-16-bit-batch-sum",
        message=f"the GEMM solvers sum a weight gradient in 16 bits, which fails past {MAX_IMAGES_SUMMED} images",
        effect="wrong",
        kernels=("GemmWrw",),
        applies=_for_convolution(lambda problem: problem.dtype in HALVES and problem.x.shape[0] > MAX_IMAGES_SUMMED),
        code=None,
        witness=Witness(
            call_of(
                conv_backward_weights, *[TensorDescriptor((600, 2, n, n), "bfloat16") for n in (1, 3)], (2, 2, 3, 3)
            ),
            {"dy": 1, "x": 1},
        ),
    ),
]

FUSION_RULES = [
    Rule(
        id="conv-fusion-groups",
        message="MIOpen's direct fused kernel accepts groups, ignores them, and reads past the weights",
        effect="crash",
        kernels=(FUSION,),
        applies=_for_convolution(lambda problem: problem.groups > 1),
        code=None,
        witness=Witness(
            _forward((2, 4, 9, 9), (6, 2, 3, 3), bias=True, groups=2),
            kernel=FUSION,
            arch="gfx90a",
            variables=_NO_ASSEMBLY,
        ),
    ),
    Rule(
        id="conv-fusion-one-channel",
        message="MIOpen can crash while it compiles a fusion plan for channels-last data of one channel",
        effect="crash",
        kernels=(FUSION,),
        applies=_for_convolution(lambda problem: problem.channels_last and problem.x.shape[1] == 1),
        code=None,
        witness=Witness(
            _forward((2, 1, 3, 1), (4, 1, 3, 1), layout="NHWC", bias=True, padding=1, activation="relu"), kernel=FUSION
        ),
    ),
    Rule(
        id="conv-fusion-speed",
        message="MIOpen's fused kernels are often slower than its best solver, so only tuning picks one",
        effect="slow",
        kernels=(FUSION,),
        code=None,
    ),
]

RULES = [*BIAS_RULES, *PROBLEM_RULES, *SOLVER_RULES, *FUSION_RULES]
