import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import control
import numpy as np
import pytest
import torch
from samples import sample
from support import GPU, ROOT, assert_close, python, wide

import miopen_py as mi
from miopen_py.runtime import memory

pytestmark = pytest.mark.vgpu


@pytest.mark.parametrize("backend", ["miopen", "hip"])
def test_eight_threads_on_their_own_streams(backend):
    _, arrays, _ = sample("conv2d")
    x, weight = arrays["x"], mi.asarray(arrays["weight"])
    plan, together = mi.plan(mi.conv2d, mi.asarray(x), weight, backend=backend), threading.Barrier(8, timeout=60)

    def work(number):
        with control.stream() as stream, mi.options(backend=backend):
            mine = mi.asarray(x * number)
            together.wait()
            return [mi.softmax(plan(mine, weight, stream=stream), 1, stream=stream) for _ in range(20)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with control.deferred(), control.counting() as change, ThreadPoolExecutor(8) as threads:
            for number, results in enumerate(threads.map(work, range(8))):
                wanted = torch.softmax(torch.conv2d(wide(x * number), wide(arrays["weight"])), 1)
                assert_close(np.stack(results), wanted.expand(20, *wanted.shape))
    finally:
        sys.setswitchinterval(interval)
    assert change.violations == 0


@pytest.mark.parametrize(("bound", "value"), [("MAX_IDLE_BLOCKS", 16), ("MAX_IDLE_SHARE", 2**-16)])
def test_idle_memory_is_bounded(bound, value, monkeypatch):
    monkeypatch.setattr(memory, bound, value)
    memory.pool(GPU).trim()
    with control.counting() as change:
        for step in range(100):
            mi.DeviceArray.empty((int(2048 * 1.07**step),), "int8")
    assert change.allocations > 60
    assert change.live_allocations <= 17


@pytest.mark.once
def test_memory_stays_flat_over_many_shapes():
    done = python(ROOT / "tests/engine/load.py", "6000", "1500", "50", env={"VGPU_SKIP_KERNELS": 1})
    _, early, *_, late = map(json.loads, done.stdout.splitlines())
    assert late["objects"] - early["objects"] < 900  # the shapes between them
    assert late["host_bytes"] - early["host_bytes"] < 4 << 20
    assert late["device_blocks"] < 300
