"""Compiles our kernels for GPUs that are not here, with the real compilers."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from miopen_py import TensorDescriptor
from miopen_py.engine import candidates
from miopen_py.family import Case, Context, call_of
from miopen_py.ops.attention import trial as attention_trial
from miopen_py.ops.conv import trial
from miopen_py.ops.recurrent import trial as recurrent_trial
from miopen_py.runtime import amd, kernels, nvidia
from miopen_py.settings import Options


class AbsentGPU(NamedTuple):
    kind: str
    arch: str
    wave: int
    multiprocessors: int
    shared_bytes: int


def absent_gpu(arch):
    kind, wave = "cuda" if arch.startswith("sm_") else "rocm", 64 if arch.startswith("gfx9") else 32
    shared_bytes = 227 << 10 if kind == "cuda" else amd.shared_bytes_of(arch)
    return AbsentGPU(kind, arch, wave, 100, shared_bytes)


def declared_kernels():
    """The name of every kernel in the package's sources."""
    sources = [path.read_text() for path in Path(kernels.__file__).parents[1].rglob("*.hip")]
    return {name for text in sources for name in re.findall(r"^KERNEL\(.*\)\s+(\w+)\(", text, re.MULTILINE)}


@contextlib.contextmanager
def recording():
    """Gives a set that collects the (source, kernel name) of each kernel bound, in place of loading it."""
    bound = set()
    with (
        mock.patch.object(kernels, "bind", lambda device, source, name, *_, **fields: bound.add((source, name))),
        mock.patch.object(trial, "require"),
        mock.patch.object(attention_trial, "require"),
        mock.patch.object(recurrent_trial, "_passes", return_value=True),
    ):
        yield bound


def tensor(*shape, dtype="bfloat16", layout=None):
    return TensorDescriptor(shape, dtype, layout=layout)


def problem_of(op, *arguments, **keywords):
    return call_of(op, *arguments, **keywords).problem


def objection(op, *arguments, version=(3, 4, 0), arch="gfx942", **keywords):
    """Why the rules keep a call from a MIOpen that need not be here; None if they do not."""
    call = call_of(op, *arguments, **keywords)
    case = Case(call, call.packed_tensors, version, arch)
    rule = candidates.objecting_rule(candidates.rules_that_hold(case), None)
    return rule and rule.sentence(case)


def build_first_route(device, call, prefix=""):
    routes = call.op.family.module("hip").routes(call.problem, Context(device, Options("hip")))
    next(route for route in routes if route.name.startswith(prefix)).build()


def compile_all(device, sources):
    """The code object of each source."""
    compile_for = (nvidia if device.kind == "cuda" else amd).compile_for

    def one(source):
        return compile_for(device.arch, source.text(device.wave), kernels.read(source.path)[1], ["-std=c++17"])

    first, *rest = sources  # the first call loads the compiler
    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        return {first: one(first), **dict(zip(rest, pool.map(one, rest), strict=True))}
