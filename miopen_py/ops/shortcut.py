"""A plan's usual call, written out as straight-line Python.

MIOpen's own cost for a small problem is a few microseconds, and the loops of the general path would double it. A
shortcut makes the same checks as that path, and returns None to hand over anything that is not the usual case.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..arrays import DeviceArray, adapter_for, view
from ..arrays.adapter import Allocate
from ..runtime import GPU
from ..runtime.kernels import ALIGNMENT

Shortcut = Callable[[tuple[Any, ...], Any], Any]

MOST_BYTES_KEPT = 1 << 18  # a workspace of ours this small stays with the shortcut: taking it costs more than using it

TEMPLATE = """
def shortcut(arrays, out):
    try:
        {unpack}
    except Exception:
        return None
    if {checks}:
        {work}
"""


class Shortcuts(threading.local):
    """One plan's, in one thread: for a call that makes its results, and for a call with `out`."""

    making: Shortcut = staticmethod(lambda arrays, out: None)
    filling: Shortcut = staticmethod(lambda arrays, out: None)


def write(
    run: Callable[..., None],
    operands: Sequence[Any],
    first_output: int,
    device: GPU,
    suspects: Sequence[tuple[int, int, int, int]],
    makers: Sequence[Allocate],
    make_workspace: Allocate,
    workspace_bytes: int,
) -> Shortcut:
    """For operands like these, which are all of one framework, on its current stream."""
    adapter, ours = adapter_for(operands[0]), isinstance(operands[0], DeviceArray)
    names: dict[str, Any] = {"run": run, "device": device, "current": adapter.stream_getter(device)}
    given = [index for index, operand in enumerate(operands) if operand is not None]
    outputs = range(first_output, len(operands) + len(makers))
    results = ", ".join(f"a{index}" for index in outputs)

    unpack = ["".join(f"a{index}, " for index in given if index < first_output) + "= arrays"]
    if not makers:
        unpack.append(f"{results} = out" if len(outputs) == 1 else f"{results} = out if type(out) is tuple else ()")
    checks = []
    for index in given:
        operand, a, p = operands[index], f"a{index}", f"p{index}"
        if ours:
            names[f"form{index}"] = operand._key[0]
            unpack.append(f"f{index}, {p} = {a}._key")
            checks.append(f"f{index} is form{index} and {a}._memory.uses is None")
        else:
            names[f"match{index}"] = adapter.matcher(operand)
            unpack.append(f"{p} = match{index}({a})")
            checks.append(f"{p} and {p} & {ALIGNMENT - 1} == {view(operand).pointer % ALIGNMENT}")
    for number, (i, j, low, high) in enumerate(suspects):
        names |= {f"low{number}": low, f"high{number}": high}
        checks.append(f"not low{number} < p{j} - p{i} < high{number}")

    work = ["stream = 0" if ours else "stream = current()"]
    for index, make in enumerate(makers, first_output):
        names[f"make{index}"] = make
        work.append(f"a{index}, p{index} = make{index}(stream)")
    if ours and 0 < workspace_bytes <= MOST_BYTES_KEPT:
        names["kept"], names["scratch"] = make_workspace(0)
    elif workspace_bytes:
        names["make_workspace"] = make_workspace
        work.append("workspace, scratch = make_workspace(stream)")
    pointers = [f"p{index}" if index in given or index in outputs else "0" for index in range(outputs.stop)]
    work += [f"run({', '.join(['stream', *pointers, *['scratch'] * bool(workspace_bytes)])})", f"return {results}"]

    parts = {
        "unpack": "; ".join(unpack),
        "checks": " and ".join([*checks, "(not device.guarded or device.is_current())"]),
        "work": "; ".join(work),
    }
    exec(_compiled(TEMPLATE.format(**parts)), names)
    return names.pop("shortcut")  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> Any:
    return compile(source, "<plan shortcut>", "exec")
