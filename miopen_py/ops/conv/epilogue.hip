// Bias, residual and activation: in place after a convolution by MIOpen, or on the sum of a split convolution's parts.
// A thread takes WIDTH neighbours.
#include "conv.h"

struct Epilogue {
  i64 count, channels, inner;  // inner: the elements from one channel to the next
  Activation activation;
  int parts;  // 0 to take the sums from `out`
};

KERNEL(256) conv_epilogue(const Result* bias, const Result* residual, Result* out, const Total* parts, Epilogue a) {
  constexpr int PIECE = smaller<int>(WIDTH, 16 / sizeof(Total));
  i64 at = thread_id() * WIDTH, rest = at, channel = 0;
  if (at >= a.count) return;
  if (bias) peel(rest, a.inner), channel = peel(rest, a.channels);
  Total sums[WIDTH] = {};
  if (!a.parts) {
    Pack<Result, WIDTH> values = load<WIDTH>(out + at);
    UNROLL for (int i = 0; i < WIDTH; i++) sums[i] = values[i];
  }
  _Pragma("unroll 8") for (int part = 0; part < a.parts; part++)
    UNROLL for (int first = 0; first < WIDTH; first += PIECE) {
      Pack<Total, PIECE> values = load<PIECE>(parts + part * a.count + at + first);
      UNROLL for (int i = 0; i < PIECE; i++) sums[first + i] += values[i];
    }
  finish(sums, bias, residual, out, channel, at, a.activation, a.inner == 1);
}

struct Parts {
  i64 parts, count;
  int width;  // the results that a block takes
};

// Adds many parts, in a fixed order, where there is nothing else to do.
KERNEL(256) conv_sums(const Total* from, Result* to, Parts a) {
  i64 result = block_id() * a.width + threadIdx.x % a.width, height = 256 / a.width;
  i64 parts = result < a.count ? a.parts : 0;
  Total sum = 0;
  for (i64 part = threadIdx.x / a.width; part < parts; part += 8 * height) {
    Total few = 0;
    UNROLL for (int k = 0; k < 8; k++)
      if (part + k * height < parts) few += from[(part + k * height) * a.count + result];
    sum += few;
  }
  if (height > 1) sum = reduce_columns<256>(sum, a.width, Sum());
  if (parts && threadIdx.x < a.width) to[result] = narrow<Result>(sum);
}
