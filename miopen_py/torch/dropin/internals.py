"""All that the drop-in needs of PyTorch's private or recent parts. Each has a way that does without."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import _C

from ..arguments import is_channels_last, wants_determinism

Kernel = Callable[..., Any]  # kernel(dispatch keys, *arguments)


def original_kernel(operator: Any, key: str, is_composite: bool) -> Kernel | None:
    """The kernel that the operator has now. Before PyTorch 2.9, only a composite one can be reached later."""
    if hasattr(torch.library, "get_kernel"):
        try:
            return torch.library.get_kernel(operator, key).call_boxed  # type: ignore[no-any-return]
        except RuntimeError as error:  # as for MIOpen's operators on the CPU
            return functools.partial(_missing_kernel, str(error))
    if is_composite:
        return lambda keys, *arguments: operator.decompose(*arguments)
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


def forget_dispatch(operator: Any) -> None:
    """The Python dispatcher remembers which kernels there were. After ours had gone, it would skip autograd."""
    getattr(operator, "_dispatch_cache", {}).clear()


def hidden_from_dynamo(function: Kernel) -> Kernel:
    """After a graph break, torch.compile would trace the function. The public way imports all of it, in seconds."""
    try:
        frames = _C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    except (AttributeError, TypeError):
        return torch.compiler.disable(function)  # type: ignore[no-any-return]
    return function


def python_dispatcher_is_on() -> bool:
    """As while torch.compile and torch.export trace. It prefers decompositions in Python, which take symbolic sizes."""
    try:
        return bool(_C._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PythonDispatcher))
    except AttributeError:
        return bool(torch.compiler.is_compiling())


def flags() -> tuple[bool, ...]:
    """PyTorch's settings that our results depend on."""
    try:
        return _C._get_cudnn_enabled(), _C._get_cudnn_deterministic(), _C._get_deterministic_algorithms()
    except AttributeError:  # this takes microseconds longer
        return torch.backends.cudnn.enabled, wants_determinism()


def tensor_guard(tensors: Sequence[Any]) -> Callable[..., bool]:
    """What tells whether other arguments are tensors with the same shapes, strides, dtypes and devices."""
    try:
        check = _C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        if check(*tensors):
            return check  # type: ignore[no-any-return]
    except (AttributeError, RuntimeError, TypeError):
        pass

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
