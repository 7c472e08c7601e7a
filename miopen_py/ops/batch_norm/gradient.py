"""The first derivatives of batch norm."""

from typing import Any

from ...family.gradient import Gradient, Step
from . import batch_norm, batch_norm_backward, batch_norm_training

FOR_TRAINING = ["x", "scale", "saved_mean", "saved_inv_std"]  # in the order that batch_norm_backward takes them
FOR_INFERENCE = ["x", "scale", "mean", "var"]


def _of_training(step: Step, dy: Any) -> dict[str, Any]:
    dx, dscale, dbias = step.apply(batch_norm_backward, dy, *(step.saved[name] for name in FOR_TRAINING))
    return {"x": dx, "scale": dscale, "bias": dbias}


def _of_inference(step: Step, dy: Any) -> dict[str, Any]:
    """The statistics do not depend on x here, so dx is dy scaled; the parameters' gradients are as in training."""
    xp, eps, gradients = step.xp, step.parameters["eps"], {}
    scale, mean, var = (step.saved[name] for name in ("scale", "mean", "var"))
    if "x" in step.needed:
        gradients["x"] = step.apply(batch_norm, dy, scale, xp.zeros_like(scale), xp.zeros_like(mean), var, eps=eps)
    if "x" in step.saved:
        wide = xp.float64 if dy.dtype == xp.float64 else xp.float32
        inv_std = 1 / xp.sqrt(xp.astype(var, wide) + eps)
        _, dscale, dbias = step.apply(batch_norm_backward, dy, step.saved["x"], scale, xp.astype(mean, wide), inv_std)
        gradients |= {"scale": dscale, "bias": dbias}
        if "mean" in step.needed or "var" in step.needed:
            gain = xp.astype(scale, wide) * inv_std
            gradients["mean"] = xp.astype(-gain * xp.astype(dbias, wide), mean.dtype)
            gradients["var"] = xp.astype(-gain * inv_std * xp.astype(dscale, wide) / 2, var.dtype)
    return gradients


GRADIENTS = {
    batch_norm: Gradient(
        _of_inference,
        uses=lambda parameters: {
            "x": FOR_INFERENCE[1:],
            **dict.fromkeys(["scale", "bias", "mean", "var"], FOR_INFERENCE),
        },
    ),
    batch_norm_training: Gradient(
        _of_training, uses=lambda parameters: dict.fromkeys(["x", "scale", "bias"], FOR_TRAINING)
    ),
}
