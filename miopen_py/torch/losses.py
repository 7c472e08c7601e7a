"""The CTC loss, under `torch.nn.functional`'s signature."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..descriptors.base import one_of
from ..ops import ctc as ops
from .arguments import autocasting, is_recorded, require_floats
from .library import operator_for

_loss = operator_for(ops.ctc_loss)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """As `torch.nn.functional.ctc_loss`, with first derivatives.

    Args:
        log_probs: Of shape (steps, batch, classes), or (steps, classes) for one sequence.
        targets: The labels: a padded row for each sequence, or all of them end to end. They are read on the host.
        input_lengths: The steps of each sequence.
        target_lengths: The labels of each sequence.
        blank: The class that stands for no label.
        reduction: "none", "sum", or "mean", which first divides each loss by its target's length.
        zero_infinity: Whether an infinite loss, and its gradient, become zero.

    Returns:
        The losses, or their sum or mean.

    Raises:
        ShapeError: The shapes and parameters do not make a valid problem.
        UnsupportedError: `log_probs` is not of a real floating type.
    """
    require_floats("ctc_loss", log_probs)
    reduction = one_of("reduction", reduction, ("none", "sum", "mean"))
    x = log_probs.float() if autocasting(log_probs, "cpu") else log_probs
    return run_ctc_loss(_loss, x, targets, (input_lengths, target_lengths), blank, reduction, zero_infinity)


def run_ctc_loss(
    op: Callable[..., Any], log_probs: Any, targets: Any, lengths: Any, blank: int, reduction: str, zero_infinity: bool
) -> Any:
    """`op` gives the loss of each sequence. `lengths` has those of the inputs, and those of the targets."""
    x = log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs
    steps, labels = (torch.as_tensor(values).reshape(-1) for values in lengths)
    if x.is_cuda and targets.dtype == torch.int32 and is_recorded(x):  # cuDNN and MIOpen take these, and do not save x
        x = x.clone()
    if zero_infinity and x.requires_grad:  # this keeps those sequences' gradient, which is NaN, from reaching log_probs
        x = torch.where(op(x.detach(), targets, steps, labels, blank=blank).isinf()[:, None], x.detach(), x)
    losses = op(x, targets, steps, labels, blank=blank)
    if zero_infinity:
        losses = losses.masked_fill(losses.isinf(), 0)
    if reduction == "none":
        return losses.squeeze(0) if log_probs.ndim == 2 else losses
    return losses.sum() if reduction == "sum" else (losses / _beside(losses, labels).clamp_min(1)).mean()


def _beside(losses: Any, counts: Any) -> Any:
    """The counts, with the dtype and device of the losses. A copy from the host would spoil a graph's capture."""
    if losses.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing():
        return torch.stack([losses.new_full((), count) for count in counts.tolist()])
    return counts.to(losses)
