"""Spares the host an override's own Python: a call that is like an earlier one goes straight to that one's steps.

A training step makes hundreds of calls, and the GPU would wait for them. So the first call is traced, and its steps are
written out as a function with no branches. A step is a plan of ours, or a function of PyTorch's that gave a tensor.
An override must therefore not depend on its tensors' values or addresses.
"""

# mypy: allow-subclassing-any

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad

from ...arrays.torch import compiled_guard, is_traced
from ...engine import cache, launch
from ...engine.plan import plan
from ...family.operation import operation_of
from ...family.record import recorded
from ...settings import Options
from . import ahead, internals, running

MAX_REPLAYS = 32  # of one operator and shape. Past this, an argument changes at each call, and tracing does not pay
CONVERSIONS = (Tensor.contiguous, Tensor.float, Tensor.resize_, Tensor.to)  # these often have nothing to do

Replay = Callable[..., Any]  # takes the override's arguments; gives None unless they are like the traced ones

TEMPLATE = """\
def replay({parameters}):
    if {matches}:
        {steps}
"""

_replays: cache.Cache[list[Replay]] = cache.Cache()
cache.on_stale.append(_replays.clear)


def run(function: Callable[..., Any], arguments: Sequence[Any], options: Options) -> Any:
    """Run `function(apply, *arguments)`, or the steps that it took for a call like this one."""
    shapes = len(arguments), arguments[0].shape, getattr(arguments[1], "shape", None) if len(arguments) > 1 else None
    key = function, options, running.default_backend, internals.flags(), torch.is_grad_enabled(), shapes
    is_watched = forward_ad._current_level >= 0 or _C._len_torch_dispatch_stack()  # a replay tests for neither
    known = () if is_watched else _replays.get(key) or ()
    for replay in known:
        if (results := replay(*arguments)) is not None:
            return results
    running.require_float_values(arguments[0])
    if is_watched or len(known) >= MAX_REPLAYS or is_traced(*_tensors(arguments)):
        return skip(function, arguments, options)
    with internals.function_modes_enabled(), Tracer(options, arguments) as tracer:
        results = function(tracer, *arguments)
    if (replays := _replays.get(key)) is None:  # anew, since tuning empties the cache
        _replays.add(key, replays := [])
    replays.insert(0, tracer.replay(results))
    return results


def skip(function: Callable[..., Any], arguments: Sequence[Any], options: Options) -> Any:
    """As `run`, for a call that cannot be replayed."""
    return function(Direct(options), *arguments)


class Direct:
    """The `apply` of a call that is not traced."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def __call__(self, op: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with running.observed(self.options):
            return op(*arguments, **keywords)


class Tracer(torch.overrides.TorchFunctionMode):
    """The `apply` of a first call. As a mode, it also sees the functions of PyTorch's that the override calls."""

    def __init__(self, options: Options, arguments: Sequence[Any]) -> None:
        self.options = options
        self._constants: dict[str, Any] = {}
        self._variables: dict[int, tuple[str, Any]] = {}  # by id: each tensor's name, and the tensor to keep that id
        self._steps: list[str] = []
        self._parameters = [f"argument{index}" for index in range(len(arguments))]
        self._matches = []
        for name, value in zip(self._parameters, arguments, strict=True):
            if isinstance(value, Tensor) and id(value) not in self._variables:
                self._variables[id(value)] = name, value
            else:
                test = "is" if value is None or isinstance(value, Tensor) else "=="
                self._matches.append(f"{name} {test} {self._text(value)}")
        names, tensors = zip(*self._variables.values(), strict=True)
        self._matches.append(f"{self._text(compiled_guard(*tensors))}({', '.join(names)})")

    def __call__(self, op: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with internals.outside_mode():
            record, arrays = recorded(operation_of(op), arguments, keywords)
            with ahead.compiling(record, arrays, self.options), running.observed(self.options):
                planned = plan(op, *arguments, **keywords)
            tensors = _tensors(arrays)
            results, launchers = planned(*tensors), planned._launchers  # there are none for the CPU's tensors
        return self._add(launch.shortened(launchers[0], planned) if launchers else planned, tensors, {}, results)

    def step(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function as one step, whatever it does inside."""
        with internals.outside_mode():
            return self._add(function, arguments, {}, function(*arguments))

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        strides = arguments[0].stride() if function in CONVERSIONS else None
        results = function(*arguments, **keywords or {})
        has_done_nothing = function in CONVERSIONS and results is arguments[0] and results.stride() == strides
        if has_done_nothing or not _tensors(results if isinstance(results, tuple | list) else [results]):
            return results
        return self._add(function, arguments, keywords or {}, results)

    def _add(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], results: Any) -> Any:
        given = [*map(self._text, arguments), *(f"{name}={self._text(value)}" for name, value in keywords.items())]
        self._steps.append(f"{self._target(results)} = {self._text(function)}({', '.join(given)})")
        return results

    def replay(self, results: Any) -> Replay:
        steps = "\n        ".join([*self._steps, f"return {self._text(results)}"])
        parameters, matches = ", ".join(self._parameters), " and ".join(self._matches)
        source = TEMPLATE.format(parameters=parameters, matches=matches, steps=steps)
        return launch.define("replay", source, self._constants)

    def _text(self, value: Any) -> str:
        """An expression that gives this value in a replay."""
        if isinstance(value, Tensor):
            return self._variables[id(value)][0]
        if isinstance(value, tuple | list) and _tensors(value):
            return f"({', '.join(map(self._text, value))},)"
        self._constants[name := f"constant{len(self._constants)}"] = value
        return name

    def _target(self, result: Any) -> str:
        """What a replay assigns this result to."""
        if isinstance(result, tuple | list):
            return f"({', '.join(map(self._target, result))},)"
        return self._variables.setdefault(id(result), (f"result{len(self._variables)}", result))[0]


def _tensors(items: Sequence[Any]) -> list[Any]:
    return [item for item in items if isinstance(item, Tensor)]
