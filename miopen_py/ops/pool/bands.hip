// The gradient of max pooling on contiguous planes, with no stride or dilation, where many windows overlap. Macro: T.
//
// A window's winner is the best of its rows' winners, so both the search and the gradient go one axis at a time: 5 + 5
// steps for a 5 x 5 window, and not 25. A block does this in shared memory, for a band of rows or for several planes.
#include "common.h"

typedef Wide<T> F;

constexpr int THREADS = 256, CAPACITY = 3072;

struct Side {
  Divisor length, windows;
  int window, padding;
};

struct Bands {
  Side height, width;
  i64 planes;
  Divisor bands, rows;  // the bands of a plane, and the rows that a block holds of each of its planes
  int band, block_planes;
};

struct Range { int first, end; };

// The elements that some windows hold, and the windows that hold some elements.
DEVICE Range elements(Range windows, const Side& s) {
  return {larger(windows.first - s.padding, 0), smaller<int>(windows.end - 1 - s.padding + s.window, s.length.value)};
}
DEVICE Range windows(Range elements, const Side& s) {
  return {larger(elements.first + s.padding - s.window + 1, 0), smaller<int>(elements.end + s.padding, s.windows.value)};
}

// The position of the best of `values[position * step]`. As in PyTorch, the first of equals wins, but the last NaN.
DEVICE int winner(const F* values, int origin, int step, Range range) {
  int best = range.first;
  F most = -infinity<F>();
  _Pragma("unroll 1") for (int i = range.first; i < range.end; i++) {
    F value = values[origin + i * step];
    if (value > most || value != value) best = i, most = value;
  }
  return best;
}

// The sum of the gradients in a range of windows whose winner is `position`.
DEVICE F won(const F* gradients, const u16* winners, int origin, int step, Range range, int position) {
  F sum = 0;
  _Pragma("unroll 1") for (int i = range.first; i < range.end; i++)
    sum += winners[origin + i * step] == u16(position) ? gradients[origin + i * step] : 0;
  return sum;
}

KERNEL(THREADS) pool_bands(const T* dy, const T* x, T* dx, Bands a) {
  __shared__ F outer[CAPACITY], inner[CAPACITY];  // x and then dy; and the maxima of rows and then their gradients
  __shared__ u16 winning_column[CAPACITY], winning_row[CAPACITY];
  i64 plane0 = block_id(), top = peel(plane0, i64(a.bands.value)) * a.band;
  plane0 *= a.block_planes;
  int planes = smaller<i64>(a.block_planes, a.planes - plane0), height = a.height.length.value;
  int width = a.width.length.value, across = a.width.windows.value, pitch = a.rows.value;
  Range dx_rows = {int(top), smaller<int>(top + a.band, height)};
  Range y_rows = windows(dx_rows, a.height), x_rows = elements(y_rows, a.height);

  // Calls visit(plane, row, column) for some rows of each plane.
  auto each = [&](Range rows, Divisor columns, auto visit) {
    for (int i = threadIdx.x; i < planes * pitch * int(columns.value); i += THREADS) {
      int plane = i, column = peel(plane, columns), row = rows.first + peel(plane, a.rows);
      if (row < rows.end) visit(plane, row, column);
    }
    __syncthreads();
  };
  auto x_row = [&](int plane, int row) { return plane * pitch + row - x_rows.first; };
  auto y_row = [&](int plane, int row) { return plane * pitch + row - y_rows.first; };

  each(x_rows, a.width.length, [&](int plane, int row, int column) {
    outer[x_row(plane, row) * width + column] = widen(x[((plane0 + plane) * height + row) * width + column]);
  });
  each(x_rows, a.width.windows, [&](int plane, int row, int column) {
    int line = x_row(plane, row), best = winner(outer, line * width, 1, elements({column, column + 1}, a.width));
    inner[line * across + column] = outer[line * width + best], winning_column[line * across + column] = best;
  });
  each(y_rows, a.width.windows, [&](int plane, int row, int column) {
    int at = y_row(plane, row) * across + column;
    outer[at] = widen(dy[((plane0 + plane) * a.height.windows.value + row) * across + column]);
    winning_row[at] = winner(inner, x_row(plane, 0) * across + column, across, elements({row, row + 1}, a.height));
  });
  each(dx_rows, a.width.windows, [&](int plane, int row, int column) {
    inner[x_row(plane, row) * across + column] =
        won(outer, winning_row, y_row(plane, 0) * across + column, across, windows({row, row + 1}, a.height), row);
  });
  each(dx_rows, a.width.length, [&](int plane, int row, int column) {
    F sum = won(inner, winning_column, x_row(plane, row) * across, 1, windows({column, column + 1}, a.width), column);
    dx[((plane0 + plane) * height + row) * width + column] = narrow<T>(sum);
  });
}
