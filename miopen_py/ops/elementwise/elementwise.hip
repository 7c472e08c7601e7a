// Writes y, or the terms of one gradient, as flat memory. Macros: T and RESULT, the types read and written; KIND; WHAT;
// PACKS, for each thread; and A_READING and B_READING, which are the template arguments of `fetch`.
#include "strides.h"

enum { ADD, SUB, MUL, DIV, MAX, MIN };  // KIND
enum { Y, DA, DB };                     // WHAT
enum { FLAT, WHOLE_PACKS, REPEATED, ONE_BY_ONE };

typedef Wide<T> F;
constexpr int N = 16 / sizeof(RESULT), THREADS = 256;

struct Operands {
  i64 count;
  Axes a, b;
};

DEVICE F value(F dy, F a, F b) {
  if constexpr (KIND == ADD) return WHAT == Y ? a + b : dy;
  else if constexpr (KIND == SUB) return WHAT == Y ? a - b : WHAT == DA ? dy : -dy;
  else if constexpr (KIND == MUL) return WHAT == Y ? a * b : dy * (WHAT == DA ? b : a);
  else if constexpr (KIND == DIV) return WHAT == Y ? a / b : WHAT == DA ? dy / b : -dy * (a / b / b);
  bool a_wins = KIND == MAX ? a > b : a < b, b_wins = KIND == MAX ? b > a : b < a;
  if constexpr (WHAT == Y) return a_wins || a != a ? a : b;
  else return (WHAT == DA ? b_wins : a_wins) ? 0 : a == b ? dy / 2 : dy;
}

// The operand's elements for the results from `at` on.
template <int WIDTH, int HOW, int RANK, int ROWS> DEVICE Pack<T, WIDTH> fetch(const T* x, i64 at, const Axes& axes) {
  if constexpr (HOW == FLAT) return load<WIDTH>(x + at);
  u64 offsets[WIDTH];
  offsets_of<RANK, ROWS>(at, axes, offsets);
  if constexpr (HOW == WHOLE_PACKS) return load<WIDTH>(x + i64(offsets[0]));
  Pack<T, 1> elements[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; i++) elements[i] = load<1>(x + i64(offsets[HOW == REPEATED ? 0 : i]));
  return transposed<WIDTH>(elements, 0);
}

template <int WIDTH> struct Inputs {
  Pack<T, WIDTH> dys, as, bs;

  DEVICE void read(const T* dy, const T* a, const T* b, i64 at, const Operands& operands) {
    if constexpr (WHAT != Y) dys = load<WIDTH>(dy + at);
    as = fetch<WIDTH, A_READING>(a, at, operands.a), bs = fetch<WIDTH, B_READING>(b, at, operands.b);
  }

  DEVICE void write(RESULT* to) const {
    F results[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) results[i] = value(dys[i], as[i], bs[i]);
    store_at_once(to, packed<RESULT>(results));
  }
};

KERNEL(THREADS) elementwise_map(const T* dy, const T* a, const T* b, RESULT* out, Operands operands) {
  i64 first = (block_id() * PACKS * THREADS + threadIdx.x) * N, whole = operands.count / N * N;
  if (first < whole) {
    Inputs<N> packs[PACKS] = {};
    i64 places[PACKS];  // past the end, the first pack is done again: a branch would keep the loads from overlapping
    UNROLL for (int p = 0; p < PACKS; p++) {
      places[p] = first + p * THREADS * N < whole ? first + p * THREADS * N : first;
      packs[p].read(dy, a, b, places[p], operands);
    }
    UNROLL for (int p = 0; p < PACKS; p++) packs[p].write(out + places[p]);
  }
  if (i64 at = whole + thread_id(); at < operands.count) {
    Inputs<1> last = {};
    last.read(dy, a, b, at, operands), last.write(out + at);
  }
}
