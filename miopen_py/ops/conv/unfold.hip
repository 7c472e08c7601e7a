// Copies each window of a contiguous x to one row of a matrix, in the order of contiguous weights: channel, then tap.
// A thread takes WIDTH neighbouring columns of ROWS rows. Macros: those two; T; RANK.
#include "common.h"

struct Line {
  int x, stride, pad, dilation;
  Divisor y, window;
};

struct Unfold {
  Line axes[3];
  Divisor bands;  // of ROWS * DOWN rows
  int rows, columns, image;  // image: the elements in one of x
};

// Neighbouring threads lie ACROSS a row, so that they write whole sectors; and then DOWN, so that they read them.
constexpr int ACROSS = 4, DOWN = 8;

KERNEL(256) conv_unfold(const T* x, T* matrix, Unfold a) {
  int rest = thread_id() / (ACROSS * DOWN), top = peel(rest, a.bands) * ROWS * DOWN + threadIdx.x / ACROSS % DOWN;
  int left = (rest * ACROSS + threadIdx.x % ACROSS) * WIDTH;
  if (left >= a.columns) return;

  u32 offsets[WIDTH], moves[WIDTH][RANK];
  UNROLL for (int e = 0; e < WIDTH; e++) {
    int channel = left + e;
    UNROLL for (int i = RANK - 1; i >= 0; i--) moves[e][i] = peel(channel, a.axes[i].window) * a.axes[i].dilation;
    offsets[e] = channel;
    UNROLL for (int i = 0; i < RANK; i++) offsets[e] = offsets[e] * a.axes[i].x + moves[e][i];
  }

  Pack<T, WIDTH> values[ROWS];
  UNROLL for (int r = 0; r < ROWS; r++) {
    int image = smaller(top + r * DOWN, a.rows - 1);
    u32 origin[RANK], corner = 0;
    UNROLL for (int i = RANK - 1; i >= 0; i--) origin[i] = peel(image, a.axes[i].y) * a.axes[i].stride - a.axes[i].pad;
    UNROLL for (int i = 0; i < RANK; i++) corner = corner * a.axes[i].x + origin[i];
    UNROLL for (int e = 0; e < WIDTH; e++) {
      bool inside = true;
      UNROLL for (int i = 0; i < RANK; i++) inside &= origin[i] + moves[e][i] < u32(a.axes[i].x);
      values[r].at[e] = load_or_zero<1>(x, image * a.image + corner + offsets[e], inside).at[0];
    }
  }
  UNROLL for (int r = 0; r < ROWS; r++)
    if (top + r * DOWN < a.rows) store(matrix + (top + r * DOWN) * a.columns + left, values[r]);
}
