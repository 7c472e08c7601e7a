"""What an op family provides.

A family is a folder of four modules:

- `problem` validates a call and reduces it to a Problem;
- `miopen` has `objection(problem, version)`, the reason to keep it from MIOpen, and `routes(problem, context)`;
- `hip` has `routes(problem, context)`;
- `reference` has `run(problem, *inputs)`, from float64 arrays to the outputs and then the updated inputs.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..descriptors import TensorDescriptor
from ..dtypes import DType
from ..errors import DTypeError, ShapeError

Tensors = tuple[TensorDescriptor | None, ...]

DRIVER_SUFFIXES = {DType.float32: "", DType.float16: "fp16", DType.bfloat16: "bfp16", DType.int8: "int8"}


@dataclass(frozen=True)
class Problem:
    """A valid problem, with its tensors as the kernels want them: packed, and in one layout.

    Operands that lie otherwise, or that are not aligned to 16 bytes, are copied on the way in or out.
    """

    inputs: Tensors  # None where an optional one is absent
    outputs: tuple[TensorDescriptor, ...]

    @property
    def tensors(self) -> Tensors:
        return (*self.inputs, *self.outputs)

    @property
    def updated(self) -> tuple[int, ...]:
        """The inputs that are written too."""
        return ()

    @property
    def in_place(self) -> tuple[int, ...]:
        """The inputs that the first output may be, element for element."""
        return ()

    @property
    def positive(self) -> tuple[int, ...]:
        """The inputs, such as variances, for which made-up data must be positive."""
        return ()

    @property
    def vanishes(self) -> bool:
        """Whether every output is empty or zero, whatever the data."""
        return not any(tensor.size for tensor in self.outputs)

    @property
    def flops(self) -> int:
        raise NotImplementedError

    @property
    def driver_command(self) -> str | None:
        """The MIOpenDriver line for this problem, if the driver can say it."""
        return None

    @property
    def tuning_key(self) -> str | None:
        """The problem's name in tuning files, if it is worth tuning. Released keys must not change."""
        return None

    def magnitude(self, *largest: float) -> float:
        """The size of terms that may cancel in a result, given each input's largest value. Errors scale with it."""
        return 0.0

    def module(self, name: str) -> Any:
        """This family's "miopen", "hip" or "reference", imported on first use."""
        return importlib.import_module(f"{type(self).__module__.rpartition('.')[0]}.{name}")


class Runner(NamedTuple):
    """Kernels that are ready to launch, in the thread that built them."""

    run: Callable[..., None]  # (stream, *addresses of the tensors, 0 if absent[, the workspace if it has any bytes])
    workspace_bytes: int = 0
    in_place: bool = True  # whether it honours Problem.in_place; if not, that input is copied first
    note: str = ""  # for plan.reason


class Route(NamedTuple):
    """One way to run a problem. A backend offers its routes best first, and only the one taken is built."""

    name: str
    build: Callable[[], Runner]
    last_resort: bool = False  # so slow that `auto` prefers the other backend


class Declined(Exception):
    """A backend or a route cannot take this problem. The message says why."""


def require_dtype(name: str, tensor: TensorDescriptor, allowed: Sequence[DType]) -> None:
    if tensor.dtype not in allowed:
        raise DTypeError(
            f"{name} is {tensor.dtype}, which this op does not take", f"Cast it to {' or '.join(allowed)}."
        )


def require_like(name: str, tensor: TensorDescriptor, shape: Sequence[int], dtype: DType) -> None:
    if tensor.dtype != dtype:
        raise DTypeError(f"{name} is {tensor.dtype}, but must be {dtype} here", f"Cast {name} to {dtype}.")
    if tensor.shape != tuple(shape):
        raise ShapeError(
            f"{name} has shape {tensor.shape}, but must have {tuple(shape)} here",
            f"Pass {name} in that shape; nothing is broadcast.",
        )
