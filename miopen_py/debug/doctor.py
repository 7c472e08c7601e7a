"""What this machine has: libraries, devices, and the folders that MIOpen and we write to."""

import contextlib
import importlib.metadata
import os
import platform
from pathlib import Path
from typing import NamedTuple

from .. import settings, system
from ..engine import tuning, verdicts
from ..errors import Error, LibraryNotFoundError
from ..family.text import printable
from ..raw import binding, loader
from ..runtime import files, hip_binding, survey
from ..version import __version__
from .text import amount, indented, table

PACKAGES = ("numpy", "cffi", "ml_dtypes", "hip-python", "cuda-bindings")
VARIABLES = ("MIOPEN_", *system.ROOT_VARIABLES, "HSA_OVERRIDE_", "HIP_VISIBLE_", "ROCR_VISIBLE_", "CUDA_VISIBLE_")

Row = tuple[str, str]


class Diagnosis(NamedTuple):
    text: str
    healthy: bool  # to lack a GPU or MIOpen is not a fault
    backends: tuple[str, ...]  # those that run on this machine's GPU


def diagnose() -> Diagnosis:
    faults: list[str] = []
    libraries, (devices, backends) = _libraries(faults), _devices(faults)
    try:
        settings.Options().resolved().cross_checks  # noqa: B018  (this reads the variables)
    except Error as error:
        faults.append(str(error))
    variables = [(name, value) for name, value in sorted(os.environ.items()) if name.startswith(VARIABLES)]
    sections = {
        "Software": table(_software()),
        "Libraries": table(libraries),
        "Devices": table(devices),
        "Folders": table(_folders(faults)),
        "Environment": "\n".join(printable(f"{name}={value}") for name, value in variables),
        "Backends": ", ".join([*backends, "reference"]) if backends else "reference (NumPy, on the CPU)",
        "Faults": "\n".join(dict.fromkeys(faults)),
    }
    text = "\n\n".join(f"{title}\n{indented(body)}" for title, body in sections.items() if body)
    return Diagnosis(text, not faults, backends)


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


def _folders(faults: list[str]) -> list[tuple[str, ...]]:
    def miopens(variable: str, default: str) -> tuple[Path, str]:
        return Path(os.path.expanduser(os.environ.get(variable) or default)), variable

    places = {
        "our kernel cache": (files.cache_folder(), "MIOPEN_PY_CACHE_DIR"),
        "our tuning file": (tuning.path(), "MIOPEN_PY_TUNING_FILE"),
        "our verdict file": (verdicts.FILE.path(), "MIOPEN_PY_VERDICT_FILE"),
        "MIOpen's user database": miopens("MIOPEN_USER_DB_PATH", system.MIOPEN_DATABASE_FOLDER),
        "MIOpen's kernel cache": miopens("MIOPEN_CUSTOM_CACHE_DIR", system.MIOPEN_CACHE_FOLDER),
    }
    rows: list[tuple[str, ...]] = []
    for name, (path, variable) in places.items():
        trouble = _trouble(path, is_file=variable.endswith("FILE"))
        rows.append((name, "FAILS" if trouble else "works", f"{variable} moves it", printable(str(path))))
        if trouble:
            faults.append(printable(f"{name}, {path}, cannot be used: {trouble}. Set {variable} to another place."))
    return rows


def _trouble(path: Path, is_file: bool) -> str | None:
    """What keeps us from writing in the folder, or where it would be made."""
    try:
        folder = path.parent if is_file else path
        _probe(next((place for place in (folder, *folder.absolute().parents) if os.path.lexists(place)), folder))
        # Files that another user left, as after a run as root in a container.
        for file in [path] if is_file else [*path.glob("*.u*db*"), *path.glob("*/*.ukdb")]:
            if file.exists():
                if not os.access(file, os.R_OK | os.W_OK):
                    return f"{file.name} is not writable"
                file.open("rb").close()
    except OSError as error:
        return error.strerror
    return None


def _probe(folder: Path) -> None:
    """Write, lock and flush a file, as a database would. Leaves nothing."""
    path = folder / f".probe-{os.urandom(8).hex()}"  # on Windows, `tempfile` tries without end in a forbidden folder
    try:
        with path.open("xb", buffering=0) as probe:
            system.try_database_lock(probe)
            probe.write(bytes(4096))
            os.fsync(probe.fileno())
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
