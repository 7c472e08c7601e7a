"""Registers one override with PyTorch's dispatcher, and hands back to PyTorch each call that it cannot take."""

import warnings
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import torch

from ... import errors
from . import internals, running, tally
from .internals import Kernel

DEVICE_KEYS = {"cuda": "CUDA", "cpu": "CPU"}


class Override(NamedTuple):
    """Our function for one of PyTorch's operators. It raises one of our errors, before any work, to decline a call.

    PyTorch's autograd records a "forward" operator, and later calls the "backward" one. Their functions take `call`
    before the operator's arguments, and run our ops through it. A "composite" one has no derivative of its own, so its
    function must record one.
    """

    op: str  # as `enable` names it
    operator: str  # in torch.ops.aten
    function: Callable[..., Any]
    kind: Literal["forward", "backward", "composite"]


class Registration:
    def __init__(self, override: Override, devices: Collection[str]) -> None:
        self._library = torch.library.Library("aten", "IMPL")
        name, _, overload = override.operator.partition(".")
        operator = getattr(getattr(torch.ops.aten, name, None), overload or "default", None)
        if operator is None:
            return
        if override.kind == "composite":  # if it had a kernel for one device, torch.export would no longer decompose it
            self._replace(override, operator, "CompositeImplicitAutograd", devices)
        else:
            for device in devices:
                self._replace(override, operator, DEVICE_KEYS[device], devices)

    def _replace(self, override: Override, operator: Any, key: str, devices: Collection[str]) -> None:
        original = internals.original_kernel(operator, key)
        if original is None:
            errors.warn(f"{override.op} stays on PyTorch: taking it needs PyTorch 2.9 or later")
            return
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            self._library.impl(operator, _kernel(override, original, devices), key, with_keyset=True)

    def remove(self) -> None:
        internals.remove_kernels(self._library)
        del self._library


def _kernel(override: Override, original: Kernel, devices: Collection[str]) -> Kernel:
    run, function, sees_all_devices = getattr(running, override.kind), override.function, override.kind == "composite"

    def kernel(keys: Any, *arguments: Any) -> Any:
        if not sees_all_devices or arguments[0].device.type in devices:
            try:
                return run(function, keys, arguments)
            except errors.Error as error:
                leave(f"{override.op}_backward" if override.kind == "backward" else override.op, error)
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
    tally.counter_for(op, tally.PYTORCH, "", error.rule.partition("\n")[0])()
