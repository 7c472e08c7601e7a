"""Whether attention has the matrix instruction and no scratch memory, in the real hipRTC's code. It needs no GPU:

    tests/vgpu/vgpu --real python benchmarks/amd_attention.py [ARCH ...]

It compiles 120 variants for each chip, which takes about two minutes.
"""

import itertools
import re
import sys

from amd_code import CHIPS, DOT, MATRIX, WITH_DOT_PRODUCT, code_object, offline

import miopen_py as mi
from miopen_py.family import call_of

WIDTHS, LENGTH = (40, 64, 72, 96, 112, 128), 4096


def sources_for(device):
    with offline.recording() as bound:
        for dtype, width, is_masked in itertools.product(("float16", "bfloat16"), WIDTHS, (False, True)):
            q = offline.tensor(8, 16, LENGTH, width, dtype=dtype)
            mask = offline.tensor(LENGTH, LENGTH, dtype="bool") if is_masked else None
            offline.build_first_route(device, call_of(mi.attention, q, q, q, mask))
            offline.build_first_route(device, call_of(mi.attention_backward, q, q, q, q, mask))
    return [source for source, _ in bound]


def is_right(arch, source, code):
    is_float16 = dict(source.defines)["T"] == "float16"
    wanted = MATRIX if arch in CHIPS else DOT if is_float16 else r"v_fmac?_f32"
    multiplies = any(re.match(wanted, name) for name in code_object.mnemonics(code, arch))
    return multiplies and not any(code_object.needs(code, ".private_segment_fixed_size"))


def main(archs):
    missed = False
    for arch in archs:
        device = offline.absent_gpu(arch)
        codes = offline.compile_all(device, sources_for(device))
        wrong = [dict(source.defines) for source, code in codes.items() if not is_right(arch, source, code)]
        print(f"{arch}: {len(codes)} variants, of which {len(wrong)} miss", *wrong, sep="\n  ", flush=True)
        missed = missed or bool(wrong)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or [*CHIPS, *WITH_DOT_PRODUCT]))
