"""Checks the MFMA and WMMA lane layouts against an independent compiler: Triton's AMD back end.

Needs triton==3.4.0, setuptools, numpy and ml_dtypes. Run: VGPU_ARCH=gfx942 ./vgpu python check_matrix.py
"""

import ctypes
import os
import re
import sys
import tempfile

import compiler
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget

ARCH = os.environ["VGPU_ARCH"]
WAVE = 64 if ARCH.startswith("gfx9") else 32
DTYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32, "i8": np.int8, "i32": np.int32}
hip = ctypes.CDLL("libamdhip64.so")


@triton.jit
def product(a, b, c):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision="ieee", out_dtype=c.dtype.element_ty))


def run(library: str, arrays: list[np.ndarray]) -> None:
    """Launches one wave on copies of the arrays, and copies the last one back."""
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    assert hip.hipModuleLoad(ctypes.byref(module), library.encode()) == 0
    assert hip.hipModuleGetFunction(ctypes.byref(function), module, b"product") == 0
    pointers = [ctypes.c_void_p() for _ in range(len(arrays) + 1)]  # Triton adds one for scratch memory
    for pointer, array in zip(pointers[:-1], arrays, strict=True):
        assert hip.hipMalloc(ctypes.byref(pointer), array.nbytes) == 0
        assert hip.hipMemcpy(pointer, array.ctypes, array.nbytes, 1) == 0
    arguments = (ctypes.c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
    assert hip.hipModuleLaunchKernel(function, 1, 1, 1, WAVE, 1, 1, 0, None, arguments, None) == 0
    assert hip.hipMemcpy(arrays[-1].ctypes, pointers[-2], arrays[-1].nbytes, 2) == 0


def check(operand: str, size: int, folder: str) -> bool:
    result = "i32" if operand == "i8" else "fp32"
    source = triton.compiler.ASTSource(product, {"a": f"*{operand}", "b": f"*{operand}", "c": f"*{result}"})
    options = {"num_warps": 1, "matrix_instr_nonkdim": size}
    ir = triton.compile(source, target=GPUTarget("hip", ARCH, WAVE), options=options).asm["llir"]
    library = f"{folder}/{operand}-{size}.so"
    compiler.link_for_host(ir, ARCH, library)
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 32, 32))
    c = np.zeros((32, 32), DTYPES[result])
    run(library, [a.astype(DTYPES[operand]), b.astype(DTYPES[operand]), c])
    exact = np.array_equal(c, a @ b)
    print(ARCH, re.search(r"amdgcn\.((mfma|wmma)[\w.]+)", ir)[1], "exact" if exact else "WRONG")
    return exact


def main() -> bool:
    # Only the IR is wanted, so the two steps that need AMD's linker are left out.
    HIPBackend.make_hsaco = staticmethod(lambda *_: b"")
    HIPBackend.hash = lambda backend: str(backend.target)
    operands, sizes = (["fp16", "bf16", "fp32", "i8"], [16, 32]) if WAVE == 64 else (["fp16", "bf16", "i8"], [16])
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(AMDGCN_USE_BUFFER_OPS="0", TRITON_DISABLE_LINE_INFO="1", TRITON_CACHE_DIR=folder)
        verdicts = [check(operand, size, folder) for operand in operands for size in sizes]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
