"""What we must know of rocBLAS, which some of MIOpen's kernels call.

It reads its GEMM kernels from Tensile's files, and aborts the process without them. And before ROCm 7.1 each handle has
one workspace, which work on two streams would overwrite.
"""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import system
from ..errors import LibraryNotFoundError
from ..raw import binding, loader
from . import memory
from .device import GPU

# Where rocBLAS looks, from its own folder. Releases differ in which of these they try.
FOLDERS = ("rocblas/library", "library", "../rocblas/library", "../Tensile/library", "../../Tensile/library")
# The file that lists a target's kernels. One with no target in its name lists those of every target in the build.
INDEX = re.compile(r"TensileLibrary(?:_lazy)?(?:_(gfx[\w-]+))?\.")
FIRST_WITH_ORDERED_WORKSPACE = (3, 5, 1)  # the MIOpen of ROCm 7.1


@functools.cache
def _workspace(device: GPU) -> memory.Memory:
    """It stands for the workspaces of all the ops' handles."""
    block = memory.Memory()
    block.uses = {}
    return block


def in_turn(run: Callable[..., None], device: GPU) -> Callable[..., None]:
    """Wrap a runner that calls rocBLAS, so that its work waits for such work on other streams."""
    if binding.version() >= FIRST_WITH_ORDERED_WORKSPACE:
        return run
    workspace = _workspace(device)

    def ordered(stream: int, *arguments: Any) -> None:
        if not stream and workspace.uses is None:
            return run(stream, *arguments)
        with memory.using(device, stream, written=[workspace]):
            run(stream, *arguments)

    return ordered


@functools.cache
def has_tensile_files(arch: str) -> bool:
    """Whether the rocBLAS that MIOpen loaded can run a GEMM on `arch`, such as "gfx1031". True if that is unknown."""
    try:
        library = system.rocblas_of(loader.miopen().path)
    except LibraryNotFoundError:
        return True
    if library is None:
        return True
    chosen = os.environ.get("ROCBLAS_TENSILE_LIBPATH")
    folders = [Path(library).parent / folder for folder in FOLDERS] if chosen is None else [Path(chosen)]
    targets = {target for folder in folders for target in _targets(folder)}
    if not targets:
        return chosen is None  # a distribution may have moved the files, but the variable is always obeyed
    return any(_may_serve(target, arch.partition(":")[0]) for target in targets)


def _targets(folder: Path) -> list[str]:
    files = [*folder.glob("TensileLibrary*"), *folder.glob("gfx*/TensileLibrary*")]
    return [match[1] or "" for file in files if (match := INDEX.match(file.name))]


def _may_serve(target: str, arch: str) -> bool:
    return not target or target.endswith("-generic") or target.partition("-")[0] == arch
