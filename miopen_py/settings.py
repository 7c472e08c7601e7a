"""The options that steer planning. Each thread and each asyncio task has its own."""

import contextlib
import contextvars
import numbers
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np

from .errors import OptionError
from .runtime import Device
from .runtime.handle import Handle

Backend = Literal["auto", "miopen", "hip", "reference"]
Verify = bool | Literal["always"]

BACKENDS: tuple[str, ...] = get_args(Backend)
VARIABLE = "MIOPEN_PY_BACKEND"
CROSS_CHECK_VARIABLE = "MIOPEN_PY_CROSS_CHECK"
VERIFY_VARIABLE = "MIOPEN_PY_VERIFY"
SWITCH_VALUES: dict[str, Verify] = {"0": False, "1": True}
VERIFY_VALUES: dict[str, Verify] = {**SWITCH_VALUES, "always": "always"}


class Observer(Hashable, Protocol):
    """Is told what the ops do."""

    def before_planning(self, device: Device | None) -> None:
        """This thread has met a new problem, whose arrays are on `device`. To raise stops the call."""

    def counter_for(self, op: str, backend: str, kernel: str, reason: str) -> Callable[[], None]:
        """What to call after each launch of this choice."""


class Options(NamedTuple):
    backend: str | None = None
    tune: bool = False
    deterministic: bool = False
    workspace_limit: int | None = None
    verify: Verify | None = None
    tf32: bool = False
    exclude: frozenset[str] = frozenset()
    handle: Handle | None = None
    cross_check: bool | None = None
    observer: Observer | None = None

    @property
    def cross_checks(self) -> bool:
        """Whether MIOpen is cross-checked, once the backend is settled."""
        if self.cross_check is None:
            return self.backend == "auto" and bool(_variable(CROSS_CHECK_VARIABLE, SWITCH_VALUES, default="1"))
        return self.backend == "auto" and self.cross_check

    @property
    def limits(self) -> list[str]:
        """The workspace limit and the excluded kernels, as words for the keys of the tuning and verdict files."""
        words = [] if self.workspace_limit is None else [f"workspace<={self.workspace_limit}"]
        return words + [f"-{name}" for name in sorted(self.exclude)]

    def resolved(self, backend: object = None) -> "Options":
        """With the backend and `verify` settled: the call's own, else this block's, else the environment's."""
        if backend is None:
            backend = self.backend or os.environ.get(VARIABLE) or "auto"
        verify = _variable(VERIFY_VARIABLE, VERIFY_VALUES, default="0") if self.verify is None else self.verify
        return self._replace(backend=_backend(backend), verify=verify)


current = contextvars.ContextVar("miopen_py options", default=Options())  # noqa: B039  (it is immutable)


@contextlib.contextmanager
def using(options: Options) -> Iterator[None]:
    before = current.get()
    current.set(options)
    try:
        yield
    finally:
        current.set(before)  # not `reset`, which raises if a generator is closed in another context


def _backend(name: object) -> str:
    if isinstance(name, str) and name.strip().lower() in BACKENDS:
        return name.strip().lower()
    what = VARIABLE if isinstance(name, str) and name == os.environ.get(VARIABLE) else "backend"
    raise OptionError(f"{what} must be one of {', '.join(BACKENDS)}, not {name!r}")


def _variable(name: str, values: dict[str, Verify], default: str) -> Verify:
    value = os.environ.get(name, "").strip() or default
    if value.lower() not in values:
        *others, last = values
        raise OptionError(f"{name} must be {', '.join(others)} or {last}, not {value!r}")
    return values[value.lower()]


def _verify(value: object) -> Verify:
    if isinstance(value, str) and value == "always":
        return "always"
    if not isinstance(value, int | np.bool_):
        raise OptionError(f'verify must be True or False, or "always", not {value!r}')
    return bool(value)


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_):
        raise OptionError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _kernel_name(name: object) -> str:
    if not isinstance(name, str):
        raise OptionError(f"exclude takes names, as in plan.kernel, not {name!r}")
    return name


@contextlib.contextmanager
def options(
    *,
    backend: Backend | None = None,
    tune: bool | None = None,
    deterministic: bool | None = None,
    workspace_limit: int | None = None,
    verify: Verify | None = None,
    tf32: bool | None = None,
    exclude: Iterable[str] | None = None,
    handle: Handle | None = None,
    cross_check: bool | None = None,
) -> Iterator[None]:
    """Set options for this thread or asyncio task, for the length of a `with` block. Those left out keep their values.

    Args:
        backend: "auto", or one of "miopen", "hip" and "reference", which forbids the others.
        tune: Time every kernel for each new convolution, and save the winner in the tuning file.
        deterministic: Use only kernels whose results are the same bits from run to run.
        workspace_limit: Pass over kernels that need more bytes of workspace than this.
        verify: True checks each new plan's first result against the reference, and "always" checks every call on the
            device. A wrong result raises VerificationError, and its inputs are saved. The default is MIOPEN_PY_VERIFY.
        tf32: Allow float32 convolutions and recurrent layers to round their operands to 10 bits of mantissa.
        exclude: The names, as in `plan.kernel`, of kernels and MIOpen solvers never to use.
        handle: Run MIOpen on this handle instead of the ops' own.
        cross_check: Under "auto", compare MIOpen's results and speed with our own kernel's before it first serves a
            problem. It is on unless MIOPEN_PY_CROSS_CHECK is 0.

    Raises:
        OptionError: An option has no such value.
    """
    switches = {"tune": tune, "deterministic": deterministic, "tf32": tf32, "cross_check": cross_check}
    changes: dict[str, Any] = {name: _switch(name, value) for name, value in switches.items() if value is not None}
    if backend is not None:
        changes["backend"] = _backend(backend)
    if verify is not None:
        changes["verify"] = _verify(verify)
    if workspace_limit is not None:
        if not isinstance(workspace_limit, numbers.Integral) or workspace_limit < 0:
            raise OptionError(f"workspace_limit must be a number of bytes, not {workspace_limit!r}")
        changes["workspace_limit"] = int(workspace_limit)
    if exclude is not None:
        names = exclude if isinstance(exclude, Iterable) and not isinstance(exclude, str | np.ndarray) else [exclude]
        changes["exclude"] = frozenset(map(_kernel_name, names))
    if handle is not None:
        if not isinstance(handle, Handle):
            raise OptionError(f"handle must be a Handle, not {handle!r}", "Wrap a pointer with Handle.from_native.")
        changes["handle"] = handle
    with using(current.get()._replace(**changes)):
        yield
