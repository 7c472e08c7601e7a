"""Runs our ops for the drop-in: under the right options, and so that the tally learns who ran each call."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ... import errors, settings
from ...errors import UnsupportedError
from ...runtime import GPU, Device
from ...settings import Options
from ..arguments import FLOATS
from . import internals, tally

Apply = Callable[..., Any]  # apply(op, *arguments, **keywords) runs one of our ops

DECLINES = (UnsupportedError, errors.ShapeError, errors.DTypeError)  # any other error is a failure
LIBRARY_IS_OFF = "the program has set torch.backends.cudnn.enabled = False, so MIOpen is not used"

default_backend = "auto"  # as `enable` read it from the environment


class _Observer(NamedTuple):
    """A `settings.Observer`."""

    reason: str = ""  # to report in place of the engine's

    def counter_for(self, op: str, backend: str, kernel: str, reason: str) -> Callable[[], None]:
        return tally.counter_for(op, backend, kernel, self.reason or reason)

    def before_planning(self, device: Device | None) -> None:
        if isinstance(device, GPU) and torch.cuda.is_current_stream_capturing():  # planning waits for the stream
            raise UnsupportedError("the problem was first met while a graph was being captured")


def completed(options: Options) -> Options:
    """With what PyTorch's own switches now ask for."""
    return _completed(options, default_backend, internals.flags())


@functools.lru_cache(maxsize=8)
def _completed(options: Options, default_backend: str, flags: tuple[bool, ...]) -> Options:
    has_library, *wants_determinism = flags
    backend, observer = options.backend or default_backend, options.observer or _Observer()
    if backend == "auto" and not has_library:
        backend, observer = "hip", _Observer(LIBRARY_IS_OFF)
    deterministic = options.deterministic or any(wants_determinism)
    return options._replace(observer=observer, backend=backend, deterministic=deterministic)


def observed(options: Options) -> contextlib.AbstractContextManager[None]:
    return settings.using(completed(options))


def apply_directly(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def require_float_values(tensor: Any) -> None:
    if tensor.dtype not in FLOATS:
        raise UnsupportedError(f"there is no kernel for {tensor.dtype}")
    if not tensor.numel():
        raise UnsupportedError("the tensor is empty")


def leave(op: str, error: errors.Error) -> None:
    """Count a call as left to PyTorch, unless the error is one that the program must see."""
    if isinstance(error, errors.OutOfMemoryError):
        raise torch.cuda.OutOfMemoryError(str(error)) from error  # programs catch this one, and try smaller tiles
    if isinstance(error, errors.OptionError | errors.VerificationError):
        raise error
    if not isinstance(error, DECLINES):
        errors.warn(f"{op} is left to PyTorch: {error.rule}")
    tally.counter_for(op, tally.PYTORCH, "", error.rule.partition("\n")[0])()
