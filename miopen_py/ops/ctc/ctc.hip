// CTC. Macros: T and BACKWARD.
//
// Logs of probabilities grow with the steps, so they are kept in double. Only their differences are exponentiated,
// and for that the data's own precision is enough.
#include "common.h"

typedef Wide<T> F;

constexpr int THREADS = 256, GRADIENT_THREADS = 64;

struct Shape {
  i64 steps, batch, classes;
  i64 rows;  // of states that each sequence has in `paths`: two that take turns, and for the gradient one for each step
  int blank;
};

// `table` has three integers for each sequence, and then all the labels.
struct Sequence {
  int steps, length, first, states, blank;  // `first`: the index of its first label
  const int* labels;
  i64 paths;  // where its own start

  DEVICE Sequence(const int* table, i64 n, const Shape& a)
      : steps(table[3 * n]), length(table[3 * n + 1]), first(table[3 * n + 2]), states(2 * length + 1), blank(a.blank),
        labels(table + 3 * a.batch + first), paths((2 * i64(first) + n) * a.rows) {}

  DEVICE int class_of(int state) const { return state % 2 ? labels[state / 2] : blank; }
};

// For a label: whether it is the first of its class in the target, and the index of the next, or 0.
struct Repeat { int is_first, next; };

DEVICE double log_sum(double a, double b, double c) {
  double most = fmax(a, fmax(b, c));
  if (most == -infinity<double>()) return a + b + c;
  return most + log(exp(F(a - most)) + exp(F(b - most)) + exp(F(c - most)));
}

// The paths into a state from the step before, whose are `row`. Going by -1 reads time and the target backwards.
DEVICE double arriving(const double* row, int state, int by, const Sequence& s) {
  int near = state - by, far = state - 2 * by;
  bool may_skip = u32(far) < s.states && s.class_of(far) != s.class_of(state);
  return log_sum(row[state], u32(near) < s.states ? row[near] : -infinity<double>(), may_skip ? row[far] : -infinity<double>());
}

// A block takes one sequence. For the gradient, it leaves the probability of each state at each step in `paths`.
KERNEL(THREADS) ctc_paths(const T* log_probs, const int* table, double* paths, Repeat* repeats, T* losses, Shape a) {
  i64 n = block_id();
  if (n >= a.batch) return;
  Sequence s(table, n, a);
  auto row = [&](i64 index) { return paths + s.paths + index * s.states; };
  auto forward_row = [&](int step) { return row(BACKWARD ? 2 + step : step % 2); };
  auto emitted = [&](int step, int state) { return widen(log_probs[(step * a.batch + n) * a.classes + s.class_of(state)]); };

  for (int step = 0; step < s.steps; step++) {
    for (int state = threadIdx.x; state < s.states; state += THREADS) {
      double before = step ? arriving(forward_row(step - 1), state, 1, s) : state < 2 ? 0 : -infinity<double>();
      forward_row(step)[state] = before + emitted(step, state);
    }
    __syncthreads();
  }
  double log_likelihood = s.steps ? arriving(forward_row(s.steps - 1), s.states - 1, 1, s) : s.length ? -infinity<double>() : 0;
  if constexpr (!BACKWARD) {
    if (threadIdx.x == 0) losses[n] = narrow<T>(-log_likelihood);
    return;
  }

  for (int step = s.steps - 1; step >= 0; step--) {
    __syncthreads();
    for (int state = threadIdx.x; state < s.states; state += THREADS) {
      double after = step < s.steps - 1 ? arriving(row((step + 1) % 2), state, -1, s) : state >= s.states - 2 ? 0 : -infinity<double>();
      row(step % 2)[state] = after + emitted(step, state);
      forward_row(step)[state] = exp(F(forward_row(step)[state] + after - log_likelihood));
    }
  }
  for (int label = threadIdx.x; label < s.length; label += THREADS) {
    Repeat repeat = {true, 0};
    for (int other = s.length - 1; other >= 0; other--) {
      if (s.labels[other] != s.labels[label]) continue;
      if (other > label) repeat.next = other;
      if (other < label) repeat.is_first = false;
    }
    repeats[s.first + label] = repeat;
  }
}

#if BACKWARD

// A block takes one step of one sequence. One thread adds up each class, so the order is fixed.
KERNEL(GRADIENT_THREADS) ctc_gradient(const T* dy, const T* log_probs, const int* table, const double* paths, const Repeat* repeats, T* dx, Shape a) {
  i64 step = block_id(), n = peel(step, a.batch);
  if (step >= a.steps) return;
  Sequence s(table, n, a);
  log_probs += block_id() * a.classes, dx += block_id() * a.classes;
  if (step >= s.steps) {
    for (i64 c = threadIdx.x; c < a.classes; c += GRADIENT_THREADS) dx[c] = {};
    return;
  }
  const double* states = paths + s.paths + (2 + step) * s.states;
  F factor = widen(dy[n]), of_blank = 0;
  for (int state = 2 * threadIdx.x; state < s.states; state += 2 * GRADIENT_THREADS) of_blank += states[state];
  of_blank = reduce(of_blank, GRADIENT_THREADS, Sum());
  auto write = [&](i64 c, F probability) { dx[c] = narrow<T>((exp(widen(log_probs[c])) - probability) * factor); };
  bool is_impossible = of_blank != of_blank;
  for (i64 c = threadIdx.x; c < a.classes; c += GRADIENT_THREADS) write(c, c == s.blank || is_impossible ? of_blank : 0);
  __syncthreads();
  repeats += s.first;
  for (int label = threadIdx.x; label < s.length; label += GRADIENT_THREADS) {
    if (!repeats[label].is_first) continue;
    F probability = states[2 * label + 1];
    for (int next = repeats[label].next; next; next = repeats[next].next) probability += states[2 * next + 1];
    write(s.labels[label], probability);
  }
}

#endif
