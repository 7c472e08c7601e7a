"""Our elementwise and dropout kernels beside a copy and PyTorch. GB/s counts each tensor once."""

import functools
import sys

import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

TARGET = 0.85  # of a copy's bytes each second
TOKENS, IMAGES, SMALL_IMAGES = (64, 1024, 2048), (128, 256, 64, 64), (1024, 2048, 7, 7)
PYTORCH = {"add": torch.add, "mul": torch.mul, "div": torch.div, "max": torch.maximum}

# The name, the kind, the shapes of a and b, and whether a is channels-last.
ELEMENTWISE = [
    ("same shape", "add", TOKENS, TOKENS, False),
    ("same shape", "div", TOKENS, TOKENS, False),
    ("bias", "add", TOKENS, (2048,), False),
    ("bias, odd length", "add", (2048, 50257), (50257,), False),
    ("for each row", "div", TOKENS, (64, 1024, 1), False),
    ("for each channel", "mul", IMAGES, (256, 1, 1), False),
    ("for each channel, 7 x 7", "mul", SMALL_IMAGES, (2048, 1, 1), False),
    ("for each channel, last", "mul", IMAGES, (256, 1, 1), True),
    ("scalar", "max", TOKENS, (), False),
    ("both sides", "add", (64, 1024, 1), (64, 1, 4096), False),
]
DROPOUT = [("contiguous", IMAGES, False), ("channels-last", IMAGES, True)]


@functools.cache
def copy_speed():
    x = random(TOKENS, torch.bfloat16)
    y = torch.empty_like(x)
    return 2 * x.nbytes / 1e6 / milliseconds(lambda: y.copy_(x))


def report(name, nbytes, ours, theirs):
    speed, peer = (nbytes / 1e6 / milliseconds(function) for function in (ours, theirs))
    print(f"{name:42} {speed:9,.0f} {peer:12,.0f} {speed / copy_speed():10.2f}")
    return speed / copy_speed()


def elementwise(dtype, name, kind, a_shape, b_shape, channels_last):
    a, b = random(a_shape, dtype, channels_last), random(b_shape, dtype)
    b = b.abs() + 0.5 if kind == "div" else b
    plan = mi.plan(mi.elementwise, a, b, kind, backend="hip")
    verify(y := plan(a, b), PYTORCH[kind](a.float(), b.float()))
    name = f"{mi.as_dtype(dtype)} {kind}, {name}"
    return report(name, a.nbytes + b.nbytes + y.nbytes, lambda: plan(a, b), lambda: PYTORCH[kind](a, b))


def dropout(dtype, name, shape, channels_last):
    x = random(shape, dtype, channels_last)
    plan = mi.plan(mi.dropout, x, 0.1, seed=1, backend="hip")
    y = plan(x)
    verify(y[:2].cpu(), mi.dropout(x[:2].float().cpu(), 0.1, seed=1, backend="reference"))
    verify(y, x.float() * (y != 0) / 0.9)
    verify((y == 0).float().mean(), torch.tensor(0.1, device=x.device))
    return report(f"{mi.as_dtype(dtype)} dropout, {name}", 2 * x.nbytes, lambda: plan(x), lambda: F.dropout(x, 0.1))


if __name__ == "__main__":
    banner()
    print(f"a copy: {copy_speed():,.0f} GB/s\n{'':42} ours GB/s PyTorch GB/s  of a copy")
    of_elementwise = [elementwise(torch.bfloat16, *row) for row in ELEMENTWISE]
    of_elementwise += [elementwise(torch.float32, *row) for row in ELEMENTWISE[:3:2]]
    of_dropout = [dropout(dtype, *row) for dtype in (torch.bfloat16, torch.float32) for row in DROPOUT]
    met = [meets("elementwise, least", min(of_elementwise), TARGET), meets("dropout, least", min(of_dropout), TARGET)]
    sys.exit(not all(met))
