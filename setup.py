"""The one build step: include/miopen.h becomes a cffi module, in ABI mode, which needs no compiler."""

import re
from pathlib import Path

from cffi import FFI
from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
MODULE = ROOT / "miopen_py/raw/_ffi.py"  # in the source tree, so editable installs have it


class BuildDeclarations(build_py):
    def run(self) -> None:
        header, releases = ((ROOT / "include" / name).read_text("utf-8") for name in ("miopen.h", "releases.txt"))
        ffi = FFI()
        ffi.cdef(header)
        ffi.set_source("miopen_py.raw._ffi", None)
        ffi.emit_python_code(str(MODULE))
        # cffi drops the names of parameters, and `const`.
        prototypes = {found[1]: found[0] for found in re.finditer(r"^[\w *]+ (miopen\w+)\(.*\)", header, re.MULTILINE)}
        first_releases = dict(re.findall(r"^(miopen\w+) (\S+)$", releases, re.MULTILINE))
        with MODULE.open("a", encoding="utf-8") as module:
            module.write(f"\nPROTOTYPES = {prototypes!r}\nFIRST_RELEASES = {first_releases!r}\n")
        super().run()


setup(cmdclass={"build_py": BuildDeclarations})
