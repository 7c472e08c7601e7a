// Makes seeded data, and compares two results, without leaving the device. Macro: T.
#include "common.h"

constexpr int THREADS = 256, N = 16 / sizeof(T);

// The tensors' memory is padded to whole packs.
struct Seeded { i64 count; u32 seed; float low, high; };
struct Compared { i64 count, threads; };

DEVICE u32 mixed(u32 bits) {
  bits = (bits ^ bits >> 16) * 0x7feb352du;
  bits = (bits ^ bits >> 15) * 0x846ca68bu;
  return bits ^ bits >> 16;
}

// Uniform values from `low` to `high`.
KERNEL(THREADS) fill_seeded(T* out, Seeded a) {
  i64 first = thread_id() * N;
  if (first >= a.count) return;
  u32 bits = mixed(u32(thread_id()) + mixed(a.seed));
  Wide<T> values[N];
  UNROLL for (int i = 0; i < N; i++) {
    bits = bits * 1664525u + 1013904223u;
    values[i] = a.low + (a.high - a.low) * (float(bits >> 8) * 0x1p-24f);
  }
  store(out + first, packed<T>(values));
}

// Each block writes the largest difference that it saw, and the largest finite value of `ours`. The difference is
// infinite where only one of the two is a number, or where they are unlike infinities.
KERNEL(THREADS) largest_difference(const T* ours, const T* theirs, float* found, Compared a) {
  float difference = 0, largest = 0;
  for (i64 first = thread_id() * N; first < a.count; first += a.threads * N) {
    Pack<T, N> these = load<N>(ours + first), those = load<N>(theirs + first);
    UNROLL for (int i = 0; i < N; i++) {
      auto x = these[i], y = those[i];
      if (first + i >= a.count) continue;
      if (fabsf(x) < infinity<float>()) largest = larger(largest, fabsf(x));
      if (x == y || (x != x && y != y)) continue;
      float apart = is<T, int32> || is<T, int64> ? fabsf(i64(x) - i64(y)) : fabsf(x - y);
      difference = apart == apart ? larger(difference, apart) : infinity<float>();
    }
  }
  difference = reduce(difference, THREADS, Max());
  largest = reduce(largest, THREADS, Max());
  if (threadIdx.x == 0) found[2 * block_id()] = difference, found[2 * block_id() + 1] = largest;
}
