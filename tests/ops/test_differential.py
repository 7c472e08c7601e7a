"""Random problems on every backend, against PyTorch in float64.

`--cases 0:10000` runs a long sweep, and `--cases 1234:1235` repeats one case. With `-k rules_alone`, only MIOpen runs.
"""

import ml_dtypes
import numpy as np
import pytest
from random_cases import FAMILIES_OF_MIOPEN, draw_case, largest
from samples import several
from support import BACKENDS, GPU, TOLERANCES, to_device, wide

import miopen_py as mi
from miopen_py.engine import candidates
from miopen_py.family import call_of

pytestmark = pytest.mark.once

MAX_ATTEMPTS = 200


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", range(*map(int, metafunc.config.getoption("cases").split(":"))))


def described(problem):
    return problem.with_arrays(mi.TensorDescriptor.from_array)


def poisoned(tensor, expected):
    """An array like the descriptor, of which every element is wrong."""
    array = np.ndarray(tensor.shape, tensor.dtype.numpy, strides=[s * tensor.dtype.itemsize for s in tensor.strides])
    array[...] = -12345 if "int" in tensor.dtype else np.where(wide(expected).isfinite(), np.nan, -12345)
    return to_device(array)


def assert_right(result, expected, tolerance, scale, is_sum):
    """Case says what `scale` is. Sums may put NaN and infinity for one another."""
    got, want = wide(result).numpy(), wide(expected).numpy()
    assert got.shape == want.shape
    if "int" in mi.as_dtype(result.dtype):
        return np.testing.assert_array_equal(got, want)
    info = ml_dtypes.finfo(str(result.dtype))
    tiny = float(info.smallest_subnormal if info.dtype == np.float16 else info.tiny)
    limit = float(info.max)
    with np.errstate(invalid="ignore", over="ignore"):
        if scale is None or isinstance(scale, np.ndarray):
            size = np.maximum(np.abs(want), 0 if scale is None else scale)
        else:
            size = max(largest(np.clip(want, -limit, limit)[np.isfinite(want)]), scale)
        allowed = np.minimum(size, limit) * tolerance + tiny
        overflows = np.isinf(got) & (np.sign(got) * want >= limit - allowed)
        right = (np.abs(got - want) <= allowed) | overflows | (np.isnan(got) & np.isnan(want))
    if is_sum:
        right |= ~np.isfinite(got) & ~np.isfinite(want)
    assert right.all(), f"{(~right).sum()} of {right.size} differ: {got[~right][:4]} for {want[~right][:4]}"


def plan_of(problem, **options):
    with mi.options(**options):
        return mi.plan(problem.op, **problem.with_arrays(to_device))


def check(plan, problem, data, is_inexact=False):
    """The results and the workspace hold poison, or an element that is never written could be right by luck."""
    op, given, expected = problem.op, problem.with_arrays(to_device), several(problem.expected)
    print(op.__name__, data, described(problem), plan.backend, plan.kernel)  # shown on a failure
    operands = {operand.name: given.get(operand.name) for operand in call_of(op, **described(problem)).op.operands}
    out = tuple(map(poisoned, plan.outputs, expected))
    workspace = to_device(np.full(plan.workspace_bytes, -1, "int8")) if plan.workspace_bytes else None
    plan(**operands, out=out if len(out) > 1 else out[0], workspace=workspace)
    is_sum = (
        op.__name__.startswith(("conv", "linear"))
        or ("norm" in op.__name__ and op is not mi.batch_norm)
        or op is mi.softmax_backward
    )
    scales = problem.scale if isinstance(problem.scale, tuple) else (problem.scale,) * len(out)
    for result, wanted, scale in zip(out, expected, scales, strict=True):
        tolerance = TOLERANCES.get(str(problem.arguments[0].dtype), 0)
        assert_right(result, wanted, tolerance, (scale or 1.0) if is_inexact else scale, is_sum)


def test_backends_agree_with_pytorch(case):
    """Under "auto", a failure of MIOpen's or of the cross-check is a warning, and so an error here."""
    problem, data = draw_case(case)
    for backend in BACKENDS:
        try:
            plan = plan_of(problem, backend=backend)
        except mi.UnsupportedError as error:
            assert backend == "miopen" and "MIOpen failed" not in error.rule  # it may decline, not fail
            continue
        assert plan.backend == backend
        # Only a caller who asks for MIOpen by name gets an inexact kernel, and it is right only on easy data.
        call = call_of(problem.op, **described(problem))
        is_inexact = backend == "miopen" and candidates.is_inexact(call, GPU, plan.kernel)
        if data == "normal" or not is_inexact:
            check(plan, problem, data, is_inexact)
    unchecked, checked = plan_of(problem, cross_check=False), plan_of(problem)
    assert (unchecked.backend, unchecked.kernel) == (checked.backend, checked.kernel)
    check(unchecked, problem, data)


def case_for_miopen(case):
    """A random problem that "auto" gives to MIOpen, its kind of data, and its plan with no cross-check."""
    for attempt in range(1, MAX_ATTEMPTS):
        problem, data = draw_case(case, FAMILIES_OF_MIOPEN, attempt)
        if mi.explain(problem.op, **described(problem)).backend == "miopen":
            plan = plan_of(problem, cross_check=False)
            if not plan.reason.startswith("MIOpen declined it"):  # which it can tell only when it runs
                assert plan.backend == "miopen", plan.reason
                return problem, data, plan
    pytest.fail("MIOpen gets no problem of this family")


@pytest.mark.amd
def test_what_auto_gives_miopen_is_right_by_the_rules_alone(case):
    problem, data, plan = case_for_miopen(case)
    check(plan, problem, data)


@pytest.mark.vgpu
def test_the_cross_check_raises_no_false_alarm(case):
    problem, _, unchecked = case_for_miopen(case)
    checked = plan_of(problem)
    assert checked.kernel == unchecked.kernel and " took " in checked.reason
