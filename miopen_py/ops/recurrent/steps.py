"""Sets up the kernel for a step. steps.hip and product.h explain the terms."""

from collections.abc import Callable
from typing import NamedTuple

from ...dtypes import DType, accumulator
from ...family import Context, scratch
from ...family.matrix import has_matrix_cores
from ...layouts import ceil_div, round_up
from ...runtime import kernels
from .problem import Recurrent

THREADS, CHUNK_BYTES, STRETCH_BYTES = 256, 16, 64  # as in product.h


class Share(NamedTuple):
    """Of a block."""

    sequences: int
    values: int


SHARES = Share(16, 16), Share(32, 16), Share(32, 32)  # a larger one loads less for each result


class Steps:
    """All the steps of a layer, forward or backward, on one variant of the kernel."""

    def __init__(self, problem: Recurrent, context: Context, backward: bool, share: Share | None = None) -> None:
        self.problem, self.context, self.backward = problem, context, backward
        dtype = problem.dtype
        self._tf32 = context.options.tf32 and dtype == DType.float32
        self.has_cores = has_matrix_cores(context.device, dtype, self._tf32)
        self.share = share or self._best_share()
        self._batch = round_up(problem.batch, self.share.sequences)  # with the padding
        self._hidden = round_up(problem.hidden, max(self.share.values, STRETCH_BYTES // dtype.itemsize))
        line_bytes, layout = problem.directions * self._hidden * dtype.itemsize, scratch.Layout()
        self._weight_bytes = problem.gates * self._hidden * line_bytes
        vector_bytes = 2 * self._batch * line_bytes * (problem.gates if backward else 1)
        state_bytes = problem.directions * problem.batch * problem.hidden * accumulator(dtype).itemsize
        self._offsets = [layout.reserve(n) for n in (self._weight_bytes, vector_bytes, (1 + backward) * state_bytes)]
        self.workspace_bytes = layout.nbytes

    def _best_share(self) -> Share:
        """The smallest whose blocks all run at once. On an H200, the last one gains only with plain multiply-adds."""
        problem, slots = self.problem, self.context.device.multiprocessors * (2 if self.has_cores else 1)
        count = 1 if problem.dtype == DType.float64 else 3 if self.backward and not self.has_cores else 2
        for share in SHARES[:count]:
            blocks = ceil_div(problem.batch, share.sequences) * ceil_div(problem.hidden, share.values)
            if problem.directions * blocks <= slots or problem.batch <= SHARES[0].sequences:
                break
        return share

    def variant(self, cores: bool) -> kernels.Source:
        kinds = {"T": self.problem.dtype, "CELL": self.problem.cell.upper(), "BACKWARD": self.backward}
        tiles = {"SEQUENCE_TILES": self.share.sequences // 16, "VALUE_TILES": self.share.values // 16}
        return kernels.source(__file__, "steps.hip", **kinds, **tiles, CORES=cores, TF32=self._tf32)

    def runner(self, cores: bool) -> Callable[..., None]:
        """`run(stream, workspace, weight_hh, *addresses)`. Those are the kernel's own, from `lengths` on."""
        problem, device, variant = self.problem, self.context.device, self.variant(cores)
        sequence_blocks, value_blocks = self._batch // self.share.sequences, self._hidden // self.share.values
        fields = problem.row_sizes | {
            "hidden": problem.hidden,
            "directions": problem.directions,
            "sequence_blocks": kernels.divisor(sequence_blocks),
            "value_blocks": kernels.divisor(value_blocks),
        }
        blocks = ceil_div(self._weight_bytes, CHUNK_BYTES * THREADS)
        pack = kernels.bind(device, variant, "recurrent_pack", blocks, THREADS, **fields)
        name = "recurrent_step_backward" if self.backward else "recurrent_step"
        blocks = problem.directions * sequence_blocks * value_blocks
        order = range(-1, problem.steps)[:: -1 if self.backward else 1]
        each_step = kernels.bind(device, variant, name, blocks, THREADS, order, **fields)

        def run(stream: int, workspace: int, weight_hh: int, *addresses: int) -> None:
            parts = [workspace + offset for offset in self._offsets]
            pack(stream, weight_hh, parts[0])
            each_step(stream, *parts, *addresses)

        return run
