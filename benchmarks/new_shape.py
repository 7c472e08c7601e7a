"""The host's time for a convolution's first call on a new shape, when its kernel is already compiled."""

import statistics
import sys
import time

import torch
from harness import banner, meets, random

import miopen_py as mi


def milliseconds_for_new_shapes(channels_last):
    w = random((128, 128, 3, 3), torch.bfloat16, channels_last)
    times = []
    for height in range(300, 200, -1):
        x = random((1, 128, height, 256), torch.bfloat16, channels_last)
        torch.empty_like(x)  # so that PyTorch's allocator has room for the result
        torch.cuda.synchronize()
        start = time.perf_counter()
        mi.conv2d(x, w, padding=1, backend="hip")
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


if __name__ == "__main__":
    banner()
    layouts = {"contiguous": False, "channels-last": True}
    met = [meets(f"{name}, ms", milliseconds_for_new_shapes(last), most=0.5) for name, last in layouts.items()]
    sys.exit(not all(met))
