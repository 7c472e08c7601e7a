"""Copies operands to and from the layout that a route needs. The copies are kept at the end of the workspace."""

from collections.abc import Collection, Sequence
from typing import Any, cast

from ..arrays.copy import copier
from ..descriptors.tensor import same_elements
from ..family import Call, Route, Runner, Tensors
from ..layouts import round_up
from ..runtime import CPU, GPU
from ..runtime.kernels import ALIGNMENT, Launch
from .bind import Bound

COPY_ALIGNMENT = 256


def arguments_for(bound: Bound, overwritten: Collection[int]) -> tuple[Tensors, Sequence[int], Collection[int]]:
    """What a Staging needs to know of a call's arrays. Host arrays are packed as they are copied."""
    if bound.home is CPU or bound.device is CPU:
        return (), (), ()
    return bound.tensors, bound.pointers, overwritten


class Staging:
    """Which copies a route needs for the caller's strides and addresses. To make a Staging compiles nothing.

    route: the one to build, which is a variant of the given one if that can read strides.
    wanted: the tensors as the route takes them.
    copies: for each tensor that is copied, by its index, the copy's offset in the workspace.
    """

    def __init__(
        self,
        call: Call,
        route: Route,
        tensors: Tensors = (),
        pointers: Sequence[int] = (),
        overwritten: Collection[int] = (),
    ) -> None:
        """Tensors that are left out are packed. `overwritten` has the indices of the inputs that `out` overwrites."""
        self._call, count = call, len(call.problem.tensors)
        self._given: tuple[Any, ...] = (*tensors, *call.problem.tensors[len(tensors) :])
        self._misalignments = [pointer % ALIGNMENT for pointer in pointers] + [0] * (count - len(pointers))
        must_move = {index for index in range(count) if self._misalignments[index]}
        must_move -= {i for i in route.unaligned if i in must_move and pointers[i] % self._given[i].dtype.itemsize == 0}
        must_move.update(() if route.in_place else overwritten)
        self.route = self._reading_strides(route, must_move)
        self.wanted = cast(tuple[Any, ...], self.route.tensors or call.problem.tensors)
        self.workspace_bytes = self.route.workspace_bytes
        self.copies = {
            index: self._reserve(index)
            for index, (given, wanted) in enumerate(zip(self._given, self.wanted, strict=True))
            if wanted and wanted.size and (index in must_move or not same_elements(given, wanted))
        }
        # Inputs that the kernel updates are saved, since a copy that fails after it must not leave them changed.
        copies_back = any(index in self.copies for index in call.written)
        self._backups = {i: self._reserve(i) for i in call.updated if copies_back and self.wanted[i].size}

    def _reading_strides(self, route: Route, must_move: Collection[int]) -> Route:
        packed = self._call.problem.inputs
        inputs = tuple(
            packed[index] if index in must_move or index in self._call.updated else self._given[index]
            for index in range(len(packed))
        )
        return route.for_strides(inputs) if route.for_strides and inputs != packed else route

    def _reserve(self, index: int) -> int:
        offset = round_up(self.workspace_bytes, COPY_ALIGNMENT)
        self.workspace_bytes = offset + self.wanted[index].nbytes
        return offset

    def notes(self, names: Sequence[str]) -> list[str]:
        """Text for `plan.reason` about each copy. `names` are those of the inputs and of any `out`."""
        names = [*names, *self._call.op.results[len(names) - len(self._call.tensors) :]]
        return [f"{names[i]} goes through an aligned, packed {self.wanted[i].layout} copy" for i in self.copies]

    def around(self, inner: Runner, device: GPU) -> Runner:
        """Wrap the runner of `self.route` in the copies, so that it takes the caller's tensors."""
        if not self.copies:
            return inner
        count, inputs, written = len(self.wanted), len(self._call.tensors), self._call.written
        # The runner's own workspace starts where ours does. The scalars follow it.
        rest = count if self.route.workspace_bytes else count + 1
        copies = self.copies
        before = [(self._copier(device, index, inward=True), index) for index in copies if index < inputs]
        after = [(self._copier(device, index, inward=False), index) for index in copies if index in written]
        backups = [
            (self._copier(device, index, inward=True), self._copier(device, index, inward=False), index, offset)
            for index, offset in self._backups.items()
        ]

        def run(stream: int, *arguments: Any) -> None:
            moved = list(arguments[:count])
            for index, offset in copies.items():
                moved[index] = arguments[count] + offset
            for copy, index in before:
                copy(stream, arguments[index], moved[index])
            inner(stream, *moved, *arguments[rest:])
            for copy, index in after:
                copy(stream, moved[index], arguments[index])

        def run_or_restore(stream: int, *arguments: Any) -> None:
            for save, _, index, offset in backups:
                save(stream, arguments[index], arguments[count] + offset)
            try:
                run(stream, *arguments)
            except BaseException:
                for _, restore, index, offset in backups:
                    restore(stream, arguments[count] + offset, arguments[index])
                raise

        return run_or_restore if backups else run

    def _copier(self, device: GPU, index: int, inward: bool) -> Launch:
        given, wanted = self._given[index], self.wanted[index]
        source, target = (given, wanted) if inward else (wanted, given)
        return copier(device, source, target, self._misalignments[index])
