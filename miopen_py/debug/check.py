"""`miopen-py doctor --check`: every op, on every kernel that this GPU offers for it, against the reference."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import miopen_py as mi

from ..descriptors.activation import KINDS
from ..descriptors.tensor import TensorDescriptor, in_layout
from ..dtypes import FLOATS, DType
from ..layouts import Ints
from ..ops.call import Call
from . import child, replay
from .text import counted, indented, progress, table
from .workloads import call_of

# x, weight, parameters. Between them they reach the usual solvers: Winograd, GEMM, implicit GEMM and depthwise.
CONVOLUTIONS: list[tuple[Ints, Ints, dict[str, object]]] = [
    ((2, 32, 14, 14), (32, 32, 3, 3), {"padding": 1}),
    ((4, 64, 8, 8), (32, 64, 1, 1), {}),
    ((2, 3, 23, 19), (10, 3, 5, 4), {"stride": 2, "padding": (2, 1)}),
    ((2, 16, 9, 9), (16, 1, 3, 3), {"padding": 2, "dilation": 2, "groups": 16}),
    ((1, 8, 5, 6, 7), (8, 4, 3, 3, 3), {"padding": 1, "groups": 2}),
    ((2, 8, 50), (16, 8, 5), {"dilation": 3}),
]


def cases() -> Iterator[Call]:
    for dtype, last in itertools.product(FLOATS, (False, True)):
        yield from _convolutions(dtype, last)
        yield from _others(dtype, last)
    for last in (False, True):
        x, w = (in_layout(shape, DType.int8, last) for shape in CONVOLUTIONS[0][:2])
        yield call_of(mi.conv, x, w, padding=1)


def _convolutions(dtype: DType, last: bool) -> Iterator[Call]:
    for x_shape, w_shape, parameters in CONVOLUTIONS[:: 2 if dtype == DType.float64 else 1]:
        x, w = in_layout(x_shape, dtype, last), in_layout(w_shape, dtype, last)
        forward = call_of((mi.conv1d, mi.conv2d, mi.conv3d)[x.ndim - 3], x, w, **parameters)
        y = forward.problem.outputs[0]
        yield forward
        yield call_of(mi.conv_backward_data, y, w, x_shape, **parameters)
        yield call_of(mi.conv_backward_weights, y, x, w_shape, **parameters)
    x, w = (in_layout(shape, dtype, last) for shape in CONVOLUTIONS[0][:2])
    bias = TensorDescriptor(w.shape[:1], dtype)
    yield call_of(mi.conv, x, w, bias, padding=1, activation="relu")
    yield call_of(mi.conv, x, w, bias, padding=1, residual=x, activation="silu")
    yield call_of(mi.conv_transpose, x, w, bias, stride=2, output_padding=1)
    yield call_of(mi.conv_backward_bias, x)


def _others(dtype: DType, last: bool) -> Iterator[Call]:
    x = in_layout((4, 24, 11, 13), dtype, last)
    p = TensorDescriptor([24], DType.float64 if dtype == DType.float64 else DType.float32)
    rows = [] if last else [TensorDescriptor((5, length), dtype) for length in (1000, 40_000)]
    for tensor, log in itertools.product([x, *rows], (False, True)):
        yield call_of(mi.softmax, tensor, 1, log=log)
        yield call_of(mi.softmax_backward, tensor, tensor, 1, log=log)
    yield call_of(mi.batch_norm, x, p, p, p, p)
    yield call_of(mi.batch_norm_training, x, p, p, p, p)
    yield call_of(mi.batch_norm_backward, x, x, p, p, p)
    y = in_layout((4, 24, 6, 7), dtype, last)
    yield call_of(mi.max_pool, x, 3, stride=2, padding=1)
    yield call_of(mi.max_pool_backward, y, x, 3, stride=2, padding=1)
    yield call_of(mi.avg_pool, x, 3, stride=2, padding=1)
    yield call_of(mi.avg_pool, x, x.shape[2:])
    yield call_of(mi.avg_pool_backward, y, x.shape, 3, stride=2, padding=1)
    for kind in KINDS if dtype == DType.float32 and not last else ["relu"]:
        yield call_of(mi.activation, x, kind)
        yield call_of(mi.activation_backward, x, x, kind)


def check(calls: Sequence[Call], backends: Sequence[str]) -> tuple[str, bool]:
    """The report, and whether all was right."""
    jobs, start = list(itertools.product(calls, backends)), time.monotonic()
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    kernels: dict[str, set[str]] = {backend: set() for backend in backends}
    failures = []
    outcomes = progress(child.each(lambda job: replay.each_kernel(*job), jobs), len(jobs))
    for outcome, (call, backend) in zip(outcomes, jobs, strict=True):
        if isinstance(outcome, child.Failure):
            outcome = [replay.Run(backend, verified=False, mismatch=outcome.cause)]
        for run in outcome:
            counts[call.op.name][backend, {True: "right", False: "FAILED", None: "declined"}[run.verified]] += 1
            kernels[backend].update([run.kernel] if run.kernel else [])
            if run.mismatch:
                failures.append(_failure(call, run))
    rows = [
        (op, *(", ".join(f"{n} {how}" for (who, how), n in sorted(tally.items()) if who == b) for b in backends))
        for op, tally in counts.items()
    ]
    right = sum(tally[backend, "right"] for tally in counts.values() for backend in backends)
    sections = {
        "Results against the reference": table([("", *backends), *rows]),
        "Kernels checked": table([(backend, "\n".join(sorted(names))) for backend, names in kernels.items()]),
        "Failures": "\n".join(failures),
    }
    parts = [f"{title}\n{indented(body)}" for title, body in sections.items() if body]
    verdict = f"{counted(len(calls), 'problem')}: {counted(right, 'run')} right, {len(failures)} failed"
    return "\n\n".join([*parts, f"{verdict}, in {time.monotonic() - start:.0f} s"]), not failures


def _failure(call: Call, run: replay.Run) -> str:
    rows = [(name, str(tensor)) for name, tensor in zip(call.op.arrays, call.tensors, strict=True) if tensor]
    rows += [("driver", command)] if (command := call.problem.driver_command) else []
    return f"{call.source()} on {run.backend} {run.kernel}: {run.mismatch}\n{indented(table(rows))}"
