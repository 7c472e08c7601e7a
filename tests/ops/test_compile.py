"""Every kernel compiles with the real hipRTC, which the virtual GPU's stand-in is more lenient than."""

import functools
import re

import code_object
import offline
import pytest
import variants

import miopen_py as mi
from miopen_py.family import call_of

ARCHS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"]
ONE_OF_EACH_WAVE_SIZE = ["gfx942", "gfx1100"]
MULTIPLYING = ("igemm.hip", "halo.hip", "halo_weights.hip", "attention.hip")


@functools.cache
def bound_for(arch):
    with offline.recording() as bound:
        variants.bind_all(offline.absent_gpu(arch))
    return bound


@pytest.fixture(scope="module", params=ARCHS)
def arch(request):
    return request.param


@pytest.fixture(scope="module")
def code_objects(arch, pytestconfig):
    """Of our kernels, only those with matrix instructions have code of their own for each target."""
    sources = {source for source, _ in bound_for(arch)}
    if arch not in ONE_OF_EACH_WAVE_SIZE and not pytestconfig.getoption("every_target"):
        sources = {source for source in sources if source.path.name in MULTIPLYING}
    return offline.compile_all(offline.absent_gpu(arch), sources)


def test_the_variants_reach_every_kernel():
    assert {name for _, name in bound_for("gfx942")} == offline.declared_kernels()


@pytest.mark.hiprtc
def test_every_kernel_compiles(arch, code_objects):
    for source, code in code_objects.items():
        assert f"amdgcn-amd-amdhsa--{arch}".encode() in code
        for name in (name for bound, name in bound_for(arch) if bound == source):
            assert f"{name}.kd".encode() in code  # its kernel descriptor


@pytest.mark.hiprtc
def test_nothing_spills_and_shared_memory_fits(code_objects):
    for source, code in code_objects.items():
        assert max(code_object.needs(code, ".private_segment_fixed_size")) == 0, source
        assert max(code_object.needs(code, ".group_segment_fixed_size")) <= 65536, source


CDNA2 = {"float16": "16x16x16f16", "bfloat16": "16x16x16bf16_1k", "float32": "16x16x4f32", "int8": "16x16x16i8"}
CDNA3 = {"float16": "16x16x16_f16", "bfloat16": "16x16x16_bf16", "float32": "16x16x4_f32", "int8": "16x16x32_i8"}
RDNA = {"float16": "16x16x16_f16", "bfloat16": "16x16x16_bf16", "int8": "16x16x16_iu8"}
INSTRUCTIONS = {
    "gfx908": CDNA2 | {"bfloat16": "16x16x8bf16"},
    "gfx90a": CDNA2 | {"float16": "16x16x4f32"},  # its float16 instruction flushes subnormal numbers
    "gfx942": CDNA3,
    "gfx950": CDNA3 | {"float16": "16x16x32_f16", "bfloat16": "16x16x32_bf16", "int8": "16x16x64_i8"},
    "gfx1030": {},
    "gfx1100": RDNA,
    "gfx1201": RDNA,
}


@pytest.mark.hiprtc
def test_float16_has_the_packed_dot_product_where_there_are_no_matrix_cores(arch, code_objects):
    for source, code in code_objects.items():
        if source.path.name in MULTIPLYING:
            is_due = arch == "gfx1030" and dict(source.defines)["T"] == "float16"
            assert any(name.startswith("v_dot2") for name in code_object.mnemonics(code, arch)) == is_due, source


@pytest.mark.hiprtc
def test_convolution_and_attention_use_the_matrix_cores(arch, code_objects):
    used = {}
    for source, code in code_objects.items():
        if source.path.name in MULTIPLYING:
            matrix = [name for name in code_object.mnemonics(code, arch) if name.startswith(("v_mfma", "v_wmma"))]
            used.setdefault(dict(source.defines)["T"], []).append([name.split("_", 3)[3] for name in matrix])
    assert used.keys() == CDNA2.keys()
    for dtype, each in used.items():
        assert each == [[INSTRUCTIONS[arch][dtype]] if dtype in INSTRUCTIONS[arch] else []] * len(each)


@pytest.mark.hiprtc
def test_rdna_3_does_no_packed_arithmetic_in_float16():
    """LLVM 21 gives it the wrong halves for this problem."""
    gpu, x, factors = offline.absent_gpu("gfx1100"), variants.half(3, 24, 11, 13), variants.half(24, 1, 1)
    with offline.recording() as bound:
        offline.build_first_route(gpu, call_of(mi.elementwise, x, factors, "mul"))
    (code,) = offline.compile_all(gpu, [source for source, _ in bound]).values()
    assert not [name for name in code_object.mnemonics(code, gpu.arch) if re.fullmatch(r"v_pk_\w+_f16", name)]
