"""Runs an override's function under the right options, and tells the tally who ran each op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import DispatchKey

from ... import settings
from ...engine import cache
from ...errors import UnsupportedError
from ...runtime import GPU, Device
from ...settings import Options
from ..arguments import FLOATS, wants_determinism
from . import internals, tally
from .replay import Recorder, has_a_tensor_twice

Call = Callable[..., Any]  # call(op, *arguments, **keywords)

NO_OPTIONS = Options()
MAX_KNOWN_CALLS = 32  # of one operator and shape


class _Observer:
    """A `settings.Observer`, which also keeps what the options are made from."""

    counter_for = staticmethod(tally.counter_for)
    default_backend = "auto"
    forward_options = NO_OPTIONS  # of the latest forward call

    def before_planning(self, device: Device | None) -> None:
        if isinstance(device, GPU) and torch.cuda.is_current_stream_capturing():  # planning waits for the stream
            raise UnsupportedError("this thread first met the problem while a graph was being captured")


_observer = _Observer()


def read_environment() -> None:
    """Once for each `enable`, since it takes microseconds."""
    _observer.default_backend = str(NO_OPTIONS.resolved().backend)


def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def composite(function: Callable[..., Any], keys: Any, arguments: Sequence[Any]) -> Any:
    """Our autograd nodes see only memory, so nothing else may lie between autograd and the device."""
    below_autograd = keys.remove(DispatchKey.AutogradCPU).remove(DispatchKey.ADInplaceOrView)  # for every device
    if below_autograd.highestPriorityTypeId() not in (DispatchKey.CUDA, DispatchKey.CPU):
        raise UnsupportedError("it is traced, or under torch.func or a dispatch mode, or a tensor is not dense")
    _require_float_values(arguments[0])
    with settings.using(_observed(_forward_options(), _observer.default_backend, wants_determinism())):
        return function(*arguments)


def forward(function: Callable[..., Any], keys: Any, arguments: Sequence[Any]) -> Any:
    return _run_or_replay(function, arguments, _forward_options())


def backward(function: Callable[..., Any], keys: Any, arguments: Sequence[Any]) -> Any:
    return _run_or_replay(function, arguments, _backward_options())


def _forward_options() -> Options:
    options = settings.current.get()
    if options is not _observer.forward_options:
        if internals.is_in_backward_pass():  # checkpointing repeats the forward calls there
            return _backward_options()
        _observer.forward_options = options
    return options


def _backward_options() -> Options:
    """Autograd runs a GPU's backward pass in a thread of its own, which has the default options."""
    options = settings.current.get()
    if options == NO_OPTIONS:
        options = _observer.forward_options
        return options._replace(handle=None) if options.handle else options  # a handle serves one thread
    return options


def _run_or_replay(function: Callable[..., Any], arguments: Sequence[Any], options: Options) -> Any:
    shapes = arguments[0].shape, getattr(arguments[1], "shape", None)
    key = function, options, _observer.default_backend, internals.flags(), shapes
    calls, seen = cache.thread.launchers.get(key), False
    for takes, replay in calls or ():
        if seen := takes(arguments):
            if replay:
                return replay(arguments)
            break
    _require_float_values(arguments[0])
    with settings.using(_observed(options, _observer.default_backend, wants_determinism())):
        if seen or has_a_tensor_twice(arguments):
            return function(call, *arguments)
        results = function(recorder := Recorder(arguments), *arguments)
    if calls is None:
        cache.thread.launchers.add(key, calls := [])
    calls[:] = [recorder.known(results), *calls[: MAX_KNOWN_CALLS - 1]]
    return results


@functools.lru_cache(maxsize=8)
def _observed(options: Options, default_backend: str, deterministic: bool) -> Options:
    backend, deterministic = options.backend or default_backend, options.deterministic or deterministic
    return options._replace(observer=_observer, backend=backend, deterministic=deterministic)


def _require_float_values(tensor: Any) -> None:
    if tensor.dtype not in FLOATS:
        raise UnsupportedError(f"there is no kernel for {tensor.dtype}")
    if not tensor.numel():
        raise UnsupportedError("the tensor is empty")
