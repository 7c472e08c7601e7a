// Where a block of conv_halo has its results, and how its lanes store them. halo.hip lists the macros.
#pragma once
#include "halo_operands.h"

typedef Total Sums[WAVE_ROWS][FRAGMENTS][SUMS];

// What a block and its wave make.
struct Corner {
  int split, group, image, plane, top, left;  // the block's
  int share, row, column, filter;             // the wave's. A share is WAVE_FILTERS filters of any group

  DEVICE Corner(const Halo& a, int block) {
    split = peel(block, a.splits);
    int tile = peel(block, a.filter_tiles), wave = pinned(threadIdx.x) / WAVE, deep = wave % WAVES_DEEP;
    group = peel(block, a.groups), left = peel(block, a.across) * TILE_WIDE, top = peel(block, a.down) * TILE_HIGH;
    plane = peel(block, a.planes), image = block;
    share = (group * a.filter_tiles.value + tile) * WAVES_DEEP + deep, filter = (tile * WAVES_DEEP + deep) * WAVE_FILTERS;
    int before = wave / WAVES_DEEP * WAVE_ROWS;
    row = top + (FLAT ? 0 : before), column = left + (FLAT ? 16 * before : 0);
  }
};

// N neighbouring results in each of a wave's rows, which one lane holds.
template <int N> struct Stack {
  Total values[WAVE_ROWS][N];
  i64 offsets[WAVE_ROWS];
  bool exists[WAVE_ROWS];
  int filter;  // the first, in its group

  // They start at the `first` sum of a string.
  DEVICE Stack(const Sums& sums, const Halo& a, Corner corner, int fragment, int string, int first) {
    int sum = Matrix::sum_in(string, 0), lines[2] = {Matrix::row(sum), Matrix::column(sum)};
    int pixel = PIXEL_STRINGS ? Matrix::place(lines[PIXEL_SIDE]) + first : lines[PIXEL_SIDE], column = corner.column + pixel;
    filter = corner.filter + filter_on(fragment, lines[FILTER_SIDE]) + (PIXEL_STRINGS ? 0 : first);
    i64 offset = offset_in(a.y, corner.image, corner.plane, corner.group * a.filters + filter);
    offset += i64(corner.row) * a.y.row_step + i64(column) * column_step(a.y);
    UNROLL for (int row = 0; row < WAVE_ROWS; row++) {
      UNROLL for (int e = 0; e < N; e++) {
        const Total* tile = sums[row][fragment + (first + e) / STRING];
        int i = (first + e) % STRING;
        Total usual = tile[Matrix::sum_in(string, i)], swapped = tile[Matrix::sum_in(string, i ^ 2)];
        values[row][e] = is_swapped(pixel) ? swapped : usual;
      }
      int down = FLAT ? 0 : row, across = FLAT ? 16 * row : 0;
      offsets[row] = offset + i64(down) * a.y.row_step + i64(across) * column_step(a.y);
      exists[row] = (filter < a.filters) & (corner.row + down < a.y.rows) & (column + across < a.y.columns);
    }
  }
};

template <int N, class Visit> DEVICE void for_each_stack(const Sums& sums, const Halo& a, Corner corner, Visit visit) {
  UNROLL for (int f = 0; f < FRAGMENTS; f += JOINED)
    UNROLL for (int string = 0; string < SUMS / STRING; string++)
      UNROLL for (int first = 0; first < JOINED * STRING; first += N) visit(Stack<N>(sums, a, corner, f, string, first));
}

// A stack's residual is all read before any of it is stored, so that the loads overlap.
DEVICE void store_whole(const Sums& sums, const Halo& a, Corner corner, const T* bias, const T* residual, T* y) {
  constexpr int N = smaller(OUT_RUN, JOINED * STRING), BIASES = CHANNELS_LAST ? N : 1;
  for_each_stack<N>(sums, a, corner, [&](Stack<N> stack) INLINED {
    u32 filter = corner.group * a.filters + stack.filter;
    Pack<T, BIASES> biases = load_or_zero<BIASES>(bias, filter, bias && stack.filter < a.filters);
    Pack<T, N> more[WAVE_ROWS];
    UNROLL for (int row = 0; row < WAVE_ROWS; row++)
      if (RESIDUAL) more[row] = load_or_zero<N>(residual, stack.offsets[row], residual && stack.exists[row]);
    UNROLL for (int row = 0; row < WAVE_ROWS; row++) {
      UNROLL for (int e = 0; e < N; e++) {
        Total value = stack.values[row][e] + biases[e % BIASES];
        stack.values[row][e] = activate(RESIDUAL ? value + more[row][e] : value, a.activation);
      }
      Pack<T, N> pack = packed<T>(stack.values[row]);
      if (stack.exists[row]) store_at_once(y + stack.offsets[row], pack);
    }
  });
}

DEVICE void store_part(const Sums& sums, const Halo& a, Corner corner, Total* part) {
  constexpr int N = smaller(OUT_RUN, 4);
  for_each_stack<N>(sums, a, corner, [&](Stack<N> stack) INLINED {
    UNROLL for (int row = 0; row < WAVE_ROWS; row++)
      if (stack.exists[row]) store_at_once(part + stack.offsets[row], packed<Total>(stack.values[row]));
  });
}
