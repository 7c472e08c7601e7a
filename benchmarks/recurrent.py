"""Recurrent layers under the drop-in, beside cuDNN: inference, and a step of training. The times include the host's."""

import copy
import statistics
import sys
import time
from typing import NamedTuple

import torch
from harness import banner, meets, random, verify
from torch import bfloat16, float16, float32, nn

import miopen_py as mi
import miopen_py.torch as mt

REPEATS = 7
TOLERANCES = {float16: 3e-3, bfloat16: 2e-2, float32: 1e-5}


class Case(NamedTuple):
    layer: type
    dtype: torch.dtype
    steps: int
    batch: int
    hidden: int  # and the input's width
    layers: int = 1
    directions: int = 1

    def __str__(self):
        return f"{self.layer.__name__:5}{str(self.dtype).removeprefix('torch.'):9}{self[2:]!s:23}"


INFERENCE = [Case(nn.LSTM, float16, 256, 64, 512, directions=2), Case(nn.LSTM, float16, 1000, 1, 256, directions=2)]
TRAINING = [
    Case(nn.LSTM, float16, 50, 16, 256),
    Case(nn.LSTM, float16, 300, 16, 256),
    Case(nn.LSTM, float16, 300, 32, 512),
    Case(nn.LSTM, float16, 100, 128, 1024),
    Case(nn.LSTM, float16, 128, 64, 512, layers=2),
    Case(nn.LSTM, float16, 70, 20, 650, layers=2),
    Case(nn.LSTM, float16, 200, 32, 320, layers=3, directions=2),
    Case(nn.LSTM, float16, 100, 128, 1024, layers=2, directions=2),
    Case(nn.LSTM, bfloat16, 150, 48, 768, layers=3),
    Case(nn.LSTM, float32, 100, 32, 256, layers=2, directions=2),
    Case(nn.LSTM, float32, 128, 64, 512, layers=2),
    Case(nn.LSTM, float32, 100, 128, 1024),
    Case(nn.GRU, float16, 128, 64, 512, layers=2),
    Case(nn.RNN, float16, 128, 64, 512, layers=2),
]


def elapsed_ms(function):
    times = []
    for _ in range(2 + REPEATS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        function()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def results(module, x, dy):
    """y, and in training the gradients too."""
    y = module(x)[0]
    return [y, *torch.autograd.grad(y, [x, *module.parameters()], dy)] if y.requires_grad else [y]


def compare(case):
    """Our speed over cuDNN's."""
    module = case.layer(case.hidden, case.hidden, case.layers, bidirectional=case.directions == 2).to(
        "cuda", case.dtype
    )
    x = random((case.steps, case.batch, case.hidden), case.dtype).requires_grad_()
    dy = random((case.steps, case.batch, case.directions * case.hidden), case.dtype)
    exact = results(copy.deepcopy(module).double(), x.double(), dy.double())
    with mi.options(backend="hip"), mt.enable():
        for result, expected in zip(results(module, x, dy), exact, strict=True):
            verify(result.detach(), expected.detach(), TOLERANCES[case.dtype])
        ours = elapsed_ms(lambda: results(module, x, dy))
    theirs = elapsed_ms(lambda: results(module, x, dy))
    print(f"{case} {ours:8.2f} {theirs:9.2f} {theirs / ours:6.2f}")
    return theirs / ours


if __name__ == "__main__":
    banner()
    torch.backends.cudnn.allow_tf32 = False  # we do not round float32 either
    print("steps, batch, hidden, layers, directions: our ms, cuDNN's ms, and our speed over cuDNN's")
    with torch.no_grad():
        inference = meets("least in inference", min(map(compare, INFERENCE)), 0.7)
    training = meets("least in training", min(map(compare, TRAINING)), 0.6)
    sys.exit(not (inference and training))
