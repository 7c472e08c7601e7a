"""Writes launchers: functions of straight-line Python, each for one kind of call.

MIOpen's own cost for a small problem is a few microseconds, and loops over the operands would double it. A launcher
takes arrays that differ only in their addresses from those that it was written for, and returns None for any others.
It queues the usual call itself, and passes every other to an OrderedLaunch.
"""

import functools
import linecache
import threading
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from ..arrays.adapter import Allocate, Own, Pointer
from ..family import Call, Runner, Scalar
from ..family.context import bytes_tensor
from ..family.operation import flatten
from ..raw import ffi
from ..runtime import GPU, lifetimes
from ..runtime.kernels import ALIGNMENT
from . import overlap, recording, streams, workspace
from .bind import Bound
from .ordered import OrderedLaunch

# (arrays, out, stream, workspace, scalars) -> the results, or None
Launcher = Callable[[tuple[Any, ...], Any, Any, Any, tuple[Any, ...]], Any]

# Tensor i is a<i>, at the address p<i>, and scalar i is s<i>.
TEMPLATE = """\
def launch(arrays, out, stream, lent, scalars):
    if out is {unless_out} None:
        return None
    try:
        {read}
    except Exception:  # the caller goes on to bind the arguments, which names what is wrong
        return None
    if not ({matches}):
        return None
    {mark_written}
    if in_use:
        release_some()
    if stream is None and lent is None and {is_usual}:
        {allocate}
        {run}
        return {results}
    return launch_ordered([{operands}], [{pointers}], ({scalars}), stream, lent)
"""

# The same, for tensors whose caller has matched all but their addresses. It has the scalars of the first call.
SHORT_TEMPLATE = """\
def launch({given}):
    {read_addresses}
    if not ({address_matches} and {is_usual}):
        return otherwise({given})
    {mark_written}
    if in_use:
        release_some()
    {allocate}
    {run}
    return {results}
"""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.capture_state = ffi.new("int *")  # threads share a launcher, and the driver writes this without the GIL


_thread = _Thread()


def write(
    bound: Bound, run: Runner, workspace_bytes: int, guard: Callable[[Allocate], Allocate] | None = None
) -> Launcher:
    """A launcher for calls like this one, which is valid, and whose arrays are on a GPU and can be read directly.

    `guard` wraps the allocator of its workspace.
    """
    call, device, adapter = bound.call, bound.home, bound.allocator
    assert isinstance(device, GPU)
    results = range(len(call.tensors), len(call.problem.tensors))
    allocate_results = [] if bound.outs else [adapter.allocator(tensor, device) for tensor in call.problem.outputs]
    allocate_workspace = adapter.allocator(bytes_tensor(workspace_bytes), device) if workspace_bytes else None
    if guard and allocate_workspace:
        allocate_workspace = guard(allocate_workspace)
    ordered = OrderedLaunch(bound, run, allocate_results, allocate_workspace, workspace_bytes)
    names: dict[str, Any] = {
        "run": run,
        "device": device,
        "default_stream": ordered.default_stream,
        "resolve": streams.resolve,
        "allocate_workspace": allocate_workspace,
        "launch_ordered": ordered.launch,
        "get_capture_state": device.get_capture_state,
        "thread": _thread,
        "in_use": lifetimes.in_use,
        "release_some": lifetimes.release_some,
    }
    read, matches, address_matches = _matching(bound, names)

    mark_written = []
    for number, (mark, indices) in enumerate(bound.write_markers().items()):
        names[f"mark_written{number}"] = mark
        mark_written.append(f"mark_written{number}(({_arrays(indices)},))")

    allocate = [] if ordered.default_stream else ["native_stream = 0"]
    for index, allocate_result in enumerate(allocate_results, results.start):
        names[f"allocate{index}"] = allocate_result
        allocate.append(f"a{index}, p{index} = allocate{index}(native_stream)")
    for index in results if bound.outs else ():
        if isinstance(pointer := bound.adapters[index], Pointer) and (view := bound.views[index]):
            names[f"wrap{index}"] = pointer.wrapper(view)
            allocate.append(f"a{index} = wrap{index}(native_stream, p{index})")
    if isinstance(adapter, Own | Pointer) and 0 < workspace_bytes <= workspace.SMALL_BYTES:
        names["small"] = workspace.small(device)
        allocate.append("scratch = small.address or small.allocate()")
    elif workspace_bytes:
        allocate.append("workspace, scratch = allocate_workspace(native_stream)")

    given = [index for index, operand in enumerate(bound.operands) if operand is not None]
    parts = {
        "given": _arrays(given),
        "read_addresses": "; ".join(f"p{index} = a{index}.data_ptr()" for index in given),
        "address_matches": " and ".join(address_matches),
        "unless_out": "" if bound.outs else "not",
        "read": "; ".join(read),
        "matches": " and ".join([*address_matches, *matches]),
        "mark_written": "; ".join(mark_written),
        "is_usual": _is_usual(bound, ordered),
        "allocate": "; ".join(allocate),
        "run": _run_statement(call, workspace_bytes),
        "results": _arrays(results),
        "operands": ", ".join("None" if array is None else f"a{index}" for index, array in enumerate(bound.operands)),
        "pointers": ", ".join(_addresses(call)[: len(bound.operands)]),
        "scalars": "".join(f"s{index}, " for index in range(len(call.scalars))),
    }
    launcher: Any = define("launch", TEMPLATE.format(**parts), names)
    if bound.options.observer:
        short_names = names | {f"s{index}": value for index, value in enumerate(call.scalars)}
        launcher.short_form = SHORT_TEMPLATE.format(**parts), short_names
    return launcher  # type: ignore[no-any-return]


def shortened(launcher: Launcher, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """The drop-in's launcher as a function of its tensors alone. `otherwise` takes those that it cannot."""
    if not hasattr(launcher, "short_form"):  # it is wrapped, since its workspace may not fit
        return otherwise
    source, names = launcher.short_form
    return define("launch", source, names | {"otherwise": otherwise})


def _is_usual(bound: Bound, ordered: OrderedLaunch) -> str:
    """The condition under which only the default stream uses the arrays, and no graph is being captured from it."""
    if ordered.is_always_needed:
        return "False"
    ours = [index for index, adapter in enumerate(bound.adapters) if isinstance(adapter, Own)]
    conditions = [f"a{index}._memory.uses is None" for index in ours]
    conditions.append("(not device.guarded or device.is_current())")
    if ordered.default_stream:
        is_captured = "get_capture_state(native_stream, state := thread.capture_state) or state[0]"
        conditions.append(f"not ((native_stream := default_stream()) and ({is_captured}))")
    return " and ".join(conditions)


def write_unchecked(call: Call, run: Runner, workspace_bytes: int) -> Callable[..., None]:
    """`launch(stream, *addresses)` for a runner. It leaves out absent operands, and passes the call's scalars."""
    addresses = [address for address in _addresses(call) if address != "0"]
    parameters = ", ".join(["native_stream", *addresses, "scratch" if workspace_bytes else "scratch=0"])
    names = {"run": run, **{f"s{index}": value for index, value in enumerate(call.scalars)}}
    source = f"def launch({parameters}):\n    {_run_statement(call, workspace_bytes)}\n"
    return define("launch", source, names)


def _arrays(indices: Iterable[int]) -> str:
    return ", ".join(f"a{index}" for index in indices)


def _addresses(call: Call) -> list[str]:
    return [f"p{index}" if tensor else "0" for index, tensor in enumerate(call.problem.tensors)]


def _run_statement(call: Call, workspace_bytes: int) -> str:
    scratch = ["scratch"] if workspace_bytes else []
    scalars = [f"s{index}" for index in range(len(call.scalars))]
    return f"run({', '.join(['native_stream', *_addresses(call), *scratch, *scalars])})"


def _matching(bound: Bound, names: dict[str, Any]) -> tuple[list[str], list[str], list[str]]:
    """The statements that read the arguments; and the conditions on their forms, and on their addresses."""
    call, count = bound.call, len(bound.call.tensors)
    read, matches, address_matches = [], [], []
    if any(operand.is_list for operand in call.op.operands):
        items = zip(call.op.operands, call.by_operand(call.tensors).values(), strict=True)
        operands = [operand for operand, item in items if item is not None or not bound.omits_absent]
        names["flatten"] = functools.partial(flatten, operands)
        names["bound_nesting"] = flatten(operands, bound.arrays)[1]
        read.append("arrays, nesting = flatten(arrays)")
        matches.append("nesting == bound_nesting")
    given = [index for index in range(count) if call.tensors[index] or not bound.omits_absent]
    read.append("".join(f"a{index}, " for index in given) + "= arrays")
    outs = "".join(f"a{index}, " for index in range(count, len(bound.operands)))
    if len(bound.outs) == 1:
        read.append(f"a{count} = out")
    elif bound.outs:
        read.append(f"{outs}= out if isinstance(out, tuple) else ()")

    for index, (operand, adapter, view) in enumerate(zip(bound.operands, bound.adapters, bound.views, strict=True)):
        if not (adapter and view):
            matches += [f"a{index} is None"] if index in given else []
        elif isinstance(adapter, Own):
            names[f"form{index}"] = operand._key[0]
            read.append(f"f{index}, p{index} = a{index}._key")
            matches.append(f"f{index} is form{index}")
        else:
            names[f"match{index}"] = adapter.matcher(operand)
            read.append(f"p{index} = match{index}(a{index})")
            aligned = f"p{index} and p{index} & {ALIGNMENT - 1} == {view.pointer % ALIGNMENT}"
            address_matches.append(aligned if view.descriptor.size else f"p{index} is not None")

    for number, (test, indices) in enumerate(recording.tests(bound.operands, bound.adapters)):
        names[f"is_recorded{number}"] = test
        matches.append(f"not is_recorded{number}({_arrays(indices)})")

    # Arrays that lay apart must do so again. Those that were found to interleave safely must do so in the same way.
    pointers = bound.pointers
    for number, (i, j, low, high) in enumerate(overlap.candidates(bound.tensors, call.written)):
        distance = pointers[j] - pointers[i]
        if low < distance < high:
            names[f"distance{number}"] = distance
            address_matches.append(f"p{j} - p{i} == distance{number}")
        else:
            names |= {f"low{number}": low, f"high{number}": high}
            address_matches.append(f"not low{number} < p{j} - p{i} < high{number}")

    for index, (scalar, form) in enumerate(zip(call.op.scalars, call.scalar_forms, strict=True)):
        names[f"read{index}"] = scalar.read
        if isinstance(scalar, Scalar):
            read.append(f"s{index} = read{index}(scalars[{index}])")
            names[f"special{index}"] = scalar.special
            matches.append(f"s{index} {'==' if form else '!='} special{index}")
        else:
            read.append(f"s{index} = read{index}(scalars[{index}], resolve(stream, default_stream))")
            names |= {f"form_of{index}": scalar.form, f"planned_form{index}": form}
            matches.append(f"form_of{index}(s{index}) == planned_form{index}")
    if call.op.integers:
        names["check"] = call.problem.check
        read.append(f"check({', '.join(f's{index}' for index in range(len(call.scalars)))})")
    return read, matches, address_matches


def define(name: str, source: str, names: dict[str, Any]) -> Callable[..., Any]:
    """The function of this name in the source, with `names` as its globals."""
    exec(_compiled(source), names)
    return names.pop(name)  # type: ignore[no-any-return]  # or it would be in a cycle with its own globals


@functools.cache  # bounded by the number of forms that the source can take, since shapes are not in it
def _compiled(source: str) -> CodeType:
    name = f"<miopen_py launcher {hash(source) & 0xFFFFFFFFFFFF:x}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)  # so that tracebacks show it
    return compile(source, name, "exec")
