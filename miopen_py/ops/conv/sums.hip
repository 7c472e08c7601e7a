// Adds the many parts of a split convolution, in a fixed order. Macros: FROM and TO, the types.
#include "common.h"

struct Parts {
  i64 parts, count;
  int width;  // the results that a block takes
};

KERNEL(256) conv_sums(const FROM* from, TO* to, Parts a) {
  i64 result = block_id() * a.width + threadIdx.x % a.width, height = 256 / a.width;
  i64 parts = result < a.count ? a.parts : 0;
  Wide<FROM> sum = 0;
  for (i64 part = threadIdx.x / a.width; part < parts; part += 8 * height) {
    Wide<FROM> few = 0;
    UNROLL for (int k = 0; k < 8; k++)
      if (part + k * height < parts) few += widen(from[(part + k * height) * a.count + result]);
    sum += few;
  }
  if (height > 1) sum = reduce_columns<256>(sum, a.width, Sum());
  if (parts && threadIdx.x < a.width) to[result] = narrow<TO>(sum);
}
