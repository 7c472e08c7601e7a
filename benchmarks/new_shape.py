"""The host's time for a convolution's first call on a new shape, when its kernel is already compiled."""

import functools
import statistics
import sys
import time

import torch
import torch.nn.functional as F
from harness import banner, meets, random, verify

import miopen_py as mi

SIDES = (functools.partial(mi.conv2d, backend="hip"), F.conv2d)


def timed(conv, x, w):
    torch.cuda.synchronize()
    start = time.perf_counter()
    y = conv(x, w, padding=1)
    return 1000 * (time.perf_counter() - start), y


def compare(layout, channels_last):
    w = random((128, 128, 3, 3), torch.bfloat16, channels_last)
    times = []
    for height in range(300, 200, -1):  # downwards, so that PyTorch's allocator has room for each result
        x = random((1, 128, height, 256), torch.bfloat16, channels_last)
        (ours, y), (theirs, expected) = (timed(conv, x, w) for conv in SIDES)
        verify(y, expected.float())
        times.append((ours, theirs))
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print(f"{layout}: PyTorch takes {theirs:.2f} ms, and we take {ours / theirs:.2f} times that")
    return meets(f"{layout}, ms", ours, most=0.5)


if __name__ == "__main__":
    banner()
    sys.exit(not all([compare("contiguous", False), compare("channels-last", True)]))
