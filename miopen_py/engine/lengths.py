"""Keeps the cost of the cross-check from coming back at every call, in a model whose inputs differ in length.

A check costs as much as a dozen runs or more, so it pays only for a shape that is used again. MIOpen must not run a
shape unchecked, since its faults depend on the sizes. So once a layer has had a few shapes checked, our kernel runs
each further one, until that shape has been called often enough.
"""

import collections

from ..family import Call, Context

SHAPES_CHECKED_AT_ONCE = 8  # for each layer
CALLS_TO_EARN_A_CHECK = 64
MAX_REMEMBERED = 1 << 16

REASON = (
    f"this layer has had more than {SHAPES_CHECKED_AT_ONCE} shapes, so MIOpen is checked and timed on another only "
    f"after {CALLS_TO_EARN_A_CHECK} calls, or by mi.plan"
)

_checks: collections.Counter[object] = collections.Counter()  # by layer
_settled: set[int] = set()  # the hashes of the problems whose choice is final


def _layer(call: Call, context: Context) -> object:
    return call.op, call.problem.dtype, call.problem.layer, context.device


def must_wait(call: Call, context: Context) -> bool:
    has_many_shapes = _checks[_layer(call, context)] >= SHAPES_CHECKED_AT_ONCE
    return has_many_shapes and not context.will_be_reused and hash(call.problem) not in _settled


def count_check(call: Call, context: Context) -> None:
    if not context.will_be_reused:
        _checks[_layer(call, context)] += 1


def settle(call: Call) -> None:
    if len(_settled) >= MAX_REMEMBERED:
        forget()
    _settled.add(hash(call.problem))


def forget() -> None:
    _checks.clear()
    _settled.clear()
