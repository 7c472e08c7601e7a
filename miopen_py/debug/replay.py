"""Runs a problem, on seeded data or on saved data: times it, checks it, or tunes it."""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import settings, system
from ..arrays import asarray
from ..arrays.view import Array
from ..checks import data, reference, saved, trial
from ..checks.comparison import Mismatch
from ..checks.judge import Judge
from ..descriptors import TensorDescriptor
from ..engine import cache, candidates, tuning
from ..engine.plan import Plan
from ..errors import DeviceError, OutOfMemoryError, ShapeError, UnsupportedError
from ..family import Call, Problem
from ..family.text import printable
from ..layouts import reach
from ..logs import databases
from ..logs.tally import Entry
from ..logs.workloads import Workload
from ..runtime import CPU, GPU, Device, as_device, memory
from .formatting import amount
from .report import listed, traffic


class Run(NamedTuple):
    backend: str
    kernel: str = ""  # empty if the backend cannot run it
    reason: str = ""
    plan_ms: float | None = None  # choosing and compiling
    ms: float | None = None
    verified: bool | None = None
    mismatch: str | None = None
    inexact: str | None = None  # how a kernel that "auto" already avoids fails on extreme data
    named: bool = False  # whether the log or the command names its kernel
    extra: bool = False  # whether it ran only because it is named

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "extra"}


def runs(entry: Entry, backend: str, verify: bool) -> list[list[Run]]:
    """For each call, the backend's own choice and the named kernels; or for "all", each kernel of each backend."""
    workload = entry.workload
    if workload.saved_file:
        failed = saved.load(workload.saved_file)
        with settings.using(failed.options._replace(backend=None, exclude=frozenset())):
            bench = _Bench(failed.call, backend, verify=True, timed=True, inputs=failed.inputs)
            return [bench.runs(backend, [(failed.backend, failed.kernel)])]
    outcome = []
    for call in workload.calls:
        bench = _Bench(call, backend, verify, timed=True, inputs=_from_files(call, workload))
        solvers = [
            solver
            for solver in entry.named_solvers
            if call.problem.tuning_key and re.fullmatch(databases.SOLVER, solver)
        ]
        outcome.append(bench.runs(backend, [("miopen", solver) for solver in solvers]))
    return outcome


def each_kernel(call: Call, backend: str, checked: Collection[str] = ()) -> list[Run]:
    """Check a backend's first kernel, and each other one that is not in `checked`. Nothing is timed."""
    return list(_Bench(call, backend, verify=True, timed=False).each_kernel(backend, checked))


def tune(entry: Entry, backend: str) -> list[list[Run]]:
    return [[_tuned(call, backend)] for call in entry.workload.calls]


def _tuned(call: Call, backend: str) -> Run:
    device, options = as_device(), settings.current.get().resolved(backend)
    if not isinstance(device, GPU):
        raise DeviceError("tuning needs a GPU, and none was found", "`miopen-py doctor` shows what was tried.")
    if not call.problem.tuning_key:
        return Run("none", reason="this op has nothing to tune")
    _require_room(call.problem, device, on_host=0)
    with settings.options(tune=True):
        plan, plan_ms = _planned(call, call.problem.inputs, backend)
    if not (entry := tuning.lookup(tuning.key(call.problem, device, options))):
        raise DeviceError(f"the result was not saved in {tuning.path()}", "MIOPEN_PY_TUNING_FILE moves that file.")
    return Run(plan.backend, plan.kernel, plan.reason, plan_ms, entry.ms)


def _planned(call: Call, operands: Any, backend: str) -> tuple[Plan, float]:
    start = time.perf_counter()
    with settings.options(verify=False):  # whatever MIOPEN_PY_VERIFY says
        plan = Plan(call.op.function, backend=backend, **call.keywords(operands))
    return plan, 1000 * (time.perf_counter() - start)


class _Bench:
    """Runs one call on any number of kernels, with the same data."""

    def __init__(
        self, call: Call, backend: str, verify: bool, timed: bool, inputs: list[Array | None] | None = None
    ) -> None:
        """Without `inputs`, it uses several kinds of seeded data."""
        self.call, self.problem, self.verify, self.timed = call, call.problem, verify, timed
        self.device = CPU if backend == "reference" else as_device()
        on_host = traffic(call)
        if verify or backend == "all" or self.device is CPU:
            on_host += reference.BYTES_FOR_AN_ELEMENT * sum(tensor.size for tensor in self.problem.tensors if tensor)
        _require_room(self.problem, self.device, on_host)
        self.inputs = inputs or data.on_host(call, data.ORDINARY)
        self.harder_kinds = () if inputs else data.HARD

    def runs(self, backend: str, named: Sequence[tuple[str, str]]) -> list[Run]:
        """The runs of `backend`, and of each (backend, kernel) in `named` that this backend allows."""
        if backend == "all":
            found = [*self.each_kernel("miopen"), *self.each_kernel("hip"), self.run("reference")]
        else:
            found = [self.run(backend)]
        found = [run._replace(named=(run.backend, run.kernel) in named) for run in found]
        done = {(run.backend, run.kernel) for run in found}
        wanted = [pair for pair in named if pair not in done and backend in ("auto", "all", pair[0])]
        return [*(self._named(*pair) for pair in wanted), *found]

    def _named(self, backend: str, kernel: str) -> Run:
        """Only a listed solver runs, since MIOpen does not check that a solver suits the problem."""
        found = listed(self.call, self.device, settings.current.get().resolved(backend)._replace(cross_check=False))
        names = {candidate.route.name for candidate in found if candidate.route}
        against = [c.objection for c in found if c.objection and (c.route is None or c.route.name == kernel)]
        if not against and kernel not in names:
            against = [
                f"{backend} does not list it for this problem. A search, as by `miopen-py tune`, can add solvers"
            ]
        if not against:
            try:
                with settings.options(exclude=names - {kernel}):
                    return self.run(backend)._replace(named=True, extra=True)
            except UnsupportedError as error:
                against = [error.rule]
        return Run(backend, reason=f"{kernel} cannot run here: {against[0]}", named=True, extra=True)

    def each_kernel(self, backend: str, checked: Collection[str] = ()) -> Iterator[Run]:
        seen: list[str] = []
        while True:
            try:
                with settings.options(exclude=[*seen, *checked] if seen else []):
                    run = self.run(backend)
            except UnsupportedError as error:
                if not seen:
                    yield Run(backend, reason=error.rule)
                return
            if run.kernel in seen:
                return
            seen.append(run.kernel)
            yield run

    def run(self, backend: str) -> Run:
        plan, run = self._on_ordinary_data(backend)
        return self._on_harder_data(plan, run) if run.verified and plan.backend != "reference" else run

    def _on_ordinary_data(self, backend: str) -> tuple[Plan, Run]:
        device = CPU if backend == "reference" else self.device
        arrays = _moved(self.inputs, device)
        with settings.options(cross_check=None if backend == "auto" else False):  # to show a wrong kernel too
            plan, plan_ms = _planned(self.call, arrays, backend)
        named = self.call.by_operand(arrays)
        start = time.perf_counter()
        out = plan(**named)
        run = Run(plan.backend, plan.kernel, plan.reason, plan_ms, 1000 * (time.perf_counter() - start))
        if self.verify:
            mismatch = self._mismatch(self.inputs, arrays, out)
            run = run._replace(verified=mismatch is None, mismatch=mismatch.how if mismatch else None)
        if self.timed and isinstance(device, GPU):
            run = run._replace(ms=trial.milliseconds(lambda: plan(out=out, **named), device, 0))
        return plan, run

    def _on_harder_data(self, plan: Plan, run: Run) -> Run:
        for kind in self.harder_kinds:
            inputs = data.on_host(self.call, kind)
            arrays = _moved(inputs, self.device)
            if found := self._mismatch(inputs, arrays, plan(**self.call.by_operand(arrays))):
                is_known = plan.backend == "miopen" and candidates.is_inexact(self.call, self.device, plan.kernel)
                if is_known and (kind.extreme or found.is_only_a_bias):
                    return run._replace(inexact=f"with {kind.name}, {found.how}")
                return run._replace(verified=False, mismatch=f"with {kind.name}, {found.how}")
        return run

    def _mismatch(self, inputs: list[Array | None], arrays: list[Any], out: Any) -> Mismatch | None:
        everything = [*arrays, *(out if isinstance(out, tuple) else [out])]
        results = [everything[index].numpy() for index in self.call.written]
        return Judge(self.call, inputs, self.device.arch).mismatch(results)


def _moved(inputs: list[Array | None], device: Device) -> list[Any]:
    return [None if array is None else asarray(array.copy("K") if device is CPU else array, device) for array in inputs]


def _from_files(call: Call, workload: Workload) -> list[Array | None] | None:
    """The inputs from the files that the command names, with seeded data for the rest. None if it names no file."""
    files = {id(workload.tensors[name]): path for name, path in workload.files.items()}
    paths = [files.get(id(tensor)) for tensor in call.tensors]  # two tensors may have equal descriptors
    if not any(paths):
        return None
    arrays = data.on_host(call, data.ORDINARY)
    for array, tensor, path in zip(arrays, call.tensors, paths, strict=True):
        if path and tensor and array is not None:
            array[...] = _read_raw(path, tensor)
    return arrays


def _read_raw(path: str, tensor: TensorDescriptor) -> Array:
    """Read a file with no header, as MIOPEN_DUMP_TENSOR_PATH writes it."""
    low, high = reach(tensor.shape, tensor.strides)
    needed, itemsize = (high - low) * tensor.dtype.itemsize, tensor.dtype.itemsize
    try:
        if (size := os.path.getsize(path)) != needed:
            raise ShapeError(f"{printable(path)} has {size:,} bytes, but {tensor} takes {needed:,}")
        flat = np.fromfile(path, np.uint8)
    except OSError as error:
        raise ShapeError(f"{printable(path)} cannot be read: {error.strerror}") from None
    return np.ndarray(tensor.shape, tensor.dtype.numpy, flat, strides=[stride * itemsize for stride in tensor.strides])


def _require_room(problem: Problem, device: Device, on_host: int) -> None:
    needed = sum(tensor.nbytes for tensor in problem.tensors if tensor)
    if isinstance(device, GPU) and needed > device.free_bytes():
        cache.forget()
        memory.pool(device).trim()
        if needed > (free := device.free_bytes()):
            raise OutOfMemoryError(
                f"too large for memory: its tensors take {amount(needed, 'B')}, and {device} has "
                f"{amount(free, 'B')} free; try a smaller batch (-n)"
            )
    if on_host > (free := system.free_memory()):
        raise OutOfMemoryError(
            f"too large for memory: its data and the reference, if that runs, take {amount(on_host, 'B')} on the "
            f"host, which has {amount(free, 'B')} free; try a smaller batch (-n)"
        )
