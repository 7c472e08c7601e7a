// Depthwise convolution on channels-last data. It is bound by memory, so it has no use for matrix cores: a thread
// takes WIDTH neighbouring channels, and leans on the cache for the overlap of windows.
// Macros: WIDTH; RANK, 2 or 3; STRIDED, whether DATA must divide by a stride; SLIDING, see add_sliding.
#include "conv.h"

struct Line {
  int x, y, window, pad, dilation;
  Divisor stride, walked;  // walked: the positions, or groups of them, that threads are dealt
};

struct Depthwise {
  Line axes[3];  // the first is unused when RANK is 2
  i64 channels;
  Activation activation;
  Divisor packs;
  int count, parts, width;
};

typedef Pack<T, WIDTH> Channels;
constexpr int FIRST = 3 - RANK;

// Where a tap leads from a position: in x, or for DATA in y. Negative if nowhere.
DEVICE int source(const Line& line, int at, int tap) {
  if (DIRECTION != DATA) {
    int met = at * line.stride.value + tap * line.dilation - line.pad;
    return met < line.x ? met : -1;
  }
  int steps = at + line.pad - tap * line.dilation;
  return steps >= 0 && (!STRIDED || peel(steps, line.stride) == 0) && steps < line.y ? steps : -1;
}

DEVICE Channels read(const T* from, bool exists) { return exists ? load<WIDTH>(from) : Channels{}; }

#if DIRECTION != WEIGHTS

constexpr int PIXELS = 4;  // neighbours on the last axis, which share their weights

// Adds one row of the window to the PIXELS results from `at` on.
DEVICE void add_row(Total (&sums)[PIXELS][WIDTH], const T* row, const T* taps, const Line& line, int at, int channels) {
  for (int k = 0; k < line.window; k++) {
    Channels weights = load<WIDTH>(taps + k * channels);
    UNROLL for (int p = 0; p < PIXELS; p++) {
      int x = source(line, at + p, k);
      Channels values = read(row + x * channels, x >= 0);
      UNROLL for (int c = 0; c < WIDTH; c++) sums[p][c] += values[c] * weights[c];
    }
  }
}

// The same for a window of SLIDING taps with no stride or dilation, where neighbours share their data too.
DEVICE void add_sliding(Total (&sums)[PIXELS][WIDTH], const T* row, const T* taps, const Line& line, int at, int channels) {
  constexpr int TAPS = SLIDING ? SLIDING : 1;
  int first = DIRECTION == DATA ? at + line.pad - TAPS + 1 : at - line.pad, length = DIRECTION == DATA ? line.y : line.x;
  Channels values[PIXELS + TAPS - 1];
  UNROLL for (int i = 0; i < PIXELS + TAPS - 1; i++) values[i] = read(row + (first + i) * channels, u32(first + i) < length);
  UNROLL for (int k = 0; k < TAPS; k++) {
    Channels weights = load<WIDTH>(taps + (DIRECTION == DATA ? TAPS - 1 - k : k) * channels);
    UNROLL for (int p = 0; p < PIXELS; p++)
      UNROLL for (int c = 0; c < WIDTH; c++) sums[p][c] += values[p + k][c] * weights[c];
  }
}

// `w` is (taps, channels).
KERNEL(256)
conv_depthwise(const T* data, const T* w, const Result* bias, const Result* residual, Result* out, Depthwise a) {
  if (thread_id() >= a.count) return;
  int image = thread_id(), channel = peel(image, a.packs) * WIDTH, at[3] = {}, from[3], to[3];
  UNROLL for (int i = 2; i >= 0; i--) {
    from[i] = DIRECTION == DATA ? a.axes[i].y : a.axes[i].x, to[i] = DIRECTION == DATA ? a.axes[i].x : a.axes[i].y;
    if (i >= FIRST) at[i] = peel(image, a.axes[i].walked) * (i == 2 ? PIXELS : 1);
  }
  int channels = a.channels;
  Total sums[PIXELS][WIDTH] = {};
  for (int i = 0; i < (RANK == 3 ? a.axes[0].window : 1); i++)
    for (int j = 0; j < a.axes[1].window; j++) {
      int z = RANK == 3 ? source(a.axes[0], at[0], i) : 0, y = source(a.axes[1], at[1], j);
      if ((z | y) < 0) continue;
      const T* row = data + ((i64(image) * from[0] + z) * from[1] + y) * from[2] * channels + channel;
      const T* taps = w + (i * a.axes[1].window + j) * a.axes[2].window * channels + channel;
      if (SLIDING) add_sliding(sums, row, taps, a.axes[2], at[2], channels);
      else add_row(sums, row, taps, a.axes[2], at[2], channels);
    }
  i64 pixel = ((i64(image) * to[0] + at[0]) * to[1] + at[1]) * to[2] + at[2];
  UNROLL for (int p = 0; p < PIXELS; p++)
    if (at[2] + p < to[2]) finish(sums[p], bias, residual, out, channel, (pixel + p) * channels + channel, a.activation);
}

#else

constexpr int PATCH = 3;

// A block sums one part of the pixels, for `width` packs of channels and a 3 x 3 patch of the window.
KERNEL(256, 2)
conv_depthwise_weights(const T* dy, const T* x, const Result*, const Result*, Result*, Total* parts, Depthwise a) {
  const Line &depth = a.axes[0], &height = a.axes[1], &across = a.axes[2];
  i64 part = block_id();
  int k0 = peel(part, (across.window + PATCH - 1) / PATCH) * PATCH, j0 = peel(part, (height.window + PATCH - 1) / PATCH) * PATCH;
  int i = peel(part, depth.window), channels = a.channels, rows = 256 / a.width;
  int channel = (peel(part, (a.packs.value + a.width - 1) / a.width) * a.width + threadIdx.x % a.width) * WIDTH;
  if (part >= a.parts) return;
  int share = (a.count + a.parts - 1) / a.parts, end = channel < channels ? smaller<i64>((part + 1) * share, a.count) : 0;
  Total sums[PATCH][PATCH][WIDTH] = {};
  for (int pixel = part * share + threadIdx.x / a.width; pixel < end; pixel += rows) {
    int image = pixel, column = peel(image, across.walked), row = peel(image, height.walked);
    int z = RANK == 3 ? source(depth, peel(image, depth.walked), i) : 0;
    const T* plane = x + (i64(image) * depth.x + z) * height.x * across.x * channels + channel;
    Channels gradient = load<WIDTH>(dy + i64(pixel) * channels + channel), values[PATCH][PATCH];
    UNROLL for (int j = 0; j < PATCH; j++)
      UNROLL for (int k = 0; k < PATCH; k++) {
        int v = j0 + j < height.window ? source(height, row, j0 + j) : -1;
        int u = k0 + k < across.window ? source(across, column, k0 + k) : -1;
        values[j][k] = read(plane + (v * across.x + u) * channels, (z | v | u) >= 0);
      }
    UNROLL for (int j = 0; j < PATCH; j++)
      UNROLL for (int k = 0; k < PATCH; k++)
        UNROLL for (int c = 0; c < WIDTH; c++) sums[j][k][c] += values[j][k][c] * gradient[c];
  }

  __shared__ Total shared[256 * WIDTH];
  int taps = depth.window * height.window * across.window, first = channel - threadIdx.x % a.width * WIDTH;
  UNROLL for (int j = 0; j < PATCH; j++)
    UNROLL for (int k = 0; k < PATCH; k++) {
      if (j0 + j >= height.window || k0 + k >= across.window) continue;
      __syncthreads();
      UNROLL for (int c = 0; c < WIDTH; c++) shared[threadIdx.x * WIDTH + c] = sums[j][k][c];
      __syncthreads();
      if (threadIdx.x >= a.width * WIDTH || first + threadIdx.x >= channels) continue;
      Total total = 0;
      for (int row = 0; row < rows; row++) total += shared[row * a.width * WIDTH + threadIdx.x];
      parts[(part * channels + first + threadIdx.x) * taps + (i * height.window + j0 + j) * across.window + k0 + k] = total;
    }
}

#endif
