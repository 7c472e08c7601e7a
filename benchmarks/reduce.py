"""Our reductions beside PyTorch's. GB/s counts one read of x."""

import sys

import torch
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

PYTORCH = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "argmax": torch.argmax,
    "norm2": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
}

# The kind, the shape of x, the axes, its dtype, and whether it is channels-last.
PROBLEMS = {
    "everything": ("sum", (1 << 26,), 0, torch.float32, False),
    "short rows": ("mean", (1 << 20, 64), 1, torch.bfloat16, False),
    "long rows": ("norm2", (4096, 16384), 1, torch.bfloat16, False),
    "columns": ("sum", (65536, 1024), 0, torch.bfloat16, False),
    "a middle axis": ("max", (256, 64, 4096), 1, torch.float16, False),
    "bias gradient": ("sum", (128, 256, 56, 56), (0, 2, 3), torch.bfloat16, False),
    "the same, channels-last": ("sum", (128, 256, 56, 56), (0, 2, 3), torch.bfloat16, True),
    "the likeliest word": ("argmax", (2048, 50257), 1, torch.bfloat16, False),
    "the likeliest class": ("argmax", (16, 21, 512, 512), 1, torch.float32, False),
}


def compare(name):
    kind, shape, axis, dtype, channels_last = PROBLEMS[name]
    x = random(shape, dtype, channels_last)
    plan = mi.plan(mi.reduce, x, kind, axis, backend="hip")
    verify(plan(x), PYTORCH[kind](x.double(), axis).double(), 1e-12 if "max" in kind else 4e-3)
    ours, theirs = milliseconds(lambda: plan(x)), milliseconds(lambda: PYTORCH[kind](x, axis))
    print(f"{name:24} {kind:7} {x.nbytes / 1e6 / ours:9,.0f} {x.nbytes / 1e6 / theirs:12,.0f} {theirs / ours:6.2f}")
    return theirs / ours


if __name__ == "__main__":
    banner()
    print(f"{'':32} ours GB/s PyTorch GB/s  ratio")
    sys.exit(not meets("least", min(map(compare, PROBLEMS)), 0.9))
