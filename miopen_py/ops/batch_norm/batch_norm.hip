// Batch norm over the ends of (outer, channels, inner).
// Macros: T; COLUMNS; WIDTH, the elements in a pack; and TRAINING, without which only inference is compiled.
//
// Blocks sum their tiles; a second launch adds those sums for each channel; a third writes the result. If a tile holds
// whole channels, one launch does all three. With COLUMNS the tensor is a matrix of `outer` rows, and each thread walks
// down one pack's columns. Without, a block keeps to one channel and walks along its planes.
#include "moments.h"
#include "parameters.h"

#define SPLIT_COMPILE  // its kernels are many: see runtime/nvidia.py

constexpr int THREADS = 256, N = WIDTH, LINES = COLUMNS ? N : 1;  // a line is a column, or else a channel
constexpr int TILE_LINES = COLUMNS ? THREADS : 1;                 // the most in one block

struct Shape {
  Parameters p;
  i64 outer, inner, lines;
  i64 tiles, splits, chunk;  // blocks across the lines and along them, and the packs of a line that each takes
  int team;                  // threads side by side: in a block's row, or on one channel's totals
};

DEVICE i64 channel_of(i64 line, const Shape& a) {
  if (COLUMNS && a.inner > 1) peel(line, a.inner);
  return line;
}

// The packs that one thread visits.
struct Walk {
  i64 split, tile_line, line;  // the first line of the block, and of the thread
  i64 at, jump, position, advance, plane, gap;
  int count;

  DEVICE Walk(i64 block, const Shape& a) {
    split = block, tile_line = peel(split, a.tiles) * a.team * LINES;
    line = tile_line + (threadIdx.x & (a.team - 1)) * LINES;
    int shift = 31 - __clz(a.team), step = THREADS >> shift, member = threadIdx.x >> shift;
    plane = COLUMNS ? 1 : a.inner / N;
    int length = smaller(a.chunk, a.outer * plane - split * a.chunk);
    count = line < a.lines ? (length - member + step - 1) / step : 0;
    i64 row = split * a.chunk + member, rows = step, pitch = a.p.channels * a.inner;
    if constexpr (COLUMNS) {
      at = row * pitch + line, jump = rows * pitch;
    } else {
      position = peel(row, plane), advance = peel(rows, plane);
      at = row * pitch + line * a.inner + position * N, jump = rows * pitch + advance * N, gap = pitch - a.inner;
    }
  }

  DEVICE i64 next() {
    i64 here = at;
    at += jump;
    if constexpr (!COLUMNS)
      if ((position += advance) >= plane) position -= plane, at += gap;
    return here;
  }

  template <bool BACKWARD, int COUNT, class Visit> DEVICE void batches(const T* dy, const T* x, Visit visit) {
    for (; count >= COUNT; count -= COUNT) {
      i64 offsets[COUNT];
      Pack<T, N> dys[COUNT] = {}, xs[COUNT];
      UNROLL for (int k = 0; k < COUNT; k++) {
        offsets[k] = next(), xs[k] = load<N>(x + offsets[k]);
        if (BACKWARD) dys[k] = load<N>(dy + offsets[k]);
      }
      UNROLL for (int k = 0; k < COUNT; k++) visit(offsets[k], dys[k], xs[k]);
    }
  }

  template <bool BACKWARD, class Visit> DEVICE void each(const T* dy, const T* x, Visit visit) {
    batches<BACKWARD, BACKWARD ? 2 : 4>(dy, x, visit);  // that many packs are in flight from each tensor
    batches<BACKWARD, 1>(dy, x, visit);
  }
};

// Forward: (x - mean) * gain + offset. Backward: (dy - offset - (x - mean) * slope) * gain.
struct Coefficients { F mean, gain, offset, slope; };

DEVICE Coefficients forward_coefficients(i64 channel, F mean, F inv_std, const void* scale, const void* bias, const Shape& a) {
  return {mean, get(scale, channel, a.p.narrow_scale) * inv_std, get(bias, channel, a.p.narrow_scale), 0};
}

// Writes the block's tile. Thread i calls `coefficients_of` with the channel of the tile's line i.
template <bool BACKWARD, class Function> DEVICE void apply(Walk walk, const T* dy, const T* x, T* out, const Shape& a, Function coefficients_of) {
  __shared__ Coefficients shared[TILE_LINES];
  if (threadIdx.x < a.team * LINES && walk.tile_line + threadIdx.x < a.lines)
    shared[threadIdx.x % LINES * a.team + threadIdx.x / LINES] = coefficients_of(channel_of(walk.tile_line + threadIdx.x, a));
  __syncthreads();
  Coefficients mine[LINES];
  UNROLL for (int i = 0; i < LINES; i++) mine[i] = shared[i * a.team + (threadIdx.x & (a.team - 1))];
  walk.each<BACKWARD>(dy, x, [&](i64 at, Pack<T, N> dys, Pack<T, N> xs) {
    F results[N];
    UNROLL for (int i = 0; i < N; i++) {
      Coefficients c = mine[i % LINES];
      results[i] = BACKWARD ? (dys[i] - c.offset - (xs[i] - c.mean) * c.slope) * c.gain : (xs[i] - c.mean) * c.gain + c.offset;
    }
    store(out + at, packed<T>(results));
  });
}

// Without totals this is inference, and `spread` holds variances; with them it holds inverse deviations.
// It runs backwards, since the end of the tensor is what the first launch left in the cache.
KERNEL(THREADS) batch_norm_apply(const T* x, const void* scale, const void* bias, const void* mean, const void* spread, const Sums* totals, void* running_mean, void* running_var, T* y, double momentum, double eps, Shape a) {
  i64 blocks = a.tiles * a.splits;
  if (block_id() >= blocks) return;
  apply<false>(Walk(blocks - 1 - block_id(), a), nullptr, x, y, a, [&](i64 channel) {
    bool is_narrow = !totals && a.p.narrow_statistics;
    F inv_std = get(spread, channel, is_narrow);
    if (!totals) inv_std = 1 / sqrt(inv_std + F(eps));
    return forward_coefficients(channel, get(mean, channel, is_narrow), inv_std, scale, bias, a);
  });
  if (TRAINING && running_mean)
    for (i64 channel = thread_id(); channel < a.p.channels; channel += blocks * THREADS)
      update_running(running_mean, running_var, channel, totals[channel].first, totals[channel].second, momentum, a.p);
}

#if TRAINING

typedef Moments<F, 1> LineMoments;

// The next two leave a value in `parts` for each line of the block's tile.
DEVICE void sum_tile(Walk walk, const T* x, LineMoments* parts, const Shape& a) {
  Moments<F, LINES> moments = {};
  int packs = 0;
  walk.each<false>(nullptr, x, [&](i64, Pack<T, N>, Pack<T, N> xs) { moments.add(xs, packs++); });
  moments = reduce_columns<THREADS>(moments, a.team, Sum());
  if (threadIdx.x < a.team && walk.line < a.lines)
    UNROLL for (int i = 0; i < LINES; i++) parts[threadIdx.x * LINES + i] = moments.of_set(i);
}

DEVICE void sum_gradient_tile(Walk walk, const T* dy, const T* x, const F* mean, Sums* parts, const Shape& a) {
  F centre[LINES] = {}, first[LINES] = {}, second[LINES] = {};
  if (walk.count) UNROLL for (int i = 0; i < LINES; i++) centre[i] = mean[channel_of(walk.line + i, a)];
  walk.each<true>(dy, x, [&](i64, Pack<T, N> dys, Pack<T, N> xs) {
    UNROLL for (int i = 0; i < N; i++) first[i % LINES] += dys[i], second[i % LINES] += dys[i] * (xs[i] - centre[i % LINES]);
  });
  UNROLL for (int i = 0; i < LINES; i++) {
    Sums sums = reduce_columns<THREADS>(Sums{first[i], second[i]}, a.team, Sum());
    if (threadIdx.x < a.team && walk.line < a.lines) parts[threadIdx.x * LINES + i] = sums;
  }
}

// A team adds up each channel's parts, and its first thread calls use(channel, their sum).
template <class Part, class Use> DEVICE void add_parts(const Part* parts, const Shape& a, Use use) {
  i64 channel = thread_id(), member = peel(channel, a.team), span = COLUMNS ? a.inner : 1;
  i64 count = channel < a.p.channels ? a.splits * span : 0;
  auto sums = Part{}.in_double();
  for (i64 i = member; i < count; i += a.team) {
    i64 split = i, offset = span > 1 ? peel(split, span) : 0;
    sums = sums + parts[split * a.lines + channel * span + offset].in_double();
  }
  sums = reduce(sums, a.team, Sum());
  if (count && !member) use(channel, sums);
}

// Saves a channel's statistics. Its totals are its mean and its variance.
DEVICE Sums save_statistics(i64 channel, Moments<double, 1> moments, F* saved_mean, F* saved_inv_std, double eps) {
  double mean = moments.centre[0] + moments.rest(), variance = moments.variance();
  saved_mean[channel] = mean, saved_inv_std[channel] = variance + eps == 0 ? 0 : 1 / sqrt(variance + eps);
  return {mean, variance};
}

// Saves a channel's dscale and dbias. Its totals are what dx subtracts from dy: a constant and a multiple of x - mean.
DEVICE Sums save_gradients(i64 channel, Sums sums, double inv_std, void* dscale, void* dbias, const Shape& a) {
  put(dscale, channel, a.p.narrow_scale, sums.second * inv_std);
  put(dbias, channel, a.p.narrow_scale, sums.first);
  return {sums.first / a.p.population, sums.second / a.p.population * inv_std * inv_std};
}

DEVICE Coefficients gradient_coefficients(i64 channel, Sums totals, const void* scale, const F* mean, const F* inv_std, const Shape& a) {
  return {mean[channel], get(scale, channel, a.p.narrow_scale) * inv_std[channel], F(totals.first), F(totals.second)};
}

// ---- In three launches

KERNEL(THREADS) batch_norm_sums(const T* x, LineMoments* parts, Shape a) {
  if (block_id() >= a.tiles * a.splits) return;
  Walk walk(block_id(), a);
  sum_tile(walk, x, parts + walk.split * a.lines + walk.tile_line, a);
}

KERNEL(THREADS) batch_norm_totals(const LineMoments* parts, Sums* totals, F* mean, F* inv_std, double eps, Shape a) {
  add_parts(parts, a, [&](i64 channel, Moments<double, 1> all) { totals[channel] = save_statistics(channel, all, mean, inv_std, eps); });
}

KERNEL(THREADS) batch_norm_gradient_sums(const T* dy, const T* x, const F* mean, Sums* parts, Shape a) {
  if (block_id() >= a.tiles * a.splits) return;
  Walk walk(block_id(), a);
  sum_gradient_tile(walk, dy, x, mean, parts + walk.split * a.lines + walk.tile_line, a);
}

KERNEL(THREADS) batch_norm_gradient_totals(const F* inv_std, const Sums* parts, Sums* totals, void* dscale, void* dbias, Shape a) {
  add_parts(parts, a, [&](i64 channel, Sums all) { totals[channel] = save_gradients(channel, all, inv_std[channel], dscale, dbias, a); });
}

KERNEL(THREADS) batch_norm_gradient_apply(const T* dy, const T* x, const void* scale, const F* mean, const F* inv_std, const Sums* totals, T* dx, Shape a) {
  i64 blocks = a.tiles * a.splits;
  if (block_id() >= blocks) return;
  apply<true>(Walk(blocks - 1 - block_id(), a), dy, x, dx, a, [&](i64 channel) {
    return gradient_coefficients(channel, totals[channel], scale, mean, inv_std, a);
  });
}

// ---- In one launch. A line is a channel, and is not split.

KERNEL(THREADS) batch_norm_whole(const T* x, const void* scale, const void* bias, void* running_mean, void* running_var, T* y, F* mean, F* inv_std, double momentum, double eps, Shape a) {
  __shared__ LineMoments parts[TILE_LINES];
  if (block_id() >= a.tiles) return;
  Walk walk(block_id(), a);
  sum_tile(walk, x, parts, a);
  __syncthreads();
  apply<false>(walk, nullptr, x, y, a, [&](i64 channel) {
    Sums totals = save_statistics(channel, parts[threadIdx.x].in_double(), mean, inv_std, eps);
    if (running_mean) update_running(running_mean, running_var, channel, totals.first, totals.second, momentum, a.p);
    return forward_coefficients(channel, mean[channel], inv_std[channel], scale, bias, a);
  });
}

KERNEL(THREADS) batch_norm_gradient_whole(const T* dy, const T* x, const void* scale, const F* mean, const F* inv_std, T* dx, void* dscale, void* dbias, Shape a) {
  __shared__ Sums parts[TILE_LINES];
  if (block_id() >= a.tiles) return;
  Walk walk(block_id(), a);
  sum_gradient_tile(walk, dy, x, mean, parts, a);
  __syncthreads();
  apply<true>(walk, dy, x, dx, a, [&](i64 channel) {
    Sums totals = save_gradients(channel, parts[threadIdx.x], inv_std[channel], dscale, dbias, a);
    return gradient_coefficients(channel, totals, scale, mean, inv_std, a);
  });
}

#endif
