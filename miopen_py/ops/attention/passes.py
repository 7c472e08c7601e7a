"""The launches of attention.hip."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...descriptors import TensorDescriptor
from ...dtypes import DType, accumulator
from ...family import Runner, Tensors
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from . import tiling
from .problem import Attention
from .tiling import DK, DQ, DV, STATISTICS, Tiling, Work, Y

MAX_ROW_BYTES = 1 << 22  # apart, so that 32 bits reach all of a tile's rows
USUAL_SCALES = 1e-20, 1e20


class Variant(NamedTuple):
    work: Work
    tiling: Tiling
    source: kernels.Source


def variants(problem: Attention, inputs: Tensors, device: GPU, cores: bool) -> list[Variant]:
    """One for each pass, for inputs that lie like these."""
    (q, k, v), mask = problem.qkv, inputs[-1]
    aligned = all(_is_aligned(tensor) for tensor in (*inputs[:-1], *problem.outputs) if tensor)
    found = []
    for name in (STATISTICS, DQ, DK, DV) if problem.backward else (Y,):
        held, streamed = (k, q) if name in (DK, DV) else (q, k)
        sizes = max(q.shape[3], v.shape[3], 1), math.prod(held.shape[:2]), held.shape[2], streamed.shape[2]
        work = Work(name, problem.dtype, cores, bool(mask), *sizes)
        chosen = tiling.choose(work, device)
        macros: dict[str, object] = {field.upper(): value for field, value in chosen._asdict().items()}
        macros |= {"PASS": name, "T": work.dtype, "MASK": mask.dtype if mask else "void", "ALIGNED": aligned}
        macros["SHARED_BYTES"] = tiling.shared_bytes(chosen, work, device) if device.kind == "cuda" else 0
        found.append(Variant(work, chosen, kernels.source(__file__, "attention.hip", CORES=cores, TF32=0, **macros)))
    return found


def _is_aligned(tensor: TensorDescriptor) -> bool:
    *steps, row_step, column_step = (step * tensor.dtype.itemsize for step in _steps(tensor))
    in_chunks = all(size % 16 == 0 for size in (*steps, row_step, tensor.shape[3] * tensor.dtype.itemsize))
    return in_chunks and column_step == tensor.dtype.itemsize and 0 <= row_step < MAX_ROW_BYTES


def _steps(tensor: TensorDescriptor) -> list[int]:
    """Its strides, as if it were broadcast to four axes."""
    return [0] * (4 - tensor.ndim) + [0 if n == 1 else s for n, s in zip(tensor.shape, tensor.strides, strict=True)]


def workspace_bytes(problem: Attention) -> int:
    """The gradient keeps four numbers for each query."""
    queries: int = math.prod(problem.qkv[0].shape[:3])
    return 4 * accumulator(problem.dtype).itemsize * queries if problem.backward else 0


def runner(passes: Sequence[Variant], problem: Attention, inputs: Tensors, device: GPU) -> Runner:
    if not problem.backward:
        launch = _bind(passes[0], problem, inputs, problem.outputs[0], device)
        return lambda stream, q, k, v, mask, y: launch(stream, q, k, v, 0, mask, 0, y)
    results = problem.outputs[0], *problem.outputs

    def bind_all() -> list[kernels.Launch]:
        return [_bind(variant, problem, inputs, like, device) for variant, like in zip(passes, results, strict=True)]

    with kernels.rehearsal():  # so that they compile side by side
        bind_all()
    launches = bind_all()

    def run(stream: int, dy: int, q: int, k: int, v: int, mask: int, dq: int, dk: int, dv: int, workspace: int) -> None:
        for launch, result in zip(launches, (0, dq, dk, dv), strict=True):
            launch(stream, q, k, v, dy, mask, workspace, result)

    return run


def _bind(variant: Variant, problem: Attention, inputs: Any, result: TensorDescriptor, device: GPU) -> kernels.Launch:
    (q, k, v, mask), (batch, heads, lines, width) = inputs[-4:], result.shape
    tensors = {"q": q, "k": k, "v": v, "dy": inputs[0], "result": result}
    fields: dict[str, object] = {name: (*_steps(tensor), *tensor.shape[2:]) for name, tensor in tensors.items()}
    fields["mask"] = (*(_steps(mask) if mask else [0] * 4), 0, 0)

    parts = 1 if variant.work.name == STATISTICS else max(ceil_div(width, variant.tiling.wide), 1)
    counts = {"parts": parts, "tiles": ceil_div(lines, variant.tiling.lines), "heads": heads}
    blocks = batch * math.prod(counts.values())
    fields |= {name: kernels.divisor(count) for name, count in (counts | {"group": q.shape[1] // k.shape[1]}).items()}

    # With no mask, a positive scale can wait for the multiplication that the power needs anyway.
    waits = not mask and USUAL_SCALES[0] < problem.scale < USUAL_SCALES[1]
    before, after = (1.0, problem.scale) if waits else (problem.scale, 1.0)
    ceiling = 14 if problem.dtype == DType.float16 else -k.shape[2].bit_length()
    fields |= {"scale": problem.scale, "before_mask": before, "after_mask": after / math.log(2), "ceiling": ceiling}
    fields |= {"causal": problem.causal, "blocks": blocks}
    return kernels.bind(device, variant.source, "attention", blocks, variant.tiling.waves * device.wave, **fields)
