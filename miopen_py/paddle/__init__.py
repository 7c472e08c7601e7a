"""The ops under `mi`'s names and signatures, with gradients for Paddle's autograd."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..family.operation import OPERATIONS
from .functions import function_for

globals().update({op.name: function_for(function) for function, op in OPERATIONS.items()})

__all__ = sorted(op.name for op in OPERATIONS.values())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
