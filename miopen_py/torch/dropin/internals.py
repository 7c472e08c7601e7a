"""The private or recent parts of PyTorch that the drop-in uses. If one is missing, the drop-in stays off."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import _C

NEEDED = (
    "DispatchKeySet.from_raw_repr",
    "library.get_kernel",  # from PyTorch 2.9
    "library.Library._destroy",
    "overrides._pop_mode_temporarily",
    "_batch_norm_impl_index",
    "_C._EnableTorchFunction",
    "_C._autograd._get_sequence_nr",
    "_C._conv_determine_backend_memory_format",
    "_C._current_autograd_node",
    "_C._current_graph_task_id",
    "_C._dynamo.eval_frame._FrameAction",
    "_C._dynamo.eval_frame._FrameExecStrategy",
    "_C._dynamo.eval_frame.set_code_exec_strategy",
    "_C._dynamo.guards.TensorGuards",
    "_C._get_cudnn_deterministic",
    "_C._get_cudnn_enabled",
    "_C._get_deterministic_algorithms",
    "_C._is_fwd_grad_enabled",
    "_C._select_conv_backend",
)


def why_unusable(operators: Iterable[str]) -> str | None:
    for name in (*NEEDED, *(f"ops.aten.{name}" for name in operators)):
        try:
            operator.attrgetter(name)(torch)
        except AttributeError:
            return f"PyTorch {torch.__version__} has no torch.{name}. Use PyTorch 2.9 or later; 2.13 is tested."
    return None


def hide_from_dynamo(function: Callable[..., Any]) -> None:
    """After a graph break, torch.compile would trace the function. The public way imports all of it, in seconds."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


@contextlib.contextmanager
def function_modes_enabled() -> Iterator[None]:
    """Let a TorchFunctionMode see calls, even if our caller has disabled those. No subclass of Tensor sees them."""
    with _C._EnableTorchFunction(), _C.DisableTorchFunctionSubclass():
        yield


def outside_mode() -> contextlib.AbstractContextManager[object]:
    """Hide a block from the innermost TorchFunctionMode."""
    return torch.overrides._pop_mode_temporarily()  # type: ignore[no-any-return]


def flags() -> tuple[bool, ...]:
    """PyTorch's settings that our results depend on. The public way takes microseconds longer."""
    return _C._get_cudnn_enabled(), _C._get_cudnn_deterministic(), _C._get_deterministic_algorithms()


def convolution_is_channels_last(x: Any, weight: Any, *geometry: Any) -> bool:
    """Whether PyTorch's own result would be. Compiled code relies on it. On ROCm it depends on a variable."""
    if x.ndim not in (4, 5) or weight.ndim != x.ndim:
        return False
    if x.stride(1) > x.stride(-1) and weight.stride(1) > weight.stride(-1):
        return False
    backend = _C._select_conv_backend(x, weight, None, *geometry)
    return bool(_C._conv_determine_backend_memory_format(x, weight, backend) != torch.contiguous_format)
