// Corrects MIOpen's max pooling, which skips NaN and takes the lowest finite value for the least there is. A thread
// that finds such an element gives it the windows that it should have won. `winners` may be null.
#include "pool.h"

KERNEL(THREADS) pool_mend(const T* x, T* y, u32* winners, Shape a) {
  if (thread_id() >= a.outputs) return;
  F value = widen(x[thread_id()]), lowest = is<T, float16> ? -65504.f : -3.38e38f;
  if (value > lowest) return;
  bool is_nan = value != value;
  Place p = place<true>(thread_id(), a);
  Box spanning = windows(p.at, a);
  for (i64 n = 0; n < i64(spanning.count[0]) * spanning.count[1] * spanning.count[2]; n++) {
    Index window[3], at[3];
    i64 rest = n;
    UNROLL for (int i = 2; i >= 0; i--) window[i] = spanning.first[i] + peel(rest, i64(spanning.count[i]));
    Box box = elements(window, a);
    i64 count = i64(box.count[0]) * box.count[1] * box.count[2];
    bool beaten = false;
    for (i64 k = 0; k < count && !beaten; k++) {  // from the end where a rival is likeliest
      rest = is_nan ? count - 1 - k : k;
      UNROLL for (int i = 2; i >= 0; i--) at[i] = box.first[i] + peel(rest, i64(box.count[i]));
      Index index = flat<true>(p.outer, at, a);
      F rival = widen(x[index]);
      beaten = is_nan ? rival != rival && index > thread_id() : !(rival <= value) || (rival == value && index < thread_id());
    }
    if (beaten) continue;
    Index index = flat<false>(p.outer, window, a);
    y[index] = x[thread_id()];
    if (winners) winners[index] = flat<true>(0, p.at, a);
  }
}
