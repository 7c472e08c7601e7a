"""All that the drop-in needs of PyTorch's private or recent parts. Each has a way that does without."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import _C

from ...arrays.torch import compiled_guard
from ..arguments import is_channels_last, wants_determinism

Kernel = Callable[..., Any]  # kernel(dispatch keys, *arguments)


def original_kernel(operator: Any, key: str) -> Kernel | None:
    """The kernel that the operator has now. Before PyTorch 2.9, only one under another key can be reached later."""
    if hasattr(torch.library, "get_kernel"):
        runtime_key = "PrivateUse3" if key == "CompositeImplicitAutograd" else key  # a device with no kernels
        try:
            return torch.library.get_kernel(operator, runtime_key).call_boxed  # type: ignore[no-any-return]
        except RuntimeError as error:  # as for MIOpen's operators on the CPU
            return functools.partial(_missing_kernel, str(error))
    explicit = torch.DispatchKey.CompositeExplicitAutograd
    if hasattr(operator, "_op_dk") and operator.has_kernel_for_dispatch_key(explicit):
        return lambda keys, *arguments: operator._op_dk(explicit, *arguments)
    return None


def _missing_kernel(message: str, *arguments: object) -> NoReturn:
    raise NotImplementedError(message)


def remove_kernels(library: Any) -> None:
    """Or else they go with the last reference to the library."""
    if hasattr(library, "_destroy"):
        library._destroy()


def hidden_from_dynamo(function: Kernel) -> Kernel:
    """After a graph break, torch.compile would trace the function. The public way imports all of it, in seconds."""
    try:
        frames = _C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except (AttributeError, TypeError):
        return torch.compiler.disable(function)  # type: ignore[no-any-return]
    return function


def flags() -> tuple[bool, ...]:
    """PyTorch's settings that our results depend on."""
    try:
        return _C._get_cudnn_enabled(), _C._get_cudnn_deterministic(), _C._get_deterministic_algorithms()
    except AttributeError:  # this takes microseconds longer
        return torch.backends.cudnn.enabled, wants_determinism()


def is_in_backward_pass() -> bool:
    return hasattr(_C, "_current_graph_task_id") and _C._current_graph_task_id() != -1


def tensor_guard(tensors: Sequence[Any]) -> Callable[..., bool]:
    """What tells whether other arguments are tensors with the same shapes, strides, dtypes and devices."""
    if check := compiled_guard(*tensors):
        return check

    def forms(*items: Any) -> list[Any]:
        return [isinstance(t, torch.Tensor) and (t.shape, t.stride(), t.dtype, t.device) for t in items]

    recorded = forms(*tensors)
    return lambda *others: forms(*others) == recorded


def convolution_is_channels_last(x: Any, weight: Any, *geometry: Any) -> bool:
    """Whether PyTorch's own result would be. Compiled code relies on it. On ROCm it depends on a variable."""
    if x.ndim not in (4, 5) or weight.ndim != x.ndim:
        return False
    if x.stride(1) > x.stride(-1) and weight.stride(1) > weight.stride(-1):
        return False
    try:
        backend = _C._select_conv_backend(x, weight, None, *geometry)
        return bool(_C._conv_determine_backend_memory_format(x, weight, backend) != torch.contiguous_format)
    except (AttributeError, TypeError):
        return not (torch.version.hip and x.is_cuda) and (is_channels_last(x) or is_channels_last(weight))
