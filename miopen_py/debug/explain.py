"""`mi.explain`."""

import ctypes
from collections.abc import Callable, Mapping
from typing import Any

from .. import settings
from ..descriptors import TensorDescriptor
from ..engine import bind
from ..errors import DTypeError, ShapeError
from ..family.call import sort_arguments
from ..raw import ffi
from . import findings
from .report import Report


def explain(
    op: Callable[..., Any], /, *arguments: Any, descriptors: Mapping[str, Any] | None = None, **keywords: Any
) -> Report:
    """Report on the call `op(*arguments, **keywords)`. This runs nothing, and needs no GPU and no MIOpen.

    Args:
        op: One of the ops, such as `mi.conv2d`.
        *arguments: Its arguments. Any array may be a TensorDescriptor instead, or a pointer to a
            `miopenTensorDescriptor_t`.
        descriptors: Checks another framework's work. It maps the names of operands and results, such as "x" and "y",
            to the descriptors that were built for them, in either form.
        **keywords: The op's keyword arguments.

    Returns:
        A report to print or to read: the tensors, who would run the call and why, and what would go wrong in MIOpen.

    Raises:
        Error: Whatever the op would raise for these arguments.
    """
    given = sort_arguments(op, arguments, keywords)
    with bind.error_context(given.op):
        given = given._replace(arrays=_with_descriptors_read(given.arrays), out=_with_descriptors_read(given.out))
    bound = bind.bind(given, settings.current.get().resolved(given.backend), descriptors=True)
    call = bound.call
    with bound.error_context():
        names = [*call.names, *call.op.results]
        arrays = {name: tensor for name, tensor in zip(names, bound.tensors, strict=False) if tensor}
        results = dict(zip(call.op.results, call.problem.outputs, strict=True))
        tensors = arrays | {name: tensor for name, tensor in results.items() if name not in arrays}
        found = [f for name, t in results.items() for f in findings.mismatches(name, tensors[name], t, laid_out=False)]
        if not isinstance(descriptors, Mapping | None):
            raise DTypeError("descriptors must map names to descriptors", 'Pass descriptors={"x": ...}.')
        for name, claim in (descriptors or {}).items():
            if name not in tensors:
                raise ShapeError(f"descriptors has {name!r}, but this call has only {', '.join(tensors)}")
            actual, tensors[name] = tensors[name], _read(claim)
            found += findings.mismatches(name, tensors[name], actual, laid_out=name in arrays)
        return Report([call], tensors, found, bound.device, bound.options)


def _with_descriptors_read(item: Any, depth: int = 3) -> Any:
    """An array or nested lists of arrays, with a TensorDescriptor for each pointer to a native one."""
    if isinstance(item, list | tuple) and depth:
        return tuple(_with_descriptors_read(inner, depth - 1) for inner in item)
    return _read(item) if isinstance(item, int | ffi.CData | ctypes.c_void_p | ctypes._Pointer) else item


def _read(descriptor: object) -> TensorDescriptor:
    return descriptor if isinstance(descriptor, TensorDescriptor) else TensorDescriptor.from_native(descriptor)
