"""Ops and the C API on Windows: our kernels, compiled as Windows compiles them, and the real MIOpen."""

import re
import shutil

import numpy as np
import pytest
import samples
import torch
from support import ROOT, assert_close, seeded

from miopen_py.family.operation import FAMILIES

# Each kernel costs a second to compile, so one op and its gradient stand for a family.
ON_HIP = [
    *("activation", "activation_backward", "batch_norm_training", "batch_norm_backward", "reduce", "reduce_backward"),
    *("conv2d", "conv_backward_weights", "ctc_loss", "ctc_loss_backward", "layer_norm", "layer_norm_backward"),
    *("max_pool", "max_pool_backward", "rnn", "rnn_backward", "softmax", "softmax_backward"),
    *("attention", "dropout", "elementwise", "linear", "local_response_norm"),
]
ON_MIOPEN = ["batch_norm", "conv2d", "max_pool", "softmax"]


def test_the_quickstart_runs_on_both_backends(windows):
    printed, errors = windows.run(shutil.copy(ROOT / "examples/quickstart.py", windows.folder))
    assert re.findall(r"gave bfloat16 \(2, 16, 16, 16\) on (\w+)", printed) == ["miopen", "hip"]
    assert [float(total) for total in re.findall(r"between (\S+) and (\S+)", printed)[0]] == pytest.approx([1, 1], 0.01)
    assert "Warning" not in errors


def test_every_family_is_among_those_that_run():
    assert {samples.CALLS[name].op.family for name in ON_HIP} == set(FAMILIES)


@pytest.mark.parametrize(("backend", "names"), [("hip", ON_HIP), ("miopen", ON_MIOPEN), ("reference", ON_HIP)])
def test_ops_give_what_the_reference_gives_on_linux(windows, backend, names):
    code = f"""
        import samples
        for name in {names}:
            op, arrays, parameters = samples.sample(name)
            plan = mi.plan(op, **arrays, **parameters, backend="{backend}")
            np.savez(name, *samples.several(op(**arrays, **parameters, backend="{backend}")))
            answer(plan.backend)
    """
    assert windows.answers(code) == [[backend]] * len(names)
    for name in names:
        for result, expected in zip(
            np.load(windows.folder / f"{name}.npz").values(), samples.expected(name), strict=True
        ):
            assert_close(result, expected)


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_the_matrix_cores_are_exact_on_int8(windows, arch):
    """On gfx942 an operand is a 64-bit integer, which on Windows is no `long`."""
    x, weight = seeded((1, 32, 8, 8), "int8", "NHWC"), seeded((16, 32, 3, 3), "int8", "NHWC")
    np.savez(windows.folder / "given.npz", x.transpose(0, 2, 3, 1), weight.transpose(0, 2, 3, 1))
    code = """
        x, weight = (array.transpose(0, 3, 1, 2) for array in np.load("given.npz").values())
        plan = mi.plan(mi.conv2d, x, weight, backend="hip")
        answer(plan.kernel, plan(x, weight).tolist())
    """
    ((kernel, result),) = windows.answers(code, VGPU_ARCH=arch)
    assert kernel.startswith("conv_igemm")
    assert result == torch.conv2d(torch.tensor(x).double(), torch.tensor(weight).double()).tolist()


def test_miopens_error_line_moves_from_microsofts_cerr_into_the_exception(windows):
    code = """if True:
        import miopen_py as mi
        try:
            mi.raw.miopenSet4dTensorDescriptor(mi.raw.miopenCreateTensorDescriptor(), mi.raw.miopenFloat, 1, -1, 1, 1)
        except mi.MIOpenError as error:
            print(error.cause)
    """
    printed, errors = windows.run("-c", code, MIOPEN_ENABLE_LOGGING="1")
    assert "Lengths" in printed
    assert "miopenSet4dTensorDescriptor(" in errors and "MIOpen Error" not in errors


def test_sizes_keep_64_bits_and_a_long_has_32(windows):
    code = """
        raw, tensor = mi.raw, mi.TensorDescriptor((3, 2**20, 2**20), "float32")
        answer(raw.miopenGetTensorNumBytes(tensor))
        scores, labels = mi.TensorDescriptor((64, 5), "float32"), mi.TensorDescriptor((64,), "int64")
        weights, loss = mi.TensorDescriptor((5,), "float32"), mi.TensorDescriptor((1,), "float32")
        for power in (3, 2**31):
            try:
                raw.miopenGetMultiMarginLossForwardWorkspaceSize(
                    mi.Handle.current(), scores, labels, weights, loss, power, 1.0, raw.MIOPEN_LOSS_REDUCTION_SUM
                )
            except mi.Error as error:
                answer(type(error).__name__, error)
    """
    size, refused_by_miopen, refused_by_us = windows.answers(code)
    assert size == [3 * 2**40 * 4]
    assert refused_by_miopen[0] == "MIOpenError" and "p " in refused_by_miopen[1]
    assert refused_by_us[0] != "MIOpenError" and str(2**31) in refused_by_us[1]


def test_a_host_address_is_checked_before_it_is_used(windows):
    code = """
        import mmap
        from miopen_py import system
        readable, values = np.frombuffer(mmap.mmap(-1, 4096, access=mmap.ACCESS_READ), "u1"), np.arange(4.0)
        answer(*(system.accessible(readable.ctypes.data, readable.ctypes.data + 8, write) for write in (False, True)))
        for address, length in ((values.ctypes.data, 4), (values.ctypes.data, 2**40), (4096, 4)):
            try:
                answer(mi.DeviceArray.from_pointer(address, (length,), "float64", device="cpu").numpy().tolist())
            except mi.Error:
                answer("refused")
    """
    assert windows.answers(code) == [[True, False], [[0, 1, 2, 3]], ["refused"], ["refused"]]
