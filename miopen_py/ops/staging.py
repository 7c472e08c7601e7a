"""Copies operands to and from the form that a kernel wants, through its workspace."""

import math
from collections.abc import Collection, Sequence

from ..arrays.device_array import ALIGNMENT
from ..descriptors.tensor import TensorDescriptor, same_elements
from ..layouts import ceil_div, round_up
from ..runtime import GPU, kernels
from .problem import Runner, Tensors

MOST_AXES = 34  # in copy.hip


def copier(device: GPU, source: TensorDescriptor, target: TensorDescriptor, misalignment: int = 0) -> kernels.Launch:
    """`copy(stream, from, to)` between two views of one shape. `misalignment` holds the addresses' low bits."""
    size = source.dtype.itemsize
    axes = [(size, 1, 1)]  # length, and both strides in bytes; innermost first, and merged where they run on
    given = zip(source.shape, source.strides, target.strides, strict=True)
    for length, read, write in sorted((axis for axis in given if axis[0] > 1), key=lambda axis: abs(axis[2])):
        inner, inner_read, inner_write = axes[-1]
        if (read * size, write * size) == (inner * inner_read, inner * inner_write):
            axes[-1] = (inner * length, inner_read, inner_write)
        else:
            axes.append((length, read * size, write * size))
    unit = math.gcd(ALIGNMENT, misalignment, axes[0][0], *(stride for axis in axes[1:] for stride in axis[1:]))
    axes = [(axes[0][0] // unit, 1, 1), *((n, read // unit, write // unit) for n, read, write in axes[1:])]
    axes = [axis for axis in axes if axis[0] > 1]
    variant, count = kernels.source(__file__, "copy.hip", UNIT=unit), source.nbytes // unit
    if len(axes) >= 2:
        rows, columns = axes[0][0], axes[1][0]
        matrices = count // (rows * columns)
        transposed = [(rows, columns, 1), (columns, 1, rows), (matrices, rows * columns, rows * columns)]
        if axes in (transposed, transposed[:2]) and min(rows, columns) >= 8:
            tile = 64 if unit < 8 else 32
            blocks = matrices * ceil_div(rows, tile) * ceil_div(columns, tile)
            return kernels.bind(
                device, variant, "copy_transposed", blocks, 256, count=matrices, rows=rows, columns=columns
            )
    shape, reads, writes = zip(*axes, *[(1, 0, 0)] * (MOST_AXES - len(axes)), strict=True)
    fields = {"count": count, "rank": len(axes), "shape": shape, "from": reads, "to": writes}
    return kernels.bind(device, variant, "copy_strided", ceil_div(count, 256), 256, **fields)


def to_copy(have: Tensors, want: Tensors, pointers: Sequence[int]) -> list[int]:
    """The operands that a kernel cannot use where they lie."""
    return [
        index
        for index, (actual, ideal, pointer) in enumerate(zip(have, want, pointers, strict=True))
        if actual and ideal and ideal.size and (pointer % ALIGNMENT or not same_elements(actual, ideal))
    ]


def staged(
    runner: Runner,
    device: GPU,
    have: Tensors,
    want: Tensors,
    pointers: Sequence[int],
    copied: Sequence[int],
    read: Collection[int],
    written: Collection[int],
) -> Runner:
    """A runner for tensors as in `have`, from one for tensors as in `want`. Only the alignment of `pointers` counts."""
    if not copied:
        return runner
    end, count, inner = runner.workspace_bytes, len(want), runner.run
    places, before, after = [], [], []
    for index in copied:
        actual, ideal, low_bits = have[index], want[index], pointers[index] % ALIGNMENT
        assert actual and ideal
        offset = round_up(end, 256)
        end = offset + ideal.nbytes
        places.append((index, offset))
        if index in read:
            before.append((copier(device, actual, ideal, low_bits), index))
        if index in written:
            after.append((copier(device, ideal, actual, low_bits), index))
    # Inputs that the kernel updates are saved, since a copy that fails after it must not leave them changed.
    saved = []
    for index in (index for index in written if after and index in read):
        actual, ideal, low_bits = have[index], want[index], pointers[index] % ALIGNMENT
        if actual and ideal and ideal.size:
            offset = round_up(end, 256)
            end = offset + ideal.nbytes
            saved.append(
                (copier(device, actual, ideal, low_bits), copier(device, ideal, actual, low_bits), index, offset)
            )
    passed = count + bool(runner.workspace_bytes)

    def run(stream: int, *pointers: int) -> None:
        moved = list(pointers[:passed])
        for index, offset in places:
            moved[index] = pointers[count] + offset
        for copy, index in before:
            copy(stream, pointers[index], moved[index])
        inner(stream, *moved)
        for copy, index in after:
            copy(stream, moved[index], pointers[index])

    def run_or_restore(stream: int, *pointers: int) -> None:
        for save, _, index, offset in saved:
            save(stream, pointers[index], pointers[count] + offset)
        try:
            run(stream, *pointers)
        except BaseException:
            for _, restore, index, offset in saved:
                restore(stream, pointers[count] + offset, pointers[index])
            raise

    return runner._replace(run=run_or_restore if saved else run, workspace_bytes=end)
