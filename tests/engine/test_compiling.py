"""When our kernels are compiled, and what happens if the compiler fails."""

import types

import control
import pytest
from support import GPU

import miopen_py as mi
from miopen_py.arrays import copy
from miopen_py.runtime import CompileError, device, hip_table, kernels

pytestmark = [pytest.mark.vgpu, pytest.mark.once]


@pytest.fixture
def variant(request, monkeypatch, tmp_path):
    """One that neither this process nor the disk has."""
    monkeypatch.setenv("MIOPEN_PY_CACHE_DIR", str(tmp_path))
    return kernels.source(copy.__file__, "convert.hip", FROM="int8", TO="int32", TEST=request.node.name)


def bind(variant):
    return kernels.bind(GPU, variant, "convert_packed", 1, 256, count=1)


def test_a_variant_that_fails_twice_is_not_compiled_again(variant):
    with control.failing(compilations=2), control.counting() as change:
        for _ in range(4):  # the last two would succeed
            with pytest.raises(CompileError, match="injected compilation failure"):
                bind(variant)
    assert change.compilations <= 2


def test_a_compiler_that_is_out_of_memory_is_always_tried_again(variant, monkeypatch):
    status = hip_table.CompilerStatus(1)
    status.name = "HIPRTC_ERROR_OUT_OF_MEMORY"
    full = types.SimpleNamespace(hiprtcCreateProgram=lambda *_: (status, 0))
    with monkeypatch.context() as patch:
        patch.setattr(GPU, "compile", lambda *source: device.run_compiler(full, "hiprtc", "Code", *source))
        for _ in range(3):
            with pytest.raises(mi.OutOfMemoryError):
                bind(variant)
    with control.counting() as change:
        bind(variant)
    assert change.compilations == 1
