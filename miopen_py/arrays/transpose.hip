// Large packed matrices, each to its transpose. A thread reads WRITE packs of READ units, one below the other, and
// transposes them in its registers. UNIT is any type of the right size.
#include "common.h"

typedef UNIT Unit;

struct Matrices {
  i64 rows, columns;
  Divisor near_across, near_down, far_across, far_down;  // threads are dealt in this order, in tiles
  int count;
};

KERNEL(256) transpose_packs(const Unit* from, Unit* to, Matrices a) {
  if (thread_id() >= a.count) return;
  int matrix = thread_id(), across = peel(matrix, a.near_across), down = peel(matrix, a.near_down);
  i64 column = i64(peel(matrix, a.far_across) * a.near_across.value + across) * READ;
  i64 row = i64(peel(matrix, a.far_down) * a.near_down.value + down) * WRITE;
  if (row >= a.rows || column >= a.columns) return;
  from += (matrix * a.rows + row) * a.columns + column;
  to += (matrix * a.columns + column) * a.rows + row;
  Pack<Unit, READ> packs[WRITE];
  UNROLL for (int i = 0; i < WRITE; i++) packs[i] = load<READ>(from + i * a.columns);
  UNROLL for (int i = 0; i < READ; i++) store(to + i * a.rows, transposed<WRITE>(packs, i));
}
