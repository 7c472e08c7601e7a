// Copies sequences, with zeros past the end of each. Macro: T.
#include "common.h"

struct Sequences { i64 steps, batch, width, step_rows, sequence_rows; };

KERNEL(256) recurrent_mask(const T* x, const int* lengths, T* out, Sequences a) {
  i64 step = thread_id(), value = peel(step, a.width), sequence = peel(step, a.batch);
  i64 at = (step * a.step_rows + sequence * a.sequence_rows) * a.width + value;
  if (step < a.steps) out[at] = step < lengths[sequence] ? x[at] : T{};
}
