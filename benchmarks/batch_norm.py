"""Our batch norm kernels beside PyTorch's: bfloat16 data, float32 parameters. GB/s counts each tensor once."""

import sys

import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

SHAPE = (128, 256, 56, 56)
TARGETS = {"training": 1.5, "backward": 1}


def compare(shape, channels_last):
    """How many times faster than PyTorch we are, in each direction."""
    x, dy = (random(shape, torch.bfloat16, channels_last) for _ in range(2))
    scale, bias, mean = (random(shape[1], torch.float32) for _ in range(3))
    var = torch.ones_like(mean)

    exact = [tensor.double().requires_grad_() for tensor in (x, scale, bias)]
    running = [mean.double(), var.double()]
    expected = F.batch_norm(exact[0], *running, *exact[1:], training=True)
    y, *saved = mi.batch_norm_training(x, scale, bias, mean, var, backend="hip")
    gradients = mi.batch_norm_backward(dy, x, scale, *saved, backend="hip")
    wanted = [expected, *running, *torch.autograd.grad(expected, exact, dy.double())]
    for result, want in zip([y, mean, var, *gradients], wanted, strict=True):
        verify(result, want.detach(), 3e-3 if result.ndim > 1 else 1e-5)
    inferred = mi.batch_norm(x, scale, bias, mean, var, backend="hip")
    verify(inferred, F.batch_norm(exact[0], *running, *exact[1:]).detach(), 3e-3)

    # What F.batch_norm and its autograd node call, without the host time of autograd.
    _, *kept, reserve, implementation = torch._batch_norm_impl_index(x, scale, bias, mean, var, True, 0.1, 1e-5, True)
    rest = (scale, mean, var, *kept, True, 1e-5, [True] * 3, reserve)
    pairs = {
        "inference": (
            lambda: mi.batch_norm(x, scale, bias, mean, var, backend="hip"),
            lambda: F.batch_norm(x, mean, var, scale, bias),
        ),
        "training": (
            lambda: mi.batch_norm_training(x, scale, bias, mean, var, backend="hip"),
            lambda: F.batch_norm(x, mean, var, scale, bias, training=True),
        ),
        "backward": (
            lambda: mi.batch_norm_backward(dy, x, scale, *saved, backend="hip"),
            lambda: torch.ops.aten._batch_norm_impl_index_backward(implementation, x, dy, *rest),
        ),
    }
    ratios, layout = {}, "channels-last" if channels_last else "contiguous"
    for direction, calls in pairs.items():
        ours, theirs = map(milliseconds, calls)
        rate = (3 if direction == "backward" else 2) * x.nbytes / 1e6 / ours
        print(f"{layout:14} {direction:10} {ours:8.3f} {rate:6,.0f} {theirs:11.3f} {theirs / ours:6.2f}")
        ratios[direction, layout] = theirs / ours
    return ratios


if __name__ == "__main__":
    banner()
    print(f"{SHAPE!s:25}  ours ms   GB/s  PyTorch ms  ratio")
    ratios = compare(SHAPE, False) | compare(SHAPE, True)
    met = [meets(", ".join(key), ratio, TARGETS[key[0]]) for key, ratio in ratios.items() if key[0] in TARGETS]
    sys.exit(not all(met))
