"""Builds Windows DLLs that have the names and the imports of ROCm's, and that pass each call on to the virtual GPU.

usage: bridge.py FOLDER STAND_INS MSVCP140 LINUX_SIDE_ADDRESS
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "vgpu"))

from compiler import CLANG, LIBRARIES  # noqa: E402

MAJOR, MINOR = map(int, os.environ["VGPU_ROCM"].split("."))
RUNTIME, COMPILER = f"amdhip64_{MAJOR}.dll", f"hiprtc{MAJOR:02}{MINOR:02}.dll"
MAX_HIP_PARAMETERS = 12
PROTOTYPE = re.compile(r"^([\w *]+) (miopen\w+)\((.*)\);", re.MULTILINE)


def exports(library: Path, pattern: str) -> list[str]:
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", "--without-symbol-versions", library]
    return re.findall(rf"^{pattern}$", subprocess.check_output(command, text=True), re.MULTILINE)


def forwarder(result: str, name: str, parameters: list[str]) -> str:
    """A Windows function that calls the Linux one. Each parameter is a type and a name."""
    names = [re.findall(r"\w+", parameter)[-1] for parameter in parameters]
    on_linux = [re.sub(r"^long\b", "long long", parameter) for parameter in parameters]
    return f"FORWARD({result}, {name}, ({', '.join(parameters)}), ({', '.join(on_linux)}), ({', '.join(names)}))"


def word_forwarders(names: list[str]) -> list[str]:
    """HIP's functions take only integers and pointers. Passing on more of them than there are does no harm."""
    return [forwarder("uint64_t", name, [f"uint64_t a{i}" for i in range(MAX_HIP_PARAMETERS)]) for name in names]


def miopen_forwarders() -> list[str]:
    header = (HERE.parents[1] / "include/miopen.h").read_text()
    present = exports(Path(LIBRARIES, "libMIOpen.so.1"), r"miopen\w+")
    prototypes = PROTOTYPE.findall(header)
    forwarders = [forwarder(result, name, text.split(", ")) for result, name, text in prototypes if name in present]
    return [PROTOTYPE.sub("", header), *forwarders]


def link(dll: Path, library: str, own_code: str, forwarders: list[str], imports: list[Path]) -> None:
    """`library` is the Linux one behind it, and `own_code` the header with its written part."""
    source = "\n".join([f'#define LIBRARY "{library}"', f'#include "{own_code}"', *forwarders])
    code = dll.with_suffix(".o")
    options = ["--target=x86_64-pc-windows-gnu", "-ffreestanding", "-O1", "-Wall", "-Werror", f"-I{HERE}"]
    command = [*CLANG, *options, f"-DLINUX_SIDE_ADDRESS={sys.argv[4]}", "-xc", "-", "-c", "-o", code]
    subprocess.run(command, input=source, text=True, check=True)
    subprocess.run(["ld", "-m", "i386pep", "--shared", "--entry=0", code, *imports, "-o", dll], check=True)
    code.unlink()


def main() -> None:
    folder, stand_ins, cpp_library = Path(sys.argv[1], "bin"), Path(sys.argv[2]), Path(sys.argv[3])
    shutil.copytree(stand_ins / "rocblas", folder / "rocblas")
    stand_in = "libamdhip64.so"
    patterns = {
        RUNTIME: ("bridge.h", r"hip[A-Z]\w+"),
        COMPILER: ("bridge_hiprtc.h", r"hiprtc(?!CompileProgram)\w+"),
        "rocblas.dll": ("bridge.h", "rocblas_create_handle"),
    }
    for name, (own_code, pattern) in patterns.items():
        link(folder / name, stand_in, own_code, word_forwarders(exports(stand_ins / stand_in, pattern)), [])
    link(folder / "amd_comgr.dll", stand_in, "bridge.h", [], [])  # only its name matters
    imports = [cpp_library, *(folder / name for name in patterns)]
    link(folder / "MIOpen.dll", "libMIOpen.so.1", "bridge_miopen.h", miopen_forwarders(), imports)


if __name__ == "__main__":
    main()
