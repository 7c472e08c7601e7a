"""What each parameter of a C function is for. Its type says most of it, and the tables here say the rest."""

import enum
import re
from typing import Any, NamedTuple

from ._ffi import PROTOTYPES, ffi

_SCALAR_NAME = re.compile(r"(alpha|beta)(\d|DataDiff|ParamDiff)?")


class Role(enum.Enum):
    VALUE = "a number or an enumerator"
    OBJECT = "an object that a library made"
    SCALAR = "the address of alpha or beta, on the host"
    DEVICE = "device memory"
    HOST = "host memory that MIOpen reads"
    RESULT = "host memory that MIOpen writes"
    ADDRESS = "a callback, or its context"


# Parameters whose type suggests another role.
ROLES = {
    ("miopenSetAllocator", "allocatorContext"): Role.ADDRESS,
    ("miopenSetRNNDataSeqTensorDescriptor", "paddingMarker"): Role.HOST,
    ("miopenGetRNNDataSeqTensorDescriptor", "paddingMarker"): Role.RESULT,
    ("miopenGetRNNInputTensorSize", "xDesc"): Role.HOST,
    ("miopenGetRNNHiddenTensorSize", "xDesc"): Role.HOST,
    ("miopenBackendSetAttribute", "arrayOfElements"): Role.HOST,
    ("miopenBackendGetAttribute", "arrayOfElements"): Role.RESULT,
    ("miopenKthvalueForward", "indices"): Role.DEVICE,
}

# The type of the graph API's `arrayOfElements`, by `attributeType`. The other attribute types are enums.
ATTRIBUTE_TYPES = {
    "MIOPEN_TYPE_HANDLE": "miopenHandle_t",
    "MIOPEN_TYPE_BACKEND_DESCRIPTOR": "miopenBackendDescriptor_t",
    "MIOPEN_TYPE_VOID_PTR": "void *",
    "MIOPEN_TYPE_BOOLEAN": "bool",
    "MIOPEN_TYPE_CHAR": "char",
    "MIOPEN_TYPE_INT32": "int32_t",
    "MIOPEN_TYPE_INT64": "int64_t",
    "MIOPEN_TYPE_FRACTION": "int64_t[2]",
    "MIOPEN_TYPE_FLOAT": "float",
    "MIOPEN_TYPE_DOUBLE": "double",
    "MIOPEN_TYPE_DATA_TYPE": "miopenDataType_t",
}


class Parameter(NamedTuple):
    name: str
    position: int
    declared: str  # its type, as the header spells it
    ctype: Any  # the type that cffi is given: the same, but that a device address is an integer
    role: Role

    @property
    def element(self) -> str:
        """The name of what a pointer points to, such as `int` for `const int*`."""
        return re.sub(r"\bconst\b|\*$", "", self.declared).strip()


class Prototype(NamedTuple):
    name: str
    text: str
    parameters: dict[str, Parameter]

    @property
    def ctype(self) -> Any:
        """The type of a pointer to the function."""
        returns = self.text.partition(self.name)[0]
        parameters = ", ".join(ffi.getctype(parameter.ctype) for parameter in self.parameters.values())
        return ffi.typeof(f"{returns}(*)({parameters})")

    @property
    def inputs(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters.values() if parameter.role is not Role.RESULT]

    @property
    def results(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters.values() if parameter.role is Role.RESULT]

    @property
    def trailing_results(self) -> list[Parameter]:
        """The out-parameters that come after every input."""
        last_input = max((parameter.position for parameter in self.inputs), default=-1)
        return [parameter for parameter in self.results if parameter.position > last_input]


def parse(function: str) -> Prototype:
    text, parameters = PROTOTYPES[function], {}
    for position, declaration in enumerate(text[text.index("(") + 1 : -1].split(",")):
        declared, name = declaration.strip().rsplit(" ", 1)
        role = ROLES.get((function, name)) or _role(declared, name)
        ctype = ffi.typeof("uintptr_t" if role is Role.DEVICE else declared)
        parameters[name] = Parameter(name, position, declared, ctype, role)
    return Prototype(function, text, parameters)


def _role(declared: str, name: str) -> Role:
    if not declared.endswith("*"):
        return {"pointer": Role.OBJECT, "function": Role.ADDRESS}.get(ffi.typeof(declared).kind, Role.VALUE)
    if declared in ("void*", "const void*"):
        return Role.SCALAR if _SCALAR_NAME.fullmatch(name) else Role.DEVICE
    return Role.HOST if declared.startswith("const ") else Role.RESULT


def attribute_element(attribute_type: Any) -> str:
    """The C type of one element of a graph attribute."""
    name = ffi.typeof("miopenBackendAttributeType_t").elements.get(attribute_type)
    return ATTRIBUTE_TYPES.get(name, "int")
