"""The one way to launch: a function that is written out, as straight-line Python, for one kind of call.

MIOpen's own cost for a small problem is a few microseconds, and loops over the operands would double it. A launcher
takes arrays that differ from those it was written for in nothing but their addresses, and returns None for any others.
"""

import functools
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from ..arrays.adapter import OWN, Own, Pointer
from ..family import Call, Runner, Scalar
from ..family.context import bytes_tensor
from ..family.operation import flatten
from ..runtime import GPU, memory
from ..runtime.kernels import ALIGNMENT
from . import overlap, streams, workspace
from .bind import Bound
from .workspace import Allocate

# (arrays, out, stream, workspace, scalars) -> the results, or None
Launcher = Callable[[tuple[Any, ...], Any, Any, Any, tuple[Any, ...]], Any]

# Tensor i is a<i>, at the address p<i>, and scalar i is s<i>.
TEMPLATE = """
def launch(arrays, out, stream, lent, scalars):
    if out is {unless_out} None:
        return None
    try:
        {read}
    except Exception:  # the caller goes on to bind the arguments, which names what is wrong
        return None
    if not ({matches}):
        return None
    if stream is None and lent is None and {needs_no_ordering}:
        stream = {default_stream}
        {make_results}
        {usual_workspace}
        {run}
    else:
        stream, lent_memory, fresh_workspace = resolve_stream(stream, default_stream), (), ()
        if lent is not None:
            scratch, lent_memory = take_lent(lent, ({pointers},))
        with entered(adapter, device, stream):
            {make_results}
            if lent is None:
                {allocate_workspace}
            with {ordering}:
                {run}
    return {results}
"""


def write(
    bound: Bound, run: Runner, workspace_bytes: int, guard: Callable[[Allocate], Allocate] | None = None
) -> Launcher:
    """A launcher for calls like this one, which is valid, and whose arrays are on a GPU and can be read directly.

    `guard` wraps the allocator of its workspace.
    """
    call, device, adapter = bound.call, bound.home, bound.allocator
    assert isinstance(device, GPU)
    results = range(len(call.tensors), len(call.problem.tensors))
    ours = [index for index, given in enumerate(bound.adapters) if isinstance(given, Own)]
    default_stream = streams.default_stream(adapter, device, bound.options)
    frameworks = {type(given): given for given in bound.adapters if given and type(given) is not type(adapter)}
    other_streams = [getter for other in frameworks.values() if (getter := other.stream_getter(device))]
    in_our_pool = adapter is OWN or isinstance(adapter, Pointer)

    names: dict[str, Any] = {
        "run": run,
        "device": device,
        "adapter": adapter,
        "default_stream": default_stream,
        "resolve_stream": streams.resolve,
        "entered": streams.entered,
        "using": memory.using,
        "between": streams.between,
        "other_streams": other_streams,
        "take_lent": workspace.Lent(workspace_bytes, device, bound.tensors).take,
    }
    reading, matches = _matching(bound, names)
    make_results, in_new_device_arrays = [], []
    for index, tensor in zip(results, call.problem.outputs, strict=True):
        if not bound.outs:
            names[f"allocate{index}"] = adapter.allocator(tensor, device)
            make_results.append(f"a{index}, p{index} = allocate{index}(stream)")
            in_new_device_arrays += [index] if in_our_pool else []
        elif isinstance(pointer := bound.adapters[index], Pointer) and (view := bound.views[index]):
            names[f"wrap{index}"] = pointer.wrapper(view)
            make_results.append(f"a{index} = wrap{index}(stream, p{index})")
            in_new_device_arrays.append(index)
    allocate_workspace = usual_workspace = "pass"
    if workspace_bytes:
        allocate = adapter.allocator(bytes_tensor(workspace_bytes), device)
        names["allocate_workspace"] = guard(allocate) if guard else allocate
        allocate_workspace = usual_workspace = "workspace, scratch = allocate_workspace(stream)"
    if in_our_pool and workspace_bytes:
        allocate_workspace += "; fresh_workspace = (workspace._memory,)"
    if in_our_pool and 0 < workspace_bytes <= workspace.SMALL_BYTES:
        names["small"] = workspace.small(device)
        usual_workspace = "scratch = small.address or small.allocate()"

    # A framework orders the work on its own current stream, and so does our pool on the null stream.
    if other_streams or (default_stream and (ours or in_our_pool or in_new_device_arrays)):
        needs_no_ordering = ["False"]
    else:
        needs_no_ordering = [f"a{index}._memory.uses is None" for index in ours]
        needs_no_ordering.append("(not device.guarded or device.is_current())")

    read = _memories(index for index in ours if index not in call.written)
    written, fresh = _memories(index for index in ours if index in call.written), _memories(in_new_device_arrays)
    ordering = f"using(device, stream, ({read}), ({written}*lent_memory,), ({fresh}*fresh_workspace,))"
    if other_streams:
        ordering = f"between(device, stream, other_streams), {ordering}"

    source = TEMPLATE.format(
        unless_out="" if bound.outs else "not",
        read="; ".join(reading),
        matches=" and ".join(matches),
        needs_no_ordering=" and ".join(needs_no_ordering),
        default_stream="default_stream()" if default_stream else "0",
        make_results="; ".join(make_results),
        usual_workspace=usual_workspace,
        allocate_workspace=allocate_workspace,
        pointers=", ".join(_addresses(call)[: len(bound.operands)]),
        ordering=ordering,
        run=_run_statement(call, workspace_bytes),
        results=", ".join(f"a{index}" for index in results),
    )
    return _define(source, names)


def write_unchecked(call: Call, thread: object, workspace_bytes: int) -> Callable[..., None]:
    """`launch(stream, *addresses)` for `thread.run`. It leaves out absent operands, and passes the call's scalars."""
    addresses = [address for address in _addresses(call) if address != "0"]
    parameters = ", ".join(["stream", *addresses, "scratch" if workspace_bytes else "scratch=0"])
    names = {"thread": thread, **{f"s{index}": value for index, value in enumerate(call.scalars)}}
    return _define(f"def launch({parameters}):\n    thread.{_run_statement(call, workspace_bytes)}", names)


def _memories(indices: Iterable[int]) -> str:
    return "".join(f"a{index}._memory, " for index in indices)


def _addresses(call: Call) -> list[str]:
    return [f"p{index}" if tensor else "0" for index, tensor in enumerate(call.problem.tensors)]


def _run_statement(call: Call, workspace_bytes: int) -> str:
    scratch = ["scratch"] if workspace_bytes else []
    scalars = [f"s{index}" for index in range(len(call.scalars))]
    return f"run({', '.join(['stream', *_addresses(call), *scratch, *scalars])})"


def _matching(bound: Bound, names: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The statements that read the arguments, and the conditions under which those are like the bound ones."""
    call, count = bound.call, len(bound.call.tensors)
    read, matches = [], []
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
            matches.append(aligned if view.descriptor.size else f"p{index} is not None")

    # Arrays that lay apart must do so again. Those that were found to interleave safely must do so in the same way.
    pointers = bound.pointers
    for number, (i, j, low, high) in enumerate(overlap.candidates(bound.tensors, call.written)):
        distance = pointers[j] - pointers[i]
        if low < distance < high:
            names[f"distance{number}"] = distance
            matches.append(f"p{j} - p{i} == distance{number}")
        else:
            names |= {f"low{number}": low, f"high{number}": high}
            matches.append(f"not low{number} < p{j} - p{i} < high{number}")

    for index, (scalar, form) in enumerate(zip(call.op.scalars, call.scalar_forms, strict=True)):
        names[f"read{index}"] = scalar.read
        read.append(f"s{index} = read{index}(scalars[{index}])")
        if isinstance(scalar, Scalar):
            names[f"special{index}"] = scalar.special
            matches.append(f"s{index} {'==' if form else '!='} special{index}")
        else:
            names |= {f"form_of{index}": scalar.form, f"planned_form{index}": form}
            matches.append(f"form_of{index}(s{index}) == planned_form{index}")
    if call.op.integers:
        names["check"] = call.problem.check
        read.append(f"check({', '.join(f's{index}' for index in range(len(call.scalars)))})")
    return read, matches


def _define(source: str, names: dict[str, Any]) -> Callable[..., Any]:
    exec(_compiled(source), names)
    return names.pop("launch")  # type: ignore[no-any-return]  # or it would be in a cycle with its own globals


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<miopen_py launcher>", "exec")
