// Turns MIOpen's gradient, which is by the probabilities and unwritten past a sequence's end, into PyTorch's. Macro: T.
#include "common.h"

struct Shape { i64 count, batch, classes; };

KERNEL(256) ctc_mend(const T* dy, const T* log_probs, const int* lengths, T* dx, Shape a) {
  i64 at = thread_id(), step = at;
  if (at >= a.count) return;
  peel(step, a.classes);
  i64 n = peel(step, a.batch);
  dx[at] = narrow<T>(step < lengths[n] ? exp(widen(log_probs[at])) * (1 + widen(dx[at])) * widen(dy[n]) : 0);
}
