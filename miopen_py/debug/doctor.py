"""What `miopen-py doctor` finds: this machine's libraries, devices, settings, folders and bans."""

import contextlib
import importlib.metadata
import os
import platform
from typing import NamedTuple

from .. import settings, system
from ..checks import crashes
from ..errors import Error, LibraryNotFoundError
from ..raw import binding, loader
from ..runtime import hip_binding, survey
from ..version import __version__
from . import variables
from .folders import Folder, check_folders
from .formatting import amount

PACKAGES = ("numpy", "cffi", "ml_dtypes", "hip-python", "cuda-bindings")
VARIABLES = ("MIOPEN_", *system.ROOT_VARIABLES, "HSA_OVERRIDE_", "HIP_VISIBLE_", "ROCR_VISIBLE_", "CUDA_VISIBLE_")

Row = tuple[str, str]


class Diagnosis(NamedTuple):
    software: dict[str, str]
    libraries: dict[str, str]
    devices: dict[str, str]
    folders: list[Folder]
    bans: list[crashes.Ban]
    environment: dict[str, str]
    backends: tuple[str, ...]  # those that run on this machine's GPU
    warnings: list[str]
    faults: list[str]  # to lack a GPU or MIOpen is none


def diagnose() -> Diagnosis:
    """This loads the GPU's libraries, which can crash the process."""
    faults = variables.faults(os.environ)
    libraries, (devices, backends) = dict(_libraries(faults)), _devices(faults)
    try:
        settings.Options().resolved().cross_checks  # noqa: B018  (this reads the variables)
    except Error as error:
        faults.append(str(error))
    folders = check_folders(faults)
    environment = {name: value for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)}
    warnings = variables.warnings(os.environ, _miopens_file())
    faults = list(dict.fromkeys(faults))
    software, bans = dict(_software()), crashes.bans()
    return Diagnosis(software, libraries, dict(devices), folders, bans, environment, backends, warnings, faults)


def _miopens_file() -> str | None:
    try:
        return loader.miopen().path
    except Error:
        return None


def _software() -> list[Row]:
    rows = [("miopen_py", __version__), ("Python", f"{platform.python_version()} on {platform.platform()}")]
    for name in PACKAGES:
        try:
            rows.append((name, importlib.metadata.version(name)))
        except importlib.metadata.PackageNotFoundError:
            rows.append((name, "not installed"))
    return rows


def _libraries(faults: list[str]) -> list[Row]:
    rows = []
    for name, load in (("MIOpen", loader.miopen), ("HIP runtime", loader.hip_runtime)):
        try:
            library = load()
            version = f"{binding.dotted(binding.version())} at " if name == "MIOpen" else ""
            rows.append((name, f"{version}{library.path} ({library.origin})"))
        except LibraryNotFoundError as error:
            rows.append((name, str(error)))
        except Error as error:
            rows.append((name, "cannot be used"))
            faults.append(str(error))
    return rows


def _devices(faults: list[str]) -> tuple[list[Row], tuple[str, ...]]:
    try:
        gpus, absent = survey()
    except Error as error:
        faults.append(str(error))
        return [("GPUs", "cannot be listed")], ()
    if not gpus:
        return [(f"no {vendor} GPU", why.partition(" Tried:")[0]) for vendor, why in absent.items()], ()
    rows = [
        (
            str(gpu),
            f"{gpu.name} ({gpu.arch}), {gpu.multiprocessors} compute units, {gpu.wave} lanes a wave, "
            f"{amount(gpu.memory_bytes, 'B')}",
        )
        for gpu in gpus
    ]
    backends: tuple[str, ...] = ("hip",)
    if gpus[0].kind == "rocm":
        with contextlib.suppress(LibraryNotFoundError):
            loader.miopen()
            backends = ("miopen", "hip")
        with contextlib.suppress(Error):
            rows += [("HIP binding", str(hip_binding.runtime())), ("hipRTC binding", str(hip_binding.compiler()))]
    return [*rows, ("compiler", gpus[0].compiler)], backends
