"""Turns the drop-in on from outside a program, by environment variables, which its child processes inherit too."""

import os

from ...errors import OptionError
from . import DropIn, enable

SWITCH, OPS, DEVICES = "MIOPEN_PY_TORCH", "MIOPEN_PY_TORCH_OPS", "MIOPEN_PY_TORCH_DEVICES"

_started: DropIn | None = None


def from_environment() -> DropIn | None:
    """It replaces what an earlier call turned on. None if the variables do not ask for the drop-in."""
    global _started
    switch = os.environ.get(SWITCH, "").strip()
    if switch in ("", "0"):
        return None
    if switch != "1":
        raise OptionError(f"{SWITCH} must be 0 or 1, not {switch!r}")
    if _started:
        _started.disable()
    _started = enable(ops=_listed(OPS, "default"), devices=_listed(DEVICES, "cuda"))
    return _started


def _listed(variable: str, default: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split() or [default]
