"""How often `auto` picks the right one of two routes. Our kernel stands in for MIOpen's, as it is and slowed down.

The slower stand-in is followed by an activation, whose size is chosen to make the route take 1.3 times as long.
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
MAX_ELEMENTS = 1 << 31


def convolution(images, side):
    x, w = (mi.TensorDescriptor(shape, "float16") for shape in ((images, 256, side, side), (256, 256, 3, 3)))
    return call_of(mi.conv2d, x, w, padding=1)


PROBLEMS = {
    "softmax": call_of(mi.softmax, mi.TensorDescriptor((4096, 1024), "float32")),
    "larger softmax": call_of(mi.softmax, mi.TensorDescriptor((32768, 1024), "float32")),
    "convolution": convolution(1, 512),
    "larger convolution": convolution(10, 512),
}


def planned(call, **keywords):
    return mi.plan(call.op.function, **call.keywords(call.tensors), **keywords)


def launcher(plan, addresses):
    workspace = mi.DeviceArray.empty((plan.workspace_bytes,), "int8")
    return lambda stream=0: plan.launch(stream, *addresses, workspace.ptr)


def milliseconds(launch):
    launch()
    return statistics.median(trial.milliseconds(launch, gpu(0), 0) for _ in range(3))


def slower(call, memory):
    """The extra work, the time of a run without it, and how many times as long a run takes with it."""
    arrays = [mi.DeviceArray.empty(tensor.shape, tensor.dtype) for tensor in call.problem.tensors if tensor]
    places = iter(array.ptr for array in arrays)
    run = launcher(planned(call, backend="hip"), [*places])
    ms, low, high = milliseconds(run), 1, MAX_ELEMENTS
    while True:
        elements = round((low * high) ** 0.5)
        relu = mi.plan(mi.activation, mi.TensorDescriptor((elements,), "float32"), "relu", backend="hip")
        extra = launcher(relu, [memory.ptr] * 2)
        ratio = milliseconds(lambda: (run(), extra())) / ms  # noqa: B023  (it is called at once)
        if abs(ratio - SLOWDOWN) < 0.01 or high < 1.02 * low:
            return extra, ms, ratio
        low, high = (elements, high) if ratio < SLOWDOWN else (low, elements)


def wins(call, backend, afterwards):
    """In how many trials this backend gets the problem."""
    count = 0
    with stand_in.for_miopen(afterwards):
        for _ in range(TRIALS):
            verdicts.FILE.path().unlink(missing_ok=True)
            cache.choices.clear()
            count += planned(call).backend == backend
    return count


def main():
    memory, met = mi.DeviceArray.empty((MAX_ELEMENTS,), "float32"), []
    print(f"{gpu(0).name}: of {TRIALS} trials")
    for name, call in PROBLEMS.items():
        extra, ms, ratio = slower(call, memory)
        print(f"{name}, {ms:.3g} ms")
        met.append(meets(f"  a stand-in that takes {ratio:.2f} times as long loses", wins(call, "hip", extra), 95))
        met.append(meets("  a level one keeps the problem", wins(call, "miopen", None), 95))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MIOPEN_PY_VERDICT_FILE"] = os.path.join(folder, "verdicts.jsonl")
        sys.exit(not main())
