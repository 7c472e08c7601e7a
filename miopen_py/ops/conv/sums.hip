// Sums (outer, channels, inner) for each channel: a bias gradient, or the parts of a split reduction.
// Macros: FROM and TO, the types. Each of `parts` blocks leaves its own row of sums, in a fixed order.
#include "common.h"

struct Sums {
  i64 outer, channels, inner, parts;
  int width;  // the channels that a block takes
};

KERNEL(256) channel_sums(const FROM* from, TO* to, Sums a) {
  i64 part = block_id(), channel = peel(part, (a.channels + a.width - 1) / a.width) * a.width + threadIdx.x % a.width;
  i64 height = 256 / a.width, step = a.parts * height;
  i64 rows = part < a.parts && channel < a.channels ? a.outer * a.inner : 0;
  Wide<FROM> sum = 0;
  for (i64 row = part * height + threadIdx.x / a.width; row < rows; row += 8 * step) {
    Wide<FROM> few = 0;
    UNROLL for (int k = 0; k < 8; k++) {
      i64 outer = row + k * step, inner = a.inner > 1 ? peel(outer, a.inner) : 0;
      if (outer < a.outer) few += widen(from[(outer * a.channels + channel) * a.inner + inner]);
    }
    sum += few;
  }
  if (height > 1) sum = reduce_columns<256>(sum, a.width, Sum());
  if (rows && threadIdx.x < a.width) to[part * a.channels + channel] = narrow<TO>(sum);
}
