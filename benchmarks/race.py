"""How often `auto` picks the right one of two routes. Our kernel stands in for MIOpen's, as it is and slowed down.

The slower stand-in first runs a part of the problem, on the same data, so the ratio holds as the GPU's clock drifts.
"""

import os
import statistics
import sys
import tempfile

import stand_in
from harness import meets

import miopen_py as mi
from miopen_py.checks import trial, verdicts
from miopen_py.engine import cache
from miopen_py.family import call_of
from miopen_py.runtime import gpu

TRIALS, SLOWDOWN = 100, 1.3


def softmax(rows):
    return call_of(mi.softmax, mi.TensorDescriptor((rows, 1024), "float32"))


def convolution(rows):
    x, w = (mi.TensorDescriptor(shape, "float16", layout="NHWC") for shape in ((1, 256, rows, 512), (256, 256, 3, 3)))
    return call_of(mi.conv2d, x, w, padding=1)


PROBLEMS = [(softmax, 5000), (softmax, 32768), (convolution, 512), (convolution, 8192)]


def planned(call, **keywords):
    return mi.plan(call.op.function, **call.keywords(call.tensors), **keywords)


def launcher(call):
    """`launch(stream, *addresses)` for our kernel, with a workspace of its own. Further addresses are ignored."""
    plan, count = planned(call, backend="hip"), len(list(filter(None, call.problem.tensors)))
    workspace = mi.DeviceArray.empty((plan.workspace_bytes,), "int8")
    return lambda stream, *addresses: plan.launch(stream, *[*filter(None, addresses)][:count], workspace.ptr)


def slower(make, rows):
    """The extra work, the time of a run without it, and how many times as long a run takes with it."""
    arrays = [mi.DeviceArray.zeros(tensor.shape, tensor.dtype) for tensor in make(rows).problem.tensors if tensor]
    addresses, run, low, high = [array.ptr for array in arrays], launcher(make(rows)), 1, rows

    def milliseconds(*launches):
        return trial.milliseconds(lambda: [launch(0, *addresses) for launch in launches], gpu(0), 0)

    while True:
        extra = launcher(make(middle := (low + high) // 2))
        ratio = statistics.median(milliseconds(run, extra) / milliseconds(run) for _ in range(5))
        if abs(ratio - SLOWDOWN) < 0.015 or middle == low:
            return extra, milliseconds(run), ratio
        low, high = (middle, high) if ratio < SLOWDOWN else (low, middle)


def wins(call, backend, extra):
    """In how many trials this backend gets the problem."""
    count = 0
    with stand_in.for_miopen(extra):
        for _ in range(TRIALS):
            verdicts.FILE.path().unlink(missing_ok=True)
            cache.choices.clear()
            count += planned(call).backend == backend
    return count


def main():
    met = []
    print(f"{gpu(0).name}: of {TRIALS} trials")
    for make, rows in PROBLEMS:
        (extra, ms, ratio), call = slower(make, rows), make(rows)
        print(f"{call.op.name}, {ms:.3g} ms")
        met.append(meets(f"  a stand-in that takes {ratio:.2f} times as long loses", wins(call, "hip", extra), 95))
        met.append(meets("  a level one keeps the problem", wins(call, "miopen", None), 95))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MIOPEN_PY_VERDICT_FILE"] = os.path.join(folder, "verdicts.jsonl")
        sys.exit(not main())
