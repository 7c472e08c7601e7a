"""Each form of log is made by the real MIOpen, and read back. So are our commands, by the real MIOpenDriver."""

import os
import re
import subprocess

import pytest
import support
from reading import cli, objects, only, problems, tallied, workload

from miopen_py.debug.findings import known_faults
from miopen_py.debug.folders import damage_in
from miopen_py.family.rule import miopen_version
from miopen_py.logs import commands

pytestmark = [pytest.mark.once, pytest.mark.vgpu]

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
    "lrn -n 2 -c 6 -H 1 -W 8 -m cross -N 3 -A 0.5 -K 2",
]


MORE = [
    "activ -n 2 -H 2 -W 2 -m 8 -A 0.5",
    "reduce -D 6,4,4 -R 1 -O 5",
    "rnn_seq -m gru -n 3 -k 4 -K 4,2,1 -W 4 -H 8 -I 3 -b 1 -F 1",
    "ctc -n 1 -k 6 -l 2 -c 3 -m 0",
    "tensorop -n 2 -H 4 -W 4 -o 3",
]
COMMANDS, TRACE = {"MIOPEN_ENABLE_LOGGING_CMD": 1}, {"MIOPEN_ENABLE_LOGGING": 1}
CLOCKED = {"MIOPEN_ENABLE_LOGGING_MPMT": 1, "MIOPEN_ENABLE_LOGGING_ELAPSED_TIME": 1}
CONVOLUTION = "conv -n 2 -c 4 -H 9 -W 8 -k 6 -g 2 -u 2"


def our_log(lines, env):
    ran = cli("run --backend miopen", "\n".join(lines), env=env | {"VGPU_SKIP_KERNELS": 1})
    assert ran.returncode == 0, ran.stdout
    return ran.stderr


def drivers_log(line, env):
    """Without the driver's own output, which repeats its command."""
    variables = {name: str(value) for name, value in (os.environ | env).items()}
    command = [support.VGPU, "MIOpenDriver", *line.removeprefix("MIOpenDriver").split(), "-V", "0"]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr


def sketch(problem):
    """Enough to tell problems apart that MIOpen is given in other shapes than ours."""
    return type(problem), problem.flops, problem.inputs[0].dtype


@pytest.mark.parametrize(
    "env",
    [COMMANDS | CLOCKED, TRACE, COMMANDS | TRACE | CLOCKED | {"MIOPEN_LOG_LEVEL": 6}],
    ids=["commands", "trace", "all"],
)
def test_miopens_log_of_our_ops_reads_back_as_the_same_problems(env):
    lines = [line for line in LOOP if "bnormfp16" not in line or env != COMMANDS | CLOCKED]  # see `LOGGER_MENDED`
    tally = tallied(our_log(lines + MORE, env))
    read, exact = problems(tally.entries), [call.problem for line in lines for call in workload(line).calls]
    assert read[: len(exact)] == exact
    assert {sketch(workload(line).calls[0].problem) for line in MORE} <= set(map(sketch, read[len(exact) :]))
    assert not tally.cut_short and all(incident.severity != "fatal" for incident in tally.incidents)


@pytest.mark.parametrize("transposed", ["", "-m trans -Y 1"])
def test_a_search_reads_back_from_its_messages_and_from_its_database(transposed, tmp_path):
    line, folder = f"{CONVOLUTION} {transposed} -i 2", {"MIOPEN_USER_DB_PATH": tmp_path}
    log = drivers_log(line, folder | COMMANDS | CLOCKED | {"MIOPEN_LOG_LEVEL": 6})
    (file,) = tmp_path.glob("*.ufdb.txt")
    logged, recorded = tallied(log), tallied(file.read_bytes())
    keyed = tallied([line for line in log.splitlines() if "Command [" not in line])
    wanted = {call.problem.tuning_key for call in workload(line).calls}
    for tally in (recorded, keyed):
        assert {problem.tuning_key for problem in problems(tally.entries)} == wanted
    assert len(logged.entries) == 3 and logged.machine == (miopen_version(), support.GPU.arch)
    for entry in logged.entries:
        activity, record = entry.activity, recorded.like(entry).activity
        assert (activity.solver, activity.times) == (record.likely_solver, record.times) and len(record.times) == 2
        assert (entry.calls, keyed.like(entry).calls, activity.searches) == (2, 2, 1) and activity.search_ms > 0
    assert damage_in(tmp_path) == []
    again = tallied(drivers_log(line, folder | COMMANDS | {"MIOPEN_LOG_LEVEL": 5}))
    for entry in again.entries:
        assert (entry.activity.ms, entry.activity.searches) == (logged.like(entry).activity.ms, 0)


def test_batch_norms_running_statistics_read_back_on_this_release():
    for running in (0, 1):
        line = f"bnorm -n 4 -c 3 -H 10 -W 1 -m 1 -i 1 -r {running} -s {1 - running}"
        entry = only(drivers_log(line, COMMANDS | {"MIOPEN_LOG_LEVEL": 5}))
        assert entry.workload.calls == workload(line).calls and not entry.findings


BFLOAT16_SOFTMAX = """
import ml_dtypes, numpy as np
import miopen_py as mi
x, one, zero = mi.asarray(np.ones((2, 8, 1, 1), ml_dtypes.bfloat16)), np.ones(1, "f4"), np.zeros(1, "f4")
gaps = mi.TensorDescriptor((1, 4, 1, 1), "bfloat16", (16, 2, 1, 1))
try:
    mi.raw.miopenSoftmaxForward(mi.Handle(), one, gaps, x, zero, gaps, x)
except mi.MIOpenError:
    pass
"""


def test_a_trace_shows_the_real_strides_of_a_call_that_may_have_no_command():
    tally = tallied(support.python(code=BFLOAT16_SOFTMAX, env=TRACE | COMMANDS).stderr)
    (entry,) = tally.entries
    x, codes = entry.workload.tensors["x"], {finding.code for finding in known_faults(tally, entry)}
    assert (x.dtype, x.strides, entry.count) == ("bfloat16", (16, 2, 1, 1), 1) and "not-packed" in codes
    assert "bfloat16" in codes or miopen_version() >= (3, 5, 0)


OVERFLOW = """
import numpy as np
import miopen_py as mi
w = mi.asarray(np.full((2, 2, 1, 1), 300, "float16"))
for batch, value in [(1, 1), (2, 300), (3, np.nan)]:
    y = mi.conv(mi.asarray(np.full((batch, 2, 4, 4), value, "float16")), w, backend="miopen")
    y.numpy()
"""


@pytest.mark.parametrize("env", [{"MIOPEN_CHECK_NUMERICS": 2}, {"MIOPEN_CHECK_NUMERICS": 1, "MIOPEN_LOG_LEVEL": 5}])
def test_the_call_that_overflows_is_found_in_miopens_own_checks(env):
    tally = tallied(support.python(code=OVERFLOW, env=env | COMMANDS).stderr)
    (incident,) = [incident for incident in tally.incidents if incident.severity == "fatal"]
    assert (incident.id, tally.entry_of[incident].workload.tensors["x"].shape[0]) == ("infinity-made", 2)


def driver_tensors(line):
    """The shapes and strides that the real driver hands to MIOpen, by name."""
    log = drivers_log(f"{line} -i 1", TRACE | {"VGPU_SKIP_KERNELS": 1})
    found = re.findall(r"\td?([xwy])Desc = \{([\d, ]+)\}, \{([\d, ]+)\}", log)
    return {name: tuple(tuple(map(int, part.split(","))) for part in parts) for name, *parts in found}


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
    if line.startswith("layernorm") and miopen_version() >= (3, 5, 1):
        line = line.replace("-X 6x1x1x8", "-N 6 -C 1 -H 1 -W 8 -F 1")
    read = workload(line)
    ours = read.calls[-1].driver_command
    assert workload(ours).calls[0].problem == read.calls[-1].problem or "trans" in line
    for text in (line, ours):
        tensors = workload(text).tensors
        built = {name: found for name, found in driver_tensors(text).items() if name in tensors}  # a norm's w is not
        assert built == {name: (t.shape, t.strides) for name, t in tensors.items() if name in "xwy"}


@pytest.mark.parametrize(
    "line",
    [
        "rnn -m lstm -n 3 -k 2 -W 4 -H 8 -l 2 -r 1 -b 1 -F 1 -c 1",
        "rnn_seqfp16 -m gru -n 3 -k 4 -K 4,2,1 -W 4 -H 8 -I 3 -b 0 -F 1",
        "reduce -D 6,4,4 -R 1 -O 5",
        "ctc -n 2 -k 6,4 -l 2,1 -c 3 -m 0",
        "lrn -n 2 -c 6 -H 1 -W 8 -m cross -N 3 -A 0.5 -K 2 -F 1",
        "tensorop -n 2 -H 4 -W 4 -o 2 -B -1",
    ],
)
def test_the_real_driver_takes_our_line_and_logs_the_same_problem(line):
    if line.startswith("rnn") and miopen_version() >= (3, 5, 1):
        pytest.skip("this MIOpenDriver stops at every recurrent command, for want of a flag -t")
    call = workload(line).calls[0]
    assert workload(call.driver_command).calls[0] == call
    log = drivers_log(call.driver_command, COMMANDS | {"VGPU_SKIP_KERNELS": 1})
    assert [workload(row["command"]).calls[0] for row in objects(cli("explain --json", log))] == [call]


# Where the driver's help does not give the default that the driver has.
WRONG_DEFAULTS = {
    "bnorm": ["--forw"],
    "groupnorm": ["--batchsize", "--in_channels", "--in_d", "--in_h", "--in_w"],
    "layernorm": ["--forw"],  # it differs between releases, and is told by the other flags
    "t5layernorm": ["--forw"],
    "tensorop": ["--beta"],
    "rnn": ["--seq_len"],
    "rnn_seq": ["--seq_len_array"],
}


@pytest.mark.parametrize("family", [*(grammar.name for grammar in commands.grammars()), "CAInfer"])
def test_we_know_every_flag_of_the_real_driver(family):
    if family.endswith("AInfer") and miopen_version() < (3, 5, 0):
        pytest.skip("this MIOpenDriver has no fusion")
    page = subprocess.run([support.VGPU, "MIOpenDriver", family, "--help"], capture_output=True, text=True).stdout
    grammar = commands.parse([family]).grammar
    flags, known = re.findall(r"^ +(--\w+) +(-\S) +(.*)", page, re.MULTILINE), grammar.spellings
    assert len(flags) > 8
    for long, short, text in flags:
        if long != "--help":
            assert known[long].long == known[short].long
            default = re.search(r"Default=([\d.]+)\)", text)
            if default and not known[long].idle and long not in WRONG_DEFAULTS.get(family, ()):
                assert float(grammar.defaults[long[2:]]) == float(default[1])


def test_we_know_every_command_of_the_real_driver():
    page = subprocess.run([support.VGPU, "MIOpenDriver"], capture_output=True, text=True).stdout
    names = re.findall(r"(\w+)(?:\[|,)", page.partition("Base Arguments:")[2])
    assert len(names) > 25 and [name for name in names if not re.fullmatch(commands.name_pattern(), name)] == []
