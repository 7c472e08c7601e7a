"""Reading the calls that MIOPEN_ENABLE_LOGGING=1 prints."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import AT_SEARCH, LOGGED, PREFIX, codes, only, problems, read, tallied, workload

from miopen_py.cli import summary
from miopen_py.debug.findings import known_faults
from miopen_py.layouts import axis_order, packed_strides

pytestmark = pytest.mark.once

HALF, FLOAT, BFLOAT16 = 0, 1, 5
PLAIN = "conv2d, miopenConvolution, miopenPaddingDefault, {1, 0}, {1, 1}, {1, 1}, "
X, W, Y = (2, 4, 9, 8), (6, 4, 3, 3), (2, 6, 9, 6)
COMMAND = "convfp16 -n 2 -c 4 -H 9 -W 8 -k 6 -p 1 -F 1"


def braces(numbers):
    return "{" + ", ".join(map(str, numbers)) + "}"


def described(shape, strides=None, last=False):
    return f"{braces(shape)}, {braces(strides or packed_strides(shape, axis_order(len(shape), last)))}, packed, "


def call(function, **arguments):
    lines = [f"miopenStatus_t {function}(miopenHandle_t, const void *){{"]
    lines += [f"\t{name.replace('_values', '.values')} = {value}" for name, value in arguments.items()]
    return [PREFIX + line for line in [*lines, "}"]]


def setting(dtype, *shapes):
    calls = (
        call("miopenSetTensorDescriptor", dataType=dtype, dim_values=f"{{ {' '.join(map(str, shape))} }}")
        for shape in shapes
    )
    return list(itertools.chain.from_iterable(calls))


def forward(function="miopenConvolutionForward", **changes):
    arguments = {"xDesc": described(X), "x": "0x7f00", "wDesc": described(W), "convDesc": PLAIN, "yDesc": described(Y)}
    return call(function, **arguments | changes)


def fault_codes(log):
    tally = tallied(log)
    return [finding.code for finding in known_faults(tally, *tally.entries)]


SET = setting(HALF, X, W, Y)


def test_a_call_is_the_problem_of_its_command_and_the_two_count_once():
    alone, both = only([*SET, *forward()]), only([*SET, *forward(), LOGGED + COMMAND, *forward(), LOGGED + COMMAND])
    assert problems([alone]) == problems([both]) == [workload(COMMAND).calls[0].problem]
    assert (alone.count, both.count, both.line) == (1, 2, len(SET) + 1)


def test_searches_count_and_queries_do_not():
    asked = forward("miopenConvolutionForwardGetWorkSpaceSize")
    entry = only([*SET, *asked, *forward("miopenFindConvolutionForwardAlgorithm"), AT_SEARCH + COMMAND, *forward()])
    assert (entry.count, entry.calls) == (2, 1)
    assert problems([only([*SET, *asked])]) == problems([entry])


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"xDesc": described(X, (576, 72, 8, 1))}, "not-packed"),
        ({"xDesc": described(X, last=True)}, "mixed-layouts"),
        ({"yDesc": described((2, 6, 7, 6))}, "shape-mismatch"),
        ({"wDesc": described((6, 5, 3, 3))}, "shape-mismatch"),
    ],
)
def test_the_real_descriptors_get_their_findings(changes, code):
    assert fault_codes([*SET, *forward(**changes), LOGGED + COMMAND]) == [code]
    assert fault_codes([*SET, *forward()]) == []


def test_tensors_of_two_dtypes_are_found():
    assert fault_codes([*setting(HALF, X, Y), *setting(FLOAT, W), *forward()]) == ["dtype-mismatch"]


def test_a_call_that_fails_before_its_command_is_read():
    release = PREFIX + "Info [AmdRocmMetadataVersionDetect] MIOpen version 3.4.0."
    softmax = call("miopenSoftmaxForward_V2", xDesc=described(X), yDesc=described(X), algorithm=2, mode=1)
    log = [release, *setting(BFLOAT16, X), *softmax]
    assert problems([only(log)]) == [workload("softmaxbfp16 -n 2 -c 4 -H 9 -W 8 -a 2 -F 1").calls[0].problem]
    assert fault_codes(log) == ["bfloat16"]


def test_a_dtype_that_the_trace_does_not_show_is_said_to_be_assumed():
    assert codes(forward()) == codes([*setting(FLOAT, X), *SET, *forward()]) == ["lossy-log"]
    told = [*setting(FLOAT, X), *forward(), LOGGED + COMMAND.replace("fp16", "bfp16")]
    assert only([*SET, *told]).workload.tensors["x"].dtype == "bfloat16"


def test_an_invalid_call_gets_its_line_and_cause():
    tally, ((line, cause),) = read([*SET, *forward(xDesc=described((2, 4, 9)))])
    assert line == len(SET) + 1 and "2 spatial axes, but x is (2, 4, 9)" in cause and not tally.entries


def test_a_function_that_we_do_not_read_is_named():
    glu = call("miopenGLUForward", inputDesc=described(X))
    assert list(tallied(glu * 2).no_op.values()) == [2]
    assert list(tallied([*glu, LOGGED + "glu -D 2"]).no_op.values()) == [1]


def test_dropout_has_the_latest_descriptor_and_its_real_shape():
    setting = call("miopenSetDropoutDescriptor", dropout=0.25, seed=2**64 - 2, use_mask=0, state_evo=0)
    backward = call("miopenDropoutBackward", dyDesc=described(X), dxDesc=described(X))
    logged = LOGGED + "dropout -F 2 -d 4 -e 0 -l 4294967294 -m 4294967295 -p 0.250000"
    (traced,) = only([*SET, *setting, *backward, logged]).workload.calls
    assert (traced.op.name, traced.tensors[0].shape, traced.scalars) == ("dropout_backward", X, (0.25, -2))
    alone = only([logged]).workload
    assert alone.calls[0].scalars == (0.25, -2) and "rank as its shape" in alone.findings[0].message
    assert "the trace lacks p" in only([*SET, *backward]).workload.findings[0].message


def test_a_trace_shows_which_operand_is_broadcast():
    bias = (1, X[1], 1, 1)
    traced = call("miopenOpTensor", tensorOp=1, aDesc=described(X), bDesc=described(bias), cDesc=described(X))
    workload = only([*SET, *traced]).workload
    (read,) = workload.calls
    assert [tensor.shape for tensor in read.tensors] == [X, bias] and read.problem.kind == "mul"
    assert not workload.findings and "shape" not in workload.command


def test_a_paste_that_is_cut_gives_what_it_has():
    whole = forward()
    for part in (whole[1:], whole[:-1], whole[:-2]):
        assert problems([only([*SET, *part])]) == problems([only(COMMAND)]) and "lossy-log" in codes([*SET, *part])
    tally = tallied([*SET, *whole, *whole[:3]])
    assert ([entry.count for entry in tally.entries], tally.cut_short) == ([1], 1)


@pytest.mark.parametrize("label", ["{} ", "[rank{}]: ", "worker-{}  | ", "12:00:01.5 {} "])
def test_threads_are_told_apart(label):
    other = forward(xDesc=described((3, 4, 9, 8)), yDesc=described((3, 6, 9, 6)))
    pairs = zip([*SET, *forward()], [*setting(HALF, (3, 4, 9, 8), W, Y), *other], strict=True)
    log = [label.format(4001 + thread) + line for pair in pairs for thread, line in enumerate(pair)]
    assert problems(tallied(log).entries) == problems([only(COMMAND), only(f"{COMMAND} -n 3")])


def test_calls_that_are_mixed_with_no_label_are_never_taken_for_sound():
    other = forward(xDesc=described((3, 4, 9, 8)), yDesc=described((3, 6, 9, 6)))
    tally = tallied([*SET, *itertools.chain.from_iterable(zip(forward(), other, strict=True))])
    assert tally.cut_short and not tally.entries


DRESSES = {
    "as it is": lambda number, line: line,
    "tabs as spaces": lambda number, line: line.replace("\t", "    ").rstrip(),
    "no tabs": lambda number, line: line.replace("\t", ""),
    "quoted in a chat": lambda number, line: "> " + line.replace(" ", "\xa0").replace("\t", "\xa0 "),
    "clocked": lambda number, line: "7 " + line.replace("(HIP):", f"(HIP){number * 1000.5:8.3f}:"),
    "numbered": lambda number, line: f"{number} {line}",
    "coloured": lambda number, line: f"\x1b[31m2026-01-01T10:00:{number % 60:02}Z\x1b[0m {line}",
    "in JSON": lambda number, line: json.dumps({"log": line + "\n", "stream": "stderr"}),
}


@st.composite
def convolutions(draw):
    """A traced call, and the command for the same problem."""
    axes, groups, last = draw(st.integers(2, 3)), draw(st.integers(1, 3)), draw(st.booleans())
    window, padding, stride, dilation = (draw(st.tuples(*[st.integers(low, 3)] * axes)) for low in (2, 0, 1, 1))
    size, batch = draw(st.tuples(*[st.integers(7, 12)] * axes)), draw(st.integers(1, 3))
    per_axis = zip(size, window, padding, stride, dilation, strict=True)
    result = [(n + 2 * pad - step * (taps - 1) - 1) // jump + 1 for n, taps, pad, jump, step in per_axis]
    shapes = {"x": (batch, 2 * groups, *size), "w": (3 * groups, 2, *window), "y": (batch, 3 * groups, *result)}
    function, flag, names = draw(
        st.sampled_from([("Forward", 1, "x w y"), ("BackwardData", 2, "dx w dy"), ("BackwardWeights", 4, "x dw dy")])
    )
    descriptor = f"conv{axes}d, miopenConvolution, miopenPaddingDefault, "
    descriptor += "".join(f"{braces(part)}, " for part in (padding, stride, dilation)) + f"{groups}, " * (groups > 1)
    arguments = {f"{name}Desc": described(shapes[name[-1]], last=last) for name in names.split()}
    log = [
        *setting(BFLOAT16, *shapes.values()),
        *call(f"miopenConvolution{function}", **arguments, convDesc=descriptor),
    ]
    words = f"convbfp16 -n {batch} -c {2 * groups} -k {3 * groups} -g {groups} -F {flag} -_ {axes}"
    for name, values in {
        "in": size,
        "fil": window,
        "pad": padding,
        "conv_stride": stride,
        "dilation": dilation,
    }.items():
        words += "".join(f" --{name}_{axis} {value}" for axis, value in zip("dhw"[-axes:], values, strict=True))
    return log, words + "".join(f" -{flag} N{'DHW'[-axes:]}C" for flag in "IfO") * last


@settings(max_examples=120)
@given(
    convolutions(),
    st.sampled_from(list(DRESSES)),
    st.sampled_from(["utf-8", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_convolution_reads_back_however_it_is_saved(convolution, dress, encoding, ending):
    log, command = convolution
    entry = only(ending.join(itertools.starmap(DRESSES[dress], enumerate(log))).encode(encoding))
    assert problems([entry]) == [workload(command).calls[0].problem] and not entry.findings


FUNCTIONS = """ConvolutionForward ConvolutionBackwardDataImmediate SoftmaxBackward_V2 PoolingForward ActivationForward
    BatchNormalizationBackward LayerNormForward T5LayerNormBackward GroupNormForward ReduceTensor CTCLoss RNNForward
    RNNForwardTraining GetRNNParamsSize CreateConvProblem SetProblemTensorDescriptor FindSolutions RunSolution
    GetSolutionTime SetTensorDescriptor SetCTCLossDescriptor""".split()  # noqa: SIM905
NAMES = """xDesc yDesc wDesc dyDesc dxDesc convDesc poolDesc activDesc bn_mode mode algorithm normalized_dim num_groups
    epsilon aDesc cDesc reduceTensorDesc probsDesc labelLengths rnnDesc hxDesc hDesc sequenceLen operatorDesc direction
    id descriptor solution solution_id dataType dim_values""".split()  # noqa: SIM905
SHAPES = [(), (5,), (2, 3), (6, 2, 4), X, W, (0, 4, 9, 8), (2, 4, 3, 3, 3), (2**40, 2**40, 1, 1)]
VALUES = st.sampled_from(
    [
        *map(described, SHAPES),
        *("0", "1", "2", "-1", "9" * 30, "1e+99", "nan", "nullptr", "", "{2, 4", "\x07$(x)", PLAIN, PLAIN + "0, {1}, "),
        *(
            "miopenPoolingMax, 3, 3, 0, 0, 1, 1, ",
            "Unknown: 2, 3",
            "miopenActivationRELU, 1, 1, 1, ",
            "Unknown: 77, 1, 1, 1",
        ),
        "8, 2, 4, 6, 2, 1, 0, 0, 1, 0x5, ",
        "{lens{3, 4, 4 }, layout{0, 1, 2 }, padded_seq_layout, sequence_len[4, 9 ]}",
    ]
)
CALLS = st.builds(
    lambda name, values: call(f"miopen{name}", **dict(zip(NAMES, values, strict=True))),
    st.sampled_from(FUNCTIONS),
    st.tuples(*[VALUES] * len(NAMES)),
)


@settings(max_examples=150)
@given(st.lists(CALLS, min_size=1, max_size=3), st.integers(0, 30))
def test_any_trace_is_explained_or_refused_in_printable_words(calls, cut):
    tally, errors = read(list(itertools.chain.from_iterable(calls))[cut:])
    said = summary.text(tally, tally.entries) + "".join(cause for _, cause in errors)
    assert said.replace("\n", "").isprintable()
