"""`mi.explain`: the report, its findings, and who it says would run."""

import ctypes
import re

import numpy as np
import pytest
import support
from support import seeded

import miopen_py as mi
from miopen_py import TensorDescriptor as T
from miopen_py.family import samples

W = T((6, 4, 3, 3), "float32")


def codes(*arguments, **keywords):
    """The findings that do not depend on this machine's solvers."""
    return [finding.code for finding in mi.explain(*arguments, **keywords).findings if finding.code != "naive-solver"]


def test_the_report_has_the_tensors_the_work_and_the_ways_to_repeat_it():
    x, w = seeded((2, 4, 9, 9), "bfloat16", "NHWC"), seeded((6, 4, 3, 3), "bfloat16", "NHWC")
    report = mi.explain(mi.conv2d, x, w, stride=2)
    assert report.tensors["y"] == T((2, 6, 4, 4), "bfloat16", layout="NHWC")
    assert report.flops == 2 * (2 * 6 * 4 * 4) * (4 * 3 * 3)
    assert report.traffic_bytes == x.nbytes + w.nbytes + 2 * 6 * 4 * 4 * 2
    for part in ("bfloat16", "(2, 4, 9, 9)", "(324, 1, 36, 4)", "1,296", "NHWC", "13,824", "convbfp16 -n 2 -c 4"):
        assert part in str(report)
    program = {}
    exec(report.repro, program)
    assert (program["x"].strides, program["result"].shape) == (x.strides, (2, 6, 4, 4))


@pytest.mark.no_gpu
def test_with_no_gpu_it_says_what_an_amd_gpu_would_do():
    report = mi.explain(mi.softmax, T((2, 8, 1, 1), "bfloat16"), 1)
    assert (report.backend, report.reason) == ("reference", "no GPU was found")
    assert "on AMD   hip: MIOpen 3.4.0 has no bfloat16 softmax" in str(report)
    assert mi.explain(mi.softmax, T((2, 8), "float32"), backend="hip").backend is None


def test_an_invalid_call_raises_as_the_op_would():
    with pytest.raises(mi.ShapeError, match="conv2d: x has 5 channels"):
        mi.explain(mi.conv2d, T((2, 5, 8, 8), "float32"), W)
    with pytest.raises(mi.ShapeError, match="only x, y"):
        mi.explain(mi.softmax, W, descriptors={"z": W})


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        (mi.conv2d, (T((2, 4, 8, 8), "float32"), W), []),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", layout="NHWC"), T((6, 4, 1, 1), "float32", layout="NHWC")), []),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", layout="NHWC"), W), ["mixed-layouts"]),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", layout="NHWC"), T((6, 4, 1, 1), "float32")), ["ambiguous-strides"]),
        (mi.conv2d, (T((1, 4, 8, 8), "float32", (1, 64, 8, 1)), W), ["ambiguous-strides"]),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", layout="NCWH"), W), ["layout"]),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", (512, 64, 8, 1)), W), ["not-packed"]),
        (mi.conv2d, (T((2, 4, 8, 8), "float32", (0, 64, 8, 1)), W), ["strides"]),
        (mi.conv2d, (T((2, 4, 8, 8), "float64"), T(W.shape, "float64")), ["float64"]),
        (mi.conv2d, (T((600, 4, 1000, 1000), "float32"), W), ["overflow"]),
        (mi.conv2d, (T((1, 4, 9000, 9000), "float32"), W), ["overflow"]),  # only the im2col buffer
        (mi.conv1d, (T((2, 4, 8), "float32"), T((6, 4, 3), "float32")), ["rank"]),
        (mi.softmax, (T((2, 3, 4, 5, 6, 7), "float32"),), ["rank"]),
        (mi.softmax, (T((2, 4, 8, 8), "float32", layout="NHWC"), 1), ["layout"]),
        (mi.softmax, (T((2, 4000, 1, 1), "float16"), 1), ["unsafe"]),
        (mi.max_pool, (T((2, 4, 8, 8), "float32", layout="NHWC"), 2), ["layout"]),
        (mi.batch_norm, (T((2, 4, 8, 8), "float16"), *[T([4], "float32")] * 4), []),
        (mi.batch_norm, (T((2, 4, 8, 8), "float16"), *[T([4], "float16")] * 4), ["parameter-dtype"]),
        (mi.activation_backward, (W, T(W.shape, "float32", layout="NHWC"), "relu"), ["mixed-layouts"]),
    ],
)
def test_findings(op, arguments, expected):
    assert codes(op, *arguments) == expected


@pytest.mark.parametrize(
    ("name", "claim", "code", "fix"),
    [
        ("x", T((2, 4, 8, 7), "float32", layout="NHWC"), "dtype-mismatch", "miopenBFloat16"),
        ("x", T((2, 4, 8, 7), "bfloat16"), "strides-mismatch", "(224, 1, 28, 4)"),
        ("x", T((2, 4, 8, 7), "bfloat16", (448, 2, 56, 8)), "strides-mismatch", "elements, not bytes"),
        ("x", T((2, 8, 7, 4), "bfloat16"), "shape-mismatch", "(2, 4, 8, 7)"),
        ("y", T((2, 6, 8, 7), "bfloat16", layout="NHWC"), "shape-mismatch", "(2, 6, 6, 5)"),
    ],
)
def test_a_descriptor_that_disagrees_with_its_array(name, claim, code, fix):
    x, w = seeded((2, 4, 8, 7), "bfloat16", "NHWC"), seeded(W.shape, "bfloat16", "NHWC")
    finding = mi.explain(mi.conv2d, x, w, descriptors={name: claim}).findings[0]
    assert finding.code == code and fix in finding.fix
    assert codes(mi.conv2d, x, w, descriptors={"x": T.from_array(x)}) == []


def test_a_descriptor_may_fold_contiguous_axes():
    x, folded = np.zeros((2, 3, 10), "float32"), T((6, 10, 1, 1), "float32")
    assert codes(mi.softmax, x, descriptors={"x": folded, "y": folded}) == []


@pytest.mark.miopen
def test_native_descriptors():
    x, theirs = seeded((2, 4, 8, 8), "bfloat16"), T((2, 4, 8, 8), "float32")
    address = int(mi.raw.ffi.cast("uintptr_t", theirs.native))
    for pointer in (theirs.native, address, ctypes.c_void_p(address)):
        assert codes(mi.softmax, x, 1, descriptors={"x": pointer})[0] == "dtype-mismatch"
        assert mi.explain(mi.conv2d, pointer, W).tensors["x"] == theirs


@pytest.mark.gpu
@pytest.mark.once
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"backend": "hip"},
        {"backend": "miopen"},
        {"workspace_limit": 0},
        {"exclude": ["GemmFwdRest", "GemmFwd1x1_0_1", "miopenSoftmaxForward_V2", "conv_plain", "activation_map"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [mi.DType.float32, mi.DType.bfloat16])
def test_explain_and_plan_give_one_answer(dtype, options):
    for call in samples.of_every_family("examples", samples.Style(dtype)):
        keywords = call.keywords(call.tensors)
        with mi.options(**options):
            report = mi.explain(call.op.function, **keywords)
            try:
                plan = mi.plan(call.op.function, **keywords)
            except mi.UnsupportedError as error:
                assert (report.backend, report.reason) == (None, error.rule)
            else:
                assert report.backend == plan.backend and plan.reason.startswith(report.reason)
                assert re.search(rf"{plan.backend} +{plan.kernel.split('+')[0]} .* chosen", str(report))


@pytest.mark.vgpu
def test_solvers_are_listed_and_nothing_is_compiled_or_allocated():
    import control

    x, w = T((32, 64, 512, 512), "float16"), T((64, 64, 3, 3), "float16")
    with control.counting() as change:
        first = mi.explain(mi.conv2d, x, w, padding=1)
        last = mi.explain(mi.conv2d, *(T(t.shape, t.dtype, layout="NHWC") for t in (x, w)), padding=1)
    assert (change.allocations, change.launches) == (0, 0)
    assert f"GemmFwdRest             {64 * 9 * 512 * 512 * 2:,} bytes of workspace" in str(first)
    assert (first.backend, first.findings) == ("miopen", ())
    assert (last.backend, [finding.code for finding in last.findings]) == ("hip", ["naive-solver"])


@pytest.mark.vgpu
@pytest.mark.once
def test_the_deduced_layout_is_the_one_that_miopen_logs():
    code = """
        import itertools, sys
        import miopen_py as mi
        from miopen_py.family.tensor_rules import deduced_layout

        handle = mi.Handle()
        for shape, order in itertools.product(itertools.product((1, 3), repeat=4), ["NCHW", "NHWC", "CHWN", "NCWH"]):
            x = mi.TensorDescriptor(shape, "float32", layout=order)
            print("ours", deduced_layout(x), file=sys.stderr, flush=True)
            try:  # the call is logged, and then refused for its null pointers
                mi.raw.miopenBatchNormalizationForwardInference(handle, 1, 0, 0, x, 0, x, 0, x, 0, 0, 0, 0, 1e-5)
            except mi.MIOpenError:
                pass
    """
    lines = support.python(code=code, env={"MIOPEN_ENABLE_LOGGING_CMD": 1}).stderr.splitlines()
    ours, theirs = ([line.split()[-1] for line in lines if mark in line] for mark in ("ours ", "--layout "))
    assert ours == theirs and len(set(ours)) > 4
