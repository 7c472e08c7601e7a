"""Our ops in PyTorch: as a drop-in under its dispatcher, and as functions with `torch.nn.functional`'s signatures."""

import sys

# `python -m miopen_py.torch` imports this package before __main__.py, which leaves `import torch` to the program.
# Until Python has found __main__.py, sys.argv has "-m" in the place of the module's name.
_is_launching = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)].endswith(__name__)

if not _is_launching:
    import torch  # noqa: F401  (first, since it may import the drop-in, which needs the modules below whole)

    from ..family.operation import OPERATIONS
    from . import flops
    from .activations import log_softmax, softmax
    from .conversion import convert, revert
    from .convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
    from .dropin import enable
    from .library import operator_for
    from .losses import ctc_loss
    from .norms import batch_norm, group_norm, instance_norm, layer_norm, rms_norm
    from .pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d

    # All at once, since a saved graph may name a gradient's operator before any backward pass has run.
    for _function in list(OPERATIONS):
        operator_for(_function)
    flops.register()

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
    "ctc_loss",
    "enable",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "revert",
    "rms_norm",
    "softmax",
]
