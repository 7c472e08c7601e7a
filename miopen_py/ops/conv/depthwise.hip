// Depthwise convolution on channels-last data, and groups so narrow that one pack holds them. Matrix cores would
// mostly idle, so a thread takes WIDTH neighbouring channels of RUN neighbouring pixels, and leans on the cache for the
// overlap of windows.
//
// One variant holds all three directions of a layer. The gradient of x is a forward pass from y to x, with the window
// turned round, on a y that is spread out by the stride.
//
// Macros: WIDTH; RUN; GROUP, the channels and the filters in a group; RANK, 2 or 3; SLIDING, whether the last axis has
// no stride or dilation, so that a run shares its data; TAPS, how many of that axis's taps are taken at once; INDEX, as
// in igemm.hip; SPREAD_WIDTH, which is 0 if no axis has a stride; WEIGHTS_WIDTH and WEIGHTS_TAPS.
#include "conv.h"

#define SPLIT_COMPILE  // its kernels are many: see runtime/nvidia.py

struct Line {
  int x, y, window, pad, dilation;
  Divisor stride, walked;  // walked: the positions, or runs of them, that threads are dealt
};

struct Depthwise {
  Line axes[3];  // the first is unused when RANK is 2
  Activation activation;
  Divisor packs;
  int channels, count;
  // For the weight gradient. A block has `lanes` threads for each of its `width` packs and each of its `jobs`.
  int parts, width, jobs, lanes, tap_step, member_step;
};

constexpr int FIRST = 3 - RANK;

// Where in x a tap leads from a position. Negative if nowhere.
template <bool SPREAD = false> DEVICE int source(const Line& line, int at, int tap) {
  int met = at * (SPREAD ? 1 : line.stride.value) + tap * line.dilation - line.pad;
  return (!SPREAD || (met >= 0 && peel(met, line.stride) == 0)) && met < line.x ? met : -1;
}

// What COUNT taps from `tap` on meet in one row, for N channels of the RUN positions from `at` on.
template <int N, int COUNT, bool SPREAD = false> struct Row {
  Pack<T, N> values[SLIDING ? RUN + COUNT - 1 : RUN * COUNT];

  DEVICE Row(const T* data, INDEX row, bool exists, int at, int tap, const Depthwise& a) {
    const Line& line = a.axes[2];
    INDEX step = a.channels;
    if constexpr (SLIDING) {
      int first = at - line.pad + tap;
      u32 length = exists ? line.x : 0;
      UNROLL for (int i = 0; i < RUN + COUNT - 1; i++)
        values[i] = load_or_zero<N>(data, row + first * step + i * step, u32(first + i) < length);
    } else {
      UNROLL for (int i = 0; i < RUN * COUNT; i++) {
        int met = source<SPREAD>(line, at + i / COUNT, tap + i % COUNT);
        values[i] = load_or_zero<N>(data, row + met * step, exists && met >= 0);
      }
    }
  }

  DEVICE const Pack<T, N>& meets(int position, int tap) const {
    return values[position * (SLIDING ? 1 : COUNT) + tap];
  }
};

// `w` is (taps, the group's summed member, channels of the result). TAPS divides the last axis's window.
template <int N, bool SPREAD>
DEVICE void convolve(const T* data, const T* w, const Result* bias, const Result* residual, Result* out, const Depthwise& a) {
  i64 thread = neighbouring_block_id() * 256 + threadIdx.x;
  if (thread >= a.count) return;
  int image = thread, channel = peel(image, a.packs) * N, at[3] = {}, from[3], to[3];
  UNROLL for (int i = 2; i >= 0; i--) {
    from[i] = a.axes[i].x, to[i] = a.axes[i].y;
    if (i >= FIRST) at[i] = peel(image, a.axes[i].walked) * (i == 2 ? RUN : 1);
  }
  Total sums[RUN][N] = {};
  for (int i = 0; i < (RANK == 3 ? a.axes[0].window : 1); i++)
    for (int j = 0; j < a.axes[1].window; j++) {
      int z = RANK == 3 ? source<SPREAD>(a.axes[0], at[0], i) : 0, y = source<SPREAD>(a.axes[1], at[1], j);
      if ((z | y) < 0) continue;
      INDEX start = ((INDEX(image) * from[0] + z) * from[1] + y) * from[2] * a.channels + channel;
      for (int first = 0; first < a.axes[2].window; first += TAPS) {
        Row<N, TAPS, SPREAD> row(data, start, true, at[2], first, a);
        const T* taps = w + ((i * a.axes[1].window + j) * a.axes[2].window + first) * GROUP * a.channels + channel;
        UNROLL for (int k = 0; k < TAPS; k++)
          UNROLL for (int member = 0; member < GROUP; member++) {
            Pack<T, N> weights = load<N>(taps + (k * GROUP + member) * a.channels);
            UNROLL for (int p = 0; p < RUN; p++)
              UNROLL for (int c = 0; c < N; c++) sums[p][c] += row.meets(p, k)[c / GROUP * GROUP + member] * weights[c];
          }
      }
    }
  i64 pixel = ((i64(image) * to[0] + at[0]) * to[1] + at[1]) * to[2] + at[2];
  UNROLL for (int p = 0; p < RUN; p++)
    if (at[2] + p < to[2]) finish(sums[p], bias, residual, out, channel, (pixel + p) * a.channels + channel, a.activation);
}

KERNEL(256)
conv_depthwise(const T* x, const T* w, const Result* bias, const Result* residual, Result* out, Depthwise a) {
  convolve<WIDTH, false>(x, w, bias, residual, out, a);
}

#if SPREAD_WIDTH
KERNEL(256)
conv_depthwise_spread(const T* x, const T* w, const Result* bias, const Result* residual, Result* out, Depthwise a) {
  convolve<SPREAD_WIDTH, true>(x, w, bias, residual, out, a);
}
#endif

// A job is WEIGHTS_TAPS taps in one row of the window. A block sums one part of the runs, and its jobs read the same data.
KERNEL(256)
conv_depthwise_weights(const T* dy, const T* x, const Result*, const Result*, Result*, Total* parts, Depthwise a) {
  constexpr int N = WEIGHTS_WIDTH, COUNT = WEIGHTS_TAPS;
  const Line &depth = a.axes[0], &height = a.axes[1], &across = a.axes[2];
  int pieces = (across.window + COUNT - 1) / COUNT, all_jobs = pieces * height.window * depth.window;
  i64 part = neighbouring_block_id(), lane = threadIdx.x;
  i64 pack = peel(lane, a.width), job = peel(lane, a.jobs);
  job += peel(part, (all_jobs + a.jobs - 1) / a.jobs) * a.jobs;
  pack += peel(part, (a.packs.value + a.width - 1) / a.width) * a.width;
  if (part >= a.parts) return;
  bool works = pack < a.packs.value && job < all_jobs;
  int channel = pack * N, first = peel(job, pieces) * COUNT, j = peel(job, height.window), i = job;

  int share = (a.count + a.parts - 1) / a.parts, end = works ? smaller<i64>((part + 1) * share, a.count) : 0;
  Total sums[COUNT][GROUP][N] = {};  // by tap, by the channel in its group, and by filter
  for (int run = part * share + lane; run < end; run += a.lanes) {
    int image = run, at = peel(image, across.walked) * RUN;
    INDEX pixel = INDEX(image) * across.y + at, step = a.channels;
    int y = source(height, peel(image, height.walked), j), z = RANK == 3 ? source(depth, peel(image, depth.walked), i) : 0;
    Row<N, COUNT> row(x, ((INDEX(image) * depth.x + z) * height.x + y) * across.x * step + channel, (z | y) >= 0, at, first, a);
    Pack<T, N> gradients[RUN];
    UNROLL for (int p = 0; p < RUN; p++) gradients[p] = load_or_zero<N>(dy, pixel * step + channel + p * step, at + p < across.y);
    UNROLL for (int p = 0; p < RUN; p++) {
      if (at + p >= across.y) break;  // its zero would turn an infinity in x into NaN
      UNROLL for (int k = 0; k < COUNT; k++)
        UNROLL for (int member = 0; member < GROUP; member++)
          UNROLL for (int c = 0; c < N; c++) sums[k][member][c] += row.meets(p, k)[c / GROUP * GROUP + member] * gradients[p][c];
    }
  }

  __shared__ Total shared[N][256];
  i64 weights = GROUP * depth.window * height.window * across.window;  // of one filter
  UNROLL for (int k = 0; k < COUNT; k++)
    UNROLL for (int member = 0; member < GROUP; member++) {
      __syncthreads();
      UNROLL for (int c = 0; c < N; c++) shared[c][threadIdx.x] = sums[k][member][c];
      __syncthreads();
      if (!works || first + k >= across.window) continue;
      int tap = (i * height.window + j) * across.window + first + k, team = a.width * a.jobs;
      for (int c = lane; c < N; c += a.lanes) {
        Total total = 0;
        for (int other = 0; other < a.lanes; other++) total += shared[c][threadIdx.x + (other - int(lane)) * team];
        parts[(part * a.channels + channel + c) * weights + tap * a.tap_step + member * a.member_step] = total;
      }
    }
}
