"""Print the type stubs of `miopen_py.raw`, from the declarations that the installed package was built with.

python include/stubs.py > miopen_py/raw/__init__.pyi
"""

import textwrap

from miopen_py.raw import binding, ffi, functions, objects, prototypes, results, structs
from miopen_py.raw._ffi import PROTOTYPES
from miopen_py.raw.prototypes import Parameter, Prototype, Role

PRELUDE = """# Written by include/stubs.py. Do not edit.
# fmt: off
# ruff: noqa: E501, I001
import ctypes
import enum
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, overload

import numpy as np
from typing_extensions import Self

from ..arrays import DeviceArray
from ..descriptors import (
    ActivationDescriptor, ConvolutionDescriptor, PoolingDescriptor, SoftmaxDescriptor, TensorDescriptor
)
from ..dtypes import miopenDataType_t as miopenDataType_t
from ..runtime.handle import Handle
from .objects import Object
from .solvers import SolverId
{structs}

class _CffiPointer(Protocol):
    def __complex__(self) -> complex: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class _HipPointer(Protocol):
    def as_c_void_p(self) -> Any: ...

class _HasAddress(Protocol):
    @property
    def ptr(self) -> int: ...

class _Object(Object):
    def __enter__(self) -> Self: ...

_CtypesPointer: TypeAlias = ctypes.c_void_p | ctypes._Pointer[Any] | ctypes._CArgObject
_Pointer: TypeAlias = int | np.integer[Any] | _CffiPointer | _CtypesPointer | _HipPointer | None
_Buffer: TypeAlias = DeviceArray | np.ndarray[Any, Any] | ctypes.Array[Any] | ctypes.Structure | _HasAddress | _Pointer
_Scalar: TypeAlias = float | np.floating[Any] | bytes | _Buffer
_Integer: TypeAlias = int | np.integer[Any]
_TensorArgument: TypeAlias = miopenTensorArgument_t | Sequence[Any] | Mapping[str, Any] | _CffiPointer

ffi: Any
"""

# Our own classes that stand for a C object.
WRAPPERS = {
    "miopenHandle_t": "Handle",
    "miopenAcceleratorQueue_t": "_HasAddress",
    "miopenBackendDescriptor_t": "np.ndarray[Any, Any]",
    **{
        f"miopen{kind}Descriptor_t": f"{kind}Descriptor"
        for kind in ("Tensor", "Convolution", "Pooling", "Activation", "Softmax")
    },
}


def argument_type(c_type: str) -> str:
    """What may be passed for a value, or for an element of a list."""
    ctype = ffi.typeof(c_type)
    if c_type == "void*":
        return "_Buffer"
    if ctype.kind == "pointer":
        accepted = [c_type if c_type in objects.CLASSES else None, WRAPPERS.get(c_type), "_Pointer"]
        return " | ".join(filter(None, accepted))
    if c_type == "miopenDataType_t":
        return "miopenDataType_t | int | str"
    if ctype.kind == "enum":
        return f"{c_type} | int"
    named = {"float": "float", "double": "float", "bool": "bool | int", "miopenTensorArgument_t": "_TensorArgument"}
    return named.get(c_type, "_Integer")


def parameter_type(parameter: Parameter) -> str:
    match parameter.role:
        case Role.SCALAR:
            return "_Scalar"
        case Role.HOST if parameter.element == "char":
            return "bytes | _Buffer"
        case Role.HOST if parameter.element == "void":
            return "Sequence[Any] | _Buffer"
        case Role.HOST:
            return f"Sequence[{argument_type(parameter.element)}] | _Buffer"
        case Role.VALUE | Role.OBJECT:
            return argument_type(parameter.element)
    return "_Buffer"


def result_type(prototype: Prototype, result: Parameter) -> str:
    element = result.element
    if element == "char":
        return "bytes"
    if element == "void":
        return "float" if result.name == "paddingMarker" else "Any"
    if element in objects.CLASSES or element in structs.CLASSES or element in binding.enums():
        one = f"{element} | None" if result.name == "dropoutDesc" and "RNN" in prototype.name else element
    else:
        one = {"float": "float", "double": "float", "bool": "bool", "uint64_t": "SolverId"}.get(element, "int")
    return f"list[{one}]" if (prototype.name, result.name) in results.ARRAYS else one


def definition(name: str, parameters: list[str], returns: str, docstring: str = "") -> str:
    head = f"def {name}({', '.join(parameters)}) -> {returns}:"
    return f"{head}\n" + textwrap.indent(f'"""{docstring}\n"""', "    ") if docstring else f"{head} ..."


def function_stub(prototype: Prototype) -> str:
    """The call without its out-parameters, the call as in C, and the calls that leave out only the last ones."""
    name, docstring = prototype.name, functions.docstring(prototype)
    typed = {key: f"{key}: {parameter_type(parameter)}" for key, parameter in prototype.parameters.items()}
    status = "miopenStatus_t" if prototype.text.startswith("miopenStatus_t") else "str"
    if not prototype.results:
        return definition(name, list(typed.values()), status, docstring)
    values = [result_type(prototype, result) for result in results.returned(prototype, prototype.results)]
    returned = values[0] if len(values) == 1 else f"tuple[{', '.join(values)}]"
    forms = [
        definition(name, [typed[parameter.name] for parameter in prototype.inputs], returned, docstring),
        definition(name, list(typed.values()), status),
    ]
    if len(prototype.results) > 1 and prototype.trailing_results:
        optional = [parameter.name for parameter in prototype.trailing_results]
        forms.append(
            definition(name, [f"{text} = ..." if key in optional else text for key, text in typed.items()], "Any")
        )
    return "\n".join(f"@overload\n{form}" for form in forms)


def enum_stub(kind: type) -> str:
    members = kind.__members__
    constants = [f"{name}: {kind.__name__}" for name in members]
    if kind.__name__ == "miopenDataType_t":  # the prelude imports it
        return "\n".join(constants)
    body = [f"    {name} = {member.value}" for name, member in members.items()]
    return "\n".join([f"class {kind.__name__}(enum.IntEnum):", *body, *constants])


def stubs() -> str:
    blocks = [PRELUDE.format(structs="\n".join(f"from .structs import {name} as {name}" for name in structs.CLASSES))]
    blocks.append("\n".join(f"class {name}(_Object): ..." for name in objects.CLASSES))
    blocks += [enum_stub(kind) for kind in binding.enums().values() if isinstance(kind, type)]
    blocks += [function_stub(prototypes.parse(name)) for name in PROTOTYPES]
    return "\n\n".join(block.strip() for block in blocks)


if __name__ == "__main__":
    print(stubs())
