"""Registers one override with PyTorch's dispatcher, and hands back to PyTorch each call that it cannot take."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch import DispatchKey

from ... import errors, settings
from ...runtime import GPU, Device
from ...settings import Options
from ..arguments import FLOATS, wants_determinism
from . import internals, tally
from .internals import Kernel

DEVICE_KEYS = {"cuda": "CUDA", "cpu": "CPU"}
NO_OPTIONS = Options()


class Override(NamedTuple):
    """Our function for one of PyTorch's operators. It raises one of our errors, before any work, to decline a call.

    PyTorch's autograd records a "forward" operator, and later calls the "backward" one. A "composite" one has no
    derivative of its own, so its function must record one.
    """

    op: str  # as `enable` names it
    operator: str  # in torch.ops.aten
    function: Callable[..., Any]
    kind: Literal["forward", "backward", "composite"]


class Registration:
    def __init__(self, override: Override, device: str) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        name, _, overload = override.operator.partition(".")
        operator = self._operator = getattr(getattr(torch.ops.aten, name, None), overload or "default", None)
        if operator is None:
            return
        key, is_composite = DEVICE_KEYS[device], override.kind == "composite"
        keys = [key, f"Autograd{key}"] if is_composite else [key]
        originals = [internals.original_kernel(operator, key, is_composite) for key in keys]  # before either changes
        for key, original in zip(keys, originals, strict=True):
            if original is None:
                errors.warn(f"{override.op} stays on PyTorch: taking it needs PyTorch 2.9 or later")
                continue
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
                self._library.impl(operator, _kernel(override, operator, original), key, with_keyset=True)

    def remove(self) -> None:
        internals.remove_kernels(self._library)
        del self._library
        internals.forget_dispatch(self._operator)


def _kernel(override: Override, operator: Any, original: Kernel) -> Kernel:
    function, is_composite, is_backward = override.function, override.kind == "composite", override.kind == "backward"

    def kernel(keys: Any, *arguments: Any) -> Any:
        own = settings.current.get()
        settings.current.set(observed(own, is_backward))
        try:
            if is_composite:
                _require_plain_tensors(keys)
            _require_float_values(arguments[0])
            return function(*arguments)
        except errors.Error as error:
            leave(f"{override.op}_backward" if is_backward else override.op, error)
        finally:
            settings.current.set(own)
        if is_composite and internals.python_dispatcher_is_on():
            return operator.decompose(*arguments)
        return original(keys, *arguments)

    return internals.hidden_from_dynamo(kernel)


def leave(op: str, error: errors.Error) -> None:
    """Count a call as left to PyTorch, unless the error is one that the program must see."""
    if isinstance(error, errors.OutOfMemoryError):
        raise torch.cuda.OutOfMemoryError(str(error)) from error  # programs catch this one, and try smaller tiles
    if isinstance(error, errors.OptionError | errors.VerificationError):
        raise error
    if not isinstance(error, errors.UnsupportedError | errors.ShapeError | errors.DTypeError):
        errors.warn(f"{op} is left to PyTorch: {error.rule}")
    tally.count(op, tally.PYTORCH, "", error.rule.partition("\n")[0])


def _require_float_values(tensor: Any) -> None:
    if tensor.dtype not in FLOATS:
        raise errors.UnsupportedError(f"there is no kernel for {tensor.dtype}")
    if not tensor.numel():
        raise errors.UnsupportedError("the tensor is empty")


def _require_plain_tensors(keys: Any) -> None:
    """Our autograd nodes see only memory, so nothing else may lie between autograd and the device."""
    below_autograd = keys.remove(DispatchKey.AutogradCPU).remove(DispatchKey.ADInplaceOrView)  # for every device
    if below_autograd.highestPriorityTypeId() not in (DispatchKey.CUDA, DispatchKey.CPU):
        raise errors.UnsupportedError("it is traced, or under torch.func or a dispatch mode, or a tensor is not dense")


class _Observer:
    """For `settings.Observer`."""

    before_running = staticmethod(tally.count)

    def __init__(self) -> None:
        self.forward_options = NO_OPTIONS  # of the latest forward call

    def before_planning(self, device: Device | None) -> None:
        if isinstance(device, GPU) and torch.cuda.is_current_stream_capturing():  # planning waits for the stream
            raise errors.UnsupportedError("this thread first met the problem while a graph was being captured")


_observer = _Observer()


def observed(own: Options, is_backward: bool) -> Options:
    """The options for a call. Autograd runs a GPU's backward pass in a thread of its own, which has the defaults."""
    if not is_backward:
        _observer.forward_options = own
    elif own == NO_OPTIONS:
        return _with_observer(_observer.forward_options, wants_determinism(), keeps_handle=False)
    return _with_observer(own, wants_determinism(), keeps_handle=True)


@functools.lru_cache(maxsize=8)
def _with_observer(options: Options, deterministic: bool, keeps_handle: bool) -> Options:
    handle = options.handle if keeps_handle else None
    return options._replace(observer=_observer, deterministic=options.deterministic or deterministic, handle=handle)
