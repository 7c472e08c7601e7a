"""The one build step: include/miopen.h becomes a cffi module, in ABI mode, which needs no compiler."""

from pathlib import Path

from cffi import FFI
from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildDeclarations(build_py):
    def run(self) -> None:
        ffi = FFI()
        ffi.cdef((ROOT / "include/miopen.h").read_text())
        ffi.set_source("miopen_py.raw._ffi", None)
        ffi.emit_python_code(str(ROOT / "miopen_py/raw/_ffi.py"))  # in the source tree, so editable installs have it
        super().run()


setup(cmdclass={"build_py": BuildDeclarations})
