"""The body of every op: find the launcher for these arguments in the cache, or else write one."""

import os
from collections.abc import Callable, Hashable
from typing import Any

from .. import settings
from ..arrays import KEYS, untraced
from ..descriptors.base import Descriptor
from ..family.call import Arguments, frozen
from ..family.described import options_with
from ..family.operation import OPERATIONS
from ..settings import Options
from . import cache

_current_options, _cached_launchers = settings.current.get, cache.launchers.get


def run(
    function: Callable[..., Any],
    arrays: tuple[Any, ...],
    parameters: tuple[Any, ...],
    out: Any,
    backend: Any,
    stream: Any,
    scalars: tuple[Any, ...] = (),
    descriptor: Any = None,
) -> Any:
    """Run an op. Its arrays, parameters and scalars are each in the order that its Operation declares."""
    options = _current_options()
    if backend is None:
        backend = options.backend or os.environ.get(settings.VARIABLE) or "auto"
    try:
        launchers = _cached_launchers(_key(function, arrays, parameters, descriptor, options, backend))
    except Exception:  # something odd, which binding the arguments will name
        launchers = None
    for launch in launchers or ():
        result = launch(arrays, out, stream, None, scalars)
        if result is not None:
            return result
    if (plain := frozen(parameters)) is not parameters:
        return run(function, arrays, plain, out, backend, stream, scalars, descriptor)
    arguments = Arguments(OPERATIONS[function], arrays, parameters, scalars, out, backend, stream, descriptor)
    return untraced(_run_cold)(arguments, options)


def _key(
    function: object,
    arrays: tuple[Any, ...],
    parameters: tuple[Any, ...],
    descriptor: object,
    options: Options,
    backend: object,
) -> Hashable:
    key = [function, repr(parameters), descriptor, options, backend]  # 2 == 2.0, but only one of them is a stride
    for array in arrays:
        if array is not None:
            key.append(KEYS[type(array)](array))
    return tuple(key)


def _run_cold(given: Arguments, options: Options) -> Any:
    from . import bind, choose, execute, recording  # only now, to keep them out of `import miopen_py`

    arguments = given.spelled_out()
    if recorder := recording.recorder_of(arguments):
        return recording.record(recorder, arguments, options_with(given.descriptor, options))
    is_plain = _is_plain(arguments.parameters)

    def launchers_for(arrays: tuple[Any, ...]) -> list[Any]:
        if not is_plain:
            return []
        try:
            key = _key(given.op.function, arrays, given.parameters, given.descriptor, options, given.backend)
        except (KeyError, ValueError):  # an array class that is not remembered, or a number too long to print
            return []
        launchers = _cached_launchers(key)
        if launchers is None:
            cache.launchers.add(key, launchers := [])
        return launchers

    bound = bind.bind(arguments, options.resolved(arguments.backend))
    with bound.error_context():
        return execute.execute(bound, arguments.stream, None, launchers_for, choose.choice_for)


def _is_plain(value: object, depth: int = 5) -> bool:
    """Whether its repr identifies the value, and so can be part of a cache key."""
    if type(value) is tuple and depth:
        return all(_is_plain(item, depth - 1) for item in value)
    return value is None or isinstance(value, int | float | str | Descriptor)
