import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import BACKENDS, ROOT, python


@pytest.mark.once
def test_a_wheel_from_the_sdist_runs_outside_the_checkout(tmp_path):
    def build(kind, folder):
        code = f"from setuptools import build_meta; build_meta.build_{kind}({str(tmp_path)!r})"
        environment = {**os.environ, "CC": "false"}  # no compiler is needed
        subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True, capture_output=True)

    made_or_unused = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "_ffi.py", "tests")
    build("sdist", shutil.copytree(ROOT, tmp_path / "checkout", ignore=made_or_unused))
    (sdist,) = tmp_path.glob("*.tar.gz")
    subprocess.run(["tar", "xf", sdist], cwd=tmp_path, check=True)
    build("wheel", tmp_path / sdist.name.removesuffix(".tar.gz"))
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = set(archive.namelist())
    sources = {path for kind in ("py", "pyi", "hip", "h", "typed") for path in (ROOT / "miopen_py").rglob(f"*.{kind}")}
    sources.add(ROOT / "_miopen_py_autoload.py")
    assert {name for name in names if ".dist-info/" not in name} == {str(path.relative_to(ROOT)) for path in sources}
    assert any(name.endswith("/LICENSE") for name in names)

    code = f"""
        import numpy as np, miopen_py as mi
        assert mi.__file__.startswith({str(tmp_path)!r})
        for backend in {BACKENDS}:
            np.testing.assert_allclose(mi.softmax(np.ones((3, 37), np.float32), backend=backend), 1 / 37, 1e-5)
    """
    python(code=code, cwd=tmp_path, env={"PYTHONPATH": tmp_path / "site"})
