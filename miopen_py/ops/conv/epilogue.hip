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
