"""Layer, RMS, group and instance norm. Their gradients work the statistics out again, so nothing has to be saved."""

from ...family import Family, Operand, Operation, Scalar
from . import problem, shapes
from .over_channels import group_norm, group_norm_backward, instance_norm, instance_norm_backward
from .over_features import layer_norm, layer_norm_backward, rms_norm, rms_norm_backward

__all__ = [
    "FAMILY",
    "group_norm",
    "group_norm_backward",
    "instance_norm",
    "instance_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "rms_norm",
    "rms_norm_backward",
]

_X, _DY = Operand("x", may_be_out=True), Operand("dy", may_be_out=True)
_WEIGHT, _BIAS = Operand("weight", optional=True), Operand("bias", optional=True)
_EPS, _EPS_OR_NONE = [Scalar("eps")], [Scalar("eps", optional=True)]
_GRADIENTS = ["dx", "dweight", "dbias"]

FAMILY = Family(
    __name__,
    [
        Operation(layer_norm, problem.layer, [_X, _WEIGHT, _BIAS], ["y"], _EPS),
        Operation(layer_norm_backward, problem.layer, [_DY, _X, _WEIGHT], _GRADIENTS, _EPS, shapes.layer),
        Operation(rms_norm, problem.rms, [_X, _WEIGHT], ["y"], _EPS_OR_NONE),
        Operation(rms_norm_backward, problem.rms, [_DY, _X, _WEIGHT], _GRADIENTS[:2], _EPS_OR_NONE, shapes.rms),
        Operation(group_norm, problem.group, [_X, _WEIGHT, _BIAS], ["y"], _EPS),
        Operation(group_norm_backward, problem.group, [_DY, _X, _WEIGHT, _BIAS], _GRADIENTS, _EPS, shapes.group),
        Operation(instance_norm, problem.instance, [_X, _WEIGHT, _BIAS], ["y"], _EPS),
        Operation(instance_norm_backward, problem.instance, [_DY, _X, _WEIGHT], _GRADIENTS, _EPS, shapes.group),
    ],
)
