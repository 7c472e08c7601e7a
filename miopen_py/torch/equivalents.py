"""Some of our ops in terms of PyTorch's own, for the derivatives that ours lack.

None calls an operator that the drop-in replaces, or one that PyTorch gives to MIOpen.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from ..errors import UnsupportedError
from ..family.record import Record
from ..ops.attention.problem import default_scale


def to_save(record: Record, tensors: Sequence[Any]) -> Sequence[Any]:
    """All but a plain group norm's bias. No gradient depends on its values, so PyTorch lets a program change it."""
    is_plain_group_norm = record.op.name == "group_norm" and record.parameters["activation"] is None
    return (*tensors[:2], None) if is_plain_group_norm else tensors


def gradients(record: Record, tensors: Sequence[Any], wanted: Sequence[bool], dys: Sequence[Any]) -> list[Any]:
    """As `Record.gradients`, by running the op again in PyTorch. They have derivatives if autograd is on."""
    create_graph, wide_type = torch.is_grad_enabled(), torch.promote_types(tensors[0].dtype, torch.float32)
    with torch.enable_grad(), torch.autocast(tensors[0].device.type, enabled=False):
        aliases = [None if tensor is None else tensor.view_as(tensor) for tensor in tensors]  # one may be given twice
        if wanted[-1] and aliases[-1] is None:  # the bias that `to_save` left out
            aliases[-1] = tensors[0].new_zeros(record.shapes[-1], dtype=wide_type, requires_grad=True)
        wide = [t if t is None or t.dtype == torch.bool else t.to(wide_type) for t in aliases]
        results = [y.to(tensors[0].dtype) for y in EQUIVALENTS[record.op.name](**record.keywords(wide))]
        inputs = [alias for alias, is_wanted in zip(aliases, wanted, strict=True) if is_wanted]
        found = iter(torch.autograd.grad(results, inputs, dys, create_graph=create_graph))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _layer_norm(x: Any, normalized_shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    return torch.native_layer_norm(x, normalized_shape, weight, bias, eps)[:1]


def _rms_norm(x: Any, normalized_shape: Any, weight: Any, eps: float | None) -> Any:
    squares = x.square().mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
    y = x * torch.rsqrt(squares + (torch.finfo(x.dtype).eps if eps is None else eps))
    return [y if weight is None else y * weight]


def _group_norm(x: Any, groups: int, weight: Any, bias: Any, eps: float, activation: object = None) -> Any:
    if activation is not None:
        raise UnsupportedError("group norm with an activation has no second derivative")
    rows, spread = x.reshape(x.shape[0], groups, -1), (-1, *[1] * (x.ndim - 2))
    y = torch.native_layer_norm(rows, rows.shape[2:], None, None, eps)[0].view(x.shape)
    y = y if weight is None else y * weight.view(spread)
    return [y if bias is None else y + bias.view(spread)]


def _instance_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    return _group_norm(x, x.shape[1], weight, bias, eps)


def _attention(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None) -> Any:
    added = q.new_full((q.shape[2], k.shape[2]), -math.inf if causal else 0).triu(1)
    if mask is not None:
        added = added.where(mask, -math.inf) if mask.dtype == torch.bool else added + mask
    k, v = (tensor.repeat_interleave(q.shape[1] // max(k.shape[1], 1), 1) for tensor in (k, v))
    scores = q @ k.mT * (default_scale(q.shape[3]) if scale is None else scale) + added
    return [torch.ops.aten._safe_softmax(scores, -1) @ v]


def _max_pool(x: Any, window: Any, **parameters: Any) -> Any:
    return getattr(functional, f"max_pool{x.ndim - 2}d")(x, window, **parameters, return_indices=True)[:1]


def _ctc_loss(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, blank: int) -> Any:
    labels = torch.as_tensor(targets, dtype=torch.long, device=log_probs.device)
    lengths = (torch.as_tensor(values).tolist() for values in (input_lengths, target_lengths))
    return torch.ops.aten._ctc_loss(log_probs, labels, *lengths, blank)[:1]


def _recurrent(
    cell: Callable[..., Any], x: Any, weights: Any, state: Any, bidirectional: bool, batch_first: bool, lengths: Any
) -> Any:
    """`cell(x, state, *weights)` makes one step. A state is a sequence: h, and for an LSTM c."""
    directions, size = 2 if bidirectional else 1, 4 if len(weights) > 2 and weights[2].ndim == 1 else 2
    steps, last = list(x.unbind(1 if batch_first else 0)), []
    counts = [len(steps)] if lengths is None else torch.as_tensor(lengths).tolist()
    ends = torch.stack([x.new_full((1,), n, dtype=torch.long) for n in counts])  # a copy would spoil a graph's capture
    for first_unit in range(0, len(weights) // size, directions):
        outputs = []
        for unit in range(first_unit, first_unit + directions):
            now, ys = [part[unit] for part in state], {}
            for index in range(len(steps)) if unit == first_unit else reversed(range(len(steps))):
                after = cell(steps[index], now, *weights[unit * size : (unit + 1) * size])
                now = [torch.where(index < ends, new, old) for new, old in zip(after, now, strict=True)]
                ys[index] = torch.where(index < ends, after[0], 0)
            outputs.append(ys)
            last.append(now)
        steps = [torch.cat([ys[index] for ys in outputs], 1) for index in range(len(steps))]
    return [torch.stack(steps, 1 if batch_first else 0), *map(torch.stack, zip(*last, strict=True))]


def _with_one_state(cell: Callable[..., Any], state: Any, **arguments: Any) -> Any:
    return _recurrent(lambda x, now, *weights: [cell(x, now[0], *weights)], state=[state], **arguments)


def _rnn(nonlinearity: str, **arguments: Any) -> Any:
    return _with_one_state(getattr(torch, f"rnn_{nonlinearity}_cell"), **arguments)


# `library` uses these too, since a layer that `convert` moves must keep the derivatives that it had.
FOR_OPERATORS: dict[str, Callable[..., Sequence[Any]]] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "lstm": functools.partial(_recurrent, torch.lstm_cell),
    "gru": functools.partial(_with_one_state, torch.gru_cell),
    "rnn": _rnn,
    "ctc_loss": _ctc_loss,
    "attention": _attention,
}
EQUIVALENTS = FOR_OPERATORS | {"max_pool": _max_pool}
