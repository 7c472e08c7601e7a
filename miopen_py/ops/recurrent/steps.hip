// One step of one layer, in both directions: the product with weight_hh, and the cell's arithmetic.
// Macros: T, CELL, BACKWARD; and a block's tiles of 16 sequences, SEQUENCE_TILES, and of 16 hidden values, VALUE_TILES.
//
// A state is (directions, batch, hidden). What is kept for every step has a row for each step of each sequence, in the
// order that x has them, and that row is (directions, values, hidden).
//
// A step leaves the next one a packed vector for each sequence: h, or going backward the gates' gradients. Two sets of
// vectors take turns. There is also a step -1, for the first state.
#include "cells.h"
#include "product.h"

constexpr int SUMMED_GATES = BACKWARD ? GATES : 1, RESULT_GATES = BACKWARD ? 1 : GATES;
constexpr int SPOTS = SEQUENCE_TILES * VALUE_TILES;  // of a thread: each is one hidden value of one sequence

struct Layer {
  i64 steps, batch, hidden, directions;
  i64 step_rows, sequence_rows;  // from one step to the next, and from one sequence to the next
  Divisor sequence_blocks, value_blocks;
};

DEVICE int padded_hidden(const Layer& a) { return a.value_blocks.value * VALUE_TILES * 16; }
DEVICE i64 padded_batch(const Layer& a) { return i64(a.sequence_blocks.value) * SEQUENCE_TILES * 16; }

// A thread for each chunk. Forward, a tile has one gate of 16 hidden values. Backward, it has 16 columns of weight_hh.
KERNEL(THREADS) recurrent_pack(const T* weight_hh, T* packed, Layer a) {
  i64 padded = padded_hidden(a), rest = thread_id(), chunk = peel(rest, TURN / CHUNK), line = peel(rest, 16);
  i64 k = peel(rest, padded / TURN) * TURN + chunk * CHUNK, gate = peel(rest, GATES), direction = rest;
  line += peel(direction, padded / 16) * 16;
  if (direction >= a.directions) return;
  const T* matrix = weight_hh + (direction * GATES + gate) * a.hidden * a.hidden;
  Pack<T, CHUNK> values;
  UNROLL for (int i = 0; i < CHUNK; i++, k++)
    values.at[i] = line < a.hidden && k < a.hidden ? matrix[BACKWARD ? k * a.hidden + line : line * a.hidden + k] : T{};
  store(packed + thread_id() * CHUNK, values);
}

struct Spot {
  int sequence, value;  // in the block's share
  bool exists;          // or else it is padding, and has the nearest one's indices, so that a load needs no branch
  i64 in_batch, in_hidden, row, state;
};

struct Block {
  const Layer& a;
  i64 step, time, direction, first_sequence, first_value;
  int length;

  DEVICE Block(const Layer& a, i64 step) : a(a), step(step), length(SUMMED_GATES * padded_hidden(a)) {
    int rest = neighbouring_block_id();
    first_sequence = i64(peel(rest, a.sequence_blocks)) * SEQUENCE_TILES * 16, first_value = peel(rest, a.value_blocks) * VALUE_TILES * 16;
    direction = rest, time = larger<i64>(step, 0);
    if (direction) time = a.steps - 1 - time;
  }

  DEVICE Spot spot(int s) const {
    int sequence = s / VALUE_TILES * 16 + threadIdx.x / 16, value = s % VALUE_TILES * 16 + threadIdx.x % 16;
    i64 in_batch = smaller(first_sequence + sequence, a.batch - 1), in_hidden = smaller(first_value + value, a.hidden - 1);
    bool exists = first_sequence + sequence < a.batch && first_value + value < a.hidden;
    i64 row = (time * a.step_rows + in_batch * a.sequence_rows) * a.directions + direction;
    return {sequence, value, exists, in_batch, in_hidden, row, (direction * a.batch + in_batch) * a.hidden + in_hidden};
  }

  // Where the block's vectors start, among those that this step reads or those that it writes.
  DEVICE i64 vectors_at(bool are_written) const {
    return ((((step + are_written) & 1) * a.directions + direction) * padded_batch(a) + first_sequence) * length;
  }

  DEVICE u32 in_vectors(const Spot& spot, int gate = 0) const {
    return packed_at(spot.sequence, gate * padded_hidden(a) + first_value + spot.value, length);
  }

  DEVICE void multiply(const T* vectors, const T* weights, F (&sums)[SPOTS * RESULT_GATES]) const {
    weights += (direction * padded_hidden(a) + first_value) * RESULT_GATES * length;
    vectors += vectors_at(false);
    if constexpr (is<T, float64>) {  // it has registers for only one tile, and so has one spot
      UNROLL for (int g = 0; g < RESULT_GATES; g++) Product<1, 1>::add(vectors, weights + g * 16 * length, length, sums + g), shared_barrier();
    } else {
      Product<SEQUENCE_TILES, VALUE_TILES * RESULT_GATES>::add(vectors, weights, length, sums);
    }
  }
};

DEVICE T value_or_zero(const T* tensor, i64 at) { return tensor ? tensor[at] : T{}; }

// Both kernels load all else before the product and use it only afterwards, so that the two waits overlap.
#if !BACKWARD

// A null bias or first state stands for zeros, and any result may be null.
KERNEL(THREADS) recurrent_step(const T* weights, T* vectors, F* memories, const int* lengths, const T* of_x, const T* bias_ih, const T* bias_hh, const T* first_h, const T* first_memory, T* last_h, T* last_memory, T* y, T* every_h, F* every_saved, double step, Layer a) {
  Block block(a, step);
  if (block.direction >= a.directions) return;
  T* next = vectors + block.vectors_at(true);
  if (block.step < 0) {
    UNROLL for (int s = 0; s < SPOTS; s++) {
      Spot spot = block.spot(s);
      next[block.in_vectors(spot)] = spot.exists ? value_or_zero(first_h, spot.state) : T{};
      if (spot.exists && GATES > 1) memories[spot.state] = widen(value_or_zero(first_memory, spot.state));
    }
    return;
  }

  bool has_bias = bias_ih;
  if (!has_bias) bias_ih = bias_hh = weights;  // anything that can be read, so that a load needs no branch
  struct { T of_x[GATES], bias_ih[GATES], bias_hh[GATES], h; F memory; int steps; } loaded[SPOTS];
  UNROLL for (int s = 0; s < SPOTS; s++) {
    Spot spot = block.spot(s);
    UNROLL for (int g = 0; g < GATES; g++) {
      i64 bias = (block.direction * GATES + g) * a.hidden + spot.in_hidden;
      loaded[s].of_x[g] = of_x[(spot.row * GATES + g) * a.hidden + spot.in_hidden];
      loaded[s].bias_ih[g] = bias_ih[bias], loaded[s].bias_hh[g] = bias_hh[bias];
    }
    loaded[s].h = vectors[block.vectors_at(false) + block.in_vectors(spot)];
    loaded[s].memory = GATES > 1 ? memories[spot.state] : 0;
    loaded[s].steps = lengths ? lengths[spot.in_batch] : a.steps;
  }
  F products[SPOTS * GATES] = {};
  block.multiply(vectors, weights, products);

  UNROLL for (int s = 0; s < SPOTS; s++) {
    Spot spot = block.spot(s);
    bool is_active = spot.exists && block.time < loaded[s].steps;
    F from_x[GATES], from_h[GATES], saved[SAVED] = {}, memory = loaded[s].memory;
    UNROLL for (int g = 0; g < GATES; g++) {
      from_x[g] = widen(loaded[s].of_x[g]) + (has_bias ? widen(loaded[s].bias_ih[g]) : 0);
      from_h[g] = products[s * GATES + g] + (has_bias ? widen(loaded[s].bias_hh[g]) : 0);
    }
    T h = is_active ? narrow<T>(advance(from_x, from_h, memory, saved)) : loaded[s].h;
    next[block.in_vectors(spot)] = h;
    if (!spot.exists) continue;
    if (GATES > 1) memories[spot.state] = memory;
    if (last_h && block.step == a.steps - 1) last_h[spot.state] = h;
    if (CELL == LSTM && last_memory && block.step == a.steps - 1) last_memory[spot.state] = narrow<T>(memory);
    if (y) y[spot.row * a.hidden + spot.in_hidden] = is_active ? h : T{};
    if (!every_h) continue;
    every_h[spot.row * a.hidden + spot.in_hidden] = is_active ? loaded[s].h : T{};
    UNROLL for (int i = 0; i < SAVED; i++) every_saved[(spot.row * SAVED + i) * a.hidden + spot.in_hidden] = saved[i];
  }
}

#else

struct Carried { F dh, dc; };

// The steps go from the last down to -1. But for a GRU, `by_h` is `by_x`.
KERNEL(THREADS) recurrent_step_backward(const T* weights, T* vectors, Carried* carried, const int* lengths, const T* dy, const F* every_saved, const T* last_dh, const T* last_dc, T* by_x, T* by_h, T* first_dh, T* first_dc, double step, Layer a) {
  Block block(a, step);
  if (block.direction >= a.directions) return;
  bool is_last = block.step == a.steps - 1;

  struct { F saved[SAVED]; Carried d; T dy; int steps; } loaded[SPOTS];
  UNROLL for (int s = 0; s < SPOTS; s++) {
    Spot spot = block.spot(s);
    UNROLL for (int i = 0; i < SAVED; i++) loaded[s].saved[i] = every_saved[(spot.row * SAVED + i) * a.hidden + spot.in_hidden];
    loaded[s].d = carried[spot.state];
    loaded[s].dy = dy[spot.row * a.hidden + spot.in_hidden];
    loaded[s].steps = lengths ? lengths[spot.in_batch] : a.steps;
  }
  F through_h[SPOTS] = {};
  if (!is_last) block.multiply(vectors, weights, through_h);

  UNROLL for (int s = 0; s < SPOTS; s++) {
    Spot spot = block.spot(s);
    Carried d = {loaded[s].d.dh + through_h[s], loaded[s].d.dc};
    if (is_last) d = {widen(value_or_zero(last_dh, spot.state)), widen(value_or_zero(last_dc, spot.state))};
    if (block.step < 0) {
      if (spot.exists) first_dh[spot.state] = narrow<T>(d.dh);
      if (spot.exists && CELL == LSTM) first_dc[spot.state] = narrow<T>(d.dc);
      continue;
    }
    F for_x[GATES] = {}, for_h[GATES] = {};
    if (spot.exists && block.time < loaded[s].steps) {
      d.dh += widen(loaded[s].dy);
      retreat(loaded[s].saved, d.dh, d.dc, for_x, for_h);
    }
    UNROLL for (int g = 0; g < GATES; g++)
      vectors[block.vectors_at(true) + block.in_vectors(spot, g)] = narrow<T>(CELL == GRU ? for_h[g] : for_x[g]);
    if (!spot.exists) continue;
    carried[spot.state] = d;
    UNROLL for (int g = 0; g < GATES; g++) {
      by_x[(spot.row * GATES + g) * a.hidden + spot.in_hidden] = narrow<T>(for_x[g]);
      if (CELL == GRU) by_h[(spot.row * GATES + g) * a.hidden + spot.in_hidden] = narrow<T>(for_h[g]);
    }
  }
}

#endif
