"""A linear layer as convolutions. Its rows are the pixels of one channels-last image, and its window is 1 x 1."""

from collections.abc import Iterator

from ...descriptors.tensor import TensorDescriptor, in_layout
from ...dtypes import DType
from ...family import Stage, call_of
from ..conv import conv, conv_backward_bias, conv_backward_data, conv_backward_weights
from .problem import Linear


def of(problem: Linear) -> Iterator[Stage]:
    def image(features: int, dtype: DType = problem.dtype) -> TensorDescriptor:
        """With no rows, it is the batch that is empty, since a window needs a pixel."""
        return in_layout((min(problem.rows, 1), features, 1, max(problem.rows, 1)), dtype, channels_last=True)

    x = image(problem.in_features)
    weight = in_layout((problem.out_features, problem.in_features, 1, 1), problem.dtype, channels_last=True)
    if problem.backward:  # whose tensors are dy, x, weight, dx, dweight and dbias
        dy, dy_rows = image(problem.out_features), TensorDescriptor((problem.rows, problem.out_features), problem.dtype)
        yield Stage(call_of(conv_backward_data, dy, weight, x.shape), (0, 2, 3))
        yield Stage(call_of(conv_backward_weights, dy, x, weight.shape), (0, 1, 4))
        yield Stage(call_of(conv_backward_bias, dy_rows), (0, 5))
    else:
        bias, residual = problem.inputs[2:]
        residual = residual and image(problem.out_features, residual.dtype)
        yield Stage(call_of(conv, x, weight, bias, residual=residual, activation=problem.activation), range(5))
