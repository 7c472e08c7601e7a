"""Compiles our kernels for GPUs that are not here, with the real compilers."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

from miopen_py import TensorDescriptor
from miopen_py.ops.call import Call, split
from miopen_py.ops.context import Context
from miopen_py.ops.conv import trial
from miopen_py.runtime import amd, kernels, nvidia
from miopen_py.settings import Options


def absent_gpu(arch):
    kind, wave = "cuda" if arch.startswith("sm_") else "rocm", 64 if arch.startswith("gfx9") else 32
    return SimpleNamespace(kind=kind, arch=arch, wave=wave, multiprocessors=100)


@contextlib.contextmanager
def recording():
    """Gives a set that collects the (source, kernel name) of each kernel bound, in place of loading it."""
    bound = set()
    with (
        mock.patch.object(kernels, "bind", lambda device, source, name, *_, **fields: bound.add((source, name))),
        mock.patch.object(trial, "require"),
    ):
        yield bound


def tensor(*shape, dtype="bfloat16", layout=None):
    return TensorDescriptor(shape, dtype, layout=layout)


def problem_of(op, *arguments, **keywords):
    operation, tensors, parameters, _ = split(op, arguments, keywords)
    return Call(operation, tuple(tensors), parameters).problem


def build_routes(device, problem, only_first=False):
    for route in list(problem.module("hip").routes(problem, Context(device, Options("hip"))))[: only_first or None]:
        route.build()


def compile_all(device, sources):
    """The code object of each source."""
    compile_for = (nvidia if device.kind == "cuda" else amd).compile_for

    def one(source):
        return compile_for(device.arch, source.text(device.wave), kernels.read(source.path)[1], ["-std=c++17"])

    first, *rest = sources  # the first call loads the compiler
    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        return {first: one(first), **dict(zip(rest, pool.map(one, rest), strict=True))}
