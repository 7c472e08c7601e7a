"""One call of an op as a framework's autograd wants it: a flat list of arrays, and all the rest apart."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import settings
from ..errors import UnsupportedError
from .described import described, options_with
from .gradient import Gradient, Step, gradient_of
from .operation import COMMON_KEYWORDS, Nesting, Operation, flatten


class Record(NamedTuple):
    op: Operation
    parameters: Mapping[str, Any]  # with the scalars
    nesting: Nesting
    shapes: Sequence[Any]  # of each array; None for an absent one

    def by_operand(self, items: Iterable[Any]) -> dict[str, Any]:
        return self.op.by_operand(items, self.nesting)

    def keywords(self, arrays: Iterable[Any]) -> dict[str, Any]:
        return {**self.by_operand(arrays), **self.parameters}

    def with_integers_read(self) -> "Record":
        """The caller may change its lengths or labels before the backward pass."""
        integers = [scalar for scalar in self.op.scalars if scalar.name in self.op.integers]
        read = {scalar.name: scalar.read(self.parameters[scalar.name]) for scalar in integers}
        return self._replace(parameters={**self.parameters, **read}) if read else self

    @property
    def owners(self) -> list[str]:
        """The operand that each array belongs to."""
        pairs = zip(self.op.operands, self.nesting, strict=True)
        return [operand.name for operand, items in pairs for _ in range(1 if items is None else len(items))]

    @property
    def gradient(self) -> Gradient:
        name, gradient = self.op.name, gradient_of(self.op)
        if gradient is None:
            raise UnsupportedError(f"{name} has no derivative, so {name.removesuffix('_backward')} has no second one")
        return gradient

    def needed(self, wanted: Sequence[bool]) -> list[str]:
        """The operands that have a gradient, and an array for which it is wanted."""
        owners = {owner for owner, is_wanted in zip(self.owners, wanted, strict=True) if is_wanted}
        return [operand for operand in self.gradient.uses(self.parameters) if operand in owners]

    def uses(self, wanted: Sequence[bool]) -> list[str]:
        """The operands and results that those gradients use."""
        uses = self.gradient.uses(self.parameters)
        return list(dict.fromkeys(name for operand in self.needed(wanted) for name in uses[operand]))

    def kept(self, arrays: Sequence[Any], results: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """The arrays and then the results, with None for each that `gradients` will not use."""
        uses, names = self.uses(wanted), [*self.owners, *self.op.results]
        return [array if name in uses else None for name, array in zip(names, [*arrays, *results], strict=False)]

    def gradients(
        self, kept: Sequence[Any], wanted: Sequence[bool], dys: Sequence[Any], apply: Callable[..., Any], xp: Any
    ) -> list[Any]:
        """One for each array, or None where it is not wanted. `apply` and `xp` are as in a Step."""
        named = self.by_operand(kept) | dict(zip(self.op.results, kept[len(self.shapes) :], strict=False))
        saved, needed = {name: named[name] for name in self.uses(wanted)}, self.needed(wanted)
        step = Step(needed, saved, self.by_operand(self.shapes), self.parameters, apply, xp)
        found = self.gradient.backward(step, *dys[: self.gradient.results])
        each = {name: iter(_as_list(found[name])) for name in needed}
        every = [next(each[owner]) if owner in each else None for owner in self.owners]
        return [gradient if is_wanted else None for gradient, is_wanted in zip(every, wanted, strict=True)]


def recorded(op: Operation, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Record, tuple[Any, ...]]:
    """The record of a call that has no `out`, `backend` or `stream`, and its arrays. Lists of lists become one list."""
    given = {**op.defaults, **dict(zip(op.arguments, arguments, strict=False)), **keywords}
    items = [given.pop(operand.name) for operand in op.operands]
    for index, operand in enumerate(op.operands):
        if operand.is_list and isinstance(items[index], list | tuple):
            items[index] = [array for inner in items[index] for array in _as_list(inner)]
    arrays, nesting = flatten(op.operands, items)
    shapes = [None if array is None else tuple(getattr(array, "shape", ())) for array in arrays]
    return Record(op, given, nesting, shapes), arrays


def recorded_call(
    op: Operation, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Record, tuple[Any, ...], settings.Options]:
    """As `recorded`, for a call that is a user's. With it come the options, which any thread may use later."""
    op.signature.bind(*arguments, **keywords)  # this raises as the op would
    if keywords.get("out") is not None or keywords.get("stream") is not None:
        raise UnsupportedError(
            "the framework chooses the result's memory and the stream", "Leave out `out` and `stream`."
        )
    own = {name: value for name, value in keywords.items() if name not in COMMON_KEYWORDS}
    options = settings.current.get().resolved(keywords.get("backend"))._replace(handle=None)
    record, arrays = recorded(op, arguments, own)
    if (descriptor := keywords.get("descriptor")) is not None:
        record = record._replace(parameters={**record.parameters, **described(op, descriptor, record.parameters)})
    return record, arrays, options_with(descriptor, options)


def _as_list(item: Any) -> Sequence[Any]:
    return item if isinstance(item, list | tuple) else [item]
