"""Moves a model's layers onto our ops. Each gets a subclass of its own class that changes only how it computes."""

# mypy: allow-subclassing-any

import warnings
from typing import Any, ClassVar, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from ..errors import DTypeError, UnsupportedError
from . import convolution, normalization, pooling
from .arguments import batched, batched_like

Module = TypeVar("Module")


class _Layer(nn.Module):
    function: ClassVar[Any]  # ours, for this kind of layer and rank


class _Conv(_Layer):
    def forward(self, input: Any) -> Any:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return self.function(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose(_Layer):
    def forward(self, input: Any, output_size: list[int] | None = None) -> Any:
        stride, padding, window = self.stride, self.padding, self.kernel_size
        extra = self._output_padding(input, output_size, stride, padding, window, len(window), self.dilation)
        return self.function(input, self.weight, self.bias, stride, padding, extra, self.groups, self.dilation)


class _BatchNorm(_Layer):
    def forward(self, input: Any) -> Any:
        self._check_input_dim(input)
        momentum, mean, var = self.momentum, self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # a plain average of all batches
                momentum = 1 / float(self.num_batches_tracked)
        training = self.training or (mean is None and var is None)
        return self.function(input, mean, var, self.weight, self.bias, training, momentum or 0.0, self.eps)


class _Softmax(_Layer):
    def forward(self, input: Any) -> Any:
        return self.function(input, self.dim, _stacklevel=6)


class _Softmax2d(_Layer):
    def forward(self, input: Any) -> Any:
        return batched_like(self.function(batched("Softmax2d", input, 2), 1), input)


class _MaxPool(_Layer):
    def forward(self, input: Any) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self.function(input, *window, self.ceil_mode, self.return_indices)


class _AvgPool(_Layer):
    def forward(self, input: Any) -> Any:
        window = self.kernel_size, self.stride, self.padding
        divisor = (self.divisor_override,) if hasattr(self, "divisor_override") else ()
        return self.function(input, *window, self.ceil_mode, self.count_include_pad, *divisor)


def _subclass(name: str, forward: type, function: Any) -> type:
    namespace = {"function": staticmethod(function), "__module__": __name__}
    globals()[name] = subclass = type(name, (forward, getattr(nn, name)), namespace)  # where pickle looks for it
    return subclass


_OURS = {
    getattr(nn, name): _subclass(name, forward, function)
    for name, forward, function in [
        *((f"Conv{n}d", _Conv, getattr(convolution, f"conv{n}d")) for n in "123"),
        *((f"ConvTranspose{n}d", _ConvTranspose, getattr(convolution, f"conv_transpose{n}d")) for n in "123"),
        *((f"BatchNorm{n}d", _BatchNorm, normalization.batch_norm) for n in "123"),
        *((f"MaxPool{n}d", _MaxPool, getattr(pooling, f"max_pool{n}d")) for n in "123"),
        *((f"AvgPool{n}d", _AvgPool, getattr(pooling, f"avg_pool{n}d")) for n in "123"),
        ("Softmax", _Softmax, normalization.softmax),
        ("Softmax2d", _Softmax2d, normalization.softmax),
        ("LogSoftmax", _Softmax, normalization.log_softmax),
    ]
}


def convert(model: Module) -> Module:
    """Move a model's convolution, batch norm, pooling and softmax layers onto our ops, in place.

    Its parameters, buffers, hooks and state dict stay as they are. A subclass of one of those layers may compute
    anything, so it is left alone, with a warning; so is a lazy layer that has yet to run. Calls to
    `torch.nn.functional` are not seen.

    Args:
        model: A `torch.nn.Module`.

    Returns:
        The same model.

    Raises:
        DTypeError: `model` is no module.
        UnsupportedError: A pooling layer returns indices. Nothing is changed then.
    """
    if not isinstance(model, nn.Module):
        raise DTypeError(f"convert takes a torch.nn.Module, not {type(model).__name__}")
    changes, left = [], []
    for path, layer in model.named_modules():
        kind = parametrize.type_before_parametrizations(layer)
        if kind in _OURS and "forward" not in vars(layer):
            if getattr(layer, "return_indices", False):
                raise UnsupportedError(
                    f"convert: {path or 'the model'} returns indices, and our pooling keeps none",
                    "Nothing was changed. Convert the other parts of the model one by one.",
                )
            changes.append((layer, _OURS[kind]))
        elif issubclass(getattr(layer, "cls_to_become", None) or kind, tuple(_OURS)) and kind not in _OURS.values():
            left.append(f"{path or 'the model'} ({kind.__name__})")
    if left:
        warnings.warn(
            f"miopen_py: these customized or lazy layers stay on PyTorch: {', '.join(left)}", RuntimeWarning, 2
        )
    for layer, ours in changes:
        if parametrize.is_parametrized(layer):  # it has a class of its own, which holds a property for each tensor
            ours = type(type(layer).__name__, (ours,), dict(vars(type(layer))))
        layer.__class__ = ours
    return model
