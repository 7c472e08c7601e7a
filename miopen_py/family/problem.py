"""A problem, and the ways to run one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..descriptors import TensorDescriptor
from ..dtypes import DType

Tensors = tuple[TensorDescriptor | None, ...]

# run(stream, *addresses of the tensors, the workspace's if the route has one, *scalars) queues the work. An absent
# tensor's address is 0. A runner may hold argument buffers and MIOpen's state, so it stays in the thread that built it.
Runner = Callable[..., None]


@dataclass(frozen=True)
class Problem:
    """A valid problem, with its tensors as the kernels want them: packed, and in one layout.

    Operands that lie otherwise, or that are not aligned to 16 bytes, are copied on the way in or out.
    """

    inputs: Tensors  # in the order of the op's operands, with lists laid flat; None where an optional one is absent
    outputs: tuple[TensorDescriptor, ...]

    @property
    def tensors(self) -> Tensors:
        return (*self.inputs, *self.outputs)

    @property
    def dtype(self) -> DType:
        """That of the data. Override it if the first result can have another."""
        return self.outputs[0].dtype

    @property
    def positive(self) -> tuple[str, ...]:
        """The operands, such as variances, for which made-up data must be positive."""
        return ()

    def value_range(self, operand: str) -> tuple[float, float] | None:
        """For an operand whose made-up data must lie in a range of its own, such as weights that are applied often."""
        return None

    @property
    def amplified(self) -> tuple[int, ...]:
        """The inputs, by index, whose made-up data is multiplied to get large results."""
        return (0,)

    @property
    def layer(self) -> Hashable:
        """What stays the same when one layer of a model is given data of another length: its parameters' shapes."""
        return tuple(tensor.shape for tensor in self.inputs[1:] if tensor and tensor.ndim == 1)

    def precision(self, arch: str, tf32: bool) -> DType:
        """The type to whose precision a right kernel may round its operands, on this GPU."""
        return DType.float16 if tf32 and self.dtype == DType.float32 else self.dtype

    def check(self, *scalars: Any) -> None:
        """Raise unless the values of the op's Integers fit the problem. This runs before every launch."""

    @property
    def spreads_infinities(self) -> bool:
        """Whether right kernels differ in where an infinity leaves NaN, by the order and the form of their sums."""
        return False

    @property
    def is_empty(self) -> bool:
        """Whether every output is empty or zero, whatever the data."""
        return not any(tensor.size for tensor in self.outputs)

    @property
    def flops(self) -> int:
        raise NotImplementedError

    @property
    def tuning_key(self) -> str | None:
        """The problem's name in tuning files, if it is worth tuning. Released keys must not change."""
        return None

    def magnitude(self, *largest: float) -> float:
        """The size of terms that may cancel in a result, given each input's largest value. Errors scale with it."""
        return 0.0


class Route(NamedTuple):
    """One way to run a problem. Listing a route compiles and allocates nothing; only the one that is taken is built."""

    name: str  # for plan.kernel
    build: Callable[[], Runner]
    workspace_bytes: int = 0
    in_place: bool = True  # whether the output may be an operand that the op allows; if not, that one is copied first
    note: str = ""  # for plan.reason
    needs_trial: bool = False  # whether only a run tells if it works, as for most of MIOpen
    guessed_kind: str = ""  # such as "Winograd", for a solver whose place in MIOpen's list is only a guess
    tensors: Tensors | None = None  # how it wants the tensors to lie, if not as in the problem
    # For a route that reads strides: given the inputs as they lie, the same route for those, which saves their copies.
    for_strides: "Callable[[Tensors], Route] | None" = None
    unaligned: tuple[int, ...] = ()  # the inputs, by index, that need not be aligned to more than their elements


class Declined(Exception):
    """Building a route showed that it cannot take the problem. The message says why."""
