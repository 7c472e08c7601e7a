"""Our softmax kernel beside torch.softmax: bfloat16, last axis. GB/s counts one read and one write."""

import statistics
import sys

import torch
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

SHAPES = [(2**20, 128), (65536, 1024), (65536, 4096), (4096, 32768), (2048, 50257), (512, 103424), (8, 262144)]


def compare(shape):
    x = random(shape, torch.bfloat16)
    plan = mi.plan(mi.softmax, x, backend="hip")
    verify(plan(x), torch.softmax(x.float(), -1))
    ours, theirs = milliseconds(lambda: plan(x)), milliseconds(lambda: torch.softmax(x, -1))
    megabytes = 2 * x.nbytes / 1e6
    print(f"{shape!s:16} {plan.kernel:15} {megabytes / ours:9,.0f} {megabytes / theirs:12,.0f} {theirs / ours:6.2f}")
    return theirs / ours


if __name__ == "__main__":
    banner()
    print(f"{'shape':16} {'kernel':15} ours GB/s PyTorch GB/s  ratio")
    ratios = [compare(shape) for shape in SHAPES]
    met = [meets("least", min(ratios), 1), meets("geometric mean", statistics.geometric_mean(ratios), 1.4)]
    sys.exit(not all(met))
