"""Programs that know nothing of this package, with the drop-in turned on from outside."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import support
import torch
import two_ranks

from miopen_py.torch import __main__ as runner
from miopen_py.torch import dropin

pytestmark = pytest.mark.once

APP = """
import atexit, json, pickle, sys
import torch
import neighbour

class Model(torch.nn.Conv1d):
    pass

Model(2, 3, 2)(torch.ones(1, 2, 4)).softmax(1).sum().backward()
atexit.register(lambda: pickle.dumps(Model(1, 1, 1)))  # which finds the class in __main__
print(json.dumps([__name__, sys.argv]))
sys.exit(7)
"""

# As ComfyUI does, it looks for PyTorch without importing it, and sets variables first.
EARLY_VARIABLES = """
import importlib.util, os, sys
from miopen_py.raw import loader

def loaded():
    return loader.mapped("MIOpen") or loader.hip_runtime.cache_info().currsize

assert importlib.util.find_spec("torch") and "torch" not in sys.modules and not loaded()
os.environ |= {"TORCH_LOGS": "graph_breaks", "MIOPEN_PY_BACKEND": "reference"}
%s
import torch
assert torch._logging._internal.log_state.is_artifact_enabled("graph_breaks") and not loaded()
torch.conv1d(torch.ones(1, 2, 4), torch.ones(3, 2, 2))
"""

ON = {"MIOPEN_PY_TORCH": "1", "MIOPEN_PY_TORCH_DEVICES": "cpu"}
QUICK = {"MIOPEN_PY_BACKEND": "reference"}


@pytest.fixture
def app(tmp_path):
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "app.py").write_text(APP)
    return tmp_path / "app.py"


def reported(stderr):
    """Each op in the report, with its calls and backend."""
    assert stderr.count("miopen_py ran") == 1 and "Traceback" not in stderr, stderr
    rows = [line.split() for line in stderr.partition("miopen_py ran")[2].splitlines()[2:] if line[2] != " "]
    return {op: (int(calls), backend) for op, calls, backend, *_ in rows}


def test_the_runner_runs_a_script_as_python_does_and_reports_at_its_exit(app):
    arguments = [str(app), "--ops", "its own", "-m"]

    done = support.python("-m", "miopen_py.torch", "--devices", "cpu", *arguments, env=QUICK, check=False)

    assert done.returncode == 7 and json.loads(done.stdout) == ["__main__", arguments]
    assert reported(done.stderr) == dict.fromkeys(
        ["conv", "conv_backward_bias", "conv_backward_weights"], (1, "reference")
    )


def test_the_runners_flags_replace_the_variables(app):
    app.write_text(APP.replace("atexit.register", ""))
    command = "-m", "miopen_py.torch", "--ops", "softmax,max_pool", "-m", "app"

    done = support.python(*command, env=ON | QUICK, check=False, cwd=app.parent)

    assert done.returncode == 7 and reported(done.stderr).keys() == {"softmax", "softmax_backward"}


@pytest.mark.parametrize(
    ("autoload", "first_import"), [("1", ""), ("0", "import miopen_py.torch; assert miopen_py.torch.conv2d")]
)
def test_variables_that_the_program_sets_before_it_imports_torch_have_effect(app, autoload, first_import):
    """With no autoload, PyTorch does not call our entry point: as when the package is only on PYTHONPATH."""
    app.write_text(EARLY_VARIABLES % first_import)

    done = support.python(
        "-m", "miopen_py.torch", "--devices", "cpu", app, env={"TORCH_DEVICE_BACKEND_AUTOLOAD": autoload}
    )

    assert reported(done.stderr) == {"conv": (1, "reference")}


@pytest.mark.no_gpu
def test_a_program_that_only_starts_another_needs_no_torch_and_its_child_gets_the_drop_in(app):
    starter = app.with_name("starter.py")
    starter.write_text(f"import subprocess, sys; subprocess.run([sys.executable, {str(app)!r}])")

    done = support.python("-m", "miopen_py.torch", "--devices", "cpu", starter, env=QUICK)

    report, last_line = done.stderr.rstrip().rsplit("\n", 1)
    assert reported(report)["conv"] == (1, "reference")
    assert last_line == "miopen_py: the program did not import torch in this process."


def test_the_runner_knows_the_drop_ins_names():
    assert sorted(runner.OPS) == sorted([*dropin.GROUPS, *dropin.OPS])
    assert sorted(runner.DEVICES) == sorted(dropin.DEVICE_KEYS)


@pytest.mark.no_gpu
def test_the_runner_says_so_if_it_had_nothing_to_do(app):
    done = support.python("-m", "miopen_py.torch", app, check=False)

    assert done.stderr == "miopen_py: no op that it takes was called on cuda tensors in this process.\n"


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a program"), (["missing.py"], "no file 'missing.py'"), (["--ops", "relu", __file__], "no 'relu'")],
)
def test_the_runner_refuses_a_wrong_command(arguments, message):
    done = support.python("-m", "miopen_py.torch", *arguments, check=False)

    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.no_gpu
@pytest.mark.parametrize("value", [None, "0"])
def test_without_the_variable_import_torch_leaves_the_package_alone(value):
    code = "import sys, torch; print([name for name in sys.modules if 'miopen_py' in name and 'editable' not in name])"

    assert support.python(code=code, env={"MIOPEN_PY_TORCH": value}).stdout == "['_miopen_py_autoload']\n"


@pytest.mark.no_gpu
def test_a_wrong_variable_is_named():
    done = support.python(code="import torch", env={"MIOPEN_PY_TORCH": "yes"}, check=False)

    assert done.returncode and "MIOPEN_PY_TORCH must be 0 or 1, not 'yes'" in done.stderr


@pytest.mark.no_gpu
def test_a_process_that_calls_no_op_plans_nothing_and_prints_nothing():
    code = "import torch, sys; assert 'miopen_py.torch' in sys.modules and 'miopen_py.engine.choose' not in sys.modules"

    assert support.python(code=code, env=ON).stderr == ""


def test_two_ranks_train_to_pytorchs_weights_under_ddp_and_both_fsdps(tmp_path):
    def start(rank):
        return support.python(two_ranks.__file__, str(rank), tmp_path, env=ON | {"GLOO_SOCKET_IFNAME": "lo"})

    with ThreadPoolExecutor(2) as pool:
        ranks = list(pool.map(start, range(2)))

    for rank in ranks:
        assert "and left 0 to PyTorch" in rank.stderr
        report = reported(rank.stderr)
        for op in ("conv_backward_weights", "batch_norm_backward", "group_norm_backward", "lstm_backward"):
            calls, backend = report[op]
            assert calls == 3 * len(two_ranks.WRAPPERS) and backend in support.BACKENDS[:2]
    model = two_ranks.network().double()
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    for batches in zip(two_ranks.batches(0).double(), two_ranks.batches(1).double(), strict=True):
        optimizer.zero_grad()
        sum(model(x).sin().mean() / 2 for x in batches).backward()
        optimizer.step()
    for first, second in zip(*(torch.load(tmp_path / f"{rank}.pt") for rank in range(2)), strict=True):
        for result, twin, expected in zip(first, second, model.parameters(), strict=True):
            assert torch.equal(result, twin)
            support.assert_close(result, expected, scale=1)
