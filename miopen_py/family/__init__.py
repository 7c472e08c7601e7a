"""The contract between the engine and a family of ops: all that an op's author imports.

A family is a folder. Its `__init__` has the public functions and a `Family`; its other modules load on first use.

    problem      validates a call and reduces it to a Problem
    reference    run(problem, *inputs, **scalars): from float64 arrays to the results, and then the updated inputs;
                 part(problem, result, at): a slice of a large problem that holds one element of a result (optional)
    hip          routes(problem, context): the ways to run it on our kernels, best first
    miopen       the same on MIOpen (optional)
    rules        RULES: MIOpen's faults (optional)
    stages       of(problem): calls of other families' ops that do the work; in place of those three (optional)
    samples      calls for `doctor --check`, the support table and the tests that all ops share
    driver       GRAMMARS, which read MIOpenDriver commands; command(problem, **integers) writes one (optional)
    gradient     GRADIENTS: each op's derivative, in terms of our ops (optional)
"""

from typing import TYPE_CHECKING

from ..layouts import flag, integer, integers, per_axis
from .call import Call, Stage, call_of
from .docstrings import documented_like
from .operation import Family, Integers, Operand, Operation, Scalar, Shaped
from .problem import Declined, Problem, Route, Runner, Tensors
from .types import Array, ArrayT, Backend, Padding, PerAxis
from .validators import axis_index, each_axis, require_dtype, require_lengths, require_like

if TYPE_CHECKING:
    from .context import Context
    from .native import ONE, ZERO, answers_not_implemented, c_call, void
    from .rule import Case, Finding, Rule, Versions
else:

    def __getattr__(name: str) -> object:
        """What only planning needs loads on first use, to keep `import miopen_py` short."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import context, native, rule

        return next(getattr(module, name) for module in (context, native, rule) if hasattr(module, name))


__all__ = [
    "ONE",
    "ZERO",
    "Array",
    "ArrayT",
    "Backend",
    "Call",
    "Case",
    "Context",
    "Declined",
    "Family",
    "Finding",
    "Integers",
    "Operand",
    "Operation",
    "Padding",
    "PerAxis",
    "Problem",
    "Route",
    "Rule",
    "Runner",
    "Scalar",
    "Shaped",
    "Stage",
    "Tensors",
    "Versions",
    "answers_not_implemented",
    "axis_index",
    "c_call",
    "call_of",
    "documented_like",
    "each_axis",
    "flag",
    "integer",
    "integers",
    "per_axis",
    "require_dtype",
    "require_lengths",
    "require_like",
    "void",
]
