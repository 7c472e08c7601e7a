// Softmax over the middle axis of (outer, length, inner). Macros: T, BACKWARD, STRATEGY, and the strategy's own.
//
// A line of the tensor is first boiled down to a Summary; each element's result follows from that alone.
#include "common.h"

#define ROWS 0     // inner == 1, and a row fits in one block's registers: one read, one write
#define CHUNKS 1   // inner == 1, and rows are longer: blocks summarize chunks, then a second launch finishes them
#define COLUMNS 2  // inner > 1

typedef Wide<T> F;

// Forward: the largest x, and the sum of exp(x - largest). Backward: the sum of dy (log) or of dy * y.
struct Summary { F largest, sum; };

struct Shape {
  i64 outer, length, inner, chunk;
  int team, log;  // team: the threads that share a row, or the chunks in a row, or the columns in a block
};

// exp(x - y)
DEVICE F exp_difference(F x, F y) {
  if constexpr (sizeof(T) == 8) return exp(double(x - y));
  else return quick_exp(x - y);
}

// Where all of a line so far is masked, -inf - -inf must not poison the sum.
DEVICE F finite(F largest) { return largest == -infinity<F>() ? 0 : largest; }

DEVICE F logarithm(F x) {
  if constexpr (sizeof(T) == 8) return log(double(x));
  else return logf(x);
}

// N neighbours of x, or of dy and y.
template <int N> struct Values {
  Pack<T, N> first, y;

  // Elements that change no summary.
  static DEVICE Values neutral() {
    F values[N];
    UNROLL for (int i = 0; i < N; i++) values[i] = BACKWARD ? 0 : -infinity<F>();
    return {packed<T>(values), {}};
  }

  static DEVICE Values read(const T* first, const T* y, i64 at) {
    if constexpr (BACKWARD) return {load<N>(first + at), load<N>(y + at)};
    else return {load<N>(first + at), {}};
  }

  DEVICE F term(int i, F largest, bool log) const {
    if constexpr (BACKWARD) return log ? first[i] : first[i] * y[i];
    else return exp_difference(first[i], largest);
  }

  DEVICE F result(int i, Summary s, bool log) const {
    if constexpr (BACKWARD) return log ? first[i] - exp_difference(y[i], 0) * s.sum : y[i] * (first[i] - s.sum);
    else return log ? first[i] - s.largest - s.sum : exp_difference(first[i], s.largest) * s.sum;
  }
};

// Turns a whole line's sum into what result() needs.
DEVICE Summary finished(Summary s, bool log) {
  if constexpr (BACKWARD) return s;
  else return {finite(s.largest), log ? logarithm(s.sum) : 1 / s.sum};
}

// The sum of `s` on the scale of a larger maximum.
DEVICE F rescaled(Summary s, F largest) { return BACKWARD ? s.sum : s.sum * exp_difference(s.largest, finite(largest)); }

template <class Reduce> DEVICE Summary combined(Summary mine, Reduce across) {
  F largest = BACKWARD ? 0 : across(mine.largest, Max());
  return {largest, across(rescaled(mine, largest), Sum())};
}

#if STRATEGY != COLUMNS

constexpr int N = 16 / sizeof(T);

// PACKS packs of a row, `step` elements apart. Packs are aligned in memory, so if the row's length is no multiple
// of N (RAGGED), its first and last packs stick out of it and go element by element.
struct Slice {
  Values<N> packs[PACKS];
  int at, step, end;  // relative to the pointers given, where the row starts at 0 or before

  DEVICE bool whole(int start) const { return start + N <= end && (!RAGGED || start >= 0); }
  DEVICE bool holds(int index) const { return RAGGED && index >= 0 && index < end; }

  DEVICE void read(const T* first, const T* y) {
    UNROLL for (int p = 0; p < PACKS; p++) {
      int start = at + p * step;
      packs[p] = whole(start) ? Values<N>::read(first, y, start) : Values<N>::neutral();
    }
    UNROLL for (int p = 0; p < PACKS; p++) {
      int start = at + p * step;
      if (RAGGED && !whole(start) && start < end) {
        UNROLL for (int i = 0; i < N; i++) {
          if (holds(start + i)) packs[p].first.at[i] = first[start + i];
          if (holds(start + i) && BACKWARD) packs[p].y.at[i] = y[start + i];
        }
      }
    }
  }

  DEVICE Summary summary(bool log) const {
    Summary s = {-infinity<F>(), 0};
    UNROLL for (int p = 0; p < PACKS; p++)
      UNROLL for (int i = 0; i < N; i++) s.largest = BACKWARD ? 0 : Max()(s.largest, packs[p].first[i]);
    UNROLL for (int p = 0; p < PACKS; p++)
      UNROLL for (int i = 0; i < N; i++) s.sum += packs[p].term(i, finite(s.largest), log);
    return s;
  }

  template <bool LOG> DEVICE void write(T* out, Summary s) const {
    UNROLL for (int p = 0; p < PACKS; p++) {
      int start = at + p * step;
      F values[N];
      UNROLL for (int i = 0; i < N; i++) values[i] = packs[p].result(i, s, LOG);
      Pack<T, N> results = packed<T>(values);
      if (whole(start)) store(out + start, results);
      else if (RAGGED && start < end)
        UNROLL for (int i = 0; i < N; i++) if (holds(start + i)) out[start + i] = results.at[i];
    }
  }

  DEVICE void write(T* out, Summary s, bool log) const { log ? write<true>(out, s) : write<false>(out, s); }
};

// This thread's slice of the `length` elements from `origin`, which a team of `size` threads shares.
DEVICE Slice slice(const T* first, const T* y, i64 origin, int length, int size) {
  Slice s;
  s.at = (threadIdx.x & (size - 1)) * N - (RAGGED ? origin % N : 0), s.step = size * N, s.end = length;
  s.read(first + origin, y + origin);
  return s;
}

#endif
#if STRATEGY == ROWS

DEVICE void rows(const T* first, const T* y, T* out, const Shape& a) {
  i64 row = thread_id() >> (31 - __clz(a.team)), origin = row * a.length;
  Slice mine = slice(first, y, origin, row < a.outer ? a.length : -N, a.team);
  Summary whole = combined(mine.summary(a.log), [&](F value, auto op) { return reduce(value, a.team, op); });
  mine.write(out + origin, finished(whole, a.log), a.log);
}

// Small problems come here, so each direction takes only its own pointers and Python need not rearrange them.
#if BACKWARD
KERNEL(1024) softmax_rows_backward(const T* dy, const T* y, T* dx, Shape a) { rows(dy, y, dx, a); }
#else
KERNEL(1024) softmax_rows(const T* x, T* y, Shape a) { rows(x, x, y, a); }
#endif

#elif STRATEGY == CHUNKS

constexpr int THREADS = 256, STEP = (THREADS * PACKS - RAGGED) * N;

DEVICE Summary across_block(Summary mine) {
  return combined(mine, [](F value, auto op) { return reduce(value, THREADS, op); });
}

KERNEL(THREADS) softmax_summarize(const T* first, const T* y, Summary* summaries, Shape a) {
  i64 row = block_id(), start = peel(row, a.team) * a.chunk, end = smaller(start + a.chunk, a.length);
  if (row >= a.outer) return;
  Summary total = {-infinity<F>(), 0};
  for (; start < end; start += STEP) {
    Summary next = slice(first, y, row * a.length + start, smaller<i64>(end - start, STEP), THREADS).summary(a.log);
    F largest = Max()(total.largest, next.largest);
    total = {largest, rescaled(total, largest) + rescaled(next, largest)};
  }
  total = across_block(total);
  if (threadIdx.x == 0) summaries[block_id()] = total;
}

// Runs backwards, since the end of the tensor is what the first launch left in the cache.
KERNEL(THREADS) softmax_finish(const T* first, const T* y, const Summary* summaries, T* out, Shape a) {
  i64 row = a.outer * a.team - 1 - block_id();
  if (row < 0) return;
  i64 start = peel(row, a.team) * a.chunk, end = smaller(start + a.chunk, a.length);
  Summary whole = threadIdx.x < a.team ? summaries[row * a.team + threadIdx.x] : Summary{-infinity<F>(), 0};
  Slice mine = slice(first, y, row * a.length + start, smaller<i64>(end - start, STEP), THREADS);
  whole = finished(across_block(whole), a.log);
  while (true) {
    mine.write(out + row * a.length + start, whole, a.log);
    if ((start += STEP) >= end) break;
    mine = slice(first, y, row * a.length + start, smaller<i64>(end - start, STEP), THREADS);
  }
}

#else

// Each thread walks down N neighbouring columns; a block is `team` threads wide.
KERNEL(256) softmax_columns(const T* first, const T* y, T* out, Shape a) {
  constexpr int N = WIDTH;
  i64 packs = a.inner / N, outer = block_id() * a.team + threadIdx.x % a.team;
  i64 column = peel(outer, packs) * N, origin = outer * a.length * a.inner + column;
  i64 top = threadIdx.x / a.team, step = 256 / a.team, length = outer < a.outer ? a.length : 0;
  Summary lines[N];
  UNROLL for (int i = 0; i < N; i++) lines[i] = {-infinity<F>(), 0};
  for (i64 row = top; row < length; row += 4 * step) {
    Values<N> values[4];
    UNROLL for (int k = 0; k < 4; k++)
      values[k] = row + k * step < length ? Values<N>::read(first, y, origin + (row + k * step) * a.inner) : Values<N>::neutral();
    UNROLL for (int i = 0; i < N; i++) {
      F largest = lines[i].largest;
      UNROLL for (int k = 0; k < 4; k++) largest = Max()(largest, values[k].first[i]);
      lines[i] = {largest, rescaled(lines[i], largest)};
      UNROLL for (int k = 0; k < 4; k++) lines[i].sum += values[k].term(i, finite(largest), a.log);
    }
  }
  UNROLL for (int i = 0; i < N; i++) {
    if (step > 1) lines[i] = combined(lines[i], [&](F value, auto op) { return reduce_columns<256>(value, a.team, op); });
    lines[i] = finished(lines[i], a.log);
  }
  for (i64 row = top; row < length; row += step) {
    Values<N> values = Values<N>::read(first, y, origin + row * a.inner);
    F results[N];
    UNROLL for (int i = 0; i < N; i++) results[i] = values.result(i, lines[i], a.log);
    store(out + origin + row * a.inner, packed<T>(results));
  }
}

#endif
