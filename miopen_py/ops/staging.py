"""Copies operands to and from the form that a kernel wants, through its workspace."""

from collections.abc import Collection, Sequence

from ..arrays.copy import copier
from ..descriptors.tensor import same_elements
from ..layouts import round_up
from ..runtime import GPU
from ..runtime.kernels import ALIGNMENT
from .problem import Runner, Tensors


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
