"""MIOpen 3.6, which Debian does not have. The real library is given its version, and loses what 3.6 removed."""

import subprocess
from pathlib import Path

import pytest
from support import python

from miopen_py.raw import loader

pytestmark = [pytest.mark.vgpu, pytest.mark.once]

CHANGED = """
int miopenGetVersion(long *major, long *minor, long *patch) { *major = 3, *minor = 6, *patch = 0; return 0; }
int miopenConvolutionBackwardBias() { return 6; /* miopenStatusNotImplemented */ }
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """The environment of a process that loads it."""
    folder = tmp_path_factory.mktemp("miopen_3_6")
    real, front = folder / "libMIOpen.so.1", folder / "front.so"
    real.write_bytes(Path(loader.miopen().path).read_bytes().replace(b"\0miopenBackend", b"\0hiddenBackend"))
    link = f"-Wl,--no-as-needed,--disable-new-dtags,-rpath,{folder}"
    subprocess.run(
        ["cc", "-shared", "-fPIC", link, real, "-xc", "-", "-o", front], input=CHANGED, text=True, check=True
    )
    return {"MIOPEN_PY_LIBRARY": front}


def test_only_the_graph_api_is_missing_and_its_error_says_why(variables):
    code = """
        import numpy as np
        import miopen_py as mi
        from miopen_py import raw

        [getattr(raw, name) for name in dir(raw)]
        print(mi.softmax(np.zeros(4, "float32"), backend="miopen"))
        raw.miopenBackendCreateDescriptor(raw.MIOPEN_BACKEND_TENSOR_DESCRIPTOR)
    """

    done = python(code=code, env=variables, check=False)

    assert done.stdout == "[0.25 0.25 0.25 0.25]\n"
    assert "UnsupportedError: miopenBackendCreateDescriptor is not in MIOpen 3.6.0" in done.stderr
    assert done.stderr.endswith("MIOpen 3.6.0 removed the graph API.\n")


def test_the_bias_gradient_is_ours_with_no_check_to_find_that_out(variables):
    code = """
        import numpy as np
        import miopen_py as mi

        dy = np.arange(24, dtype="float32").reshape(2, 3, 2, 2)
        print(mi.plan(mi.conv_backward_bias, dy).backend, mi.conv_backward_bias(dy).tolist())
    """

    done = python(code=code, env=variables | {"MIOPEN_PY_CROSS_CHECK": "0"})

    assert (done.stdout, done.stderr) == ("hip [60.0, 92.0, 124.0]\n", "")
