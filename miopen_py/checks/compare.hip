// Makes seeded data, finds stray writes, and compares two results, without leaving the device. Macro: T.
#include "common.h"

constexpr int THREADS = 256, N = 16 / sizeof(T);

struct Seeded { i64 count; u32 seed; float low, high; };
struct Bands { i64 starts[32]; int length, byte; };
struct Compared { i64 count, threads; };
struct Combined { i64 count; };

DEVICE u32 mixed(u32 bits) {
  bits = (bits ^ bits >> 16) * 0x7feb352du;
  bits = (bits ^ bits >> 15) * 0x846ca68bu;
  return bits ^ bits >> 16;
}

// Uniform values from `low` to `high`, times `gain`. The tensor's memory is padded to whole packs.
// Given a flag, it writes no values, and sets the flag if the tensor no longer has them.
KERNEL(THREADS) fill_seeded(T* tensor, u8* has_changed, double gain, Seeded a) {
  i64 first = thread_id() * N;
  if (first >= a.count) return;
  u32 bits = mixed(u32(thread_id()) + mixed(a.seed));
  Wide<T> values[N];
  UNROLL for (int i = 0; i < N; i++) {
    bits = bits * 1664525u + 1013904223u;
    values[i] = float(gain) * (a.low + (a.high - a.low) * (float(bits >> 8) * 0x1p-24f));
  }
  Pack<T, N> seeded = packed<T>(values);
  if (!has_changed) return store(tensor + first, seeded);
  Pack<T, N> now = load<N>(tensor + first);
  UNROLL for (int i = 0; i < 4; i++)
    if (now.words[i] != seeded.words[i]) *has_changed = 1;
}

// Each block sets its own flag if its guard band holds anything but `byte`.
KERNEL(THREADS) inspect_bands(u8* has_changed, Bands a) {
  const u8* band = reinterpret_cast<const u8*>(a.starts[blockIdx.x]);
  for (int i = threadIdx.x; i < a.length; i += THREADS)
    if (band[i] != a.byte) has_changed[blockIdx.x] = 1;
}

// The fields of Summary in on_device.py. Those before ERRORS are maxima, so a flag is 0 or 1; the rest are sums.
enum Field { DIFFERENCE, LARGEST, UNLIKE, NOT_FINITE, OTHER_NOT_FINITE, ERRORS, ERRORS_TIMES_VALUES, SQUARES, FIELDS };
typedef decltype(Wide<T>() + 0.f) Real;

DEVICE Real magnitude(Real x) { return x < 0 ? -x : x; }

DEVICE void summarize(Wide<T> x, Wide<T> other, Real (&found)[FIELDS]) {
  bool is_finite = magnitude(x) < infinity<Real>(), other_is_finite = magnitude(other) < infinity<Real>();
  if (!is_finite) found[NOT_FINITE] = 1;
  if (!other_is_finite) found[OTHER_NOT_FINITE] = 1;
  else found[LARGEST] = larger(found[LARGEST], magnitude(other));
  if (is_finite && other_is_finite) {
    Real apart = is<T, int32> || is<T, int64> ? Real(i64(x) - i64(other)) : Real(x - other);
    found[DIFFERENCE] = larger(found[DIFFERENCE], magnitude(apart));
    if constexpr (sizeof(T) == 2 || is<T, float>) {
      found[ERRORS] += apart;
      found[ERRORS_TIMES_VALUES] += apart * other;
      found[SQUARES] += other * other;
    }
  } else if (x != other && (x == x || other == other)) {
    found[UNLIKE] = 1;
  }
}

DEVICE void write_summary(double* summary, Real (&found)[FIELDS]) {
  UNROLL for (int field = 0; field < FIELDS; field++) {
    Real total = field < ERRORS ? reduce(found[field], THREADS, Max()) : reduce(found[field], THREADS, Sum());
    if (threadIdx.x == 0) summary[field] = total;
  }
}

// Each block writes the summary of its part of the two tensors.
KERNEL(THREADS) summarize_parts(const T* values, const T* others, double* summaries, Compared a) {
  Real found[FIELDS] = {};
  i64 in_packs = a.count - a.count % N;
  for (i64 first = thread_id() * N; first < in_packs; first += a.threads * N) {
    Pack<T, N> these = load<N>(values + first), those = load<N>(others + first);
    UNROLL for (int i = 0; i < N; i++) summarize(these[i], those[i], found);
  }
  i64 last = in_packs + thread_id();
  if (last < a.count) summarize(widen(values[last]), widen(others[last]), found);
  write_summary(summaries + FIELDS * block_id(), found);
}

// One block combines `count` summaries.
KERNEL(THREADS) combine_summaries(const double* parts, double* summary, Combined a) {
  Real found[FIELDS] = {};
  for (i64 part = threadIdx.x; part < a.count; part += THREADS) {
    UNROLL for (int field = 0; field < FIELDS; field++) {
      Real value = parts[FIELDS * part + field];
      found[field] = field < ERRORS ? larger(found[field], value) : found[field] + value;
    }
  }
  write_summary(summary, found);
}
