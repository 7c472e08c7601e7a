"""Random problems on every backend, against PyTorch in float64.

`--cases 0:10000` runs a long sweep, and `--cases 1234:1235` repeats one case.
"""

import ml_dtypes
import numpy as np
import pytest
import random_cases
from random_cases import Draw, draw_case, largest
from samples import several
from support import BACKENDS, GPU, TOLERANCES, run, wide

import miopen_py as mi
from miopen_py.engine import candidates
from miopen_py.family import call_of

pytestmark = pytest.mark.once

MIN_SHARES = {"convolution": 0.1, "softmax": 0.2, "batch_norm": 0.15, "pooling": 0.1, "activation": 0.2}


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", range(*map(int, metafunc.config.getoption("cases").split(":"))))


def is_known_to_be_inexact(problem, kernel):
    """Only a caller who asks for MIOpen by name gets such a kernel, and it is right only on easy data."""

    def described(value):
        if isinstance(value, list):
            return [described(item) for item in value]
        return mi.TensorDescriptor.from_array(value) if isinstance(value, np.ndarray) else value

    keywords = {name: described(value) for name, value in problem.keywords.items()}
    call = call_of(problem.op, *map(described, problem.arguments), **keywords)
    return candidates.is_inexact(call, GPU, kernel)


def assert_right(result, expected, tolerance, scale, is_sum):
    """With no `scale`, each element is held to its own size. Sums may put NaN and infinity for one another."""
    got, want = wide(result).numpy(), wide(expected).numpy()
    assert got.shape == want.shape
    if "int" in mi.as_dtype(result.dtype):
        return np.testing.assert_array_equal(got, want)
    info = ml_dtypes.finfo(str(result.dtype))
    tiny = float(info.smallest_subnormal if info.dtype == np.float16 else info.tiny)
    limit = float(info.max)
    with np.errstate(invalid="ignore", over="ignore"):
        size = np.abs(want) if scale is None else max(largest(np.clip(want, -limit, limit)[np.isfinite(want)]), scale)
        allowed = np.minimum(size, limit) * tolerance + tiny
        overflows = np.isinf(got) & (np.sign(got) * want >= limit - allowed)
        right = (np.abs(got - want) <= allowed) | overflows | (np.isnan(got) & np.isnan(want))
    if is_sum:
        right |= ~np.isfinite(got) & ~np.isfinite(want)
    assert right.all(), f"{(~right).sum()} of {right.size} differ: {got[~right][:4]} for {want[~right][:4]}"


def test_backends_agree_with_pytorch(case):
    """Under "auto", a failure of MIOpen's or of the cross-check is a warning, and so an error here."""
    problem, data = draw_case(case)
    op, arguments, keywords, expected, scale = problem
    print(op.__name__, data, [f"{a.dtype}{a.shape}" if hasattr(a, "dtype") else a for a in arguments], keywords)
    is_sum = "conv" in op.__name__ or ("norm" in op.__name__ and op is not mi.batch_norm) or op is mi.softmax_backward
    for backend in [*BACKENDS, "auto"]:
        try:
            plan = mi.plan(op, *arguments, backend=backend, **keywords)
        except mi.UnsupportedError as error:
            assert backend == "miopen" and "MIOpen failed" not in error.rule  # it may decline, not fail
            continue
        print(backend, plan.kernel)  # shown on a failure
        easy_only = backend == "miopen" and is_known_to_be_inexact(problem, plan.kernel)
        if easy_only and data != "normal":
            continue
        results = run(op, *arguments, backend=backend, ran_on=plan.backend if backend == "auto" else None, **keywords)
        for result, wanted in zip(several(results), several(expected), strict=True):
            tolerance = TOLERANCES.get(str(arguments[0].dtype), 0)
            assert_right(result, wanted, tolerance, (scale or 1.0) if easy_only else scale, is_sum)


@pytest.mark.vgpu
@pytest.mark.parametrize(("family", "least"), MIN_SHARES.items())
def test_miopen_takes_its_share_under_auto(family, least):
    """A fault of ours that made MIOpen decline everything would otherwise pass, on our own kernels."""
    cases = [getattr(random_cases, family)(Draw(case)) for case in range(40)]
    backends = [mi.plan(case.op, *case.arguments, **case.keywords).backend for case in cases]
    assert backends.count("miopen") >= least * len(cases), backends
