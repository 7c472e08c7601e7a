// How the two operands of an implicit GEMM fill their tiles. A thread's lines are fixed, and k moves: aim() works out
// where a step's k lie, read() starts to load that step into registers, and write() puts it in shared memory.
#pragma once
#include "tile.h"

// The operand that the window gathers. Its lines are pixels and k is taps, or for WEIGHTS the reverse.
template <class Shape> struct Gathered : Shape {
  using Shape::held, Shape::MY_LINES, Shape::MY_KS, Shape::WIDTH;
  const Walk& walk;
  const T* tensor;
  Point lines[MY_LINES], ks[MY_KS];

  // With SHIFTED, packs lie along the last axis, and a tap moves them by -1, 0 or 1 off their alignment. So a thread
  // reads the aligned pack and the word beside it, and shifts them in registers.
  u32 beside[MY_LINES][MY_KS];
  int shifts[MY_LINES][MY_KS];

  // Many threads share each line, so the block works them out together in `table`.
  DEVICE Gathered(const Walk& walk, const T* tensor, int group, int first, Point* table) : walk(walk), tensor(tensor) {
    for_each_of<Shape::LINES>([&](int i) {
      bool exists = first + i < walk.a.gathered_lines;
      Point point = DIRECTION == WEIGHTS ? walk.tap(first + i, 0, exists) : walk.pixel(first + i, exists);
      point.offset += group * walk.channels().value * walk.channel_step();
      table[i] = point;
    });
    shared_barrier();
    UNROLL for (int i = 0; i < MY_LINES; i++) lines[i] = table[Shape::line(i) % Shape::LINES];
  }

  DEVICE void aim(int first, int end) {
    UNROLL for (int j = 0; j < MY_KS; j++) {
      int within = Shape::k(j);
      bool exists = (WHOLE_TAPS ? first : first + within) < end && Shape::works();
      ks[j] = DIRECTION == WEIGHTS ? walk.pixel(first + within, exists) : walk.tap(first, within, exists);
    }
  }

  DEVICE void read() {
    UNROLL for (int i = 0; i < MY_LINES; i++)
      UNROLL for (int j = 0; j < MY_KS; j++) {
        INDEX at = lines[i].offset + ks[j].offset;
        if constexpr (SHIFTED) {
          int shift = shifts[i][j] = (DIRECTION == WEIGHTS ? lines[i] : ks[j]).at[RANK - 1] + walk.origin[RANK - 1];
          int next = shift < 0 ? -1 : WIDTH - 1;
          held[i][j] = load_or_zero<WIDTH>(tensor, at - shift, walk.inside(lines[i], ks[j], -shift));
          beside[i][j] = load_or_zero<2>(tensor, at + next, (shift != 0) & walk.inside(lines[i], ks[j], next)).bits;
        } else {
          held[i][j] = load_or_zero<WIDTH>(tensor, at, walk.inside(lines[i], ks[j]));
        }
      }
  }

  DEVICE void write(T* tile) {
    if constexpr (SHIFTED)
      UNROLL for (int i = 0; i < MY_LINES; i++)
        UNROLL for (int j = 0; j < MY_KS; j++) shift(held[i][j].words, beside[i][j], shifts[i][j]);
    Shape::write(tile);
  }

  template <int N> static DEVICE void shift(u32 (&words)[N], u32 beside, int by) {
    u32 run[N + 1];
    UNROLL for (int i = 0; i <= N; i++) {
      u32 before = i ? words[i - 1] : beside, here = i < N ? words[i] : beside;
      run[i] = by < 0 ? before : here;
    }
    UNROLL for (int i = 0; i < N; i++) words[i] = shifted_right(run[i + 1], run[i], by ? 16 : 0);
  }
};

// The other operand, which is a plain matrix: w, or y for WEIGHTS. Lines past its edge repeat the last one, since
// their results are dropped. With WHOLE_TAPS, so do steps past the end repeat the first, since nothing multiplies them.
template <class Shape> struct Dense : Shape {
  using Shape::held, Shape::MY_LINES, Shape::MY_KS, Shape::WIDTH;
  const Walk& walk;
  const T* matrix;
  INDEX lines[MY_LINES], ks[MY_KS];
  bool exists[MY_KS];

  DEVICE Dense(const Walk& walk, const T* matrix, int group, int first) : walk(walk), matrix(matrix) {
    int last = walk.a.dense_lines - (DENSE_ALONG_K ? 1 : WIDTH);
    UNROLL for (int i = 0; i < MY_LINES; i++) lines[i] = pinned(walk.dense_line(group, smaller(first + Shape::line(i), last)));
  }

  DEVICE void aim(int first, int end) {
    UNROLL for (int j = 0; j < MY_KS; j++) {
      exists[j] = (WHOLE_TAPS || first + Shape::k(j) < end) && Shape::works();
      ks[j] = walk.dense_k(first, Shape::k(j));
      if (WHOLE_TAPS && first >= end) ks[j] = 0;
    }
  }

  DEVICE void read() {
    UNROLL for (int i = 0; i < MY_LINES; i++)
      UNROLL for (int j = 0; j < MY_KS; j++) held[i][j] = load_or_zero<WIDTH>(matrix, lines[i] + ks[j], exists[j]);
  }

  // What Packed has besides.
  DEVICE void start() { read(); }
  DEVICE void refill(int, bool) {}
};
