"""Our pooling kernels beside PyTorch's, in bfloat16. Its max-pool gradient is given the winners; ours finds them."""

import sys

import torch
import torch.nn.functional as F
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi


def maximum(x, **geometry):
    plan = mi.plan(mi.max_pool, x, **geometry, backend="hip")
    window, stride, padding = geometry.values()
    return lambda: plan(x), lambda: F.max_pool2d(x, window, stride, padding)


def maximum_gradient(x, **geometry):
    window, stride, padding = ([value] * 2 for value in geometry.values())
    y, winners = F.max_pool2d(x, window, stride, padding, return_indices=True)
    dy = torch.randn_like(y)
    plan = mi.plan(mi.max_pool_backward, dy, x, **geometry, backend="hip")
    by_pytorch = torch.ops.aten.max_pool2d_with_indices_backward
    return lambda: plan(dy, x), lambda: by_pytorch(dy, x, window, stride, padding, [1, 1], False, winners)


def global_average(x):
    plan = mi.plan(mi.avg_pool, x, x.shape[2:], backend="hip")
    return lambda: plan(x), lambda: F.adaptive_avg_pool2d(x, 1)


PROBLEMS = {
    "3x3 maximum, stride 2": (maximum, (128, 64, 112, 112), {"window": 3, "stride": 2, "padding": 1}),
    "5x5 maximum": (maximum, (64, 256, 20, 20), {"window": 5, "stride": 1, "padding": 2}),
    "its gradient": (maximum_gradient, (64, 256, 20, 20), {"window": 5, "stride": 1, "padding": 2}),
    "on larger planes": (maximum_gradient, (16, 64, 112, 112), {"window": 5, "stride": 1, "padding": 2}),
    "7x7 global average": (global_average, (128, 2048, 7, 7), {}),
}


def compare(name, channels_last):
    calls, shape, geometry = PROBLEMS[name]
    by_us, by_pytorch = calls(random(shape, torch.bfloat16, channels_last), **geometry)
    verify(by_us(), by_pytorch().float())
    ours, theirs = milliseconds(by_us), milliseconds(by_pytorch)
    layout = "channels-last" if channels_last else "contiguous"
    print(f"{name:22} {layout:13} {ours * 1000:8.1f} {theirs * 1000:11.1f} {theirs / ours:6.2f}")
    return theirs / ours


if __name__ == "__main__":
    banner()
    print(f"{'problem':36} ours, µs PyTorch, µs  ratio")
    ratios = [compare(name, channels_last) for name in PROBLEMS for channels_last in (False, True)]
    sys.exit(not meets("least", min(ratios), 1))
