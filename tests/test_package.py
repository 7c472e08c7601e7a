import zipfile

import pytest
import wheels
from support import BACKENDS, ROOT, python


@pytest.mark.once
def test_a_wheel_from_the_sdist_runs_outside_the_checkout(tmp_path):
    wheel = wheels.build(wheels.copy_of_checkout(tmp_path), tmp_path)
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
