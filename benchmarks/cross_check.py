"""What the cross-check and its timing add to a new shape, and to 200 lengths of one layer. Nothing is compiled in it.

python benchmarks/cross_check.py
VGPU_CLOCK=wall VGPU_SKIP_KERNELS=1 tests/vgpu/vgpu python benchmarks/cross_check.py    the host's part alone

An NVIDIA GPU has no MIOpen, so there our own kernel stands in for it. A level race is the one that takes longest.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time

import stand_in
from harness import meets

import miopen_py as mi
from miopen_py.checks import trial
from miopen_py.family import call_of
from miopen_py.runtime import gpu

SHAPES, LENGTHS = 9, 200
MAX_RUNS, MAX_EXTRA_MS = 15, 2


def tensor(*shape, dtype="float32"):
    return mi.TensorDescriptor(shape, dtype)


def half(*shape):
    return tensor(*shape, dtype="float16")


# Each takes a small number, and gives a call of a shape of its own.
SMALL = {
    "small convolution": lambda n: call_of(mi.conv2d, tensor(2, 4, 8, 8 + n), tensor(6, 4, 3, 3)),
    "small softmax": lambda n: call_of(mi.softmax, tensor(8 + n, 64)),
    "small batch norm": lambda n: call_of(mi.batch_norm, tensor(2 + n, 8, 8, 8), *[tensor(8)] * 4),
}
LARGE = {
    "ResNet 3x3": lambda n: call_of(mi.conv2d, half(32, 128, 56, 56 + 8 * n), half(128, 128, 3, 3), padding=1),
    "VAE 3x3": lambda n: call_of(mi.conv2d, half(1, 256, 1024 + 8 * n, 1024), half(256, 256, 3, 3), padding=1),
    "softmax, 256 MB": lambda n: call_of(mi.softmax, tensor(65536 + n, 1024)),
    "sigmoid, 2 GB": lambda n: call_of(mi.activation, tensor(500_000 + n, 1024), "sigmoid"),
    "max pooling, 200 MB": lambda n: call_of(mi.max_pool, tensor(64 + n, 64, 112, 112), 3, stride=2),
}


def milliseconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    gpu(0).synchronize()
    return 1000 * (time.perf_counter() - start)


def planned(call, **options):
    with mi.options(**options):
        return mi.plan(call.op.function, **call.keywords(call.tensors))


def measure(call):
    """The milliseconds that the check adds, and those of one run. Planning for MIOpen by name has no check."""
    planned(call, backend="hip")  # which compiles
    unchecked = milliseconds(planned, call, backend="miopen")
    added = milliseconds(planned, call) - unchecked
    plan = planned(call)
    inputs = [mi.DeviceArray.empty(t.shape, t.dtype) for t in call.tensors if t]
    out = plan(*inputs)
    return added, trial.milliseconds(lambda: plan(*inputs, out=out), gpu(0), 0)


def new_shapes(problems):
    met = []
    for name, make in problems.items():
        measure(make(SHAPES))
        added, run = map(statistics.median, zip(*(measure(make(n)) for n in range(SHAPES)), strict=True))
        what = f"{name:20} adds {added:6.2f} ms to a run of {run:6.3f} ms; of the allowance"
        met.append(meets(what, added / (MAX_RUNS * run + MAX_EXTRA_MS), most=1))
    return all(met)


def new_lengths():
    """A vocoder's layer, on a new length in each call. The peer is the same calls on our kernel, with no check."""
    weight = mi.DeviceArray.empty((256, 256, 7), "float32")
    samples = [mi.DeviceArray.empty((1, 256, 2000 + 8 * n), "float32") for n in range(LENGTHS)]

    def times(**options):
        with mi.options(**options):
            return [milliseconds(mi.conv1d, x, weight, padding=3) for x in samples]

    times(backend="hip", cross_check=False)  # which compiles
    ours, auto = times(backend="hip"), times()
    print(f"{LENGTHS} lengths: {sum(auto):.0f} ms under auto, and {sum(ours):.0f} ms on our kernel with no check")
    return meets("a later length, over the peer's", statistics.median(auto) / statistics.median(ours), most=2)


if __name__ == "__main__":
    device = gpu(0)
    print(f"{device.name} ({device.arch}): the median of {SHAPES} new shapes")
    miopen = contextlib.nullcontext() if device.kind == "rocm" else stand_in.for_miopen()
    with tempfile.TemporaryDirectory() as folder, miopen:
        os.environ["MIOPEN_PY_VERDICT_FILE"] = os.path.join(folder, "verdicts.jsonl")
        met = [new_shapes(SMALL)] if "VGPU_ARCH" in os.environ else [new_shapes(SMALL | LARGE), new_lengths()]
    sys.exit(not all(met))
