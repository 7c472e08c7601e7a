"""Checks the environment variables that steer MIOpen. It reads a wrong value late, and then fails or ignores it."""

import contextlib
import difflib
import mmap
import re
from collections.abc import Iterable, Mapping

from ..family.text import printable, quoted
from ..raw import solvers

FIND_MODES = {"NORMAL": 1, "FAST": 2, "HYBRID": 3, "DYNAMIC_HYBRID": 5, "TRUST_VERIFY": 6, "TRUST_VERIFY_FULL": 7}
CHOICES = {
    "MIOPEN_FIND_MODE": FIND_MODES,
    "MIOPEN_FIND_MODE_FUSION": FIND_MODES,
    "MIOPEN_FIND_ENFORCE": {"NONE": 1, "DB_UPDATE": 2, "SEARCH": 3, "SEARCH_DB_UPDATE": 4, "DB_CLEAN": 5},
}
NUMBERS = {"MIOPEN_LOG_LEVEL": 7, "MIOPEN_CHECK_NUMERICS": 31, "MIOPEN_COMPILE_PARALLEL_LEVEL": 1 << 16}  # the largest
ON, OFF = ("1", "yes", "on", "true", "enable", "enabled"), ("0", "no", "off", "false", "disable", "disabled")
ONLY_SOLVER = "MIOPEN_DEBUG_FIND_ONLY_SOLVER"

# The switches for whole algorithms, and what each turns off.
ALGORITHMS = {
    "MIOPEN_DEBUG_CONV_DIRECT": "the direct solvers, and with them the naive ones, which are the last resort",
    "MIOPEN_DEBUG_CONV_GEMM": "the GEMM solvers",
    "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM": "the implicit GEMM solvers",
    "MIOPEN_DEBUG_CONV_WINOGRAD": "the Winograd solvers",
    "MIOPEN_DEBUG_CONV_FFT": "the FFT solver",
    "MIOPEN_DEBUG_CONV_IMMED_FALLBACK": "the solvers for every problem that no find database holds",
    "MIOPEN_DEBUG_GCN_ASM_KERNELS": "the assembly kernels",
    "MIOPEN_DEBUG_HIP_KERNELS": "the HIP kernels",
    "MIOPEN_DEBUG_OPENCL_CONVOLUTIONS": "the OpenCL kernels",
}
COSTLY = {
    "MIOPEN_DISABLE_CACHE": "MIOpen compiles every kernel again in each process",
    "MIOPEN_DEBUG_DISABLE_FIND_DB": "MIOpen searches again in each process",
}
LOGGING = [f"MIOPEN_ENABLE_LOGGING{part}" for part in ("", "_CMD", "_MPMT", "_ELAPSED_TIME")]
FOLDERS = ["MIOPEN_USER_DB_PATH", "MIOPEN_SYSTEM_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR"]
COMMON = [*CHOICES, *NUMBERS, *ALGORITHMS, *COSTLY, *LOGGING, *FOLDERS, ONLY_SOLVER]

_ONE_SOLVER = re.compile(r"MIOPEN_DEBUG_(CONV_DIRECT|CONV_IMPLICIT_GEMM|(3D_|GROUP_)CONV|AMD_\w*WINOGRAD)_?\w*")
_TAKES_A_VALUE = re.compile("PERF_VALS|_MAX$|_THRESHOLD|_IDX")


def _is_switch(name: str) -> bool:
    return name in (*ALGORITHMS, *COSTLY, *LOGGING) or _is_solver_switch(name)


def _is_solver_switch(name: str) -> bool:
    return bool(_ONE_SOLVER.fullmatch(name)) and not _TAKES_A_VALUE.search(name)


def _hint(word: str, known: Iterable[str], least_likeness: float = 0.6) -> str:
    close = difflib.get_close_matches(word, list(known), 1, least_likeness)
    return f" Did you mean {close[0]}?" if close else ""


def faults(environment: Mapping[str, str]) -> list[str]:
    """A sentence for each value that MIOpen does not take."""
    found = [(name, value, _fault(name, value)) for name, value in sorted(environment.items()) if value]
    return [f"{printable(name)} is {quoted(value)}, {fault}" for name, value, fault in found if fault]


def _fault(name: str, value: str) -> str | None:
    if name in CHOICES:
        choices = CHOICES[name]
        if value.upper() not in choices and value.strip() not in map(str, choices.values()):
            return f"but it must be one of {', '.join(choices)}, or their number.{_hint(value.upper(), choices)}"
    elif name in NUMBERS:
        number = re.fullmatch(r" *(0[xX][0-9a-fA-F]{1,8}|[0-9]{1,8}) *", value)
        if not number or int(number[1], 16 if "x" in value.lower() else 10) > NUMBERS[name]:
            return f"but it must be a number from 0 to {NUMBERS[name]}."
    elif name == ONLY_SOLVER:
        for solver in value.split(";"):
            if not solvers.number_of(solver[:60]) and (hint := _hint(solver, solvers.NAMES.values(), 0.8)):
                return f"but we know no solver {quoted(solver)}.{hint}"
    elif _is_switch(name) and value.lower() not in (*ON, *OFF):
        return "but it must be 0 or 1."
    return None


def warnings(environment: Mapping[str, str], library: str | None) -> list[str]:
    """A sentence for each setting that MIOpen takes but that may do harm, or that the `library` file does not read."""
    ours = {name: value for name, value in sorted(environment.items()) if re.match("MIOPEN_(?!PY_)", name) and value}
    unread = _unread(ours, library)
    sentences = [f"MIOpen does not read {printable(name)}.{_hint(name, set(COMMON) - {name}, 0.85)}" for name in unread]
    for name, value in ours.items():
        if name not in unread and (effect := _effect(name, value)):
            sentences.append(f"{printable(name)}={printable(value)}: {effect}.")
    return sentences


def _effect(name: str, value: str) -> str | None:
    may_fail = "A convolution may then be slow, or find no solver"
    if value.lower() in OFF and (name in ALGORITHMS or _is_solver_switch(name)):
        return f"this turns off {ALGORITHMS.get(name, 'a solver')}. {may_fail}"
    if name == ONLY_SOLVER:
        return f"this turns off all other solvers. {may_fail}"
    if name == "MIOPEN_FIND_ENFORCE" and value.upper() in ("3", "4", "SEARCH", "SEARCH_DB_UPDATE"):
        return "MIOpen tunes each new convolution, which can take minutes"
    return COSTLY.get(name) if value.lower() in ON else None


def _unread(names: Iterable[str], library: str | None) -> list[str]:
    """A library holds the name of each variable that it reads. With no library, only near misses can be told."""
    others = [name for name in names if name not in COMMON]
    if library and others:
        with (
            contextlib.suppress(OSError, ValueError),
            open(library, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return [name for name in others if content.find(name.encode(errors="replace") + b"\0") < 0]
    return [name for name in others if not _is_switch(name) and _hint(name, COMMON, 0.93)]
