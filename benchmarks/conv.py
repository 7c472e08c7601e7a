"""Our convolution kernels beside PyTorch's: cuDNN on an NVIDIA GPU, and MIOpen on an AMD one. Channels-last.

Both sides choose their kernel by timing. With --untuned, ours is the one that a first call takes.
"""

import os
import statistics
import sys
import tempfile

os.environ.setdefault("PYTORCH_MIOPEN_SUGGEST_NHWC", "1")  # or PyTorch on ROCm converts to NCHW

import torch
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

PROBLEMS = {  # x, weight, stride, padding, dtype
    "CK example": ((128, 256, 71, 71), (256, 256, 3, 3), 2, 1, torch.float16),
    "ResNet 3x3": ((128, 128, 28, 28), (128, 128, 3, 3), 1, 1, torch.bfloat16),
    "ResNet 1x1": ((128, 1024, 14, 14), (256, 1024, 1, 1), 1, 0, torch.bfloat16),
    "patch embedding": ((32, 3, 378, 378), (1152, 3, 14, 14), 14, 0, torch.bfloat16),
    "depthwise": ((128, 384, 28, 28), (384, 1, 3, 3), 1, 1, torch.bfloat16),
    "video VAE": ((1, 128, 16, 128, 128), (128, 128, 3, 3, 3), 1, 1, torch.bfloat16),
}
DIRECTIONS = ("forward", "data", "weights")


def by_pytorch(direction, x, w, dy, stride, padding, groups):
    axes = x.ndim - 2
    geometry = ([stride] * axes, [padding] * axes, [1] * axes, False, [0] * axes, groups)
    if direction == "forward":
        return torch.convolution(x, w, None, *geometry)
    wanted = [direction == "data", direction == "weights", False]
    return torch.ops.aten.convolution_backward(dy, x, w, None, *geometry, wanted)[wanted.index(True)]


def compare(name):
    """Yields the direction, our speed over PyTorch's, and our workspace over the size of the weights."""
    x_shape, w_shape, stride, padding, dtype = PROBLEMS[name]
    geometry = {"stride": stride, "padding": padding, "groups": x_shape[1] // w_shape[1]}
    x, w = random(x_shape, dtype, channels_last=True), random(w_shape, dtype, channels_last=True)
    dy = random(by_pytorch("forward", x, w, None, **geometry).shape, dtype, channels_last=True)
    gigaflops = 2 * dy.numel() * w[0].numel() / 1e9
    calls = [(mi.conv, x, w), (mi.conv_backward_data, dy, w, x_shape), (mi.conv_backward_weights, dy, x, w_shape)]
    for direction, call in zip(DIRECTIONS, calls, strict=True):
        plan = mi.plan(*call, **geometry, backend="hip")
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            verify(plan(*call[1:3]), by_pytorch(direction, x.float(), w.float(), dy.float(), **geometry))
        ours = milliseconds(lambda: plan(*call[1:3]))  # noqa: B023
        theirs = milliseconds(lambda: by_pytorch(direction, x, w, dy, **geometry))  # noqa: B023
        speeds = f"{gigaflops / ours:8.1f} {gigaflops / theirs:8.1f} {theirs / ours:6.2f}"
        print(f"{name:16} {direction:8} {plan.kernel:25} {speeds} {plan.workspace_bytes:12,}")
        yield direction, theirs / ours, plan.workspace_bytes / w.nbytes


def main():
    banner()
    torch.backends.cudnn.benchmark = True
    print(f"{'problem':25} {'kernel':25} {'TFLOP/s':>8} {'peer':>8} {'ratio':>6} {'workspace':>12}")
    with tempfile.TemporaryDirectory() as folder, mi.options(tune="--untuned" not in sys.argv):
        os.environ["MIOPEN_PY_TUNING_FILE"] = f"{folder}/tuning.jsonl"
        rows = [(name, *row) for name in PROBLEMS for row in compare(name)]
    ratios = {(name, direction): ratio for name, direction, ratio, _ in rows}
    return [
        meets("geometric mean", statistics.geometric_mean(ratios.values()), 0.5),
        meets("least", min(ratios.values()), 0.25),
        meets("patch embedding, least", min(ratios["patch embedding", direction] for direction in DIRECTIONS), 1),
        meets("CK example, data", ratios["CK example", "data"], 0.4),
        meets("copies of the weights, most", max(row[3] for row in rows if row[1] != "weights"), most=1),
    ]


if __name__ == "__main__":
    sys.exit(not all(main()))
