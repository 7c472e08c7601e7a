"""Our bidirectional float16 LSTM, forward, beside PyTorch's with cuDNN and without. The times include the launches."""

import copy
import sys

import torch
from harness import banner, meets, milliseconds, random, verify

import miopen_py as mi

SHAPES = [(256, 64, 512), (1000, 1, 256)]  # steps, batch and width
REPEATS = 7


def compare(shape):
    """Our speed over that of cuDNN, and of PyTorch's own kernels."""
    x = random(shape, torch.float16)
    module = torch.nn.LSTM(shape[2], shape[2], bidirectional=True, device=x.device, dtype=x.dtype)
    weights = [[weight.detach() for weight in direction] for direction in module.all_weights]

    def by_us():
        return mi.lstm(x, weights, bidirectional=True, backend="hip")

    y, state = copy.deepcopy(module).double()(x.double())
    for result, expected in zip(by_us(), [y, *state], strict=True):
        verify(result, expected, 2e-3)

    ours, with_cudnn = milliseconds(by_us, REPEATS), milliseconds(lambda: module(x), REPEATS)
    with torch.backends.cudnn.flags(enabled=False):
        without = milliseconds(lambda: module(x), REPEATS)
    print(f"{shape!s:19} {ours:8.2f} {with_cudnn:9.2f} {without:13.2f}")
    return with_cudnn / ours, without / ours


if __name__ == "__main__":
    banner()
    print("steps, batch, width  ours ms  cuDNN ms  cuDNN off ms")
    with torch.no_grad():
        over_cudnn, over_pytorch = zip(*map(compare, SHAPES), strict=True)
    met = meets("least over cuDNN", min(over_cudnn), 0.7), meets("least over cuDNN off", min(over_pytorch), 3)
    sys.exit(not all(met))
