"""`miopen-py`, as a user runs it; and its closed loops with MIOpen's logger and the real MIOpenDriver."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess

import pytest
import support

import miopen_py as mi
from miopen_py.debug import check, commands, workloads
from miopen_py.family.operation import OPERATIONS

pytestmark = pytest.mark.once

CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -F 1"
SOFTMAX = "softmax -n 3 -c 10 -H 1 -W 1 -F 1"
# Makes MIOpen itself abort while it plans a batch of 3, and spoils our softmax kernel's result.
FAULTS = """
import sys
import miopen_py as mi
from miopen_py.ops.conv import find
from miopen_py.ops.softmax import hip

def listed(self, real=find.Finder.listed):
    if self.problem.x.shape[0] == 3:
        mi.raw.miopenInitConvolutionNdDescriptor(self.convolution, -1, [0], [1], [1], 0)
    return real(self)

def routes(problem, context, real=hip.routes):
    route = next(iter(real(problem, context)))
    zero = lambda stream, x, y: context.device.zero(y, problem.outputs[0].nbytes, stream)
    yield route._replace(build=lambda: zero)

find.Finder.listed, hip.routes = listed, routes
"""
FEW_CASES = """
from miopen_py.debug import check
from miopen_py.family import call_of
x, w = (mi.TensorDescriptor(shape, "float32") for shape in [(2, 4, 8, 8), (6, 4, 3, 3)])
check.cases = lambda: [call_of(mi.conv, x, w), call_of(mi.softmax, x, 1)]
"""


def cli(arguments, log=None, setup=None, **keywords):
    words = [*shlex.split(arguments), *["--file", "-"] * (log is not None)]
    if setup:
        code = f"import miopen_py as mi\n{setup}\nfrom miopen_py.debug.cli import main\nraise SystemExit(main())"
        return support.python(*words, code=code, input=log, check=False, **keywords)
    return support.python("-m", "miopen_py", *words, input=log, check=False, **keywords)


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def workload(line):
    return workloads.of(commands.parse(line.removeprefix("MIOpenDriver").split()))


@pytest.mark.no_gpu
def test_explain_prints_one_object_for_each_problem_or_bad_line():
    done = cli("explain --json", f"{CONV}\nlrn -n 1\nhello\n{CONV} -i 5\n")
    error, problem = objects(done)
    assert done.returncode == 1 and error["line"] == 2 and "lrn" in error["error"]
    assert (problem["command"], problem["count"]) == (f"MIOpenDriver {CONV}", 2)
    assert (problem["op"], problem["dtype"], problem["calls"][0]["amd_backend"]) == ("conv", "float32", "miopen")
    assert [problem["tensors"]["y"][key] for key in ("shape", "strides")] == [[2, 6, 6, 6], [216, 36, 6, 1]]


@pytest.mark.no_gpu
def test_the_summary_ranks_by_count_times_work_and_is_plain():
    done = cli("explain", "\n".join([f"{CONV} -n 5", SOFTMAX, *[CONV] * 3]))
    rows = [line.split()[:3] for line in done.stdout.splitlines()[-3:]]
    assert rows == [["54.5%", "3", "3"], ["45.4%", "1", "1"], ["0.1%", "1", "2"]]
    assert done.returncode == 0 and done.stdout.replace("\n", "").isprintable() and not done.stderr


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (f"explain --json ./bin/MIOpenDriver {CONV} --verify 0 -f NCHW", 0, '"count": 1'),
        (f"explain 'MIOpenDriver {CONV}'", 0, "result = mi.conv(x, weight)"),
        ("explain conv", 0, "(100, 3, 32, 32)"),
        ("explain convolve -n 1", 1, "'convolve' is not a command"),
        ("explain", 2, "either one MIOpenDriver command or --file"),
        ("explain --file absent.log", 2, "No such file"),
        ("explain --file /dev/null", 1, "MIOPEN_ENABLE_LOGGING_CMD=1"),
        ("run --help", 0, "examples:"),
        (f"run {CONV} --backend hip", 1, "needs a GPU"),
        (f"tune {CONV}", 1, "tuning needs a GPU"),
        ("doctor --check", 1, "Nothing was checked"),
    ],
)
def test_usage(arguments, status, said):
    done = cli(arguments)
    assert done.returncode == status and said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.no_gpu
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    setup = f"import os; os.dup2({theirs}, 2)"
    done = cli("run", "".join(f"{SOFTMAX} -n {n}\n" for n in range(1, 6)), setup, pass_fds=[theirs])
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert b"] 4/5" in shown and "5 problems" in done.stdout and "\x1b" not in done.stdout


def test_run_verifies_every_family_and_refuses_what_cannot_fit():
    lines = [CONV, "conv -n 1000000 -c 1024 -H 1024 -W 1024", SOFTMAX, "bnorm -n 4 -H 2 -W 2 -r 1", "activ -n 1 -F 1"]
    done = cli("run --verify --json", "\n".join([*lines, "pool --input 1x2x8x8 -F 1", "CBAInfer -F 2 -n 2 -H 2 -W 2"]))
    first, huge, *rest = objects(done)
    assert done.returncode == 1 and huge["line"] == 2 and "too large for memory" in huge["error"]
    assert len(rest) == 5 and all(row["verified"] is True and row["ms"] > 0 for row in [first, *rest])
    assert first["backend"] == support.BACKENDS[0] and first["plan_ms"] > 0
    assert first["tflops"] == pytest.approx(2 * 432 * 36 / first["ms"] / 1e9)
    assert first["gbps"] == pytest.approx(4 * (512 + 216 + 432) / first["ms"] / 1e6)


@pytest.mark.vgpu
def test_all_shows_each_solver_side_by_side():
    done = cli(f"run --backend all --verify {CONV}")
    assert done.returncode == 0
    for row in ("miopen +GemmFwdRest .* verified", "miopen +ConvDirectNaiveConvFwd .* a last resort", "hip +conv_"):
        assert re.search(row, done.stdout)
    assert re.search("reference +numpy .* verified", done.stdout)


@pytest.mark.amd
def test_a_crash_or_a_wrong_result_costs_one_problem():
    done = cli("run --backend all --verify --json", f"{CONV} -n 3\n{SOFTMAX}\n{CONV}\n", FAULTS)
    crashed, wrong, right = objects(done)
    assert done.returncode == 1 and "SIGABRT" in crashed["error"]
    assert wrong["verified"] is False and wrong["backend"] != "hip"
    assert {run["backend"]: run["verified"] for run in wrong["runs"]} == {
        "miopen": True,
        "hip": False,
        "reference": True,
    }
    assert right["verified"] is True


@pytest.mark.gpu
def test_tune_fills_the_file_that_plans_then_read(cold):
    tuned, untunable = objects(cli("tune --json --backend hip", f"{CONV}\n{SOFTMAX}\n"))
    arguments = (mi.conv, *workload(CONV).calls[0].tensors[:2])
    plan = mi.plan(*arguments, backend="hip")
    assert plan.kernel == tuned["runs"][0]["kernel"] and "tuning file" in plan.reason
    assert "tuning file" in mi.explain(*arguments, backend="hip").reason
    assert "nothing to tune" in untunable["runs"][0]["reason"]


def test_doctor_says_what_it_found_and_which_folder_fails(tmp_path):
    (tmp_path / "file").touch()
    places = {"MIOPEN_PY_CACHE_DIR": tmp_path / "new", "MIOPEN_USER_DB_PATH": tmp_path}
    done = cli("doctor", env={**places, "MIOPEN_CUSTOM_CACHE_DIR": tmp_path / "file/cache"})
    assert done.returncode == 1 and done.stdout.count("FAILS") == 1
    assert re.search(
        "kernel cache, .*file/cache, cannot be used: Not a directory. Set MIOPEN_CUSTOM_CACHE_DIR", done.stdout
    )
    assert (support.GPU.arch if support.GPU else "no AMD GPU") in done.stdout
    assert (".so" if support.has_miopen() else "ROCM_PATH: ") in done.stdout.partition("Libraries")[2]
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.amd
@pytest.mark.parametrize("faults", ["", FAULTS], ids=["sound", "faulty"])
def test_doctor_check_tells_by_its_status_and_needs_no_pytorch(faults):
    done = cli("doctor --check", setup=f"import sys; sys.modules['torch'] = None\n{faults}{FEW_CASES}")
    assert done.returncode == bool(faults) and f"right, {int(bool(faults))} failed" in done.stdout
    assert "miopenSoftmaxForward_V2" in done.stdout
    assert bool(re.search(r"on hip .* differ from the reference(?s:.*)MIOpenDriver softmax", done.stdout)) == bool(
        faults
    )


def test_doctor_check_covers_every_op():
    assert {call.op.function for call in check.cases() if call.problem} == set(OPERATIONS)


LOOP = [
    "conv -n 2 -c 4 -H 9 -W 8 -k 6 -y 3 -x 2 -p 1 -u 2 -j 2 -g 2",
    "conv -n 1 -c 2 -! 5 -H 6 -W 7 -k 4 -@ 2 -$ 1 -# 2 -_ 3 -I NDHWC -f NDHWC -O NDHWC -F 1",
    "softmaxfp16 -n 3 -c 10 -H 4 -W 1 -a 2",
    "bnormfp16 -n 4 -c 3 -H 10 -W 1 -m 1",  # no -r: running statistics are updated by a kernel of ours
    "bnorm -n 4 -c 3 -H 10 -W 1 -m 1 -b 1",
    "pool --input 2x3x9x8 -y 3 -x 2 -p 1 -v 2 -m avg_in",
    "layernorm -X 6x1x1x8 -o 3 -m 1",  # MIOpen is given rows in four axes, whatever their shape
    "t5layernormfp16 -X 6x1x1x8 -F 1",
    "groupnorm -n 8 -c 8 -D 0 -H 0 -W 5 -m 1",
]


@pytest.mark.vgpu
def test_miopens_log_of_our_ops_reads_back_as_the_same_problems():
    env = {f"MIOPEN_ENABLE_LOGGING{part}": 1 for part in ("_CMD", "_MPMT", "_ELAPSED_TIME")} | {"VGPU_SKIP_KERNELS": 1}
    ran = cli("run --backend miopen", "\n".join(LOOP), env=env)
    assert ran.returncode == 0, ran.stdout
    read = [workload(row["command"]) for row in objects(cli("explain --json", ran.stderr))]
    assert [c.problem for w in read for c in w.calls] == [c.problem for line in LOOP for c in workload(line).calls]


def driver_tensors(line):
    """The shapes and strides that the real driver hands to MIOpen, by name."""
    command = [support.VGPU, "MIOpenDriver", *line.removeprefix("MIOpenDriver").split(), "-V", "0", "-i", "1"]
    env = {**os.environ, "MIOPEN_ENABLE_LOGGING": "1", "VGPU_SKIP_KERNELS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    found = re.findall(r"\td?([xwy])Desc = \{([\d, ]+)\}, \{([\d, ]+)\}", done.stderr)
    return {name: tuple(tuple(map(int, part.split(","))) for part in parts) for name, *parts in found}


@pytest.mark.vgpu
@pytest.mark.parametrize(
    "line",
    [
        *LOOP,
        "conv -n 2 -c 4 -H 9 -W 8 -k 6 -g 2 -m trans -u 2 -Y 1 -F 1",
        "conv -n 1 -H 9 -W 8 -k 2 -y 4 -x 5 -u 2 -z same -F 1",
        "conv -n 1 -H 9 -W 8 -k 2 -l 2 -p 1 -z valid -F 1",
        "pool --input 2x3x9x8,NHWC -v 2 -F 1",
        "pool --input 1x2x6x7x8 -Z 2 -s 2 -u 3 -m avg -F 1",
        "activ -n 2 -m 8 -A 0.5 -F 1",
    ],
)
def test_the_real_driver_builds_the_same_tensors_from_a_line_and_from_ours(line):
    read = workload(line)
    ours = read.calls[-1].driver_command
    assert workload(ours).calls[0].problem == read.calls[-1].problem or "trans" in line
    for text in (line, ours):
        tensors = workload(text).tensors
        if "t5layernorm" in line:  # the one norm whose weight the log calls w
            tensors = {**tensors, "w": tensors["weight"]}
        assert driver_tensors(text) == {name: (t.shape, t.strides) for name, t in tensors.items() if name in "xwy"}


@pytest.mark.vgpu
@pytest.mark.parametrize(
    "line",
    [
        "rnn -m lstm -n 3 -k 2 -W 4 -H 8 -l 2 -r 1 -b 1 -F 1 -c 1",
        "rnn_seqfp16 -m gru -n 3 -k 4 -K 4,2,1 -W 4 -H 8 -I 3 -b 0 -F 1",
        "reduce -D 6,4,4 -R 1 -O 5",
        "ctc -n 2 -k 6,4 -l 2,1 -c 3 -m 0",
    ],
)
def test_the_real_driver_takes_our_line_and_logs_the_same_problem(line):
    (call, *_), env = workload(line).calls, {**os.environ, "MIOPEN_ENABLE_LOGGING_CMD": "1", "VGPU_SKIP_KERNELS": "1"}
    assert workload(call.driver_command).calls[0] == call
    command = [support.VGPU, *call.driver_command.split(), "-V", "0"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    read = [workload(row["command"]).calls[0] for row in objects(cli("explain --json", done.stderr))]
    assert read == [call]


# Where the driver's help does not give the default that the driver has.
WRONG_DEFAULTS = {
    "bnorm": ["--forw"],
    "groupnorm": ["--batchsize", "--in_channels", "--in_d", "--in_h", "--in_w"],
    "t5layernorm": ["--forw"],
    "rnn": ["--seq_len"],
    "rnn_seq": ["--seq_len_array"],
}


@pytest.mark.vgpu
@pytest.mark.parametrize("family", [grammar.name for grammar in commands.grammars() if grammar.name != "CBAInfer"])
def test_we_know_every_flag_of_the_real_driver(family):
    page = subprocess.run([support.VGPU, "MIOpenDriver", family, "--help"], capture_output=True, text=True).stdout
    grammar = commands.parse([family]).grammar
    flags, known = re.findall(r"^ +(--\w+) +(-\S) +(.*)", page, re.MULTILINE), grammar.spellings
    assert len(flags) > 8
    for long, short, text in flags:
        if long != "--help":
            assert known[long] is known[short]
            default = re.search(r"Default=([\d.]+)\)", text)
            if default and not known[long].idle and long not in WRONG_DEFAULTS.get(family, ()):
                assert float(grammar.defaults[long[2:]]) == float(default[1])
