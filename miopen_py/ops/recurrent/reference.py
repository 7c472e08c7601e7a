"""The recurrent layers in NumPy. Each step returns its new state, and a function that takes a gradient back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.view import Array
from ...layouts import Ints
from .problem import Recurrent

# From the gradients of the new state to those of the two products, and of the old state but for its product.
Back = Callable[..., tuple[Array, Array, list[Any]]]


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _lstm(of_x: Array, of_h: Array, h: Array, c: Array) -> tuple[list[Array], Back]:
    sums = np.split(of_x + of_h, 4, 1)
    i, f, g, o = _sigmoid(sums[0]), _sigmoid(sums[1]), np.tanh(sums[2]), _sigmoid(sums[3])
    squashed = np.tanh(f * c + i * g)

    def back(dh: Array, dc: Array) -> tuple[Array, Array, list[Any]]:
        dc = dc + dh * o * (1 - squashed**2)
        parts = dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g * g), dh * squashed * o * (1 - o)
        return np.hstack(parts), np.hstack(parts), [0, dc * f]

    return [o * squashed, f * c + i * g], back


def _gru(of_x: Array, of_h: Array, h: Array) -> tuple[list[Array], Back]:
    (x_r, x_z, x_n), (h_r, h_z, h_n) = np.split(of_x, 3, 1), np.split(of_h, 3, 1)
    r, z = _sigmoid(x_r + h_r), _sigmoid(x_z + h_z)
    n = np.tanh(x_n + r * h_n)

    def back(dh: Array) -> tuple[Array, Array, list[Any]]:
        dn = dh * (1 - z) * (1 - n * n)
        dr, dz = dn * h_n * r * (1 - r), dh * (h - n) * z * (1 - z)
        return np.hstack([dr, dz, dn]), np.hstack([dr, dz, dn * r]), [dh * z]

    return [n + z * (h - n)], back


def _tanh(of_x: Array, of_h: Array, h: Array) -> tuple[list[Array], Back]:
    new = np.tanh(of_x + of_h)
    return [new], lambda dh: (dh * (1 - new * new), dh * (1 - new * new), [0])


def _relu(of_x: Array, of_h: Array, h: Array) -> tuple[list[Array], Back]:
    new = np.maximum(of_x + of_h, 0)
    return [new], lambda dh: (np.where(new <= 0, 0, dh), np.where(new <= 0, 0, dh), [0])


CELLS: dict[str, Callable[..., tuple[list[Array], Back]]] = {"lstm": _lstm, "gru": _gru, "tanh": _tanh, "relu": _relu}


class _Unit:
    """One direction of one layer, run over x, which is (steps, batch, width)."""

    def __init__(self, cell: str, x: Array, weights: Sequence[Array], state: list[Array], active: Array, order: range):
        self._x, self._weights, self._tape = x, weights, []
        self.state, self.y = [part.copy() for part in state], np.zeros((*x.shape[:2], state[0].shape[1]))
        weight_ih, weight_hh, bias_ih, bias_hh = (*weights, np.zeros(()), np.zeros(()))[:4]
        for step in order:
            rows = active[step]
            old = [part[rows] for part in self.state]
            new, back = CELLS[cell](x[step, rows] @ weight_ih.T + bias_ih, old[0] @ weight_hh.T + bias_hh, *old)
            for part, values in zip(self.state, new, strict=True):
                part[rows] = values
            self.y[step, rows] = new[0]
            self._tape.append((step, rows, old[0], back))

    def gradients(self, dy: Array, dstate: list[Array]) -> tuple[Array, list[Array], list[Array]]:
        """Of x, of the weights and of the first state."""
        dx, dweights = np.zeros(self._x.shape), [np.zeros(weight.shape) for weight in self._weights]
        dstate = [part.copy() for part in dstate]
        for step, rows, h, back in reversed(self._tape):
            dstate[0][rows] += dy[step, rows]
            by_x, by_h, direct = back(*(part[rows] for part in dstate))
            for part, values in zip(dstate, direct, strict=True):
                part[rows] = values
            dstate[0][rows] += by_h @ self._weights[1]
            dx[step, rows] = by_x @ self._weights[0]
            terms = by_x.T @ self._x[step, rows], by_h.T @ h, by_x.sum(0), by_h.sum(0)
            dweights = [total + term for total, term in zip(dweights, terms, strict=False)]
        return dx, dweights, dstate


def run(problem: Recurrent, *inputs: Any, lengths: Ints | None) -> list[Array]:
    given, steps, directions = problem.sorted(inputs), range(problem.steps), problem.directions
    active = np.arange(problem.steps)[:, None] < np.array(lengths or [problem.steps] * problem.batch)

    def by_step(sequences: Array) -> Array:
        return sequences.swapaxes(0, 1) if problem.batch_first else sequences

    def of_unit(state: Sequence[Array | None], index: int) -> list[Array]:
        return [np.zeros((problem.batch, problem.hidden)) if part is None else part[index] for part in state]

    x, units = by_step(given.x), list[_Unit]()
    for index, weights in enumerate(given.weights):
        order = steps[::-1] if index % directions else steps
        units.append(_Unit(problem.cell, x, weights, of_unit(given.state, index), active, order))
        if len(units) % directions == 0:
            x = np.concatenate([unit.y for unit in units[-directions:]], 2)
    if not problem.backward:
        return [by_step(x), *np.stack([unit.state for unit in units], 1)]
    dy, found = by_step(given.dy), list[tuple[Array, list[Array], list[Array]]]()
    for first in reversed(range(0, len(units), directions)):
        parts = enumerate(np.split(dy, directions, 2), first)
        found[:0] = [units[index].gradients(part, of_unit(given.dstate, index)) for index, part in parts]
        dy = np.sum([dx for dx, _, _ in found[:directions]], 0)
    dweights = np.concatenate([weight.ravel() for _, weights, _ in found for weight in weights])
    return [by_step(dy), dweights, *np.stack([dstate for _, _, dstate in found], 1)]
