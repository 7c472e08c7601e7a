// A block's share of a step's product: a few 16 x 16 tiles of vectors times the weights' lines.
//
// Such a product is small, so its time is the wait for memory. The waves therefore split each sum between them, and
// all load at once. Both operands are packed: padded with zeros, and in the order in which a wave reads them.
#pragma once
#include "matrix.h"

typedef Wide<T> F;

constexpr int THREADS = 256, WAVES = THREADS / WAVE;
constexpr int LOADED_BYTES = 200;  // by a lane at once. With more, a multiprocessor's registers hold fewer blocks.
constexpr int STRETCH = 4 * CHUNK;  // a packed line's length is a multiple of STRETCH

// Where element k of a line lies. A tile has 16 lines, which take turns: as much of one as neighbouring lanes read.
constexpr int TURN = Matrix::NEIGHBOURS > 1 ? STRETCH : CHUNK;
DEVICE u32 packed_at(u32 line, u32 k, u32 length) {
  return line / 16 * 16 * length + (k / TURN * 16 + line % 16) * TURN + k % TURN;
}

// A lane holds whole chunks of its lines, which may serve several instructions. The order of k is free if both sides
// agree. A slice is the part of the lines that a wave holds in this way.
constexpr int HELD = Matrix::RUN > CHUNK ? Matrix::RUN : CHUNK, SLICE = HELD * Matrix::DEPTH / Matrix::RUN;

template <Side SIDE> struct Fragment {
  static constexpr int LINES = Matrix::LINES[SIDE], WORDS = Matrix::RUN * sizeof(T) / 4;
  Pack<T, CHUNK> chunks[LINES][HELD / CHUNK];

  DEVICE void read(const T* slice) {
    int first = Matrix::k(0) / (Matrix::LDMATRIX ? 2 : Matrix::RUN) * HELD;
    UNROLL for (int l = 0; l < LINES; l++)
      UNROLL for (int p = 0; p < HELD / CHUNK; p++)
        chunks[l][p] = load<CHUNK>(slice + packed_at(Matrix::first_line(SIDE) + l * 16 / LINES, first + p * CHUNK, 0));
  }

  DEVICE auto operand(int number) const {
    Operand<T, Matrix::RUN, LINES> operand;
    UNROLL for (int l = 0; l < LINES; l++)
      UNROLL for (int w = 0; w < WORDS; w++) operand.words[l][w] = chunks[l][(number * WORDS + w) / 4].words[(number * WORDS + w) % 4];
    return operand;
  }
};

DEVICE void multiply(const Fragment<A>& row, const Fragment<B>& column, F (&sums)[SUMS]) {
  UNROLL for (int n = 0; n < HELD / Matrix::RUN; n++) Matrix::multiply(row.operand(n), column.operand(n), sums);
}

// Of ROWS x COLUMNS tiles.
template <int ROWS, int COLUMNS> struct Product {
  static constexpr int TILES = ROWS * COLUMNS, TILES_IN_A_ROUND = smaller(TILES, 4);
  static constexpr bool IS_STAGED = is<Matrix, Plain<T>>;  // in shared memory, since many lanes read each value

  union Shared {
    alignas(16) T stretches[WAVES][IS_STAGED ? (ROWS + COLUMNS) * 16 * STRETCH : 1];
    F parts[WAVES][TILES_IN_A_ROUND][256];
  };

  static DEVICE void add_directly(const T* vectors, const T* weights, int length, F (&sums)[TILES][SUMS]) {
    struct Slice { Fragment<A> rows[ROWS]; Fragment<B> columns[COLUMNS]; };
    constexpr int AT_ONCE = larger<int>(smaller<int>(LOADED_BYTES / sizeof(Slice), 8), 1), STRIDE = WAVES * SLICE;
    for (int first = threadIdx.x / WAVE * SLICE; first < length; first += AT_ONCE * STRIDE) {
      Slice slices[AT_ONCE];
      UNROLL for (int s = 0; s < AT_ONCE; s++) {
        int k = first + s * STRIDE;
        if (k >= length) continue;
        UNROLL for (int r = 0; r < ROWS; r++) slices[s].rows[r].read(vectors + 16 * (r * length + k));
        UNROLL for (int c = 0; c < COLUMNS; c++) slices[s].columns[c].read(weights + 16 * (c * length + k));
      }
      UNROLL for (int s = 0; s < AT_ONCE; s++)
        if (first + s * STRIDE < length)
          UNROLL for (int t = 0; t < TILES; t++) multiply(slices[s].rows[t / COLUMNS], slices[s].columns[t % COLUMNS], sums[t]);
    }
  }

  // A wave loads its next stretch of each tile's lines while it works on the last.
  static DEVICE void add_staged(const T* vectors, const T* weights, int length, Shared& shared, F (&sums)[TILES][SUMS]) {
    constexpr int SIZE = 16 * STRETCH, LOADS = SIZE / (WAVE * CHUNK), STRIDE = WAVES * STRETCH;
    T* stretches = shared.stretches[threadIdx.x / WAVE];
    Pack<T, CHUNK> next[ROWS + COLUMNS][LOADS];
    auto fetch = [&](int k) {
      k = smaller(k, length - STRETCH);
      UNROLL for (int t = 0; t < ROWS + COLUMNS; t++) {
        const T* stretch = t < ROWS ? vectors + 16 * (t * length + k) : weights + 16 * ((t - ROWS) * length + k);
        UNROLL for (int i = 0; i < LOADS; i++) next[t][i] = load<CHUNK>(stretch + (i * WAVE + lane()) * CHUNK);
      }
    };
    int k = threadIdx.x / WAVE * STRETCH;
    fetch(k);
    for (; k < length; k += STRIDE) {
      UNROLL for (int t = 0; t < ROWS + COLUMNS; t++)
        UNROLL for (int i = 0; i < LOADS; i++) store(stretches + t * SIZE + (i * WAVE + lane()) * CHUNK, next[t][i]);
      wave_barrier();
      fetch(k + STRIDE);
      _Pragma("unroll 1") for (int within = 0; within < STRETCH; within += SLICE) {
        Fragment<A> rows[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) rows[r].read(stretches + r * SIZE + 16 * within);
        UNROLL for (int c = 0; c < COLUMNS; c++) {
          Fragment<B> column;
          column.read(stretches + (ROWS + c) * SIZE + 16 * within);
          UNROLL for (int r = 0; r < ROWS; r++) multiply(rows[r], column, sums[r * COLUMNS + c]);
        }
      }
      wave_barrier();
    }
    shared_barrier();
  }

  // Where a result lies among a wave's parts. The shuffle keeps the lanes on different banks of shared memory.
  static DEVICE int place(int row, int column) { return row * 16 + (column ^ row / 2 % 4 * 5); }

  // Adds to `mine` one result of each tile: thread t gets that of row t / 16 and column t % 16.
  static DEVICE void add(const T* vectors, const T* weights, int length, F* mine) {
    __shared__ Shared shared;
    F sums[TILES][SUMS] = {};
    if constexpr (IS_STAGED) add_staged(vectors, weights, length, shared, sums);
    else add_directly(vectors, weights, length, sums);

    UNROLL for (int first = 0; first < TILES; first += TILES_IN_A_ROUND) {
      if (first) shared_barrier();
      UNROLL for (int t = first; t < smaller(first + TILES_IN_A_ROUND, TILES); t++)
        UNROLL for (int s = 0; s < SUMS; s++) shared.parts[threadIdx.x / WAVE][t - first][place(Matrix::row(s), Matrix::column(s))] = sums[t][s];
      shared_barrier();
      UNROLL for (int t = first; t < smaller(first + TILES_IN_A_ROUND, TILES); t++)
        UNROLL for (int w = 0; w < WAVES; w++) mine[t] += shared.parts[w][t - first][place(threadIdx.x / 16, threadIdx.x % 16)];
    }
  }
};
