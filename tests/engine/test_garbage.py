import pytest
from samples import HELPERS
from support import ROOT, VIRTUAL, python


@pytest.mark.once
def test_no_argument_kills_the_interpreter():
    # With little memory, since some huge numbers make valid problems.
    env = {"VGPU_CAPACITY": 1 << 24, "OPENBLAS_NUM_THREADS": 1, "PYTHONPATH": HELPERS}
    done = python(ROOT / "tests/engine/garbage.py", env=env, check=False)
    assert done.returncode == 0, f"last: {done.stdout.splitlines()[-1:]}\n{done.stderr[-5000:]}"
    assert len(done.stdout.splitlines()) > 10_000 or not VIRTUAL
