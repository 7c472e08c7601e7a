"""Python bindings for MIOpen. Importing this loads no GPU library and no framework."""

from typing import TYPE_CHECKING

from . import raw
from .arrays import DeviceArray, asarray
from .descriptors import (
    ActivationDescriptor,
    ConvolutionDescriptor,
    PoolingDescriptor,
    SoftmaxDescriptor,
    TensorDescriptor,
)
from .dtypes import DType, as_dtype, to_miopen_dtype
from .engine.plan import Plan, plan
from .errors import (
    DeviceError,
    DTypeError,
    Error,
    LibraryNotFoundError,
    MIOpenError,
    OptionError,
    OutOfMemoryError,
    ShapeError,
    UnsupportedError,
    VerificationError,
)
from .ops.activation import activation, activation_backward
from .ops.attention import attention, attention_backward
from .ops.batch_norm import batch_norm, batch_norm_backward, batch_norm_training
from .ops.conv import (
    conv,
    conv1d,
    conv2d,
    conv3d,
    conv_backward_bias,
    conv_backward_data,
    conv_backward_weights,
    conv_transpose,
)
from .ops.ctc import ctc_loss, ctc_loss_backward
from .ops.dropout import dropout, dropout_backward
from .ops.elementwise import elementwise, elementwise_backward
from .ops.linear import linear, linear_backward
from .ops.lrn import local_response_norm, local_response_norm_backward
from .ops.norm import (
    group_norm,
    group_norm_backward,
    instance_norm,
    instance_norm_backward,
    layer_norm,
    layer_norm_backward,
    rms_norm,
    rms_norm_backward,
)
from .ops.pool import avg_pool, avg_pool_backward, max_pool, max_pool_backward
from .ops.recurrent import gru, gru_backward, lstm, lstm_backward, rnn, rnn_backward
from .ops.reduce import reduce, reduce_backward
from .ops.softmax import softmax, softmax_backward
from .runtime import Device
from .runtime.handle import Handle
from .settings import Backend, options
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .debug.explain import explain
    from .debug.report import Report
    from .family import Finding
else:

    def __getattr__(name: str) -> object:
        """These load on first use, which keeps the debugging tools out of the import."""
        if name not in ("Finding", "Report", "explain"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .debug.explain import explain
        from .debug.report import Report
        from .family import Finding

        return {"Finding": Finding, "Report": Report, "explain": explain}[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "ActivationDescriptor",
    "Backend",
    "ConvolutionDescriptor",
    "DType",
    "DTypeError",
    "Device",
    "DeviceArray",
    "DeviceError",
    "Error",
    "Finding",
    "Handle",
    "LibraryNotFoundError",
    "MIOpenError",
    "OptionError",
    "OutOfMemoryError",
    "Plan",
    "PoolingDescriptor",
    "Report",
    "ShapeError",
    "SoftmaxDescriptor",
    "TensorDescriptor",
    "UnsupportedError",
    "VerificationError",
    "activation",
    "activation_backward",
    "as_dtype",
    "asarray",
    "attention",
    "attention_backward",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_training",
    "conv",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_backward_bias",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "ctc_loss",
    "ctc_loss_backward",
    "dropout",
    "dropout_backward",
    "elementwise",
    "elementwise_backward",
    "explain",
    "group_norm",
    "group_norm_backward",
    "gru",
    "gru_backward",
    "instance_norm",
    "instance_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_backward",
    "local_response_norm",
    "local_response_norm_backward",
    "lstm",
    "lstm_backward",
    "max_pool",
    "max_pool_backward",
    "options",
    "plan",
    "raw",
    "reduce",
    "reduce_backward",
    "rms_norm",
    "rms_norm_backward",
    "rnn",
    "rnn_backward",
    "softmax",
    "softmax_backward",
    "to_miopen_dtype",
]
