// A tile of one head: from global memory through registers to shared memory, and on to the waves.
// Macros: WAVES, in a block; ALIGNED, whether every row is made of whole, aligned chunks.
#pragma once
#include "matrix.h"

constexpr int THREADS = WAVES * WAVE;

// A tensor of (batch, heads, rows, columns).
struct Heads {
  i64 batch_step, head_step, row_step, column_step;
  int rows, columns;
};

// What is left of one head from some element on. Past its end, there are zeros.
struct Window {
  const T* first;
  i64 row_step, column_step;
  int rows, columns;

  DEVICE Window(const T* tensor, const Heads& heads, int batch, int head, int row, int column)
      : row_step(heads.row_step), column_step(ALIGNED ? 1 : heads.column_step), rows(heads.rows - row), columns(heads.columns - column) {
    first = tensor + batch * heads.batch_step + head * heads.head_step + row * row_step + column * column_step;
  }

  DEVICE Window below(int skipped) const {
    Window rest = *this;
    rest.first += skipped * row_step, rest.rows -= skipped;
    return rest;
  }
};

template <Side SIDE> using Fragment = Operand<T, Matrix::RUN, Matrix::LINES[SIDE]>;

// A product sums over the tile's columns, and its lines are the rows; or, if TRANSPOSED, the other way round.
template <int ROWS, int COLUMNS, bool TRANSPOSED> struct Tile {
  // The terms of a sum are neighbours in shared memory, unless ldmatrix can transpose them as it reads.
  static constexpr bool TURNS = TRANSPOSED && !Matrix::LDMATRIX;

  // A lane reads so many terms at once. Where one instruction sums two tiles of scores, it takes a string of each.
  static constexpr bool IN_STRINGS = TRANSPOSED && Matrix::DEPTH > 16;
  static constexpr int PIECE = IN_STRINGS ? STRING : Fragment<A>::PIECE;

  // The gaps after each line, and after each band of lines, put what lanes read or write together in different banks.
  static constexpr int GAP = TURNS ? PIECE : CHUNK, PITCH = (TURNS ? ROWS : COLUMNS) + GAP, BAND = 8 * CHUNK / GAP;
  static constexpr int SIZE = TURNS ? COLUMNS * PITCH + COLUMNS / BAND * CHUNK : ROWS * PITCH;
  static DEVICE u32 at(u32 row, u32 column) {
    return TURNS ? column * PITCH + column / BAND * CHUNK + row : row * PITCH + column;
  }

  // A rectangle of threads steps down the tile. In each pass, a thread moves one chunk from each of HIGH rows.
  static constexpr int HIGH = TURNS ? larger(IN_A_WORD, 1) : 1;
  static constexpr int ACROSS = COLUMNS / CHUNK, DOWN = THREADS / ACROSS * HIGH, PASSES = ceil_div(ROWS, DOWN);
  static DEVICE int row() { return threadIdx.x / ACROSS * HIGH; }
  static DEVICE int column() { return threadIdx.x % ACROSS * CHUNK; }
  static DEVICE bool works(int pass) {
    return (THREADS % ACROSS == 0 || row() < DOWN) & ((pass + 1) * DOWN <= ROWS || pass * DOWN + row() < ROWS);
  }

  Window window;
  Pack<T, CHUNK> loaded[PASSES][HIGH];

  // Starts the loads.
  DEVICE Tile(const Window& from) : window(from) {
    if constexpr (ALIGNED) {
      u32 row_step = from.row_step, first = row() * row_step + column();
      int rows_left = column() < from.columns ? smaller(from.rows, ROWS) - row() : 0;
      UNROLL for (int pass = 0; pass < PASSES; pass++)
        UNROLL for (int i = 0; i < HIGH; i++)
          loaded[pass][i] = load_or_zero<CHUNK>(from.first, first + (pass * DOWN + i) * row_step, pass * DOWN + i < rows_left);
    }
  }

  DEVICE void write(T* tile) const {
    if constexpr (ALIGNED) {
      UNROLL for (int pass = 0; pass < PASSES; pass++) {
        if (!works(pass)) continue;
        T* to = tile + at(row(), column()) + at(pass * DOWN, 0);
        if constexpr (TURNS) {
          UNROLL for (int e = 0; e < CHUNK; e++) store(to + e * PITCH, transposed<HIGH>(loaded[pass], e));
        } else {
          store(to, loaded[pass][0]);
        }
      }
    } else {
      for_each_element(window, [&](u32 place, const T* element, bool exists) INLINED { tile[place] = exists ? *element : T{}; });
    }
  }

  // The other way: from shared memory to a tensor.
  static DEVICE void save(const T* tile, const Window& to) {
    if constexpr (ALIGNED) {
      T* first = const_cast<T*>(to.first) + row() * to.row_step + column();
      UNROLL for (int pass = 0; pass < PASSES; pass++)
        if (works(pass) & (pass * DOWN + row() < to.rows) & (column() < to.columns))
          store_at_once(first + pass * DOWN * to.row_step, load<CHUNK>(tile + at(pass * DOWN + row(), column())));
    } else {
      for_each_element(to, [&](u32 place, const T* element, bool exists) INLINED {
        if (exists) *const_cast<T*>(element) = tile[place];
      });
    }
  }

  template <class Visit> static DEVICE void for_each_element(const Window& window, Visit visit) {
    u32 first = threadIdx.x;
#if AMD
    asm volatile("" : "+v"(first));  // or the compiler works out every address before the main loop, and spills them
    __builtin_assume(first < THREADS);
#endif
    _Pragma("unroll 8") for (u32 i = first; i < ROWS * COLUMNS; i += THREADS) {
      int row = window.row_step == 1 ? i % ROWS : i / COLUMNS, column = window.row_step == 1 ? i / ROWS : i % COLUMNS;
      const T* element = window.first + row * window.row_step + column * window.column_step;
      visit(at(row, column), element, (row < window.rows) & (column < window.columns));
    }
  }

  static DEVICE u32 term(u32 line, u32 k) { return TRANSPOSED ? at(k, line) : at(line, k); }

  // This lane's part of sixteen lines, for one slice of the sum.
  template <Side SIDE, class M = Matrix> static DEVICE Fragment<SIDE> fetch(const T* tile, int sixteen, int slice) {
    Fragment<SIDE> fragment;
    tile += term(sixteen * 16, slice * M::DEPTH);
    if constexpr (M::LDMATRIX) {
      int line, k;
      M::template ldmatrix_source<SIDE, !TRANSPOSED>(line, k);
      M::template ldmatrix<SIDE, !TRANSPOSED>(fragment, tile + term(line, k));
    } else {
      constexpr int WORDS = PIECE * sizeof(T) / 4;
      UNROLL for (int j = 0; j < M::LINES[SIDE]; j++)
        UNROLL for (int p = 0; p < M::RUN / PIECE; p++) {
          u32 mine = term(M::first_line(SIDE), IN_STRINGS ? M::row(0) : M::k(0));
          Pack<T, PIECE> piece = load<PIECE>(tile + mine + term(j * 16 / M::LINES[SIDE], p * (IN_STRINGS ? 16 : PIECE)));
          UNROLL for (int w = 0; w < WORDS; w++) fragment.words[j][p * WORDS + w] = piece.words[w];
        }
    }
    return fragment;
  }
};
