"""The drop-in: puts our ops under PyTorch's dispatcher, so that a program uses them with no edit."""

import atexit
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ...errors import OptionError, warn
from ...settings import Options
from . import (
    attention,
    batch_norm,
    convolution,
    internals,
    norms,
    pooling,
    recording,
    running,
    sequences,
    softmax,
    tally,
)
from .dispatcher import DEVICE_KEYS, register

OVERRIDES = [
    override
    for module in (convolution, batch_norm, norms, sequences, attention, softmax, pooling)
    for override in module.OVERRIDES
]
OPS = list(dict.fromkeys(override.op for override in OVERRIDES))
# PyTorch's own kernels run these, not MIOpen's. Ours are faster on large tensors, but cost the host more.
ON_REQUEST = ("layer_norm", "rms_norm", "softmax", "max_pool", "avg_pool")
GROUPS = {"default": [op for op in OPS if op not in ON_REQUEST], "all": OPS}

_lock = threading.RLock()
_enabled: list["DropIn"] = []
_libraries: dict[tuple[str, frozenset[str]], Any] = {}  # the torch.library.Library of each op and its devices


class DropIn:
    """What `enable` returns. As a context manager, it calls `disable` at the block's end."""

    def __init__(self, ops: Sequence[str], devices: Sequence[str]) -> None:
        self._ops, self._devices = ops, devices
        self._at_start = tally.snapshot()
        self._at_end: tally.Counts | None = None

    def disable(self) -> None:
        """Give PyTorch its own kernels back, but for those that another `enable` still holds."""
        with _lock:
            if self in _enabled:
                _enabled.remove(self)
                self._at_end = tally.snapshot()
                _update_registrations()

    def report(self) -> str:
        """A table of the calls while it was on: who ran them and why, and what was left to PyTorch."""
        return tally.table(self._counts(), self._devices)

    def _counts(self) -> tally.Counts:
        return (tally.snapshot() if self._at_end is None else self._at_end) - self._at_start

    def _say_if_unused(self) -> None:
        if not self._counts():
            print(self.report(), file=sys.stderr)

    def __enter__(self) -> "DropIn":
        return self

    def __exit__(self, *exception: object) -> None:
        self.disable()


def enable(*, ops: Iterable[str] | None = None, devices: Iterable[str] = ("cuda",)) -> DropIn:
    """Run PyTorch's own ops on ours, forward and backward, in every thread. What ours cannot take runs as before.

    If it is still on when the program ends, its report is printed to stderr. Before PyTorch 2.9, it only warns.

    Args:
        ops: Names from conv, batch_norm, group_norm, instance_norm, lstm, gru, rnn, ctc_loss and attention, which
            are the "default"; and from layer_norm, rms_norm, softmax, max_pool and avg_pool, which "all" adds.
        devices: "cuda", which is also PyTorch's name for an AMD GPU; "cpu"; or both.

    Returns:
        An object with `disable()` and `report()`, which is also a context manager.

    Raises:
        OptionError: There is no such op or device, or MIOPEN_PY_BACKEND or MIOPEN_PY_VERIFY has a bad value.
    """
    named = _names("ops", "default" if ops is None else ops, [*GROUPS, *OPS])
    drop_in = DropIn([op for name in named for op in GROUPS.get(name, [name])], _names("devices", devices, DEVICE_KEYS))
    running.default_backend = str(Options().resolved().backend)  # only now, since it takes microseconds
    if reason := internals.why_unusable(override.operator for override in OVERRIDES):
        warn(f"the drop-in stays off, and PyTorch runs every op. {reason}")
        return drop_in
    internals.hide_from_dynamo(recording.Node.backward)
    with _lock:
        _enabled.append(drop_in)
        try:
            _update_registrations()
        except BaseException:
            drop_in.disable()
            raise
    return drop_in


def _names(what: str, given: object, known: Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise OptionError(f"{what} has no {name!r}", f"Choose from {', '.join(known)}.")
    return [str(name) for name in names]


def _update_registrations() -> None:
    devices = {op: frozenset(name for d in _enabled if op in d._ops for name in d._devices) for op in OPS}
    wanted = {(op, names) for op, names in devices.items() if names}
    for key in _libraries.keys() - wanted:
        _libraries.pop(key)._destroy()
    for op, names in wanted - _libraries.keys():
        library = _libraries[op, names] = torch.library.Library("aten", "IMPL")
        for override in OVERRIDES:
            if override.op == op:
                register(library, override, names)


@atexit.register
def _print_report() -> None:
    """A process that called none of the ops, such as a launcher or a data loader's worker, stays silent."""
    if _enabled and _enabled[0]._counts() and sys.stderr:
        print(_enabled[0].report(), file=sys.stderr)
