"""The softmax descriptor."""

from dataclasses import dataclass
from typing import Any

from .. import raw
from ..raw import ffi
from .base import Descriptor, named, one_of, real

ALGORITHMS = ("fast", "accurate", "log")  # in the order of MIOpen's enums
MODES = ("instance", "channel")


@dataclass(frozen=True)
class SoftmaxDescriptor(Descriptor):
    """y = alpha * softmax(x) + beta * y, over C ("channel") or over C, H and W ("instance").

    The native object needs MIOpen 3.2, which has no call that frees one.
    """

    algorithm: str = "accurate"
    mode: str = "channel"
    alpha: float = 1.0
    beta: float = 0.0

    _kind = "Softmax"

    def __post_init__(self) -> None:
        self._assign(
            algorithm=one_of("algorithm", self.algorithm, ALGORITHMS),
            mode=one_of("mode", self.mode, MODES),
            alpha=float(ffi.cast("float", real("alpha", self.alpha))),
            beta=float(ffi.cast("float", real("beta", self.beta))),
        )

    @classmethod
    def from_native(cls, pointer: object) -> "SoftmaxDescriptor":
        """Read a `miopenSoftmaxDescriptor_t`."""
        alpha, beta = ffi.new("float *"), ffi.new("float *")
        algorithm, mode = ffi.new("miopenSoftmaxAlgorithm_t *"), ffi.new("miopenSoftmaxMode_t *")
        raw.miopenGetSoftmaxDescriptor(cls._borrow(pointer), alpha, beta, algorithm, mode)
        return cls(named("algorithm", algorithm[0], ALGORITHMS), named("mode", mode[0], MODES), alpha[0], beta[0])

    def _fill(self, native: Any) -> None:
        raw.miopenSetSoftmaxDescriptor(
            native, self.alpha, self.beta, ALGORITHMS.index(self.algorithm), MODES.index(self.mode)
        )
