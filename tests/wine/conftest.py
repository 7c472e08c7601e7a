"""The tests run on Linux, and start Windows processes. In those, the package is a wheel built from the sdist."""

import json
import os
import subprocess
import textwrap
import zipfile
from pathlib import Path

import pytest
import wheels
from support import ROOT

WINE = Path(__file__).with_name("wine")
PRELUDE = """
import ctypes, json, os, sys
import numpy as np
import miopen_py as mi
assert mi.__file__.startswith(os.environ["PYTHONPATH"].partition(";")[0])
def answer(*values):
    print(json.dumps(values, default=str))
"""


class Windows:
    """Starts the Windows Python in a test's folder. ROCm is at HIP_PATH, unless that is given as None."""

    def __init__(self, site, rocm, folder):
        self.folder = folder
        self.variables = {
            "PYTHONPATH": ";".join(map(self.path, [site, folder, ROOT / "tests/support"])),
            "HIP_PATH": self.path(rocm),
            **dict.fromkeys(["ROCM_PATH", "ROCM_HOME", "MIOPEN_PY_LIBRARY", "PYTHONDONTWRITEBYTECODE"]),
        }

    @staticmethod
    def path(path):
        """A Linux path as Windows sees it."""
        return "Z:" + str(path).replace("/", "\\")

    def start(self, *arguments, **variables):
        merged = os.environ | self.variables | variables
        environment = {name: value for name, value in merged.items() if value is not None}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([WINE, "python", *arguments], cwd=self.folder, env=environment, **pipes)

    def run(self, *arguments, stdin=b"", **variables):
        """What it wrote to stdout and to stderr. It must succeed."""
        with self.start(*arguments, **variables) as process:
            try:
                printed, errors = (text.decode("cp1252") for text in process.communicate(stdin, timeout=600))
            finally:
                process.kill()
        assert process.returncode == 0, printed + errors
        return printed, errors

    def answers(self, code, **variables):
        """The arguments of each call of `answer` in the code."""
        printed, _ = self.run("-c", PRELUDE + textwrap.dedent(code), **variables)
        return [json.loads(line) for line in printed.splitlines()]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Git on Windows may end every line with CRLF, and a user's name may have any letters."""
    folder = tmp_path_factory.mktemp("wheel")
    checkout = wheels.copy_of_checkout(folder)
    for path in [*checkout.glob("include/*.*"), *checkout.glob("miopen_py/**/*.*")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with zipfile.ZipFile(wheels.build(checkout, folder)) as wheel:
        wheel.extractall(folder / "Zoë 用户")
    return folder / "Zoë 用户"


@pytest.fixture(scope="session")
def rocm():
    return Path(subprocess.check_output([WINE, "rocm"], text=True).strip())


@pytest.fixture
def windows(site, rocm, tmp_path):
    return Windows(site, rocm, tmp_path)
