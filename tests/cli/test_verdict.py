"""When the summary of a log says "fine"."""

import pytest
from reading import LOGGED, PREFIX, cli, info, objects, read

from miopen_py.cli import summary

pytestmark = pytest.mark.once

CONV, SOFTMAX = "conv -n 2 -c 4 -H 8 -W 8 -k 6 -F 1", "softmax -n 3 -c 10 -H 1 -W 1 -F 1"
CHECK = info("checkNumericsImpl", "INPUT  ptr=0x10 zeros=0 nans=0 infs=0")
CUT_TRACE = [
    "miopenStatus_t miopenConvolutionForward(miopenHandle_t){",
    "\txDesc = {2, 4, 8, 8}, {256, 64, 8, 1}, packed,",
]
NO_KERNELS = info("SQLiteBase", "Missing system database file: gfx1030.kdb", "Warning")
RECORD = "4-8-8-3x3-6-6-6-2-0x0-1x1-1x1-0-NCHW-FP32-F=Gemm:{},0,miopenConvolutionFwdAlgoGEMM"
OLD_RECORD = RECORD.format(1) + ";miopenConvolutionFwdAlgoGEMM:gemm,1.5,0,MIOpenGEMM,<unused>"
CHATTER = ["{'reason': 'ImportError: no triton'}", "epoch 2: error: 0.12", "hipGetLastError: Returned hipSuccess"]


def verdict(*lines):
    tally, _ = read(list(lines))
    return " ".join(summary.text(tally, tally.ranked()).split()[1:])


@pytest.mark.parametrize(
    "line",
    ["loss: 0.25, nan_count=0, finance", "MIOpenDriver glu -n 1", CHECK, RECORD.format(1), OLD_RECORD, NO_KERNELS],
)
def test_a_healthy_log_is_fine(line):
    assert verdict(LOGGED + CONV, line, *CHATTER).startswith("fine")


@pytest.mark.parametrize(
    ("lines", "doubt"),
    [
        ([RECORD.format("x")], "could not be read"),
        (["rocBLAS error: Something new"], "line 2 shows another program's error"),
        ([info("Function", "Something new", "Warning")], "line 2 shows an unknown warning"),
        ([RECORD.format(1) + ";Gemm2:0."], "not whole"),
        ([RECORD.format(1), RECORD.format(1).partition(",")[0]], "line 3 shows a record"),
        (["Forward Softmax FAILED: 0.2"], "line 2 shows a check that failed"),
        (["step 3: loss = nan"], "line 2 shows a NaN"),
        (["Traceback (most recent call last):", "KeyError: 3"], "line 2 shows a Python exception"),
        ([PREFIX + line for line in CUT_TRACE], "not whole"),
        ([CHECK, LOGGED + SOFTMAX], "does not check softmax"),
    ],
)
def test_a_doubt_is_not_fine(lines, doubt):
    said = verdict(LOGGED + CONV, *lines)
    assert said.startswith("unsure") and doubt in said and "fine" not in said


@pytest.mark.no_gpu
@pytest.mark.parametrize("before", ["", f"{LOGGED}{CONV}\n"])
def test_an_apps_nan_gets_a_way_to_find_its_call(before):
    done = cli("explain --top 0", f"{before}RuntimeWarning: invalid value encountered in cast\n")
    assert "shows a NaN" in (said := " ".join((done.stdout + done.stderr).split())) and "MIOPEN_PY_VERIFY" in said


@pytest.mark.no_gpu
@pytest.mark.parametrize("before", ["", f"{LOGGED}{CONV}\n"])
def test_a_nan_in_another_framework_gets_no_advice_for_pytorch(before):
    done = cli("explain --top 0", f"{before}[W:onnxruntime:Default] Running\nloss = nan\n")
    said = " ".join((done.stdout + done.stderr).split())
    assert "shows a NaN" in said and "torch" not in said


def test_a_log_past_a_limit_is_not_fine(monkeypatch):
    log = [f"{CONV} -n {n}" for n in range(1, 5)]
    monkeypatch.setattr(summary, "MAX_CHECKED", 3)
    assert "only the 3 costliest" in verdict(*log)
    monkeypatch.setattr("miopen_py.logs.tally.MAX_PROBLEMS", 3)
    assert verdict(*log).startswith("unsure")


def test_fine_does_not_vouch_for_results_that_miopen_never_checks():
    assert "would not show a NaN" in verdict(LOGGED + SOFTMAX) and "NaN" not in verdict(LOGGED + CONV)


@pytest.mark.no_gpu
def test_top_0_gives_the_verdict_on_a_command():
    assert cli(f"explain --top 0 {CONV}").stdout.split()[:2] == ["Summary", "fine"]


@pytest.mark.no_gpu
def test_top_does_not_hide_a_failure_from_json():
    (failure,) = objects(cli("explain --json --top 0", f"{LOGGED}{CONV}\nSegmentation fault\n"))
    assert (failure["id"], failure["line"]) == ("process-died", 2)
