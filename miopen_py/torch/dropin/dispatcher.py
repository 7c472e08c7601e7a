"""Registers one override with PyTorch's dispatcher, and hands back to PyTorch each call that it cannot take."""

import warnings
from collections.abc import Callable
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
    run, function = getattr(running, override.kind), override.function

    def kernel(keys: Any, *arguments: Any) -> Any:
        try:
            return run(function, keys, arguments)
        except errors.Error as error:
            leave(f"{override.op}_backward" if override.kind == "backward" else override.op, error)
        if override.kind == "composite" and internals.python_dispatcher_is_on():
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
    tally.counter_for(op, tally.PYTORCH, "", error.rule.partition("\n")[0])()
