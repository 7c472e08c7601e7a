"""Batch normalization, over every axis but the channels.

The parameters have one value for each channel, in x's dtype or, for float16 and bfloat16 data, in float32.
"""

from typing import Any

from ..call import operation
from ..dispatch import run
from . import problem


@operation(problem.inference, "x scale bias mean var", "y")
def batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    var: Any,
    *,
    eps: float = 1e-5,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """(x - mean) / sqrt(var + eps) * scale + bias, with one value of each for a channel. `out` may be `x`."""
    return run(batch_norm, (x, scale, bias, mean, var), (eps,), out, backend, stream)


@operation(problem.training, "x scale bias running_mean running_var", "y saved_mean saved_inv_std")
def batch_norm_training(
    x: Any,
    scale: Any,
    bias: Any,
    running_mean: Any = None,
    running_var: Any = None,
    *,
    momentum: float = 0.1,
    eps: float = 1e-5,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """Normalize by the batch's own statistics. Returns y, saved_mean and saved_inv_std.

    The last two are float32, or float64 for float64 data. The running statistics move, in place, by `momentum` towards
    the batch's mean and unbiased variance.

    MIOpen computes the variance as E[x^2] - E[x]^2 in float32, which fails where the mean is hundreds of deviations
    from zero; `backend="hip"` does not.
    """
    arrays = (x, scale, bias, running_mean, running_var)
    return run(batch_norm_training, arrays, (momentum, eps), out, backend, stream)


@operation(problem.backward, "dy x scale saved_mean saved_inv_std", "dx dscale dbias")
def batch_norm_backward(
    dy: Any,
    x: Any,
    scale: Any,
    saved_mean: Any,
    saved_inv_std: Any,
    *,
    out: Any = None,
    backend: str | None = None,
    stream: Any = None,
) -> Any:
    """The gradients of `batch_norm_training`: dx, channels-last if x or dy is; dscale and dbias, like scale."""
    return run(batch_norm_backward, (dy, x, scale, saved_mean, saved_inv_std), (), out, backend, stream)
