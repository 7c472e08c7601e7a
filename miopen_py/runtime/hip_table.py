"""The calls of HIP and hipRTC that we make, through cffi: for where hip-python cannot be used.

They look as they do in hip-python: a call leaves out the result parameters, and returns `(status, *results)`.
"""

import functools
from collections.abc import Callable
from typing import Any

# Handles and addresses are integers. A pointer to a number receives a result.
# No type here may be `long`, whose size differs between Linux and Windows.
DECLARATIONS = """
typedef uintptr_t address, stream, event, module, function, program;

int hipRuntimeGetVersion(int *);
int hipGetLastError(void);
int hipGetDevice(int *);
int hipSetDevice(int);
int hipDeviceSynchronize(void);

int hipMalloc(address *, size_t);
int hipFree(address);
int hipMemGetInfo(size_t *, size_t *);
int hipMemsetD8Async(address, unsigned char, size_t, stream);
int hipMemcpyHtoDAsync(address, address, size_t, stream);
int hipMemcpyDtoHAsync(address, address, size_t, stream);
int hipMemcpyDtoDAsync(address, address, size_t, stream);

int hipStreamSynchronize(stream);
int hipEventCreateWithFlags(event *, unsigned);
int hipEventDestroy(event);

int hipModuleLoadData(module *, const void *);
int hipModuleGetFunction(function *, module, const void *);

int hiprtcCreateProgram(program *, const void *, const void *, int, const char **, const char **);
int hiprtcCompileProgram(program, int, const char **);
int hiprtcGetProgramLogSize(program, size_t *);
int hiprtcGetProgramLog(program, void *);
int hiprtcGetCodeSize(program, size_t *);
int hiprtcGetCode(program, void *);
int hiprtcDestroyProgram(program *);
const char *hiprtcGetErrorString(int);
"""


@functools.cache
def _ffi() -> Any:
    import cffi  # slow to import

    ffi = cffi.FFI()
    ffi.cdef(DECLARATIONS)
    return ffi


def _to_c(value: object) -> object:
    if isinstance(value, bytearray):
        return _ffi().from_buffer(value)
    if isinstance(value, list):
        return [_ffi().new("char[]", text) for text in value]
    return value


class Table:
    """The functions of the HIP runtime at `path`, as attributes."""

    def __init__(self, path: str) -> None:
        self._library = _ffi().dlopen(path)

    def __getattr__(self, name: str) -> Callable[..., tuple[Any, ...]]:
        ffi = _ffi()
        function = getattr(self._library, name)
        pointers = {position: kind for position, kind in enumerate(ffi.typeof(function).args) if kind.kind == "pointer"}
        result_types = {position: kind for position, kind in pointers.items() if kind.item.kind == "primitive"}

        def call(*inputs: object) -> tuple[Any, ...]:
            arguments = [_to_c(value) for value in inputs]
            results = {position: ffi.new(kind) for position, kind in result_types.items()}
            for position, result in results.items():
                arguments.insert(position, result)
            status = self._status(function(*arguments))
            return status, *(result[0] for result in results.values())

        setattr(self, name, call)
        return call

    def _status(self, code: int) -> int:
        return code


class CompilerStatus(int):
    name: str


class CompilerTable(Table):
    """The functions of the hipRTC at `path`, as attributes."""

    def hiprtcDestroyProgram(self, program: int) -> tuple[int]:
        """The one pointer to a number that is an input."""
        return (self._status(self._library.hiprtcDestroyProgram([program])),)

    def _status(self, code: int) -> CompilerStatus:
        status = CompilerStatus(code)
        status.name = _ffi().string(self._library.hiprtcGetErrorString(code)).decode()
        return status
