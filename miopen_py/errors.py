"""Everything that the library raises or warns of."""

import os
import sys
import warnings


class Error(Exception):
    """The base of every error here.

    `rule` is what went wrong and `hint` a way out. An op adds its name as `op`, and a line for each of
    its arrays as `operands`.
    """

    def __init__(self, rule: str, hint: str = "") -> None:
        super().__init__(rule)
        self.rule = rule
        self.hint = hint
        self.op = ""
        self.operands: dict[str, str] = {}

    def __str__(self) -> str:
        width = max(map(len, self.operands), default=0)
        lines = [f"{self.op}: {self.rule}" if self.op else self.rule]
        lines += [f"  {name:{width}}  {text}" for name, text in self.operands.items()]
        return "\n".join([*lines, self.hint] if self.hint else lines)


class DTypeError(Error, TypeError):
    """A data type is unknown or does not suit the op, or an operand is no array."""


class ShapeError(Error, ValueError):
    """Shapes, strides or parameters do not make a valid problem."""


class BadIndexError(ShapeError, IndexError):
    """An index does not fit the array. Callers catch it as either base."""


class OptionError(Error, ValueError):
    """An option, or the environment variable behind it, has no such value."""


class UnsupportedError(Error, NotImplementedError):
    """The problem is valid, but the backend that was named, or this version of MIOpen, cannot run it."""


class DeviceError(Error, RuntimeError):
    """A device is missing, differs between operands, or reported a failure."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has too little free memory."""


class LibraryNotFoundError(Error, OSError):
    """A native library could not be loaded. The message lists the places tried."""


class VerificationError(Error):
    """Under `options(verify=...)`, a kernel gave a wrong result. The message ends with a repro.

    `path` is the file that holds the call's inputs, or None if it could not be written.
    """

    path: str | None = None


class MIOpenError(Error, RuntimeError):
    """The C function `function` returned `status`. `cause` is MIOpen's own reason, or empty if it gave none."""

    def __init__(self, rule: str, function: str = "", status: int = 0) -> None:
        super().__init__(rule)
        self.function = function
        self.status = status
        self.cause = ""


def is_out_of_memory(error: BaseException) -> bool:
    """Ours, or a framework's allocator's: PyTorch's and CuPy's classes have the same name as ours."""
    return type(error).__name__ == OutOfMemoryError.__name__


def warn(message: str) -> None:
    """Issue a RuntimeWarning that points at the caller's code rather than ours."""
    package, frame, level = os.path.dirname(__file__) + os.sep, sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"miopen_py: {message}", RuntimeWarning, stacklevel=level)
