"""Convolution by PyTorch on the CPU, in float64."""

import torch
import torch.nn.functional as F
from support import wide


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
