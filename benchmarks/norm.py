"""Our layer, RMS, group and instance norm beside PyTorch's, in bfloat16.

GB/s counts each tensor once. PyTorch's gradients are given the statistics of the forward pass; ours find them again.
"""

import functools
import statistics
import sys
from typing import NamedTuple

import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

ROWS = [(65536, 384), (32768, 1152), (16384, 4096)]
GROUPS = 32
IMAGES = [("group", (1, 128, 1024, 1024)), ("group", (1, 256, 16, 128, 128)), ("instance", (2, 32, 128, 128, 128))]


class Figures(NamedTuple):
    forward: float  # our speed over PyTorch's
    backward: float
    of_copy: float  # our forward speed over that of a copy of x


def layer(x, dy, weight, bias):
    return (
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        lambda: mi.layer_norm(x, weight.shape, weight, bias),
        lambda: mi.layer_norm_backward(dy, x, weight.shape, weight),
    )


def rms(x, dy, weight):
    return (
        lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
        lambda: mi.rms_norm(x, weight.shape, weight, eps=1e-6),
        lambda: mi.rms_norm_backward(dy, x, weight.shape, weight, eps=1e-6),
    )


def group(x, dy, weight, bias):
    return (
        lambda x, weight, bias: F.silu(F.group_norm(x, GROUPS, weight, bias)),
        lambda: mi.group_norm(x, GROUPS, weight, bias, activation="silu"),
        lambda: mi.group_norm_backward(dy, x, GROUPS, weight, bias, activation="silu"),
    )


def instance(x, dy, weight, bias):
    return (
        lambda x, weight, bias: F.instance_norm(x, weight=weight, bias=bias),
        lambda: mi.instance_norm(x, weight, bias),
        lambda: mi.instance_norm_backward(dy, x, weight),
    )


NORMS = {"layer": layer, "RMS": rms, "group": group, "instance": instance}


def differentiated(function, tensors, dy):
    """The result, and a call that gives its gradients."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    y = function(*leaves)
    return y.detach(), functools.partial(torch.autograd.grad, y, leaves, dy, retain_graph=True)


def compare(name, shape, channels_last=False):
    x, dy = (random(shape, torch.bfloat16, channels_last) for _ in range(2))
    parameters = [random(shape[1], torch.bfloat16) for _ in range(1 if name == "RMS" else 2)]
    by_pytorch, forward, backward = NORMS[name](x, dy, *parameters)

    y, gradients = differentiated(by_pytorch, [tensor.double() for tensor in (x, *parameters)], dy.double())
    for result, expected in zip([forward(), *backward()], [y, *gradients()], strict=True):
        verify(result, expected, 4e-3)

    _, gradients = differentiated(by_pytorch, [x, *parameters], dy)
    ours = milliseconds(forward), milliseconds(backward)
    theirs = milliseconds(lambda: by_pytorch(x, *parameters)), milliseconds(gradients)
    found = Figures(theirs[0] / ours[0], theirs[1] / ours[1], milliseconds(x.clone) / ours[0])
    rates = [tensors * x.nbytes / 1e6 / time for tensors, time in zip((2, 3), ours, strict=True)]
    print(
        f"{name:8} {shape!s:23} {'channels-last' if channels_last else 'contiguous':13} "
        f"{rates[0]:12,.0f} {found.forward:6.2f} {found.of_copy:9.2f} {rates[1]:13,.0f} {found.backward:6.2f}"
    )
    return found


def main():
    banner()
    print(f"{'':46} forward GB/s  ratio of a copy backward GB/s  ratio")
    rows = [compare(name, shape) for name in ("layer", "RMS") for shape in ROWS]
    images = [compare(name, shape, channels_last) for name, shape in IMAGES for channels_last in (False, True)]
    return [
        meets("layer and RMS, least", min(min(found.forward, found.backward) for found in rows), 1),
        meets("layer and RMS, mean forward", statistics.geometric_mean(found.forward for found in rows), 1.3),
        meets("layer and RMS, mean backward", statistics.geometric_mean(found.backward for found in rows), 1.5),
        meets("group and instance, least share of a copy's speed", min(found.of_copy for found in images), 0.55),
        meets("group and instance, least backward", min(found.backward for found in images), 2),
    ]


if __name__ == "__main__":
    with mi.options(backend="hip"):
        sys.exit(not all(main()))
