// The arithmetic of one hidden value in one step. The macro CELL picks it.
//
// Beside h, a cell has a `memory` that is never rounded to the data's type: c for an LSTM, and h itself for a GRU.
#pragma once
#include "common.h"

enum { LSTM, GRU, TANH, RELU };

typedef Wide<T> F;

constexpr int GATES = CELL == LSTM ? 4 : CELL == GRU ? 3 : 1;
constexpr int SAVED = GATES > 1 ? 5 : 1;  // the values that a step keeps for its gradient

DEVICE F sigmoid(F x) { return 1 / (1 + exp(-x)); }

// From the gates' products with x and with h, biases included, to the new h.
DEVICE F advance(const F* of_x, const F* of_h, F& memory, F* saved) {
  if constexpr (CELL == LSTM) {
    F i = sigmoid(of_x[0] + of_h[0]), f = sigmoid(of_x[1] + of_h[1]), g = tanh(of_x[2] + of_h[2]), o = sigmoid(of_x[3] + of_h[3]);
    saved[0] = i, saved[1] = f, saved[2] = g, saved[3] = o, saved[4] = memory;
    memory = f * memory + i * g;
    return o * tanh(memory);
  } else if constexpr (CELL == GRU) {
    F r = sigmoid(of_x[0] + of_h[0]), z = sigmoid(of_x[1] + of_h[1]), n = tanh(of_x[2] + r * of_h[2]);
    saved[0] = r, saved[1] = z, saved[2] = n, saved[3] = of_h[2], saved[4] = memory;
    return memory = n + z * (memory - n);
  } else {
    F sum = of_x[0] + of_h[0];
    return saved[0] = CELL == TANH ? tanh(sum) : sum < 0 ? 0 : sum;
  }
}

// Gives the gradients of both products. Those of the new state, `dh` and `dc`, become those of the old, less what
// goes back through the product with h.
DEVICE void retreat(const F* saved, F& dh, F& dc, F* by_x, F* by_h) {
  if constexpr (CELL == LSTM) {
    F i = saved[0], f = saved[1], g = saved[2], o = saved[3], c = saved[4], squashed = tanh(f * c + i * g);
    dc += dh * o * (1 - squashed * squashed);
    by_x[0] = dc * g * i * (1 - i), by_x[1] = dc * c * f * (1 - f), by_x[2] = dc * i * (1 - g * g), by_x[3] = dh * squashed * o * (1 - o);
    dh = 0, dc *= f;
  } else if constexpr (CELL == GRU) {
    F r = saved[0], z = saved[1], n = saved[2], of_h = saved[3], h = saved[4], dn = dh * (1 - z) * (1 - n * n);
    by_h[0] = by_x[0] = dn * of_h * r * (1 - r), by_h[1] = by_x[1] = dh * (h - n) * z * (1 - z);
    by_x[2] = dn, by_h[2] = dn * r;
    dh *= z;
  } else {
    by_x[0] = CELL == TANH ? dh * (1 - saved[0] * saved[0]) : saved[0] <= 0 ? 0 : dh;
    dh = 0;
  }
}
