// A block's share of a step's product: a few 16 x 16 tiles of vectors times the weights' lines.
//
// Such a product is small, so its time is the wait for memory. The waves therefore split each sum between them, and
// all load at once. Both operands are packed: padded with zeros, and in the order in which a wave reads them.
// Macro: CORES, whether to use the matrix instruction.
#pragma once
#include "matrix.h"

typedef Wide<T> F;
typedef Choose<CORES && HAS_CORES>::type Unit;

constexpr int THREADS = 256, WAVES = THREADS / WAVE;
constexpr int LOADED_BYTES = 200;  // by a lane at once. With more, a multiprocessor's registers hold fewer blocks.
constexpr int PIECE = 16 / sizeof(T), CHUNK = 4 * PIECE;  // a packed line's length is a multiple of CHUNK

// Where element k of a line lies. A tile has 16 lines, which take turns: as much of one as neighbouring lanes read.
constexpr int TURN = Unit::NEIGHBOURS > 1 ? CHUNK : PIECE;
DEVICE u32 packed_at(u32 line, u32 k, u32 length) {
  return line / 16 * 16 * length + (k / TURN * 16 + line % 16) * TURN + k % TURN;
}

// A lane holds whole pieces of its lines, which may serve several instructions. The order of k is free if both sides
// agree. A slice is the part of the lines that a wave holds in this way.
constexpr int HELD = Unit::RUN > PIECE ? Unit::RUN : PIECE, SLICE = HELD * Unit::DEPTH / Unit::RUN;

template <Side SIDE> struct Fragment {
  static constexpr int LINES = Unit::LINES[SIDE], WORDS = Unit::RUN * sizeof(T) / 4;
  Pack<T, PIECE> pieces[LINES][HELD / PIECE];

  DEVICE void read(const T* slice) {
    int first = Unit::k(0) / (Unit::LDMATRIX ? 2 : Unit::RUN) * HELD;
    UNROLL for (int l = 0; l < LINES; l++)
      UNROLL for (int p = 0; p < HELD / PIECE; p++)
        pieces[l][p] = load<PIECE>(slice + packed_at(Unit::first_line(SIDE) + l * 16 / LINES, first + p * PIECE, 0));
  }

  DEVICE auto operand(int number) const {
    Operand<T, Unit::RUN, LINES> operand;
    UNROLL for (int l = 0; l < LINES; l++)
      UNROLL for (int w = 0; w < WORDS; w++) operand.words[l][w] = pieces[l][(number * WORDS + w) / 4].words[(number * WORDS + w) % 4];
    return operand;
  }
};

DEVICE void multiply(const Fragment<A>& row, const Fragment<B>& column, F (&sums)[SUMS]) {
  UNROLL for (int n = 0; n < HELD / Unit::RUN; n++) Unit::multiply(row.operand(n), column.operand(n), sums);
}

// Of ROWS x COLUMNS tiles.
template <int ROWS, int COLUMNS> struct Product {
  static constexpr int TILES = ROWS * COLUMNS, TILES_IN_A_ROUND = smaller(TILES, 4);
  static constexpr bool IS_STAGED = is<Unit, Plain<T>>;  // in shared memory, since many lanes read each value

  union Shared {
    alignas(16) T chunks[WAVES][IS_STAGED ? (ROWS + COLUMNS) * 16 * CHUNK : 1];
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

  // A wave loads its next chunk of each tile's lines while it works on the last.
  static DEVICE void add_staged(const T* vectors, const T* weights, int length, Shared& shared, F (&sums)[TILES][SUMS]) {
    constexpr int SIZE = 16 * CHUNK, LOADS = SIZE / (WAVE * PIECE), STRIDE = WAVES * CHUNK;
    T* chunks = shared.chunks[threadIdx.x / WAVE];
    Pack<T, PIECE> next[ROWS + COLUMNS][LOADS];
    auto fetch = [&](int k) {
      k = smaller(k, length - CHUNK);
      UNROLL for (int t = 0; t < ROWS + COLUMNS; t++) {
        const T* chunk = t < ROWS ? vectors + 16 * (t * length + k) : weights + 16 * ((t - ROWS) * length + k);
        UNROLL for (int i = 0; i < LOADS; i++) next[t][i] = load<PIECE>(chunk + (i * WAVE + lane()) * PIECE);
      }
    };
    int k = threadIdx.x / WAVE * CHUNK;
    fetch(k);
    for (; k < length; k += STRIDE) {
      UNROLL for (int t = 0; t < ROWS + COLUMNS; t++)
        UNROLL for (int i = 0; i < LOADS; i++) store(chunks + t * SIZE + (i * WAVE + lane()) * PIECE, next[t][i]);
      wave_barrier();
      fetch(k + STRIDE);
      _Pragma("unroll 1") for (int within = 0; within < CHUNK; within += SLICE) {
        Fragment<A> rows[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) rows[r].read(chunks + r * SIZE + 16 * within);
        UNROLL for (int c = 0; c < COLUMNS; c++) {
          Fragment<B> column;
          column.read(chunks + (ROWS + c) * SIZE + 16 * within);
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
        UNROLL for (int s = 0; s < SUMS; s++) shared.parts[threadIdx.x / WAVE][t - first][place(Unit::row(s), Unit::column(s))] = sums[t][s];
      shared_barrier();
      UNROLL for (int t = first; t < smaller(first + TILES_IN_A_ROUND, TILES); t++)
        UNROLL for (int w = 0; w < WAVES; w++) mine[t] += shared.parts[w][t - first][place(threadIdx.x / 16, threadIdx.x % 16)];
    }
  }
};
