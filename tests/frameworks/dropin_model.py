"""One small model for the drop-in's tests. Where there is a MIOpen, it runs the convolutions."""

import support
import torch
import torch.nn.functional as F
from dropins import ran, tensor, with_gradients
from torch import nn

CONVOLUTIONS = ["conv", "conv_backward_data", "conv_backward_weights"]
OTHERS = ["batch_norm_training", "batch_norm_backward", "group_norm", "group_norm_backward", "layer_norm"]
CONVOLVER = support.BACKENDS[0]
OURS = "hip" if support.GPU else "reference"  # for what the rules keep from MIOpen


class Padded(nn.Conv2d):
    """A subclass and a functional call, which `convert` cannot reach."""

    def forward(self, x):
        return F.conv2d(F.pad(x, (1, 1, 1, 1)), self.weight, self.bias)


def network(device, batch_norm=True):
    norm = nn.BatchNorm2d(8, track_running_stats=batch_norm)
    return nn.Sequential(Padded(4, 8, 3), norm, nn.Tanh(), nn.GroupNorm(2, 8), nn.Tanh(), nn.LayerNorm(6)).to(device)


def images(device, seed=0):
    return tensor((2, 4, 6, 6), device, torch.float32, seed=seed)


def step(model, device, run=None):
    x = images(device)
    return with_gradients((run or model)(x), [x, *model.parameters()]), list(model.buffers())


def assert_convolved(drop_in, ops=CONVOLUTIONS, backend=CONVOLVER):
    assert [ran(drop_in).get(op) for op in ops] == [{backend}] * len(ops), drop_in.report()
