"""The ops as `torch.library` operators with autograd, under `torch.nn.functional`'s signatures."""

from .convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from .layers import convert
from .normalization import batch_norm, log_softmax, softmax
from .pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convert",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "softmax",
]
