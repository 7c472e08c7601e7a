// Local response normalization of (outer, channels, inner). A thread takes WIDTH neighbours along the inner axis.
// Macros: T and WIDTH. An element's base is k + factor * (its window's sum of squares).
#include "common.h"

typedef Wide<T> F;

struct Windows {
  i64 count, channels, inner, before, after;
  double factor, beta, k;
};

// Calls visit(offset) for each channel that exists, from `before` channels before that of `at` to `after` after it.
template <class Visit> DEVICE void each_in_window(i64 at, i64 before, i64 after, const Windows& a, Visit visit) {
  i64 rest = at;
  peel(rest, a.inner);
  i64 channel = peel(rest, a.channels), last = at + smaller(after, a.channels - 1 - channel) * a.inner;
  for (i64 offset = at - smaller(before, channel) * a.inner; offset <= last; offset += a.inner) visit(offset);
}

DEVICE void find_bases(const T* x, i64 at, const Windows& a, F (&bases)[WIDTH]) {
  F sums[WIDTH] = {};
  each_in_window(at, a.before, a.after, a, [&](i64 offset) {
    Pack<T, WIDTH> xs = load<WIDTH>(x + offset);
    UNROLL for (int i = 0; i < WIDTH; i++) sums[i] += xs[i] * xs[i];
  });
  UNROLL for (int i = 0; i < WIDTH; i++) bases[i] = F(a.k) + F(a.factor) * sums[i];
}

// base ** -beta. `pow` is long, so it gets only the bases that have no finite logarithm.
DEVICE F scale_for(F base, const Windows& a) {
  return base > 0 && base < infinity<F>() ? exp2(F(-a.beta) * log2(base)) : pow(base, F(-a.beta));
}

KERNEL(256) lrn_forward(const T* x, T* y, Windows a) {
  i64 at = thread_id() * WIDTH;
  if (at >= a.count) return;
  F bases[WIDTH], results[WIDTH];
  find_bases(x, at, a, bases);
  Pack<T, WIDTH> xs = load<WIDTH>(x + at);
  UNROLL for (int i = 0; i < WIDTH; i++) results[i] = xs[i] * scale_for(bases[i], a);
  store(y + at, packed<T>(results));
}

// The gradient's first launch: what each element's result passes back through its base.
KERNEL(256) lrn_shares(const T* dy, const T* x, F* shares, Windows a) {
  i64 at = thread_id() * WIDTH;
  if (at >= a.count) return;
  F bases[WIDTH];
  find_bases(x, at, a, bases);
  Pack<T, WIDTH> dys = load<WIDTH>(dy + at), xs = load<WIDTH>(x + at);
  UNROLL for (int i = 0; i < WIDTH; i++) shares[at + i] = dys[i] * (xs[i] * scale_for(bases[i], a) / bases[i]);
}

KERNEL(256) lrn_backward(const T* dy, const T* x, T* dx, const F* shares, Windows a) {
  i64 at = thread_id() * WIDTH;
  if (at >= a.count) return;
  F bases[WIDTH], sums[WIDTH] = {}, results[WIDTH], slope = 2 * F(a.factor) * F(a.beta);
  find_bases(x, at, a, bases);
  each_in_window(at, a.after, a.before, a, [&](i64 offset) {  // the windows that hold this channel
    UNROLL for (int i = 0; i < WIDTH; i++) sums[i] += shares[offset + i];
  });
  Pack<T, WIDTH> dys = load<WIDTH>(dy + at), xs = load<WIDTH>(x + at);
  UNROLL for (int i = 0; i < WIDTH; i++) results[i] = dys[i] * scale_for(bases[i], a) - slope * xs[i] * sums[i];
  store(dx + at, packed<T>(results));
}
