"""MIOpen's faults in convolution."""

import functools
import math
from collections.abc import Callable

from ...descriptors import TensorDescriptor
from ...dtypes import HALVES, DType
from ...family import (
    ONE,
    ZERO,
    Case,
    Rule,
    Versions,
    answers_not_implemented,
    tensor_rules,
    void,
)
from ...family.rule import inexact
from ...layouts import INT_MAX
from ...runtime import rocblas
from .problem import FORWARD, WEIGHTS, BiasGradient, Convolution

FUSION = "fusion plan"  # the name of its route
IM2COL_SOLVERS = ("GemmFwdRest", "GemmBwdRest", "GemmWrwUniversal")
TRANSPOSING_SOLVERS = ("GemmFwd1x1_0_2", "GemmBwd1x1_stride2")
ROCBLAS_SOLVERS = ("Gemm", "ConvMPBidirectWinograd<", "ConvWinograd3x3MultipassWrW")
MAX_IMAGES_LAUNCHED = 32  # one at a time. Up to this, timing decides
MAX_IMAGES_SUMMED = 8  # in a 16-bit type
OPENCL_SOLVER_GPUS = ("gfx8", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx103")


def _for_convolution(applies: Callable[[Convolution], object]) -> Callable[[Case], object]:
    return lambda case: isinstance(case.problem, Convolution) and applies(case.problem)


def _for_bias(applies: Callable[[BiasGradient], object]) -> Callable[[Case], object]:
    return lambda case: isinstance(case.problem, BiasGradient) and applies(case.problem)


def _is_16_bit(case: Case) -> bool:
    return isinstance(case.problem, Convolution) and case.problem.dtype in HALVES


def _is_float16(case: Case) -> bool:
    return isinstance(case.problem, Convolution) and case.problem.dtype == DType.float16


def _has_window_past_a_short_image(problem: Convolution) -> bool:
    height = problem.padded_axes(2)[0]
    is_dense = all(axis.stride == axis.dilation == 1 for axis in problem.axes)
    is_for_it = problem.direction == WEIGHTS and len(problem.axes) == 2 and not problem.channels_last
    return is_for_it and is_dense and height.x < height.window


def _is_strided_1_by_1(case: Case) -> bool:
    problem = case.problem
    if not isinstance(problem, Convolution) or problem.direction == WEIGHTS:
        return False
    return all(axis.window == 1 for axis in problem.axes) and any(axis.stride > 1 for axis in problem.axes)


def _launches_each_image(case: Case) -> bool:
    problem = case.problem
    if not isinstance(problem, Convolution) or problem.x.shape[0] <= MAX_IMAGES_LAUNCHED:
        return False
    takes_the_batch = case.kernel in ("GemmFwd1x1_0_1", "GemmBwd1x1_stride1") and problem.groups == 1
    return not (takes_the_batch or case.kernel in TRANSPOSING_SOLVERS)


def _sums_large_images(problem: Convolution) -> bool:
    image = max(math.prod(tensor.shape[1:]) for tensor in (problem.x, problem.y))
    return problem.direction == WEIGHTS and problem.x.shape[0] > 1 and image >= 2**28


def _im2col_size(problem: Convolution) -> int:
    return int(problem.x.shape[1]) * math.prod(axis.window * axis.y for axis in problem.axes)


@functools.cache
def _lacks_bias_gradient(dtype: DType) -> bool:
    tensor = TensorDescriptor((1, 1, 1, 1), dtype)
    return answers_not_implemented("miopenConvolutionBackwardBias", ONE, tensor, void(0), ZERO, tensor, void(0))


NAIVE_SOLVER = Rule(
    id="conv-naive-solver",
    message="MIOpen's naive solvers are a last resort, and very slow",
    details=lambda case: f"MIOpen offers its naive solver, {case.kernel}, which is very slow",
    effect="slow",
    kernels=("ConvDirectNaive",),
    code="naive-solver",
    fix="Try the other layout or another dtype, or our own kernel; `miopen-py run --backend all` times them all.",
)

BIAS_RULES = [
    Rule(
        id="conv-bias-removed",
        message="MIOpen has no bias gradient from 3.6 on: it answers miopenStatusNotImplemented",
        effect="declines",
        versions=Versions(since=(3, 6, 0)),
        applies=lambda case: isinstance(case.problem, BiasGradient),
    ),
    Rule(
        id="conv-bias-dtype",
        message="MIOpen's bias gradient has no float64 or integer form",
        effect="declines",
        applies=_for_bias(lambda problem: problem.x.dtype not in (DType.float32, *HALVES)),
    ),
    Rule(
        id="conv-bias-channels-last",
        message="MIOpen's bias gradient reads channels-last data as NCHW",
        effect="wrong",
        applies=_for_bias(lambda problem: problem.channels_last),
    ),
    inexact(
        id="conv-bias-long-sum",
        message="MIOpen's bias gradient loses accuracy when a channel has more than 2**18 elements",
        applies=_for_bias(lambda problem: problem.x.size > 2**18 * problem.x.shape[1]),
    ),
    tensor_rules.no_bfloat16(
        "conv-bias",
        "bias gradient",
        applies=_for_bias(lambda problem: problem.x.dtype == DType.bfloat16 and _lacks_bias_gradient(DType.bfloat16)),
    ),
]

PROBLEM_RULES = [
    tensor_rules.no_float64("conv", "MIOpen has no float64 convolution", "declines"),
    Rule(
        id="conv-int8-gradients",
        message="MIOpen's int8 convolution is forward only",
        effect="declines",
        applies=_for_convolution(lambda problem: problem.dtype == DType.int8 and problem.direction != FORWARD),
    ),
    Rule(
        id="conv-empty",
        message="MIOpen has no empty tensors",
        effect="declines",
        applies=_for_convolution(lambda problem: not problem.has_products),
        code=None,  # the rule for lengths below 1 gives the finding
    ),
    Rule(
        id="conv-unequal-padding",
        message="MIOpen has no way to pad the two ends of an axis differently",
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
        id="conv-behind-naive-solver",
        message="a solver that MIOpen ranks behind its naive one is expected to be slower still",
        details=lambda case: f"it expects {case.kernel} to be slower still",
        effect="slow",
        kernels=("Conv", "Gemm"),
        applies=lambda case: any(map(NAIVE_SOLVER.names, case.ranked_after)),
        code=None,
    ),
    Rule(
        id="conv-launch-for-each-image",
        message=f"most GEMM solvers launch for each image, which is hopeless past {MAX_IMAGES_LAUNCHED} images",
        details=lambda case: f"{case.kernel} would launch for each of {case.problem.x.shape[0]:,} images",
        effect="slow",
        kernels=("Gemm",),
        applies=_launches_each_image,
        code=None,
    ),
    Rule(
        id="conv-no-tensile-files",
        message="rocBLAS has no kernels for some GPUs, and there the first solver that calls it aborts the process",
        details=lambda case: f"rocBLAS has no kernels for {case.arch}, so a GEMM solver would abort the process",
        effect="crash",
        kernels=ROCBLAS_SOLVERS,
        applies=lambda case: (
            isinstance(case.problem, Convolution) and case.arch and not rocblas.has_tensile_files(case.arch)
        ),
        fix="Set MIOPEN_DEBUG_CONV_GEMM=0, or install a rocBLAS for this GPU. Our ops skip those solvers.",
    ),
    Rule(
        id="conv-weights-short-image",
        message="ConvOclBwdWrW53 reads out of bounds when the image is shorter than the window, also inside a search",
        effect="crash",
        kernels=("ConvOclBwdWrW53",),
        applies=lambda case: (
            case.arch.startswith(OPENCL_SOLVER_GPUS) and _for_convolution(_has_window_past_a_short_image)(case)
        ),
        fix=(
            "Set MIOPEN_DEBUG_CONV_DIRECT_OCL_WRW53=0, and for 3.6 also MIOPEN_DEBUG_CONV_DIRECT_HIP_WRW53=0. "
            "Our ops do not let MIOpen search for such a problem."
        ),
    ),
    Rule(
        id="conv-winograd-fury-groups",
        message="on gfx12, ConvWinoFuryRxS computes grouped convolutions wrongly (ROCm/rocm-libraries 4998)",
        effect="wrong",
        versions=Versions(before=(3, 6, 0)),
        kernels=("ConvWinoFuryRxS",),
        applies=lambda case: case.arch.startswith("gfx12") and _is_float16(case) and case.problem.groups > 1,
        fix="Set MIOPEN_DEBUG_AMD_WINOGRAD_FURY_RXS_F2X3=0. Our ops skip that solver.",
    ),
    Rule(
        id="conv-winograd-large-images",
        message="ConvBinWinogradRxS's weight gradient overflows 32 bits in a batch of images of 2**28 elements or more",
        effect="crash",
        versions=Versions(before=(3, 6, 0)),
        kernels=("ConvBinWinogradRxS",),
        applies=_for_convolution(_sums_large_images),
        code="overflow",
        fix="Pass one image at a time (ROCm/rocm-libraries 6298). Our ops skip those solvers.",
    ),
    Rule(
        id="conv-assembly-stride",
        message="the assembly implicit GEMMs fail at a stride over 1 on an axis of length 1 (ROCm/MIOpen 2867, 3867)",
        effect="wrong",
        kernels=("ConvAsmImplicitGemm",),
        applies=lambda case: (
            case.arch.startswith("gfx9")
            and isinstance(case.problem, Convolution)
            and any(axis.stride > 1 and 1 in (axis.x, axis.y) for axis in case.problem.axes)
        ),
        fix="Give that axis a stride of 1, where the result is the same. Our ops skip those solvers.",
    ),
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
        fix="Set MIOPEN_DEBUG_CONV_GEMM=0, or tile the image. Our ops skip those solvers.",
    ),
    Rule(
        id="conv-transposed-plane",
        message="MIOpen's strided 1 x 1 GEMM solvers index with 24 bits, which fails on a plane of 2**24 results",
        effect="crash",
        kernels=TRANSPOSING_SOLVERS,
        applies=lambda case: _is_strided_1_by_1(case) and math.prod(case.problem.y.shape[2:]) >= 2**24,
        code="overflow",
        fix="Set MIOPEN_DEBUG_CONV_GEMM=0, or tile the image. Our ops skip those solvers.",
    ),
    tensor_rules.grid_limit(
        "conv-transposed-grid",
        "image or channel, in its strided 1 x 1 GEMM solvers",
        lambda case: max(*case.problem.x.shape[:2], case.problem.y.shape[1]) if _is_strided_1_by_1(case) else 0,
        kernels=TRANSPOSING_SOLVERS,
    ),
    Rule(
        id="conv-16-bit-batch-sum",
        message=f"the GEMM solvers sum a weight gradient in 16 bits, which fails past {MAX_IMAGES_SUMMED} images",
        effect="wrong",
        kernels=("GemmWrw",),
        applies=_for_convolution(lambda problem: problem.dtype in HALVES and problem.x.shape[0] > MAX_IMAGES_SUMMED),
        code=None,
    ),
]

ACCURACY_RULES = [
    inexact(
        id="conv-16-bit-images",
        message="the GEMM solvers round a 16-bit weight gradient after each image, and a partial sum can overflow",
        kernels=("GemmWrw",),
        applies=lambda case: _is_16_bit(case) and case.problem.x.shape[0] > 1,
    ),
    inexact(
        id="conv-16-bit-col2im",
        message="GemmBwdRest keeps its products in 16 bits, and gives the largest finite value for an infinite sum",
        kernels=("GemmBwdRest",),
        applies=_is_16_bit,
    ),
    inexact(
        id="conv-opencl-16-bit-sum",
        message="MIOpen's direct OpenCL solvers, and their ports to HIP, keep sums of 16-bit data in 16 bits",
        kernels=("ConvOcl", "ConvHipDirectFwd"),
        applies=_is_16_bit,
    ),
    inexact(
        id="conv-winograd-fury-sum",
        message="on gfx11, ConvWinoFuryRxS sums in float16",
        kernels=("ConvWinoFuryRxS",),
        applies=lambda case: case.arch.startswith("gfx11") and _is_float16(case),
    ),
    inexact(
        id="conv-float16-subnormals",
        message="on gfx90a, MIOpen's forward convolution flushes float16 numbers below 6e-5 to zero",
        # No call says whether it computes a gradient, and that of a transposed convolution is a forward one.
        applies=lambda case: case.arch == "gfx90a" and _is_float16(case) and case.problem.direction == FORWARD,
    ),
    inexact(
        id="conv-float16-alternative",
        message="on gfx90a, some solvers ignore FP16_ALT_IMPL, the attribute that keeps float16 gradients below 6e-5",
        kernels=("ConvHipImplicitGemm", "ConvMlirIgemm"),
        applies=lambda case: case.arch == "gfx90a" and _is_float16(case),
    ),
]

FUSION_RULES = [
    inexact(
        id="conv-fusion-relu",
        message="MIOpen's direct fused kernel computes ReLU as a product, and so gives NaN for -inf",
        kernels=(FUSION,),
        applies=_for_convolution(lambda problem: problem.activation.kind == "relu"),
    ),
    inexact(
        id="conv-fusion-float16-sum",
        message="on gfx11, a fusion plan may take ConvWinoFuryRxS's kernel, which sums in float16",
        kernels=(FUSION,),
        applies=lambda case: _is_float16(case) and case.arch.startswith("gfx11"),
    ),
    Rule(
        id="conv-fusion-groups",
        message="MIOpen's direct fused kernel accepts groups, ignores them, and reads past the weights",
        effect="crash",
        kernels=(FUSION,),
        applies=_for_convolution(lambda problem: problem.groups > 1),
        code=None,
    ),
    Rule(
        id="conv-fusion-one-channel",
        message="MIOpen can crash while it compiles a fusion plan for channels-last data of one channel",
        effect="crash",
        kernels=(FUSION,),
        applies=_for_convolution(lambda problem: problem.channels_last and problem.x.shape[1] == 1),
        code=None,
    ),
    Rule(
        id="conv-fusion-speed",
        message="MIOpen's fused kernels are often slower than its best solver, so only tuning picks one",
        effect="slow",
        kernels=(FUSION,),
        code=None,
    ),
]

RULES = [*BIAS_RULES, *PROBLEM_RULES, *SOLVER_RULES, *ACCURACY_RULES, *FUSION_RULES]
