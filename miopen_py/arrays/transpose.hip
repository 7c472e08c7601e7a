// Large packed matrices, each to its transpose. A thread reads `write` packs of `read` units, one below the other, and
// transposes them in its registers. UNIT is any type of the right size.
#include "common.h"

typedef UNIT Unit;

struct Matrices {
  i64 rows, columns;
  Divisor near_across, near_down, far_across, far_down;  // threads are dealt in this order, in tiles
  int count, read, write;
};

constexpr int WIDEST = 16 / sizeof(Unit);

// Goes down to the launch's widths. Each pair of them has its own code, if a thread then holds from LEAST to MOST bytes.
template <int LEAST, int MOST, int READ = WIDEST, int WRITE = WIDEST>
DEVICE void move(const Unit* from, Unit* to, const Matrices& a) {
  constexpr int BYTES = READ * WRITE * sizeof(Unit);
  if (READ > a.read) {
    if constexpr (READ > 1 && WRITE == WIDEST) move<LEAST, MOST, READ / 2, WRITE>(from, to, a);
  } else if (WRITE > a.write) {
    if constexpr (WRITE > 1) move<LEAST, MOST, READ, WRITE / 2>(from, to, a);
  } else if constexpr (LEAST <= BYTES && BYTES <= MOST) {
    Pack<Unit, READ> packs[WRITE];
    UNROLL for (int i = 0; i < WRITE; i++) packs[i] = load<READ>(from + i * a.columns);
    UNROLL for (int i = 0; i < READ; i++) store(to + i * a.rows, transposed<WRITE>(packs, i));
  }
}

template <int LEAST, int MOST> DEVICE void transpose(const Unit* from, Unit* to, const Matrices& a) {
  if (thread_id() >= a.count) return;
  int matrix = thread_id(), across = peel(matrix, a.near_across), down = peel(matrix, a.near_down);
  i64 column = i64(peel(matrix, a.far_across) * a.near_across.value + across) * a.read;
  i64 row = i64(peel(matrix, a.far_down) * a.near_down.value + down) * a.write;
  if (row >= a.rows || column >= a.columns) return;
  from += (matrix * a.rows + row) * a.columns + column;
  to += (matrix * a.columns + column) * a.rows + row;
  move<LEAST, MOST>(from, to, a);
}

// Threads that hold little must be many, so they have a kernel that needs few registers.
KERNEL(256) transpose_few(const Unit* from, Unit* to, Matrices a) { transpose<8, 32>(from, to, a); }
KERNEL(256) transpose_packs(const Unit* from, Unit* to, Matrices a) { transpose<64, 128>(from, to, a); }
