import json

import control
import pytest
from support import GPU, ROOT, python

import miopen_py as mi
from miopen_py.runtime import memory

pytestmark = pytest.mark.vgpu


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
