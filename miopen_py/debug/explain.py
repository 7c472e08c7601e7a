"""`mi.explain`."""

import ctypes
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .. import settings
from ..descriptors import TensorDescriptor
from ..errors import DTypeError, ShapeError
from ..ops import dispatch, launch
from ..ops.call import Call, blaming, frozen, split
from ..raw import ffi
from ..runtime import as_device

if TYPE_CHECKING:
    from .report import Report


def explain(
    op: Callable[..., Any], /, *arguments: Any, descriptors: Mapping[str, Any] | None = None, **keywords: Any
) -> "Report":
    """A printable report on the call `op(*arguments, **keywords)`. It runs nothing, and needs no GPU and no MIOpen.

    Each array may be a TensorDescriptor instead, or a pointer to a `miopenTensorDescriptor_t`.
    `descriptors` checks another framework's work: it maps the names of operands and results, such as "x" and "y", to
    the descriptors that were built for them, in either form.
    """
    from . import findings, report  # here, to keep them out of `import miopen_py`

    operation, arrays, parameters, common = split(op, arguments, keywords)
    out, count = common["out"], len(arrays)
    operands = [*arrays, *(out if isinstance(out, tuple) else [] if out is None else [out])]
    names = operation.arrays + operation.outputs
    with blaming(operation, dict):
        operation.require_outs(operands[count:])
        views = launch.named_views(operation, [None if _describes(operand) else operand for operand in operands])
        have = [v.descriptor if v else None if o is None else _read(o) for v, o in zip(views, operands, strict=True)]
    call, given = Call(operation, tuple(have[:count]), frozen(parameters)), dict(zip(names, have, strict=False))
    options = settings.thread.options.resolved(common["backend"])
    with blaming(operation, lambda: {name: str(tensor) for name, tensor in given.items() if tensor}):
        results = dict(zip(operation.outputs, call.problem.outputs, strict=True))
        tensors = {name: tensor for name in names if (tensor := given.get(name) or results.get(name))}
        found = [f for name, t in results.items() for f in findings.mismatches(name, tensors[name], t, laid_out=False)]
        if not isinstance(descriptors, Mapping | None):
            raise DTypeError("descriptors must map names to descriptors", 'Pass descriptors={"x": ...}.')
        for name, claim in (descriptors or {}).items():
            if name not in tensors:
                raise ShapeError(f"descriptors has {name!r}, but this call has only {', '.join(tensors)}")
            actual, tensors[name] = tensors[name], _read(claim)
            found += findings.mismatches(name, tensors[name], actual, laid_out=name in given)
        home = dispatch.one_device(call, views) if any(views) else None
    device = dispatch.device_for(home, arrays[0], options) if home else as_device()
    return report.Report([call], tensors, found, device, options)


def _describes(operand: object) -> bool:
    return isinstance(operand, TensorDescriptor | int | ffi.CData | ctypes.c_void_p | ctypes._Pointer)


def _read(descriptor: object) -> TensorDescriptor:
    return descriptor if isinstance(descriptor, TensorDescriptor) else TensorDescriptor.from_native(descriptor)
