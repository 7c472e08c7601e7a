"""Registers one override with PyTorch's dispatcher, and hands back to PyTorch each call that it cannot take."""

import functools
import warnings
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, NoReturn

import torch
from torch import DispatchKey

from ... import errors
from .. import options
from . import internals, replay, running

DEVICE_KEYS = {"cuda": "CUDA", "cpu": "CPU"}
COMPOSITE_KEY = "CompositeImplicitAutograd"
NOT_PLAIN = "it is traced, or under torch.func or a dispatch mode, or a tensor is not dense"
SEQUENCE_OPS = ("lstm", "gru", "rnn", "ctc_loss")  # they read lengths from tensors, so they cannot be replayed

Kernel = Callable[..., Any]  # kernel(dispatch keys, *arguments)


class Override(NamedTuple):
    """Our function for one of PyTorch's operators. It raises one of our errors, before any work, to decline a call.

    PyTorch's autograd records a "forward" operator, and later calls the "backward" one. A "composite" one has no
    derivative of its own, so its function must record one. A "shortcut" is a composite one whose lower operators are
    ours too, so that those report what it declines.

    The function takes `apply` before the operator's arguments, and runs our ops through it. One for SEQUENCE_OPS takes
    only the arguments.
    """

    op: str  # as `enable` names it
    operator: str  # in torch.ops.aten
    function: Callable[..., Any]
    kind: Literal["forward", "backward", "composite", "shortcut"]
    hand_down: Callable[..., Any] | None = None  # quickly runs a call that is for the lower operators; else gives None
    # If the operator's arguments or results are not the function's: around(ours, PyTorch's, *arguments, **keywords).
    # `ours` takes a tuple of the function's arguments, and PyTorch's takes none.
    around: Callable[..., Any] | None = None

    @property
    def is_composite(self) -> bool:
        return self.kind in ("composite", "shortcut")


def register(library: Any, override: Override, devices: Collection[str]) -> None:
    name, _, overload = override.operator.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")
    # If a composite operator had a kernel for one device, torch.export would no longer decompose it.
    for key in [COMPOSITE_KEY] if override.is_composite else [DEVICE_KEYS[device] for device in devices]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl(operator, _kernel(override, _original(operator, key), devices), key, with_keyset=True)


def _original(operator: Any, key: str) -> Kernel:
    runtime_key = "PrivateUse3" if key == COMPOSITE_KEY else key  # a device with no kernels of its own
    try:
        return torch.library.get_kernel(operator, runtime_key).call_boxed  # type: ignore[no-any-return]
    except RuntimeError as error:  # as for MIOpen's operators on the CPU
        return functools.partial(_missing_kernel, str(error))


def _missing_kernel(message: str, *arguments: object) -> NoReturn:
    raise NotImplementedError(message)


def _kernel(override: Override, original: Kernel, devices: Collection[str]) -> Kernel:
    function, is_composite, is_gradient = override.function, override.is_composite, override.kind == "backward"
    is_replayed, saves_result = override.op not in SEQUENCE_OPS, override.op == "softmax"
    takes_gpu, takes_cpu, hand_down, around = "cuda" in devices, "cpu" in devices, override.hand_down, override.around

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if hand_down and (results := hand_down(*arguments)) is not None:
            return results
        x = arguments[0]
        try:
            if not is_composite or (takes_gpu and x.is_cuda) or (takes_cpu and x.is_cpu):
                is_plain = not is_composite or _is_plain(keys.raw_repr())
                if not (is_plain or _has_only_a_mode_in_a_checkpoint(keys, arguments)):
                    raise errors.UnsupportedError(NOT_PLAIN)
                if not is_replayed:
                    running.require_float_values(x)
                    return function(*arguments)
                current = options.for_call(arguments[:2] if is_gradient else ())
                if around:
                    ours = functools.partial(replay.run, function, options=current)
                    results = around(
                        ours, functools.partial(original, keys, *arguments, **keywords), *arguments, **keywords
                    )
                else:
                    results = replay.run(function, arguments, current)
                options.note(current, results if saves_result else x)
                return results
        except errors.Error as error:
            if not (override.kind == "shortcut" and isinstance(error, running.DECLINES)):
                running.leave(f"{override.op}_backward" if is_gradient else override.op, error)
        return original(keys, *arguments, **keywords)

    internals.hide_from_dynamo(kernel)
    return kernel


@functools.cache
def _is_plain(key_bits: int) -> bool:
    """Our autograd nodes see only memory, so nothing else may lie between autograd and the device."""
    keys = torch.DispatchKeySet.from_raw_repr(key_bits)
    below_autograd = keys.remove(DispatchKey.AutogradCPU).remove(DispatchKey.ADInplaceOrView)  # for every device
    return below_autograd.highestPriorityTypeId() in (DispatchKey.CUDA, DispatchKey.CPU)


def _has_only_a_mode_in_a_checkpoint(keys: Any, arguments: Any) -> bool:
    """A checkpointed function must save the same tensors when it is repeated, and only one run may have the mode.

    So we keep such a call, and the mode sees our own operator.
    """
    without_modes = keys.remove(DispatchKey.Python).remove(DispatchKey.PythonTLSSnapshot)
    if not (options.has_saved_tensor_hooks() and _is_plain(without_modes.raw_repr())):
        return False
    items = [item for argument in arguments for item in (argument if isinstance(argument, list) else [argument])]
    return all(type(item) in (torch.Tensor, torch.nn.Parameter) for item in items if isinstance(item, torch.Tensor))
