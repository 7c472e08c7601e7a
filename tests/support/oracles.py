"""Ops by PyTorch on the CPU, in float64."""

import itertools
import math

import torch
import torch.nn.functional as F
from support import wide
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

ELEMENTWISE = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "max": torch.maximum,
    "min": torch.minimum,
}


def conv(x, weight, bias=None, *, stride=1, padding=0, dilation=1, groups=1):
    """Takes tensors. `padding` may have a (before, after) pair for each axis."""
    if isinstance(padding, tuple) and isinstance(padding[0], tuple):
        x, padding = F.pad(x, [end for pair in reversed(padding) for end in pair]), 0
    return getattr(F, f"conv{x.ndim - 2}d")(x, weight, bias, stride, padding, dilation, groups)


def conv_shape(x_shape, w_shape, **parameters):
    return tuple(conv(torch.empty(x_shape, device="meta"), torch.empty(w_shape, device="meta"), **parameters).shape)


def conv_and_gradients(x, weight, dy, **parameters):
    """y, dx and dw"""
    x, weight = wide(x).contiguous().requires_grad_(), wide(weight).contiguous().requires_grad_()
    y = conv(x, weight, **parameters)
    return y, *torch.autograd.grad(y, (x, weight), wide(dy).contiguous())


def attention(dy, q, k, v, mask=None, causal=False, scale=None):
    """y, dq, dk and dv"""
    q, k, v = (wide(array).contiguous().requires_grad_() for array in (q, k, v))
    added = torch.full((q.shape[2], k.shape[2]), -math.inf if causal else 0, dtype=torch.float64).triu(1)
    if mask is not None:
        added = added + (wide(mask).log() if "bool" in str(mask.dtype) else wide(mask))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        y = F.scaled_dot_product_attention(q, k, v, added, scale=scale, enable_gqa=True)
    return y, *torch.autograd.grad(y, (q, k, v), wide(dy).contiguous())


def with_gradients(function, tensors, dy):
    """The result, and the gradient of each of these arrays."""
    leaves = [wide(tensor).contiguous().requires_grad_() for tensor in tensors]
    y = function(*leaves)
    return y.detach(), *torch.autograd.grad(y, leaves, wide(dy).contiguous(), materialize_grads=True)


def reduce(x, kind, axis=None, keepdims=False):
    """Takes a tensor. PyTorch's products and indices take one axis, so the axes are first joined into one."""
    axes = range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    axes = sorted(index % x.ndim for index in axes) if x.ndim else []
    kept = [index for index in range(x.ndim) if index not in axes]
    rows = x.permute(kept + axes).reshape([x.shape[i] for i in kept] + [math.prod(x.shape[i] for i in axes)])
    if kind.startswith("norm"):
        y = torch.linalg.vector_norm(rows, int(kind[-1]), -1)
    else:
        y = getattr(torch, {"max": "amax", "min": "amin"}.get(kind, kind))(rows, -1)
    return y.reshape([1 if index in axes else length for index, length in enumerate(x.shape)]) if keepdims else y


def recurrent(cell, x, weights, state, dy, dstate, bidirectional=False, batch_first=False, lengths=None):
    """The results of a forward op, and those of its gradient. `state` and `dstate` are lists, or None."""
    hidden, kind = weights[0][1].shape[1], {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(cell)
    sizes = x.shape[2], hidden, len(weights) // (1 + bidirectional)
    options = {"bias": len(weights[0]) == 4, "bidirectional": bidirectional, "batch_first": batch_first}
    module = (kind(*sizes, **options) if kind else torch.nn.RNN(*sizes, nonlinearity=cell, **options)).double()
    for parameter, weight in zip(module.parameters(), itertools.chain(*weights), strict=True):
        parameter.data = wide(weight).contiguous()
    zeros = [torch.zeros(len(weights), x.shape[not batch_first], hidden)] * (2 if cell == "lstm" else 1)
    x, *first = (wide(tensor).contiguous().requires_grad_() for tensor in (x, *(state or zeros)))
    packed = x if lengths is None else pack_padded_sequence(x, lengths, batch_first, enforce_sorted=False)
    y, last = module(packed, tuple(first) if cell == "lstm" else first[0])
    if lengths is not None:
        y, _ = pad_packed_sequence(y, batch_first, total_length=x.shape[batch_first])
    results = [y, *(last if cell == "lstm" else [last])]
    given = [wide(tensor).contiguous() for tensor in (dy, *(dstate or zeros))]
    dx, *rest = torch.autograd.grad(results, [x, *module.parameters(), *first], given)
    dweights = torch.cat([gradient.flatten() for gradient in rest[: -len(first)]])
    return tuple(result.detach() for result in results), (dx, dweights, *rest[-len(first) :])


def ctc(log_probs, targets, input_lengths, target_lengths, dy, blank=0):
    """The losses and their gradient."""
    integers = torch.tensor(targets, dtype=torch.int64), input_lengths, target_lengths
    return with_gradients(lambda x: F.ctc_loss(x, *integers, blank, "none"), [log_probs], dy)
