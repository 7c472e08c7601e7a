// Bias, residual and activation, in place, after a convolution by MIOpen. A thread takes WIDTH neighbours.
#include "conv.h"

struct Epilogue {
  i64 count, channels, inner;  // inner: the elements from one channel to the next
  Activation activation;
};

KERNEL(256) conv_epilogue(const Result* bias, const Result* residual, Result* out, Epilogue a) {
  i64 at = thread_id() * WIDTH, rest = at;
  if (at >= a.count) return;
  peel(rest, a.inner);
  i64 channel = peel(rest, a.channels);
  Pack<Result, WIDTH> values = load<WIDTH>(out + at);
  Total shared = bias && a.inner > 1 ? widen(bias[channel]) : 0, sums[WIDTH];
  UNROLL for (int i = 0; i < WIDTH; i++) sums[i] = values[i] + shared;
  finish(sums, a.inner > 1 ? nullptr : bias, residual, out, channel, at, a.activation);
}
