// A reduction's gradient: each result's is spread over its elements. Macros: T, KIND, WIDTH, and COLUMNS, which says
// whether neighbouring elements have neighbouring results, or else share one.
#include "common.h"

enum { SUM, MEAN, PROD, NORM1, NORM2, MAX, MIN };

typedef Wide<T> F;

struct Runs {
  i64 count, lengths[33], result_strides[33];  // innermost run first; a reduced run's stride is 0
  double population;
  int rank;
};

// `value` and `tag` are what reduce.hip made of the result's elements.
DEVICE F gradient(F dy, F x, const F* value, const i64* tag, F population) {
  if constexpr (KIND == SUM) return dy;
  else if constexpr (KIND == MEAN) return dy / population;
  else if constexpr (KIND == NORM1) return dy * F((x > 0) - (x < 0));
  else if constexpr (KIND == NORM2) return dy * (*value == 0 ? 0 : x / *value);
  else if constexpr (KIND == PROD) return dy * (*value / (x == 0 ? 1 : x) * F(*tag == (x == 0)));
  else return dy * (*value != *value ? *value : F(x == *value) / F(*tag));
}

KERNEL(256) reduce_spread(const T* dy, const T* x, const F* values, const i64* tags, T* dx, Runs a) {
  i64 at = thread_id() * WIDTH, rest = at, result = 0;
  if (at >= a.count) return;
  Pack<T, WIDTH> xs = {};
  if constexpr (KIND != SUM && KIND != MEAN) xs = load<WIDTH>(x + at);
  for (int run = 0; run < a.rank; run++) result += peel(rest, a.lengths[run]) * a.result_strides[run];
  Pack<T, COLUMNS ? WIDTH : 1> dys = load<COLUMNS ? WIDTH : 1>(dy + result);
  F gradients[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; i++) {
    int next = COLUMNS ? i : 0;
    gradients[i] = gradient(dys[next], xs[i], values + result + next, tags + result + next, a.population);
  }
  store(dx + at, packed<T>(gradients));
}
