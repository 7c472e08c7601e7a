// One step of one layer, in both directions: the product with the last h, and the cell's arithmetic.
// Macros: T, CELL, BACKWARD; WIDTH, the elements in a pack; and a team's threads, TEAM, and sequences, ROWS.
//
// A state is (directions, batch, hidden). What is kept for every step has a row for each step of each sequence, in the
// order that x has them, and that row is (directions, values, hidden).
#include "cells.h"

constexpr int THREADS = 256, N = WIDTH;
constexpr int SPAN = BACKWARD ? 4 : 1;  // the hidden values that a team takes

struct Layer {
  i64 steps, batch, hidden, directions;
  i64 step_rows, sequence_rows;  // from one step to the next, and from one sequence to the next
};

// A team shares the sums for SPAN hidden values of ROWS sequences. Its first ROWS members then each take a sequence.
struct Team {
  i64 value, first, direction, sequence;  // its first hidden value and sequence; and this member's sequence
  int member;
  bool has_sequence;

  DEVICE Team(const Layer& a) {
    direction = thread_id(), member = peel(direction, TEAM);
    value = peel(direction, (a.hidden + SPAN - 1) / SPAN) * SPAN;
    first = peel(direction, (a.batch + ROWS - 1) / ROWS) * ROWS, sequence = first + member;
    has_sequence = member < ROWS && sequence < a.batch && direction < a.directions;
    direction = smaller(direction, a.directions - 1);
  }

  DEVICE i64 time(i64 step, const Layer& a) const { return direction ? a.steps - 1 - step : step; }
  DEVICE i64 row(i64 step, i64 of, const Layer& a) const { return (time(step, a) * a.step_rows + of * a.sequence_rows) * a.directions + direction; }
  DEVICE i64 state(i64 of, const Layer& a) const { return (direction * a.batch + of) * a.hidden; }

  // Sets `mine[l]` to the product of line(l) with vector(this member's sequence).
  template <int LINES, class Line, class Vector> DEVICE void multiply(Line line, Vector vector, i64 length, const Layer& a, F (&mine)[LINES]) const {
    F sums[ROWS][LINES] = {};
    for (i64 k = member * N; k < length; k += TEAM * N) {
      Pack<T, N> lines[LINES];
      UNROLL for (int l = 0; l < LINES; l++) lines[l] = load<N>(line(l) + k);
      UNROLL for (int r = 0; r < ROWS; r++) {
        Pack<T, N> values = load<N>(vector(smaller(first + r, a.batch - 1)) + k);
        UNROLL for (int l = 0; l < LINES; l++)
          UNROLL for (int i = 0; i < N; i++) sums[r][l] += lines[l][i] * values[i];
      }
    }
    UNROLL for (int r = 0; r < ROWS; r++)
      UNROLL for (int l = 0; l < LINES; l++) {
        F total = reduce(sums[r][l], TEAM, Sum());
        if (member == r) mine[l] = total;
      }
  }
};

DEVICE F value_or_zero(const T* tensor, i64 at) { return tensor ? widen(tensor[at]) : 0; }

#if !BACKWARD

// A null `h` or `first_memory` stands for zeros, and any result but `next_h` may be null too.
KERNEL(THREADS) recurrent_step(const T* of_x, const T* weight_hh, const T* bias_ih, const T* bias_hh, const int* lengths, const T* h, const T* first_memory, F* memories, T* next_h, T* last_memory, T* y, T* every_h, F* every_saved, double step, Layer a) {
  Team team(a);
  auto gate = [&](i64 row, int g) { return (row * GATES + g) * a.hidden + team.value; };
  i64 row = team.row(step, team.sequence, a), state = team.state(team.sequence, a) + team.value;
  bool is_active = team.has_sequence && (!lengths || team.time(step, a) < lengths[team.sequence]);
  F from_x[GATES] = {}, from_h[GATES] = {}, saved[SAVED] = {}, memory = 0;
  if (is_active) UNROLL for (int g = 0; g < GATES; g++) from_x[g] = widen(of_x[gate(row, g)]) + value_or_zero(bias_ih, gate(team.direction, g));
  if (team.has_sequence && GATES > 1) memory = step ? memories[state] : value_or_zero(first_memory, state);
  if (h) team.multiply([&](int g) { return weight_hh + gate(team.direction, g) * a.hidden; }, [&](i64 of) { return h + team.state(of, a); }, a.hidden, a, from_h);
  if (!team.has_sequence) return;

  UNROLL for (int g = 0; g < GATES; g++) from_h[g] += value_or_zero(bias_hh, gate(team.direction, g));
  F old = value_or_zero(h, state), result = is_active ? advance(from_x, from_h, memory, saved) : 0;
  next_h[state] = narrow<T>(is_active ? result : old);
  if (GATES > 1) memories[state] = memory;
  if (last_memory) last_memory[state] = narrow<T>(memory);
  if (y) y[row * a.hidden + team.value] = narrow<T>(result);
  if (!every_h) return;
  every_h[row * a.hidden + team.value] = narrow<T>(is_active ? old : 0);
  UNROLL for (int s = 0; s < SAVED; s++) every_saved[(row * SAVED + s) * a.hidden + team.value] = saved[s];
}

#else

struct Carried { F dh, dc; };

// The steps go from the last down to -1, which only writes the first state's gradients. `transposed` is weight_hh as
// (directions, hidden, GATES * hidden). But for a GRU, `by_h` is `by_x`.
KERNEL(THREADS) recurrent_step_backward(const T* dy, const T* transposed, const int* lengths, const F* every_saved, const T* last_dh, const T* last_dc, Carried* carried, T* by_x, T* by_h, T* first_dh, T* first_dc, double step, Layer a) {
  Team team(a);
  i64 length = GATES * a.hidden, row = team.row(step, team.sequence, a);
  bool is_last = step == a.steps - 1;
  F through_h[SPAN] = {};
  auto line = [&](int l) { return transposed + (team.direction * a.hidden + smaller(team.value + l, a.hidden - 1)) * length; };
  if (!is_last) team.multiply(line, [&](i64 of) { return by_h + team.row(step + 1, of, a) * length; }, length, a, through_h);
  if (!team.has_sequence) return;

  UNROLL for (int l = 0; l < SPAN; l++) {
    i64 value = team.value + l, state = team.state(team.sequence, a) + value;
    if (value >= a.hidden) return;
    Carried d = is_last ? Carried{value_or_zero(last_dh, state), value_or_zero(last_dc, state)} : carried[state];
    d.dh += through_h[l];
    if (step < 0) {
      first_dh[state] = narrow<T>(d.dh);
      if (CELL == LSTM) first_dc[state] = narrow<T>(d.dc);
      continue;
    }
    F saved[SAVED], for_x[GATES] = {}, for_h[GATES] = {};
    if (!lengths || team.time(step, a) < lengths[team.sequence]) {
      UNROLL for (int s = 0; s < SAVED; s++) saved[s] = every_saved[(row * SAVED + s) * a.hidden + value];
      d.dh += widen(dy[row * a.hidden + value]);
      retreat(saved, d.dh, d.dc, for_x, for_h);
    }
    carried[state] = d;
    UNROLL for (int g = 0; g < GATES; g++) {
      by_x[row * length + g * a.hidden + value] = narrow<T>(for_x[g]);
      if (CELL == GRU) by_h[row * length + g * a.hidden + value] = narrow<T>(for_h[g]);
    }
  }
}

#endif
