"""Just enough of HIP, through ctypes, for the virtual GPU's own tests."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np

TO_DEVICE, TO_HOST, ON_DEVICE = 1, 2, 3
HERE = Path(__file__).parent


def call(name: str, *arguments: object) -> int:
    """Calls a stand-in, passing each int as a machine word and each array by address."""
    words = [c_void_p(a) if isinstance(a, int) else a.ctypes if isinstance(a, np.ndarray) else a for a in arguments]
    return getattr(ctypes.CDLL(None), name)(*words)


def status(name: str, *arguments: object) -> str:
    """Calls HIP and gives the name of the status."""
    get_name = ctypes.CDLL(None).hipGetErrorName
    get_name.restype = c_char_p
    return get_name(call(name, *arguments)).decode()


def ok(name: str, *arguments: object) -> None:
    assert status(name, *arguments) == "hipSuccess"


def make(name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives a handle."""
    handle = c_void_p()
    ok(name, byref(handle), *arguments)
    return handle.value


def upload(array: np.ndarray) -> int:
    pointer = make("hipMalloc", array.nbytes)
    ok("hipMemcpy", pointer, array, array.nbytes, TO_DEVICE)
    return pointer


def peek(pointer: int, count: int, dtype: type) -> np.ndarray:
    """What device memory holds now, without waiting for anything."""
    return np.frombuffer(ctypes.string_at(pointer, count * np.dtype(dtype).itemsize), dtype)


def download(pointer: int, count: int, dtype: type) -> np.ndarray:
    ok("hipDeviceSynchronize")
    return peek(pointer, count, dtype)


def strings(*texts: str) -> ctypes.Array:
    return (c_char_p * len(texts))(*(text.encode() for text in texts))


def compile_source(source: str, *options: str, headers: dict[str, str] | None = None) -> bytes:
    """Compiles with hipRTC, or raises RuntimeError with its log."""
    headers = headers or {}
    program, size = c_void_p(), c_size_t()
    files = len(headers), strings(*headers.values()), strings(*headers)
    assert call("hiprtcCreateProgram", byref(program), source.encode(), b"test.hip", *files) == 0
    failed = call("hiprtcCompileProgram", program, len(options), strings(*options))
    part = "ProgramLog" if failed else "Code"
    call(f"hiprtcGet{part}Size", program, byref(size))
    result = ctypes.create_string_buffer(size.value)
    call(f"hiprtcGet{part}", program, result)
    call("hiprtcDestroyProgram", byref(program))
    if failed:
        raise RuntimeError(result.raw.decode())
    return result.raw


@functools.cache
def code_object() -> bytes:
    return compile_source((HERE / "test_kernels.hip").read_text())


def function(module: int, name: str) -> int:
    return make("hipModuleGetFunction", module, name.encode())


@functools.cache
def kernel(name: str) -> int:
    """A kernel of test_kernels.hip, loaded on device 0."""
    return function(make("hipModuleLoadData", code_object()), name)


def launch(function: int, *arguments: object, grid: tuple = (1, 1, 1), block: int = 1, stream: int = 0) -> str:
    """Takes pointers as ints and anything else as a ctypes value. Gives the name of the status."""
    values = [c_void_p(a) if isinstance(a, int) else a for a in arguments]
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    return status("hipModuleLaunchKernel", function, *grid, block, 1, 1, 0, stream, pointers, None)


def gemm(a: int, b: int, d: int, m: int, n: int, k: int, stream: int = 0) -> int:
    """Column-major float32 d = a @ b, through rocBLAS. Gives its status."""
    handle = c_void_p()
    call("rocblas_create_handle", byref(handle))
    call("rocblas_set_stream", handle, stream)
    plain, f32, one, zero = 111, 151, byref(ctypes.c_float(1)), byref(ctypes.c_float(0))
    operands = one, a, f32, m, b, f32, k, zero, d, f32, m, d, f32, m
    result = call("rocblas_gemm_ex", handle, plain, plain, m, n, k, *operands, f32, 0, 0, 0)
    call("rocblas_destroy_handle", handle)
    return result


def cell(value: int = 0) -> int:
    return upload(np.int32([value]))


def value(pointer: int) -> int:
    return peek(pointer, 1, np.int32)[0]


def increment(to: int, source: int, stream: int = 0) -> str:
    return launch(kernel("increment"), to, source, stream=stream)
