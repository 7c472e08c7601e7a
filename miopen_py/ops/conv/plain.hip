// The plain convolution: any valid problem, in either layout, with 64-bit indices throughout.
#include "conv.h"

struct Line { i64 x, window, y, stride, pad, dilation; };

struct Plain {
  Line axes[3];
  i64 x[5], w[5], y[5];                      // strides
  i64 count, batch, channels, filters, groups;  // results; images; and the channels of x and of y in one group
  Activation activation;
  int channels_last, team;
};

// Splits the flat index of a packed result into its first axis, which is returned, its second, and the rest.
DEVICE i64 coordinates(i64 index, bool channels_last, i64 channels, i64& channel, i64 (&at)[3]) {
  if (channels_last) channel = peel(index, channels);
  UNROLL for (int i = 2; i >= 0; i--) at[i] = peel(index, at[i]);
  if (!channels_last) channel = peel(index, channels);
  return index;
}

// Where a tap leads from a position of the result: in x going forward, in y going back. Negative if nowhere.
DEVICE i64 source(const Line& line, i64 at, i64 tap) {
  i64 shift = tap * line.dilation - line.pad;
  if (DIRECTION != DATA) return at * line.stride + shift < line.x ? at * line.stride + shift : -1;
  i64 steps = at - shift;
  return steps >= 0 && peel(steps, line.stride) == 0 && steps < line.y ? steps : -1;
}

#if DIRECTION != WEIGHTS

// One thread for each result.
KERNEL(256) conv_plain(const T* data, const T* w, const Result* bias, const Result* residual, Result* out, Plain a) {
  constexpr bool forward = DIRECTION == FORWARD;
  i64 index = thread_id(), channel, at[3];
  if (index >= a.count) return;
  i64 made = forward ? a.filters : a.channels, summed = forward ? a.channels : a.filters, strides[5];
  UNROLL for (int i = 0; i < 5; i++) strides[i] = forward ? a.x[i] : a.y[i];
  UNROLL for (int i = 0; i < 3; i++) at[i] = forward ? a.axes[i].y : a.axes[i].x;
  i64 image = coordinates(index, a.channels_last, made * a.groups, channel, at), group = channel / made;
  data += image * strides[0] + group * summed * strides[1];
  w += forward ? channel * a.w[0] : group * a.filters * a.w[0] + channel % made * a.w[1];
  Total sum[1] = {};
  for (i64 i = 0; i < a.axes[0].window; i++)
    for (i64 j = 0; j < a.axes[1].window; j++)
      for (i64 k = 0; k < a.axes[2].window; k++) {
        i64 z = source(a.axes[0], at[0], i), y = source(a.axes[1], at[1], j), x = source(a.axes[2], at[2], k);
        if ((z | y | x) < 0) continue;
        const T* pixel = data + z * strides[2] + y * strides[3] + x * strides[4];
        const T* tap = w + i * a.w[2] + j * a.w[3] + k * a.w[4];
        Total part = 0;
        for (i64 c = 0; c < summed; c++) part += widen(pixel[c * strides[1]]) * widen(tap[c * a.w[forward]]);
        sum[0] += part;
      }
  finish(sum, bias, residual, out, channel, index, a.activation);
}

#else

// One team of threads for each weight. Its sum runs over the whole batch, so it is kept in double.
KERNEL(256) conv_plain(const T* y, const T* x, const Result*, const Result*, Result* out, Plain a) {
  i64 index = thread_id(), member = peel(index, a.team), channel, tap[3];
  UNROLL for (int i = 0; i < 3; i++) tap[i] = a.axes[i].window;
  i64 filter = coordinates(index, a.channels_last, a.channels, channel, tap);
  i64 pixels = index < a.count ? a.batch * a.axes[0].y * a.axes[1].y * a.axes[2].y : 0;
  double sum = 0;
  for (i64 pixel = member; pixel < pixels; pixel += a.team) {
    i64 image = pixel, outside = 0, from_x = (filter / a.filters * a.channels + channel) * a.x[1], from_y = filter * a.y[1];
    UNROLL for (int i = 2; i >= 0; i--) {
      i64 at = peel(image, a.axes[i].y), met = source(a.axes[i], at, tap[i]);
      outside |= met, from_x += met * a.x[2 + i], from_y += at * a.y[2 + i];
    }
    if (outside >= 0) sum += widen(y[from_y + image * a.y[0]]) * widen(x[from_x + image * a.x[0]]);
  }
  sum = reduce(sum, a.team, Sum());
  if (index < a.count && member == 0) out[index] = narrow<Result>(is<Total, int> ? Total(i64(sum)) : Total(sum));
}

#endif
