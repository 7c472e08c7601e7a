"""MIOpen's faults in activations."""

import functools

from ...descriptors import ActivationDescriptor, TensorDescriptor
from ...descriptors.activation import MODES
from ...dtypes import DType
from ...family import ONE, ZERO, Case, Rule, answers_not_implemented, tensor_rules, void
from ...family.rule import inexact, miopen_is_installed
from ...raw import binding

# The kinds that are PyTorch's for every input. For the rest, see `doubtful` in activation.hip.
RIGHT_BACKWARD = ("identity", "sigmoid", "tanh", "leaky_relu")
RIGHT_FORWARD = (*RIGHT_BACKWARD, "abs", "softplus")
EXPONENTIAL = ("sigmoid", "tanh", "softplus", "elu")


@functools.cache
def _lacks_bfloat16() -> bool:
    relu, tensor = ActivationDescriptor("relu"), TensorDescriptor((1, 1, 1, 1), DType.bfloat16)
    return answers_not_implemented("miopenActivationForward", relu, ONE, tensor, void(0), ZERO, tensor, void(0))


@functools.cache
def _has_working_clamp() -> bool:
    """MIOpen carries its kernels' source. In some builds, the clamp calls a function that is not there."""
    if not miopen_is_installed():
        return False
    return binding.contains(b"ActivationFunction_Clamp") and not binding.contains(b"ActivationFunction_ClampU(n,")


def _kind(case: Case) -> str:
    return str(case.problem.function.kind)


def _has_parameter_outside_float16(case: Case) -> bool:
    values = (case.problem.function.alpha, case.problem.function.beta)
    return case.problem.dtype == DType.float16 and any(v and not 2**-14 <= abs(v) <= 65504 for v in values)


SPECIAL_VALUES = Rule(
    id="activation-special-values",
    message="several of MIOpen's activations differ from PyTorch's at NaN, infinities and corners",
    effect="wrong",
    remedy="correct",
    applies=lambda case: _kind(case) not in (RIGHT_BACKWARD if case.problem.backward else RIGHT_FORWARD),
    code=None,
)
ZERO_TANH = Rule(
    id="activation-tanh-parameters",
    message="MIOpen's tanh is beta * tanh(alpha * x), so if either is left at 0, every result is 0",
    effect="wrong",
    remedy="restate",
    applies=lambda case: False,  # ours default to 1; only a MIOpenDriver command can leave them out
    fix="Set alpha and beta to 1.",
)

RULES = [
    Rule(
        id="activation-kind",
        message="MIOpen has no GELU, SiLU, Mish, hardswish or hardsigmoid; "
        "and its clamp, new in 3.5, does not compile in some builds",
        details=lambda case: f"MIOpen has no {'working ' * (_kind(case) == 'clamp')}{_kind(case)} activation",
        effect="declines",
        applies=lambda case: _kind(case) not in MODES or (_kind(case) == "clamp" and not _has_working_clamp()),
    ),
    tensor_rules.no_float64("activation", "MIOpen has no float64 activations, and does not check for them", "declines"),
    tensor_rules.no_bfloat16(
        "activation",
        "activation",
        applies=lambda case: case.problem.dtype == DType.bfloat16 and _lacks_bfloat16(),
    ),
    Rule(
        id="activation-power-gradient",
        message="MIOpen's gradient of power ignores dy",
        effect="wrong",
        applies=lambda case: _kind(case) == "power" and case.problem.backward,
    ),
    Rule(
        id="activation-tanh-gradient",
        message="MIOpen's gradient of tanh squares y and divides by beta, which fails for a beta far from 1",
        effect="wrong",
        applies=lambda case: (
            _kind(case) == "tanh" and case.problem.backward and not 1e-2 <= abs(case.problem.function.beta) <= 1e2
        ),
    ),
    Rule(
        id="activation-float16-power",
        message="MIOpen computes float16 powers in float16, and the exponent multiplies the base's rounding error",
        effect="wrong",
        applies=lambda case: case.problem.dtype == DType.float16 and _kind(case) == "power",
    ),
    Rule(
        id="activation-float16-parameters",
        message="MIOpen rounds an activation's parameters to float16, which loses those outside its range",
        effect="wrong",
        applies=_has_parameter_outside_float16,
    ),
    inexact(
        id="activation-softplus-tail",
        message="MIOpen's softplus takes log(1 + exp(x)), which rounds the small results to 0",
        applies=lambda case: _kind(case) == "softplus" and not case.problem.backward,
    ),
    inexact(
        id="activation-elu-tail",
        message="MIOpen takes ELU's gradient from y + alpha, which rounds the small ones to 0",
        applies=lambda case: _kind(case) == "elu" and case.problem.backward,
    ),
    inexact(
        id="activation-float16-exponentials",
        message="MIOpen computes float16 exponentials in float16, where they overflow and lose the small results",
        applies=lambda case: case.problem.dtype == DType.float16 and _kind(case) in EXPONENTIAL,
    ),
    SPECIAL_VALUES,
    ZERO_TANH,
    tensor_rules.only_ranks("activation", [2, 3, 4, 5], "it can read out of bounds", "crash"),
]
