// From the flat index of a packed result to the offset of the same element under other strides. Macro: HUGE_COUNT.
// strides.py fills in the axes, and gives the template arguments.
#pragma once
#include "common.h"

#if HUGE_COUNT
typedef i64 Index;
#else
typedef int Index;
#endif

struct Axis { Divisor divisor; i64 length, stride; };
struct Axes { Axis at[32]; };  // innermost first

DEVICE u32 peel(int& index, const Axis& axis) { return peel(index, axis.divisor); }
DEVICE u64 peel(i64& index, const Axis& axis) { return peel(index, axis.length); }

// Offsets wrap round, so a stride may be negative or very large.
template <int RANK> DEVICE u64 offset_of(Index index, const Axes& axes) {
  u64 offset = 0;
  UNROLL for (int axis = 0; axis < RANK - 1; axis++) offset += peel(index, axes.at[axis]) * u64(axes.at[axis].stride);
  return offset + index * u64(axes.at[RANK - 1].stride);
}

// Of N neighbouring elements, which lie in at most ROWS runs of the innermost axis.
template <int RANK, int ROWS, int N> DEVICE void offsets_of(Index first, const Axes& axes, u64 (&offsets)[N]) {
  u64 start = offset_of<RANK>(first, axes), end = offset_of<RANK>(first + N - 1, axes), step = axes.at[0].stride;
  Index row = first, in_first_row = axes.at[0].length - peel(row, axes.at[0]);
  UNROLL for (int i = 0; i < N; i++) {
    if constexpr (ROWS > 2) offsets[i] = offset_of<RANK>(first + i, axes);
    else offsets[i] = (ROWS == 1 || i < in_first_row ? start : end - (N - 1) * step) + i * step;
  }
}
