"""`miopen-py`, as a user runs it."""

import contextlib
import os
import pty
import re

import numpy as np
import pytest
import support
from reading import FAULTS, LOGGED, cli, info, objects, workload

import miopen_py as mi
from miopen_py.checks import crashes

pytestmark = pytest.mark.once

CONV = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -F 1"
SOFTMAX = "softmax -n 3 -c 10 -H 1 -W 1 -F 1"


@pytest.mark.no_gpu
def test_explain_prints_one_object_for_each_problem_or_bad_line():
    done = cli("explain --json", f"{CONV}\nconv -n x\nhello\n{CONV} -i 5\n")
    error, problem = objects(done)
    assert done.returncode == 1 and error["line"] == 2 and "integer" in error["error"]
    assert (problem["command"], problem["count"]) == (f"MIOpenDriver {CONV}", 2)
    assert (problem["op"], problem["dtype"], problem["calls"][0]["amd_backend"]) == ("conv", "float32", "miopen")
    assert [problem["tensors"]["y"][key] for key in ("shape", "strides")] == [[2, 6, 6, 6], [216, 36, 6, 1]]


@pytest.mark.no_gpu
def test_the_summary_ranks_by_count_times_work_and_is_plain():
    done = cli("explain", "\n".join([f"{CONV} -n 5", SOFTMAX, *[CONV] * 3]))
    rows = [line.split()[:3] for line in done.stdout.partition("by count times FLOPs")[2].splitlines()[2:5]]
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
        ("explain 4-8-8-3x3-6-6-6-2-0x0-1x1-1x1-0-NCHW-FP32-F", 0, "(2, 6, 6, 6)"),
        ("explain glu -n 1", 1, "no op for the command 'glu'"),
        ("explain conv --top -1", 2, "0 or more"),
        ("run conv --timeout nan", 2, "above 0"),
        ("diff absent.log", 2, "required: B"),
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
def test_a_healthy_log_with_other_commands_exits_with_0_and_its_report_is_short():
    log = "".join(f"{CONV} -n {n}\nMIOpenDriver glu -n {n}\n" for n in range(1, 200))
    done = cli("explain", log)
    assert done.returncode == 0 and "199 times, from line 2: miopen_py has no op for the command 'glu'" in done.stdout
    assert done.stdout.startswith("Summary") and len(done.stdout.splitlines()) < 100
    notice, *first = objects(cli("explain --json --top 2", log))
    assert (notice["code"], notice["count"]) == ("no-op", 199)
    assert [row["tensors"]["x"]["shape"][0] for row in first] == [199, 198]


@pytest.mark.no_gpu
def test_several_files_are_all_read_and_two_are_compared(tmp_path):
    record = "4-8-8-3x3-6-6-6-2-0x0-1x1-1x1-0-NCHW-FP32-F={}:{},0,miopenConvolutionFwdAlgoGEMM\n".format
    (tmp_path / "a").write_text(f"{SOFTMAX}\n{record('Old', 1)}")
    (tmp_path / "b").write_text(
        f"{record('New', 3)}{SOFTMAX}\nactiv -F 1\nMIOpen Error: a.cpp:1: Buffers cannot be NULL"
    )
    rows = objects(cli("explain --json --file a --file b", cwd=tmp_path))
    assert [(row["file"], row["first_line"], row["count"]) for row in rows] == [("a", 1, 2), ("a", 2, 1), ("b", 3, 1)]
    assert [(f["line"], f["file"], f["severity"]) for f in rows[2]["failures"]] == [(4, "b", "fatal")]
    changed, added = objects(cli("diff --json a b", cwd=tmp_path))
    assert (changed["change"], changed["a"]["solver"], changed["b"]["ms"], added["a"]) == ("solver", "Old", 3, None)
    assert re.search(r"2 ms more(?s:.*)Old +1 +New +3 +conv -n 2", cli("diff a b", cwd=tmp_path).stdout)


@pytest.mark.no_gpu
def test_a_closed_stdout_gives_no_traceback():
    done = cli(f"explain {CONV}", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")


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
    assert [(ban.op, ban.stage) for ban in crashes.bans()] == [("conv", "listing")]


@pytest.mark.vgpu
def test_a_named_solver_runs_beside_our_choice():
    naive, lines = (
        "ConvDirectNaiveConvFwd",
        [f"{CONV} -S 85", f"{LOGGED}{CONV} -n 3 -S 0", f"{CONV} -n 4 -S ConvAsm3x3U"],
    )
    lines.insert(2, info("ConvolutionForwardImmediate", f"solver_id = {naive}, workspace = 0"))
    typed, logged, absent = objects(cli("run --verify --json", "\n".join(lines)))
    for row in (typed, logged):
        assert [(run["kernel"], run["named"]) for run in row["runs"]] == [(naive, True), ("GemmFwdRest", False)]
        assert all(run["backend"] == "miopen" and run["verified"] for run in row["runs"])
    assert (typed["ms"], logged["ms"]) == (typed["runs"][0]["ms"], logged["runs"][1]["ms"])
    assert absent["runs"][0]["ms"] is None and "ConvAsm3x3U cannot run here" in absent["runs"][0]["reason"]


HANGS = """
import time
from miopen_py.checks import crashes
from miopen_py.debug import replay
def runs(job, real=replay.runs, **keywords):
    if job.workload.tensors["x"].shape[0] == 5:
        time.sleep(600)
    return real(job, **keywords)
replay.runs = runs
"""


@pytest.mark.no_gpu
def test_a_hang_costs_one_problem():
    done = cli("run --json --timeout 2", f"{SOFTMAX} -n 5\n{SOFTMAX}\n", HANGS)
    stopped, right = objects(done)
    assert done.returncode == 1 and "over 2 s" in stopped["error"] and right["ms"] > 0


# Spoils our softmax kernel's result where the input holds a 7, which seeded data never does.
WRONG_AT_SEVEN = """
import numpy as np
from miopen_py.checks import crashes
from miopen_py.ops.softmax import hip

def routes(problem, context, real=hip.routes):
    route = next(iter(real(problem, context)))
    def run(stream, x, y, inner=route.build()):
        inner(stream, x, y)
        first = np.zeros(1, "float32")
        context.device.transfer("DtoH", first.ctypes.data, x, 4, stream)
        if first[0] == 7:
            context.device.zero(y, 4, stream)
    yield route._replace(build=lambda: run)
hip.routes = routes
"""
SAVE_IT = """
try:
    with mi.options(verify=True):
        mi.softmax(mi.asarray(np.full((3, 10), 7, "float32")), backend="hip")
except mi.VerificationError as error:
    print(error.path)
"""


@pytest.mark.vgpu
def test_saved_inputs_show_a_fault_that_seeded_data_does_not(tmp_path):
    env, code = {"MIOPEN_PY_CACHE_DIR": tmp_path}, f"import miopen_py as mi\n{WRONG_AT_SEVEN}{SAVE_IT}"
    path = support.python(code=code, env=env).stdout.strip()
    done = cli(f"run --json --backend all --file {path}", setup=WRONG_AT_SEVEN, env=env)
    (row,) = objects(done)
    outcomes = {run["backend"]: (run["verified"], run["named"]) for run in row["runs"]}
    assert outcomes == {"miopen": (True, False), "hip": (False, True), "reference": (True, False)}
    assert done.returncode == 1 and row["findings"][0]["code"] == "saved-failure"
    assert objects(cli(f"explain --json --file {path}"))[0]["tensors"]["x"]["shape"] == [3, 10]


SPY = """
from miopen_py.checks import crashes
from miopen_py.debug import replay
def moved(arrays, device, real=replay._moved):
    print("sums", *(array.sum(dtype="float64") for array in arrays[:2]))
    return real(arrays, device)
replay._moved = moved
"""


@pytest.mark.vgpu
def test_run_reads_the_tensors_that_miopen_dumps_but_never_a_file_that_a_log_names(tmp_path):
    x, w = np.full((2, 4, 8, 8), 300, "float16"), np.ones((6, 4, 3, 3), "float16")
    x.tofile(tmp_path / "x.bin"), w.tofile(tmp_path / "w.bin")
    command = f"{CONV.replace('conv', 'convfp16')} -d x.bin -e w.bin"
    done = cli(f"run --verify --backend miopen --json {command}", setup=SPY, cwd=tmp_path)
    assert objects(done)[0]["verified"] and f"sums {300.0 * x.size} {1.0 * w.size}" in done.stderr
    assert "has 1,024 bytes" in cli(f"run {command} -n 3", cwd=tmp_path).stdout
    (from_log,) = objects(cli("run --json --backend reference", f"{command} -n 3", cwd=tmp_path))
    assert from_log["findings"][0]["code"] == "ignored-flag"


@pytest.mark.gpu
def test_tune_fills_the_file_that_plans_then_read(cold):
    tuned, untunable = objects(cli("tune --json --backend hip", f"{CONV}\n{SOFTMAX}\n"))
    arguments = (mi.conv, *workload(CONV).calls[0].tensors[:2])
    plan = mi.plan(*arguments, backend="hip")
    assert plan.kernel == tuned["runs"][0]["kernel"] and "tuning file" in plan.reason
    assert "tuning file" in mi.explain(*arguments, backend="hip").reason
    assert "nothing to tune" in untunable["runs"][0]["reason"]
