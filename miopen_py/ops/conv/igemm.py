"""Sets up the implicit GEMM. igemm.hip explains the terms."""

import math
from collections.abc import Sequence

from ...descriptors.tensor import laid_out
from ...dtypes import DType
from ...family import Runner, Tensors
from ...layouts import ceil_div
from ...runtime import GPU, kernels
from ...runtime.kernels import divisor
from . import plain, unfold
from .gemm import STEP_BYTES, Form, Gemm, strides
from .problem import DATA, FORWARD, ROLES, WEIGHTS, Axis, Convolution
from .tiling import Block, tile_count
from .trial import Tiny

PACK_THREADS = 256
MIN_PACKED_BY_A_WAVE = 512  # bytes


class Igemm:
    """One variant of the kernel, set up for a problem."""

    def __init__(self, problem: Convolution, device: GPU, gemm: Gemm, block: Block, splits: int, tf32: bool) -> None:
        self._problem, self._device, self._gemm, self._block, self._splits = problem, device, gemm, block, splits
        self._tf32 = tf32 and problem.dtype == DType.float32
        kind = "_patch" if gemm.is_patches else "_unfolded" if gemm.form.unfolded else ""
        self.name = f"conv_igemm{kind}_{block.tile}"
        self.tensors = _tensors(problem, gemm.form)
        self._dense_tiles = ceil_div(gemm.dense_lines, block.tile.dense)
        packed_lines = gemm.groups * self._dense_tiles * block.tile.dense if gemm.form.packed else 0
        self._copy_bytes = unfold.nbytes(problem) if gemm.form.unfolded else packed_lines * gemm.steps * STEP_BYTES
        self.workspace_bytes = self._copy_bytes + (plain.parts_bytes(problem.outputs[0], splits) if splits > 1 else 0)
        self.source = self._variant()

    def _variant(self) -> kernels.Source:
        problem, gemm, block = self._problem, self._gemm, self._block
        in_order = 1 if gemm.gathered_is_rows else -1
        (rows, columns), (waves_m, waves_n) = block.tile[::in_order], block.waves[::in_order]
        out_width = gemm.out_width(problem.outputs[0].dtype.itemsize)
        strips = 16 * waves_m * (columns + waves_n * out_width)
        results_bytes = 4 * (strips + block.tile.dense) + 8 * (rows + columns // out_width) + 16  # see results.h
        return plain.variant(
            problem,
            "igemm.hip",
            DIRECTION=problem.direction.upper(),
            RANK=len(gemm.axes),
            X_LAST=gemm.form.x_last,
            Y_LAST=gemm.form.y_last,
            W_LAST=gemm.form.w_last,
            PACKED=gemm.form.packed,
            UNSHARED=not block.stage_bytes,
            TILE_M=rows,
            TILE_N=columns,
            WAVES_M=waves_m,
            WAVES_N=waves_n,
            STAGES=block.stages,
            SHARED_BYTES=max(block.stages * block.stage_bytes, results_bytes),
            RESIDENT=block.resident if self._device.kind == "cuda" else 0,
            GATHERED_IS_ROWS=gemm.gathered_is_rows,
            GATHERED_WIDTH=gemm.gathered.width,
            GATHERED_ALONG_K=gemm.gathered.along_k,
            DENSE_WIDTH=gemm.dense.width,
            DENSE_ALONG_K=gemm.dense.along_k,
            OUT_WIDTH=out_width,
            WHOLE_TAPS=gemm.whole_taps,
            MASKED=gemm.masked,
            SHIFTED=gemm.shifted,
            RESIDUAL=bool(problem.residual),
            INDEX=plain.index_type(problem, self._device),
            TF32=self._tf32,
        )

    def tiny(self) -> Tiny:
        """Its sizes are multiples of every width, and it keeps all the waves busy."""
        gemm, tile = self._gemm, self._block.tile
        window = 1 if gemm.taps == 1 else 3 if gemm.shifted else 2 if gemm.gathered_last else 1
        summed = gemm.tile_k if gemm.whole_taps else 48
        if gemm.direction == WEIGHTS:
            channels, filters, rows = ceil_div(tile.gathered, 16 * window) * 16, tile.dense, 5
        else:
            channels, filters = (summed, tile.dense) if gemm.direction == FORWARD else (tile.dense, summed)
            rows = tile.gathered // 16
        spatial = (1, rows, 16)[-len(gemm.axes) :] if len(gemm.axes) > 1 else (rows * 16,)
        return Tiny((1, channels, *spatial), (filters, channels, *(1, 1, window)[-len(spatial) :]))

    def for_tiny(self, problem: Convolution) -> "Igemm":
        gemm = Gemm(problem, self._gemm.form, len(self._gemm.axes))
        other = Igemm(problem, self._device, gemm, self._block, 1, self._tf32)
        other.source = self.source
        return other

    def runner(self) -> Runner:
        """It takes (first, second, bias, residual, result), and then any workspace."""
        gemm, device, splits = self._gemm, self._device, self._splits
        fields, windows = self._fields(), [axis.window for axis in gemm.axes]
        in_memory = strides(gemm.channels, windows, gemm.form.w_last)[2:]
        lines = _lines(gemm, gemm.axes, strides(gemm.tile_k, windows, True)[2:] if gemm.form.packed else in_memory)
        blocks, threads = tile_count(gemm, self._block.tile) * splits, math.prod(self._block.waves) * device.wave
        launch = kernels.bind(device, self.source, "conv_igemm", blocks, threads, axes=lines, **fields)
        if splits > 1:
            launch = plain.finished(launch, self._problem, device, self.tensors[-1], splits)
        if gemm.form.unfolded:
            return self._on_a_copy_of("x", unfold.launch(self._problem, device), launch)
        if gemm.form.packed:
            lines = _lines(gemm, [axis._replace(stride=1) for axis in gemm.axes], in_memory)
            blocks = ceil_div(self._copy_bytes // MIN_PACKED_BY_A_WAVE * device.wave, PACK_THREADS)
            pack = kernels.bind(device, self.source, "conv_igemm_pack", blocks, PACK_THREADS, axes=lines, **fields)
            return self._on_a_copy_of("w", pack, launch)
        return launch if splits > 1 else lambda stream, *pointers: launch(stream, *pointers, 0)

    def _on_a_copy_of(self, role: str, copy: kernels.Launch, launch: Runner) -> Runner:
        """The copy takes the start of the workspace."""
        is_first, nbytes = ROLES[self._gemm.direction][0] == role, self._copy_bytes

        def run(stream: int, first: int, second: int, bias: int, residual: int, out: int, workspace: int) -> None:
            copy(stream, first if is_first else second, workspace)
            factors = (workspace, second) if is_first else (first, workspace)
            launch(stream, *factors, bias, residual, out, workspace + nbytes)

        return run

    def _fields(self) -> dict[str, object]:
        """Of walk.h's Gemm, but for its axes."""
        gemm = self._gemm
        return {
            "x_image": gemm.x_steps[0],
            "y_image": gemm.y_steps[0],
            "x_channel": gemm.x_steps[1],
            "y_channel": gemm.y_steps[1],
            "w_filter": gemm.channels * gemm.taps,
            "w_channel": 1 if gemm.form.w_last else gemm.taps,
            "results": self._problem.outputs[0].size,
            "activation": plain.activation(self._problem),
            "channels": divisor(gemm.channels),
            "filters": divisor(gemm.filters),
            "plane": divisor(gemm.plane),
            "gathered_tiles": divisor(ceil_div(gemm.gathered_lines, self._block.tile.gathered)),
            "dense_tiles": divisor(self._dense_tiles),
            "groups": divisor(gemm.groups),
            "splits": divisor(self._splits),
            "packed_steps": divisor(gemm.steps),
            "gathered_lines": gemm.gathered_lines,
            "dense_lines": gemm.dense_lines,
            "pixels": gemm.pixels,
            "all_taps": gemm.taps,
        }


def _tensors(problem: Convolution, form: Form) -> Tensors:
    """As the kernel wants them to lie. The residual lies as the result does."""
    last = {"x": form.x_last and not form.unfolded, "y": form.y_last, "w": form.w_last and not form.unfolded}
    first, second, result = (last[role] for role in ROLES[problem.direction])
    if first == second == result == problem.channels_last:
        return problem.tensors
    layouts = (first, second, *[result] * (len(problem.tensors) - 2))
    return tuple(tensor and laid_out(tensor, wanted) for tensor, wanted in zip(problem.tensors, layouts, strict=True))


def _lines(gemm: Gemm, axes: Sequence[Axis], w_steps: list[int]) -> list[tuple[object, ...]]:
    """Three of walk.h's Line."""
    lines, first_bit = [], 0
    for axis, x_step, y_step, w_step in zip(axes, gemm.x_steps[2:], gemm.y_steps[2:], w_steps, strict=True):
        period, hop, gathered_step = 1, axis.dilation, x_step
        if gemm.direction == DATA:
            common = math.gcd(axis.stride, axis.dilation)
            period, hop, gathered_step = axis.stride // common, -axis.dilation // common, y_step
        taps = ceil_div(axis.window, period)
        steps = (x_step, y_step, w_step, hop * gathered_step, period * w_step)
        sizes = (axis.x, axis.y, axis.window, axis.pad, axis.dilation, first_bit, hop)
        divisors = (period, axis.stride, gemm.extent(axis), gemm.phases(axis), taps, taps - 1)
        lines.append((*steps, *sizes, *map(divisor, divisors)))
        first_bit += axis.window
    return (lines * 3)[:3]
