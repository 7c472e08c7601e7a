"""Reading MIOpenDriver commands out of logs, as they really are."""

import contextlib
import json
import shlex

import pytest
import reading
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import LOGGED, codes, info, only, tallied

from miopen_py.checks import repro
from miopen_py.debug.report import Report
from miopen_py.family.driver import CommandError
from miopen_py.logs import commands, finder, workloads
from miopen_py.runtime import CPU
from miopen_py.settings import Options

pytestmark = pytest.mark.once

ARGUMENTS = "convfp16 -n 2 -c 4 -H 9 -W 8 -k 6 -p 1 -F 1"
COMMAND = f"./bin/MIOpenDriver {ARGUMENTS}"
SHAPES = {"x": (2, 4, 9, 8), "w": (6, 4, 3, 3), "y": (2, 6, 9, 6)}


def read(log):
    tally, errors = reading.read(log)
    return tally.entries, errors


def shapes(entry):
    return {name: tensor.shape for name, tensor in entry.workload.tensors.items()}


@pytest.mark.parametrize(
    "line",
    [
        ARGUMENTS,
        f"[rank3]: 12:00:01.5 {ARGUMENTS}",
        f"$ MIOPEN_FIND_MODE=1 $DRIVER {ARGUMENTS}",
        f"[rank1]: 4411 MIOpen(HIP)   0.213: Command [LogCmdFindConvolution] {COMMAND} -t 1 -S 0",
        f"\x1b[32mjob_1 |\x1b[0m MIOpenDriver.exe \x1b[1m{ARGUMENTS}\x1b[0m",
        f" 40%|####   | 2/5 [00:01]\r 60%|#####  | 3/5 [00:02]{LOGGED}{ARGUMENTS}",
        f"me@box:~$ A=1 ${{BIN}}MIOpenDriver {ARGUMENTS} 2>&1 | tee -n 7",
        f"{COMMAND} >out.txt",
        f"{COMMAND}; echo -n 7",
        f"{COMMAND} # was -n 7",
        f'PS C:\\> & "C:\\Program Files\\MIOpenDriver.exe" {ARGUMENTS}',
        f"Try `{COMMAND}` again",
        f"{COMMAND} -# 1 '-$' 0 -\\! 1 -m 'conv' -& 0",
        COMMAND.replace(" -H", " \\\n  -H").replace(" -k", " \\\r\n> -k").replace(" conv", " \\\nconv"),
        COMMAND.replace(" -H", " `\n  -H"),
        COMMAND.replace(" ", "\t"),
        COMMAND.replace(" ", "\xa0"),
        COMMAND.replace("-n 2", "-n 7 --batchsize 2"),
        str(COMMAND.split()),
        json.dumps({"log": f"{LOGGED}{ARGUMENTS}\n", "stream": "stderr"}),
        json.dumps({"log": f"\x1b[1m{COMMAND}\x1b[0m", "n": 7}),
    ],
)
def test_a_command_is_found_however_it_is_written(line):
    entry = only(f"loss 0.3\n{line}\nloss 0.2\n")
    assert (shapes(entry), entry.line, entry.count) == (SHAPES, 2, 1)
    assert entry.workload.tensors["x"].dtype == "float16"


def test_other_output_is_no_command():
    lines = ["python train.py --model conv -b 32", "bash: MIOpenDriver: command not found", "pool - 4 workers", "conv"]
    assert read("\n".join([*lines, f"# {COMMAND}", "see ./bin/MIOpenDriver --help"])) == ([], [])


def test_repeats_are_counted_across_spellings():
    long = "MIOpenDriver convfp16 --forw 1 --batchsize 2 -c 4 -H 9 -W 8 -k 6 --pad_h 1 -I NCHW -i 50 -V 0"
    entries, _ = read("\n".join([COMMAND, long, f"{COMMAND} -F 2", f"{COMMAND} && {COMMAND} ;\\", COMMAND]))
    assert [(entry.line, entry.count) for entry in entries] == [(1, 5), (3, 1)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("conv -n ${N}", "'${N}' holds a variable that was not expanded"),
        ("conv -n 1 $(rm x)", "not expanded"),
        ("conv -t 1${MORE}", "not expanded"),
        ("conv --bogus 1", "unknown flag '--bogus'"),
        ("conv --batchsize=4", "a space, not ="),
        ("conv -n -c 3", "-n (--batchsize) has no value"),
        ("conv -c 3 -n", "-n (--batchsize) has no value"),
        ("conv -n 3.5", "must be an integer"),
        ("conv -n " + "9" * 5000, "up to 18 digits"),
        ("conv -u 0", "-u (--conv_stride_h) must be at least 1"),
        ("conv -c 4 -k 6 -g 4", "groups (-g) do not divide"),
        ("conv -H 2 -y 5", "larger than the padded input"),
        ("conv -I NDHWC", "does not fit rank 4"),
        ("conv -m trans -Y 1", "below the stride"),
        ("convint8 -F 2", "forward only"),
        ("convolve -n 4", "'convolve' is not a command"),
        ("layernorm -X 4x8 -o 2", "-o (--normalized_dim) must be from 0 to 1"),
        ("groupnorm -c 6", "groups=4 does not divide the 6 channels"),
        ("reduce -D 4,x", "-D (--DimLengths) must be integers of at least 1, joined by ','"),
        ("rnn -n 2,3 -k 2", "must not grow"),
        ("rnn_seq -k 3 -K 4,1", "lengths[0] is 4"),
        ("ctc -n 99999999", "too many"),
        ("??? -M 0", "no kernel for the data type"),
        ("bnorm -F 4", "one of 0, 1, 2"),
        ("activ -m 99", "from 0 to 10"),
        ("activ -A nan", "finite"),
        ("pool --input 2x3x8", "4 or 5 lengths"),
        ("pool -z same", "asks for y of (100, 3, 32, 32)"),
        ("conv " + "-n 1 " * 50_000, "too long"),
        ("conv \\\n" + "-n 1 \\\n" * 20_000, "too long"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_line_gets_its_number_and_cause_and_the_rest_go_on(line, cause):
    entries, errors = read(f"{COMMAND}\nMIOpenDriver {line}\n{COMMAND}\n")
    assert errors[0][0] == 2 and cause in errors[0][1]
    assert [entry.count for entry in entries] == [2]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("lrn -n 4", "'lrn'"),
        ("tensorop -o 1 -v 2", "sets or scales"),
        ("glufp16 -D 4,8", "'glufp16'"),
        ("catf16 --input1 2x3", "'catf16'"),
        ("convfp8 -n 1", "'convfp8'"),
        ("convfp16 -U fp8", "casts to 'fp8'"),
        ("reduce -O 4", "largest magnitude"),
    ],
)
def test_a_command_that_we_have_no_op_for_is_counted_and_is_no_error(line, why):
    tally = tallied([COMMAND, LOGGED + line, f"MIOpenDriver {line}"])
    ((said, count),) = tally.no_op.items()
    assert why in said and (count, tally.no_op_lines[said], len(tally.entries)) == (2, 2, 1)


def test_a_wrapped_or_cut_line_does_not_pass_for_a_whole_one():
    entries, errors = read(f"{LOGGED}conv -n 2 -c 4\n-H 9 -W 8 -F 1 > out\n")
    assert errors[0][0] == 2 and "wrapped" in errors[0][1]
    assert "cut short" in next(iter(entries[0].findings)).message


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ("conv -b 1", "conv conv_backward_data conv_backward_weights conv_backward_bias"),
        ("conv -F 6", "conv_backward_data conv_backward_weights"),
        ("conv -m trans -u 2 -Y 1", "conv_transpose conv conv_backward_weights"),
        ("convint8 -n 1", "conv"),
        ("bnorm -n 4", "batch_norm_training"),
        ("bnormbfp16fp32 -F 2", "batch_norm"),
        ("bnorm -F 0 -b 1 -f 3", "activation_backward batch_norm_backward"),
        ("softmaxbfp16 -n 4", "softmax softmax_backward"),
        ("poolfp16 -m avg", "avg_pool avg_pool_backward"),
        (f"{LOGGED}pool --input 2x3x8x8 -F 0", "max_pool_backward"),
        ("activ -F 2", "activation_backward"),
        ("CBAInfer -F 0", "conv batch_norm activation"),
        ("CBAInfer -F 2", "batch_norm activation"),
        ("CBAInferfp16 -F 4", "conv"),
        ("CBAInfer -J 2", "batch_norm activation"),
        (f"{LOGGED}CBAInfer -J 2 -n 2 -c 4 -H 8 -W 8 -m 1 -I 0", "batch_norm activation"),
        ("CAInferbfp16 -J 5 -_ 3 -! 4 -I NDHWC -f NDHWC -O NDHWC", "conv"),
        (f"{LOGGED} -J 1 -n 1", "conv batch_norm activation"),
        (f"{LOGGED}bfp16 -J 3 -n 1", "conv batch_norm"),
        ("conv -N 1 -F 1", "conv"),
        ("layernorm -N 4", "layer_norm layer_norm_backward"),
        ("layernorm -F 0", "layer_norm layer_norm_backward"),
        ("t5layernormbfp16 -F 2", "rms_norm_backward"),
        ("groupnormfp16 -n 1", "group_norm"),
        ("reduce -O 3 -I 1", "reduce reduce"),
        ("rnn -m lstm", "lstm lstm_backward"),
        ("rnnfp16 -m gru -c 1", "gru"),
        ("rnn_seq -m relu -F 4", "rnn_backward"),
        ("ctc -n 2", "softmax ctc_loss ctc_loss_backward"),
    ],
)
def test_directions_and_chains(line, calls):
    assert [call.op.name for call in only(line).workload.calls] == calls.split()


@pytest.mark.parametrize(
    ("line", "source", "x"),
    [
        ("bnorm -n 4 -c 2 -H 3 -W 5 -m 0", "mi.batch_norm_training(x, scale, bias)", (4, 30)),
        ("softmax -n 4 -c 2 -H 3 -W 5 -m 0 -a 2", "mi.softmax(x, axis=1, log=True)", (4, 30, 1, 1)),
        ("activ -n 1 -m 8 -A 0.25", "mi.activation(x, 'leaky_relu', alpha=0.25)", (1, 3, 32, 32)),
        ("CBAInfer -n 1 -F 4", "mi.conv(x, weight, bias=bias, activation='relu')", (1, 3, 32, 32)),
        ("pool -n 2 -c 5 -H 9 -W 8 -v 2", "mi.max_pool(x, window=(3, 3), stride=(2, 1), padding=(0, 0))", (2, 5, 9, 8)),
        ("layernorm -X 6x4x5 -o 1 -m 1", "mi.layer_norm(x, (4, 5), weight=weight, bias=bias)", (6, 4, 5)),
        ("layernorm -N 6 -C 0 -H 0 -W 5 -o 1 -e 0.5", "mi.layer_norm(x, (5,), eps=0.5)", (6, 5)),
        (f"{LOGGED}layernormfp32 -n 6 -c 4 -W 5 -F 1 -m 0", "mi.layer_norm(x, (5,))", (6, 4, 5)),
        (f"{LOGGED}groupnormfp32 -n 6 -c 4 -W 5 -g 2 -m 0 -F 1", "mi.group_norm(x, 2)", (6, 4, 5)),
        ("reduce -D 2,3,4 -R 0,2 -O 7", "mi.reduce(x, 'norm2', axis=(0, 2), keepdims=True)", (2, 3, 4)),
        ("rnn -n 3,3,1 -k 4 -W 5", "mi.rnn(x, weights, state=state, lengths=(4, 2, 2))", (4, 3, 5)),
        ("ctc -n 2 -k 6,4 -l 1 -c 3 -m 0", "mi.ctc_loss(log_probs, (1, 2), (6, 4), (1, 1))", (6, 2, 4)),
    ],
)
def test_modes_become_our_parameters(line, source, x):
    call = only(line).workload.calls[0]
    assert (repro.source(call), call.tensors[0].shape) == (source, x)


def test_the_loggers_slips_are_mended_and_typed_commands_are_left_alone():
    def running(line):
        return bool(only(line).workload.calls[0].updated)

    assert running(f"{LOGGED}bnorm -b 0 -s 1") and not running("bnorm -b 0 -s 1")
    assert running(f"{LOGGED}bnorm -b 0 -r 1 -I 0") and not running(f"{LOGGED}bnorm -b 0 -r 1")
    mended = only(f"{LOGGED}conv -c 4 -k 3 -m trans -g 2 -F 1").workload
    assert mended.tensors["w"].shape == (4, 3, 3, 3)
    assert only(mended.command).workload.calls == mended.calls


@pytest.mark.parametrize(("release", "flag"), [("3.4.0", "-s"), ("3.5.1", "-r")])
def test_batch_norms_flags_are_read_as_the_logs_release_means_them(release, flag):
    named = info("AmdRocmMetadataVersionDetect", f"ROCm MD version AMDHSA_COv3, MIOpen version {release}.")
    log = [f"{LOGGED}bnorm --forw 1 -b 0 {flag} 1", named]  # the release comes after the first command
    assert only(log).workload.calls[0].updated and codes(log) == []
    assert codes(log[:1]) == ["lossy-log"]
    assert codes([f"{LOGGED}bnorm --forw 0 -b 1 {flag} 1"]) == []  # the direction tells what the flag means


def test_miopens_messages_become_findings_of_their_command():
    warning = (
        "MIOpen(HIP): Warning [IsEnoughWorkspace] [GetSolutionsFallback WTI] Solver <GemmFwdRest>, "
        "workspace required: 1234567, provided ptr: 0x7f00 size: 4096"
    )
    chosen = info("FindConvolution", "FW Chosen Algorithm: ConvDirectNaiveConvFwd , 0, 31.5")
    lines = [
        warning,
        COMMAND,
        warning,
        chosen,
        "MIOpen Error: sqlite_db.cpp:1: Internal error while accessing SQLite database: disk I/O error",
    ]
    tally = tallied([*lines, "MIOpen Error: a.cpp:2: Odd \x1b]0;x"])
    found = tally.findings(*tally.entries)
    assert [(finding.code, finding.message.partition(":")[0]) for finding in found] == [
        ("naive-solver", "line 4"),
        ("solver-skipped", "line 1"),
        ("database", "line 5"),
        ("miopen-error", "line 6"),
    ]
    assert all(word in found[1].message for word in ("skipped", "GemmFwdRest", "1234567", "4096"))
    assert found[3].message.endswith("Odd \\x1b]0;x") and not found[3].fix


def test_the_line_about_the_assembler_is_no_finding():
    said = info(
        "ValidateGcnAssemblerImpl", "Path to assembler is not provided. Expect performance degradation.", "Error"
    )
    assert codes([said, COMMAND]) == []


def test_the_bare_copy_of_a_recurrent_layers_command_is_not_counted():
    assert only(["rnn -m lstm -F 1", f"{LOGGED}rnn -m lstm -F 1"]).count == 1


def test_log_text_stays_text():
    name = "x'; touch gone; '"
    workload = only(f'conv -F 1 -d "{name}"').workload
    assert shlex.split(workload.command)[-1] == name
    assert "touch" not in Report(workload.calls, workload.tensors, [], CPU, Options("auto")).repro
    _, errors = read("conv -m \x1b]0;title\nconv -d \x07\nconv --\u202e 1")
    assert len(errors) == 3 and all(cause.isprintable() for _, cause in errors)


VALUES = st.one_of(
    st.integers(0, 4).map(str),
    st.integers(1, 40).map(str),
    st.sampled_from(["-1", str(2**31), "9" * 18, "1e308", "NHWC", "NDHWC", "CHWN", "trans", "same", "valid", "avg"]),
    st.sampled_from(["2x3x8x8", "2x3x8x8,NHWC", "2x3x4x4x4,1x1x1x1x1", "2x3x8x8,1x1x1x1x1", "²", "'", "$X"]),
)


@st.composite
def command_lines(draw):
    grammar = draw(st.sampled_from(commands.grammars()))
    name, flags = draw(st.sampled_from(list(grammar.dtypes))), st.sampled_from(list(grammar.spellings))
    return [name, *(word for pair in draw(st.lists(st.tuples(flags, VALUES), max_size=5)) for word in pair)]


@settings(max_examples=600)
@given(command_lines(), st.booleans())
def test_any_command_is_explained_or_raises_our_error(words, logged):
    with contextlib.suppress(CommandError):
        workload = workloads.of(commands.parse(words), logged)
        report = Report(workload.calls, workload.tensors, workload.findings, CPU, Options("auto"))
        compile(report.repro, "repro", "exec")
        assert str(report).replace("\n", "").isprintable()
        assert workloads.of(commands.parse(finder.words(workload.command)[1:])).calls == workload.calls
