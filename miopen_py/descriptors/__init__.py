"""Immutable values that describe tensors and operations, and make their MIOpen object on first use."""

from .activation import ActivationDescriptor
from .convolution import ConvolutionDescriptor
from .pooling import PoolingDescriptor
from .softmax import SoftmaxDescriptor
from .tensor import TensorDescriptor

__all__ = [
    "ActivationDescriptor",
    "ConvolutionDescriptor",
    "PoolingDescriptor",
    "SoftmaxDescriptor",
    "TensorDescriptor",
]
