// Copies between any two layouts. UNIT is the number of bytes that move at a time, and strides count units.
#include "common.h"

typedef BitsOf<UNIT>::type Unit;

struct Strided {
  i64 count, shape[34], from[34], to[34];  // innermost axis first
  int rank;
};

KERNEL(256) copy_strided(const Unit* from, Unit* to, Strided a) {
  i64 index = thread_id();
  if (index >= a.count) return;
  for (int axis = 0; axis < a.rank; axis++) {
    i64 coordinate = peel(index, a.shape[axis]);
    from += coordinate * a.from[axis];
    to += coordinate * a.to[axis];
  }
  *to = *from;
}

struct Matrices { i64 count, rows, columns; };

constexpr int TILE = UNIT < 8 ? 64 : 32;

// Packed matrices, each to its transpose, through a tile so that both sides move whole lines.
KERNEL(256) copy_transposed(const Unit* from, Unit* to, Matrices a) {
  __shared__ Unit tile[TILE][TILE + (UNIT < 4 ? 4 / UNIT : 1)];
  i64 matrix = block_id();
  i64 column = peel(matrix, (a.columns + TILE - 1) / TILE) * TILE;
  i64 row = peel(matrix, (a.rows + TILE - 1) / TILE) * TILE;
  if (matrix >= a.count) return;
  from += (matrix * a.rows + row) * a.columns + column;
  to += (matrix * a.columns + column) * a.rows + row;
  int rows = smaller<i64>(a.rows - row, TILE), columns = smaller<i64>(a.columns - column, TILE);
  int lane = threadIdx.x % TILE, first = threadIdx.x / TILE;
  UNROLL for (int step = 0; step < TILE; step += 256 / TILE)
    if (first + step < rows && lane < columns) tile[first + step][lane] = from[(first + step) * a.columns + lane];
  __syncthreads();
  UNROLL for (int step = 0; step < TILE; step += 256 / TILE)
    if (first + step < columns && lane < rows) to[(first + step) * a.rows + lane] = tile[lane][first + step];
}
