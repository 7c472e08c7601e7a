"""The linear layer in NumPy."""

from typing import Any

from ...arrays.view import Array
from ..activation.reference import activate
from .problem import Linear


def run(problem: Linear, *inputs: Any) -> list[Array]:
    if problem.backward:
        dy, x, weight = inputs
        dy_rows = dy.reshape(problem.rows, problem.out_features)
        return [dy @ weight, dy_rows.T @ x.reshape(problem.rows, problem.in_features), dy_rows.sum(0)]
    x, weight, *addends = inputs
    return [activate(sum((addend for addend in addends if addend is not None), x @ weight.T), problem.activation)]
