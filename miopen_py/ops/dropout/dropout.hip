// Dropout over flat memory, with the mask that reference.py defines. Macros: T, COUNTER_RANK and COUNTER_ROWS.
// The strides are those of the counter, so an element costs two additions, two multiplications, two shifts and two XORs.
#include "strides.h"

typedef Wide<T> F;
constexpr int N = 16 / sizeof(T), PACKS = 2, THREADS = 256;

struct Elements {
  i64 count;
  Axes counter;
};

struct Mask { u64 start; u32 threshold; F scale; };

DEVICE u32 draw(u64 counter) {
  u32 high = counter >> 32, bits = (high ^ high >> 16) * 0x7feb352du + u32(counter);
  return (bits ^ bits >> 15) * 0x846ca68bu;
}

template <int WIDTH> DEVICE void write(T* y, i64 at, Pack<T, WIDTH> x, Mask mask, const Elements& a) {
  u64 offsets[WIDTH];
  offsets_of<COUNTER_RANK, COUNTER_ROWS>(at, a.counter, offsets);
  F results[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; i++) results[i] = x[i] * (draw(mask.start + offsets[i]) >= mask.threshold ? mask.scale : 0);
  store(y + at, packed<T>(results));
}

KERNEL(THREADS) dropout_map(const T* x, T* y, double start_high, double start_low, double threshold, double scale, Elements a) {
  i64 first = (block_id() * PACKS * THREADS + threadIdx.x) * N, whole = a.count / N * N;
  Pack<T, N> xs[PACKS] = {};
  UNROLL for (int p = 0; p < PACKS; p++)
    if (i64 at = first + p * THREADS * N; at < whole) xs[p] = load<N>(x + at);
  Mask mask = {u64(u32(start_high)) << 32 | u32(start_low), u32(threshold), F(scale)};
  UNROLL for (int p = 0; p < PACKS; p++)
    if (i64 at = first + p * THREADS * N; at < whole) write(y, at, xs[p], mask, a);
  if (i64 at = whole + thread_id(); at < a.count) write(y, at, load<1>(x + at), mask, a);
}
