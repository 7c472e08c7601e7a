"""Builds the package as a user's pip would: an sdist, and from that a wheel."""

import os
import shutil
import subprocess
import sys

from support import ROOT


def copy_of_checkout(folder):
    made_or_unused = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "_ffi.py", "tests")
    return shutil.copytree(ROOT, folder / "checkout", ignore=made_or_unused)


def build(checkout, folder):
    """The wheel's path, in `folder`."""

    def run(kind, source):
        code = f"from setuptools import build_meta; build_meta.build_{kind}({str(folder)!r})"
        environment = {**os.environ, "CC": "false"}  # no compiler is needed
        subprocess.run([sys.executable, "-c", code], cwd=source, env=environment, check=True, capture_output=True)

    run("sdist", checkout)
    (sdist,) = folder.glob("*.tar.gz")
    subprocess.run(["tar", "xf", sdist], cwd=folder, check=True)
    run("wheel", folder / sdist.name.removesuffix(".tar.gz"))
    (wheel,) = folder.glob("*-py3-none-any.whl")
    return wheel
