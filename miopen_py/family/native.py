"""For a family's calls into MIOpen."""

import os
from typing import Any

from ..errors import LibraryNotFoundError, MIOpenError
from ..raw import binding, ffi
from ..raw.messages import explained
from ..runtime.handle import c_call as c_call

ONE, ZERO = ffi.new("float *", 1), ffi.new("float *", 0)  # MIOpen's alpha and beta
NOT_IMPLEMENTED = 6  # a status


def void(address: int) -> Any:
    return ffi.cast("void *", address)


def find_enforce() -> str:
    """The value of MIOPEN_FIND_ENFORCE, if it makes MIOpen search where it was told not to."""
    value = os.environ.get("MIOPEN_FIND_ENFORCE", "").strip()
    return "" if value.upper() in ("NONE", "1") else value


def answers_not_implemented(name: str, *arguments: Any) -> bool:
    """Ask MIOpen whether it has a kernel, by calling `name` with a null handle, so that nothing can run.

    This suits the functions that look at their dtype first. An argument may be a descriptor. Where there is no MIOpen
    to ask, the answer is True.
    """
    try:
        function = binding.symbol(name)
        with explained():
            raise binding.failure(name, function(ffi.NULL, *(getattr(a, "native", a) for a in arguments)))
    except LibraryNotFoundError:
        return True
    except MIOpenError as error:
        return error.status == NOT_IMPLEMENTED
