"""`run --verify` and `doctor --check` see the faults that data of zero mean and modest size hides."""

import json

import pytest
from support import python

pytestmark = [pytest.mark.vgpu, pytest.mark.once]

BACKWARD_DATA = "convfp16 -n 1 -c 2 -H 8 -W 8 -k 4 -y 3 -x 3 -F 2"
LIFT = "from miopen_py.ops.{0} import rules; rules.RULES[:] = [r for r in rules.RULES if r.effect != 'inexact']"


def verified(command, setup="", backend="miopen", env=None):
    """The exit status, and the one run."""
    code = f"{setup}\nimport sys; from miopen_py.cli.main import main; sys.exit(main(sys.argv[1:]))"
    done = python("run", "--verify", "--json", "--backend", backend, *command.split(), code=code, env=env, check=False)
    (run,) = json.loads(done.stdout)["runs"]
    return done.returncode, run


@pytest.mark.parametrize(
    ("family", "command", "words"),
    [
        ("conv", BACKWARD_DATA, "with values near overflow"),
        ("batch_norm", "bnorm -n 8 -c 4 -H 6 -W 6 -m 1 -F 1 -s 1", "with a large mean"),
    ],
)
def test_a_fault_on_extreme_data_fails_unless_auto_is_known_to_avoid_it(family, command, words):
    status, run = verified(command, LIFT.format(family))
    assert (status, run["verified"]) == (1, False) and run["mismatch"].startswith(words)
    status, run = verified(command)
    assert (status, run["verified"], run["backend"]) == (0, True, "miopen") and run["inexact"].startswith(words)
    status, run = verified(command, backend="auto")
    assert (status, run["verified"], run["backend"], run["inexact"]) == (0, True, "hip", None)


def test_infinities_are_drawn():
    uncorrected = "from miopen_py.ops.activation import rules; rules.RULES.remove(rules.SPECIAL_VALUES)"
    status, run = verified("activ -n 2 -c 4 -H 6 -W 6 -m 3 -F 1", uncorrected)
    assert status == 1 and run["mismatch"].startswith("with infinities")


def test_a_sum_in_float16_is_wrong(tmp_path):
    command = "convfp16 -n 1 -c 512 -H 3 -W 3 -k 4 -y 3 -x 3 -F 1"
    tuned = """
from miopen_py.engine import tuning
tuning.FILE.is_missing = lambda: False
tuning.lookup = lambda key: tuning.Entry("miopen", "ConvOclDirectFwd", 1.0)
"""
    status, run = verified(command, tuned, env={"VGPU_ARCH": "gfx1030", "MIOPEN_USER_DB_PATH": tmp_path})
    assert (status, run["kernel"], run["verified"]) == (1, "ConvOclDirectFwd", False)


def test_a_bias_in_a_kernel_that_auto_avoids_is_no_failure():
    command = "t5layernormbfp16 -X 37x1x1x256 -m 5 -F 2"
    status, run = verified(command)
    assert status == 0 and run["inexact"].startswith("with positive values") and "bias" in run["inexact"]
    assert verified(command, LIFT.format("norm"))[0] == 1
