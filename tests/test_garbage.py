import pytest
from support import ROOT, VIRTUAL, python


@pytest.mark.once
def test_no_argument_kills_the_interpreter():
    # With little memory, since some huge numbers make valid problems.
    done = python(ROOT / "tests/garbage.py", env={"VGPU_CAPACITY": 1 << 24, "OPENBLAS_NUM_THREADS": 1}, check=False)
    assert done.returncode == 0, f"last: {done.stdout.splitlines()[-1:]}\n{done.stderr[-5000:]}"
    assert len(done.stdout.splitlines()) > 10_000 or not VIRTUAL
