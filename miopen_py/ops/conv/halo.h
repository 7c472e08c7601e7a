// What the halo kernels share: a patch of one image, which goes from global memory through registers to shared memory.
// Macro: CHANNELS_LAST, the layout of every tensor.
#pragma once
#include "conv.h"
#include "matrix.h"

// x or y. An image is a stack of planes.
struct Images {
  i64 image_step, plane_step, channel_step;
  int row_step, planes, rows, columns, channels;
};

DEVICE i64 channel_step(const Images& images) { return CHANNELS_LAST ? 1 : images.channel_step; }
DEVICE int column_step(const Images& images) { return CHANNELS_LAST ? images.channels : 1; }

DEVICE i64 offset_in(const Images& images, int image, int plane, int channel) {
  return image * images.image_step + plane * images.plane_step + channel * channel_step(images);
}

// The width of the rectangle of `threads` that covers `high` x `wide` items in the fewest passes.
DEVICE constexpr int best_width(int threads, int high, int wide) {
  int best = 1, fewest = high * wide;
  for (int width = 1; width <= smaller(threads, wide); width++) {
    int passes = ceil_div(high, threads / width) * ceil_div(wide, width);
    if (passes <= fewest) best = width, fewest = passes;
  }
  return best;
}

// HIGH rows of at least SPAN pixels, in DEEP channels. In either layout, shared memory holds chunks as
// [channel / CHUNK][row][column]. So another row, column or channel is a constant away, and a tap needs no arithmetic.
//
// A thread moves one item in each pass. That is one chunk; or, from a contiguous tensor, an aligned run of RUN pixels
// in each of a chunk's channels, which it transposes. Moving one of several `parts` at a time takes fewer registers.
template <int HIGH, int SPAN, int DEEP, int RUN, int THREADS> struct Patch {
  static constexpr int RUNS = ceil_div(SPAN, RUN), WIDE = RUNS * RUN, CHUNKS = DEEP / CHUNK;
  static constexpr int LOADS = CHANNELS_LAST ? 1 : CHUNK, WIDTH = CHANNELS_LAST ? CHUNK : RUN;  // of an item

  // For each chunk, a rectangle of threads steps over the patch.
  static constexpr int ACROSS = best_width(THREADS / CHUNKS, HIGH, RUNS);
  static constexpr int DOWN = smaller(THREADS / CHUNKS / ACROSS, HIGH), NEEDED = CHUNKS * ACROSS * DOWN;
  static constexpr int IN_A_ROW = ceil_div(RUNS, ACROSS), PASSES = ceil_div(HIGH, DOWN) * IN_A_ROW;

  // So many neighbouring threads take the same pixels. With the gap between layers, they write to different banks.
  static constexpr int TOGETHER = CHANNELS_LAST ? CHUNKS : smaller(RUN, 2);
  static constexpr int LAYER = ceil_div(HIGH * WIDE, 8) * 8 + (CHANNELS_LAST ? ceil_div(8, CHUNKS) : 1);
  static constexpr int SIZE = CHUNKS * LAYER * CHUNK;

  // An element's place in shared memory.
  static DEVICE int at(u32 channel, u32 pixel) { return (channel / CHUNK * LAYER + pixel) * CHUNK + channel % CHUNK; }

  // If only a few threads are spare, they do what the first ones do, which saves a branch.
  static constexpr bool ALL_WORK = THREADS - NEEDED < smaller(WAVE, NEEDED);
  static DEVICE u32 thread() {
    return ALL_WORK && NEEDED < THREADS && threadIdx.x >= NEEDED ? threadIdx.x - NEEDED : threadIdx.x;
  }

  // This thread's first item, and how far on the others are.
  static DEVICE u32 channel() { return (thread() / (TOGETHER * ACROSS * DOWN) * TOGETHER + thread() % TOGETHER) * CHUNK; }
  static DEVICE u32 row() { return thread() / (TOGETHER * ACROSS) % DOWN; }
  static DEVICE u32 column() { return thread() / TOGETHER % ACROSS * RUN; }
  static DEVICE int rows_on(int pass) { return pass / IN_A_ROW * DOWN; }
  static DEVICE int columns_on(int pass) { return pass % IN_A_ROW * ACROSS * RUN; }

  static DEVICE bool works(int pass) {
    bool in_rows = rows_on(pass) + DOWN <= HIGH || rows_on(pass) + row() < HIGH;
    bool in_columns = columns_on(pass) + ACROSS * RUN <= WIDE || columns_on(pass) + column() < WIDE;
    return in_rows & in_columns & (ALL_WORK || threadIdx.x < NEEDED);
  }

  u32 offset, inside;  // of this thread's first item; and a bit for each pass that is not padding
  Pack<T, WIDTH> held[PASSES][LOADS];
  static_assert(PASSES <= 32);

  // Chooses the patch by its first pixel, where RUN divides `left`. Columns from `right` on are not needed.
  DEVICE void aim(const Images& images, int top, int left, int right) {
    u32 my_row = top + row(), my_column = left + column(), columns = larger(smaller(right, images.columns), 0);
    offset = my_row * images.row_step + my_column * column_step(images) + channel() * u32(channel_step(images));
    inside = 0;
    UNROLL for (int pass = 0; pass < PASSES; pass++) {
      bool is_inside = (my_row + rows_on(pass) < u32(images.rows)) & (my_column + columns_on(pass) < columns);
      inside |= (works(pass) & is_inside) << pass;
    }
  }

  // Starts the loads. `from` is the plane's first pixel, in the patch's first channel. All but `channels` are zeros.
  DEVICE void read(const Images& images, const T* from, int channels, int part = 0, int parts = 1) {
    u32 wanted = int(channel()) < channels ? inside : 0, first = pinned(offset);
    from = pinned(from);
    UNROLL for (int pass = part; pass < PASSES; pass += parts)
      UNROLL for (int i = 0; i < LOADS; i++) {
        u32 on = rows_on(pass) * images.row_step + columns_on(pass) * column_step(images) + i * u32(channel_step(images));
        held[pass][i] = load_or_zero<WIDTH>(from, first + on, wanted >> pass & 1);
      }
  }

  DEVICE void write(T* patch, int part = 0, int parts = 1) const {
    u32 pixel = row() * WIDE + column();
    UNROLL for (int pass = part; pass < PASSES; pass += parts) {
      if (!works(pass)) continue;
      T* to = patch + at(channel(), pixel) + at(0, rows_on(pass) * WIDE + columns_on(pass));
      if constexpr (CHANNELS_LAST) store(to, held[pass][0]);
      else write_transposed(to, held[pass], RUN == 4 && pixel & 8);
    }
  }

  // Pixels that are eight apart share a bank. So every other eight write the second half of each run first.
  static DEVICE void write_transposed(T* to, const Pack<T, WIDTH> (&item)[LOADS], bool swaps) {
    Pack<T, WIDTH> runs[LOADS];
    UNROLL for (int i = 0; i < LOADS; i++) {
      runs[i] = item[i];
      if constexpr (RUN == 4) {
        u32 first = item[i].words[0], second = item[i].words[1];
        runs[i].words[0] = swaps ? second : first, runs[i].words[1] = swaps ? first : second;
      }
    }
    UNROLL for (int i = 0; i < RUN; i++) store(to + (swaps ? i ^ 2 : i) * CHUNK, transposed<CHUNK>(runs, i));
  }
};
