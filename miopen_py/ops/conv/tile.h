// One operand's tile of an implicit GEMM: from global memory through registers to shared memory, and on to the waves.
#pragma once
#include "matrix.h"
#include "walk.h"

constexpr int THREADS = WAVES_M * WAVES_N * WAVE;
constexpr int SLICES = TILE_K / Matrix::DEPTH;

DEVICE int wave_m() { return threadIdx.x / WAVE / WAVES_N; }
DEVICE int wave_n() { return threadIdx.x / WAVE % WAVES_N; }

// Shares out the numbers below COUNT among the block's threads.
template <int COUNT, class Visit> DEVICE void for_each_of(Visit visit) {
  UNROLL for (int first = 0; first < COUNT; first += THREADS)
    if (first + THREADS <= COUNT || first + threadIdx.x < COUNT) visit(first + threadIdx.x);
}

// The k of each element that a lane multiplies in a step. Any order will do, if both operands agree.
DEVICE int k_of(int element) {
  if (UNSHARED && Matrix::RUN < CHUNK) return (element / CHUNK * 4 + lane() % 4) * CHUNK + element % CHUNK;
  return element / Matrix::RUN * Matrix::DEPTH + Matrix::k(element % Matrix::RUN);
}

// LINES x TILE_K elements. They arrive in packs of WIDTH, which lie along k or across the lines. Each thread moves a
// small grid of packs, MY_LINES by MY_KS, so that it works out what each line and each k means only once.
template <Side SIDE, bool ALONG_K, int WIDTH_> struct Tile {
  static constexpr int LINES = SIDE == A ? TILE_M : TILE_N, WIDTH = WIDTH_, SIZE = LINES * TILE_K;
  static constexpr int FRAGMENTS = LINES / (SIDE == A ? WAVES_M : WAVES_N) / 16;
  static_assert((LINES & (LINES - 1)) == 0);
  typedef Operand<T, Matrix::RUN, Matrix::LINES[SIDE]> Fragment;

  // Matrix instructions want k innermost. Where shared memory cannot transpose as it is read, a thread takes
  // neighbouring k and transposes them as it writes: once for the block, and not once for each wave.
  static constexpr bool TRANSPOSES = !ALONG_K && (!Matrix::LDMATRIX || WIDTH == 1);
  static constexpr bool K_INNERMOST = ALONG_K || TRANSPOSES;

  // The tile as it lies in global memory has ROWS of PACKS. The threads cover it in a grid of HIGH by WIDE.
  static constexpr int ROWS = ALONG_K ? LINES : TILE_K, PACKS = (ALONG_K ? TILE_K : LINES) / WIDTH;
  static constexpr int CACHE_LINE = TILE_K / WIDTH;  // in packs
  static constexpr int WIDE = smaller(PACKS, TRANSPOSES ? 32 : CACHE_LINE), HIGH = THREADS / WIDE;
  static constexpr int DOWN = (ROWS + HIGH - 1) / HIGH, ACROSS = PACKS / WIDE;
  static constexpr int MY_LINES = ALONG_K ? DOWN : ACROSS, MY_KS = ALONG_K ? ACROSS : DOWN;

  Pack<T, WIDTH> held[MY_LINES][MY_KS];

  // Neighbouring threads take one cache line, and the threads after them the row below.
  static constexpr u32 NEAR = smaller(WIDE, CACHE_LINE);
  static DEVICE int top() { return threadIdx.x / NEAR % HIGH * (TRANSPOSES ? DOWN : 1); }
  static DEVICE int left() { return ((NEAR < WIDE ? threadIdx.x / (NEAR * HIGH) : 0) * NEAR + threadIdx.x % NEAR) * WIDTH; }
  static DEVICE bool works() { return HIGH <= ROWS || top() < ROWS; }

  static constexpr int ROW_STEP = TRANSPOSES ? 1 : HIGH, COLUMN_STEP = WIDE * WIDTH;
  static constexpr int LINE_STEP = ALONG_K ? ROW_STEP : COLUMN_STEP, K_STEP = ALONG_K ? COLUMN_STEP : ROW_STEP;
  static DEVICE int line(int i) { return (ALONG_K ? top() : left()) + i * LINE_STEP; }
  static DEVICE int k(int i) { return (ALONG_K ? left() : top()) + i * K_STEP; }

  // In bytes. The 16-byte chunks of a row are shuffled, so that neither the rows written nor those read together
  // share a bank.
  static DEVICE u32 offset(u32 line, u32 k) {
    if (K_INNERMOST) return (line * TILE_K + k) * sizeof(T) ^ (TRANSPOSES ? line ^ line / 8 : line) % 8 * 16;
    return (k * LINES + line) * sizeof(T) ^ k % 8 / (TILE_K / smaller(LINES, TILE_K)) * 16;
  }

  // The element `lines` and `ks` on from the one at the offset `mine`, where the sums carry no bit. Only the shuffled
  // bits then need an operation of their own; the rest is a constant in the instruction.
  static DEVICE T* element(T* tile, u32 mine, int lines, int ks) {
    constexpr u32 SHUFFLED = 7 * 16;
    u32 more = offset(lines, ks);
    return reinterpret_cast<T*>(reinterpret_cast<char*>(tile) + (mine ^ more & SHUFFLED) + (more & ~SHUFFLED));
  }

  u32 written, fetched;  // the offsets of this thread's first elements

  static DEVICE int wave() { return SIDE == A ? wave_m() : wave_n(); }

  template <class M = Matrix> DEVICE Tile() {
    written = pinned(offset(line(0), k(0)));
    if constexpr (M::LDMATRIX) {
      int line, k;
      M::template ldmatrix_source<SIDE, K_INNERMOST>(line, k);
      fetched = pinned(offset(wave() * FRAGMENTS * 16 + line, k));
    } else {
      fetched = pinned(offset(wave() * FRAGMENTS * 16 + M::first_line(SIDE), M::k(0)));
    }
  }

  DEVICE void write(T* tile) const {
    if (!works()) return;
    UNROLL for (int i = 0; i < MY_LINES; i++) {
      if constexpr (TRANSPOSES) {
        constexpr int PIECE = smaller(MY_KS, CHUNK);
        UNROLL for (int e = 0; e < WIDTH; e++)
          UNROLL for (int j = 0; j < MY_KS; j += PIECE)
            store(element(tile, written, i * LINE_STEP + e, j), transposed<PIECE>(&held[i][j], e));
      } else {
        UNROLL for (int j = 0; j < MY_KS; j++) store(element(tile, written, i * LINE_STEP, j * K_STEP), held[i][j]);
      }
    }
  }

  template <class M = Matrix> DEVICE void fetch(Fragment (&fragments)[FRAGMENTS], T* tile, int slice) const {
    int k = slice * Matrix::DEPTH;
    UNROLL for (int f = 0; f < FRAGMENTS; f++) {
      if constexpr (M::LDMATRIX) {
        M::template ldmatrix<SIDE, K_INNERMOST>(fragments[f], element(tile, fetched, f * 16, k));
      } else {
        UNROLL for (int j = 0; j < M::LINES[SIDE]; j++)
          UNROLL for (int r = 0; r < M::RUN; r += Fragment::PIECE)
            fragments[f].pieces[j][r / Fragment::PIECE] =
                load<Fragment::PIECE>(element(tile, fetched, f * 16 + j * 16 / M::LINES[SIDE], k + r));
      }
    }
  }
};

// A tile whose waves have no line in common. So it skips shared memory, and each lane loads what it will multiply.
template <Side SIDE> struct Unshared {
  static constexpr int LINES = SIDE == A ? TILE_M : TILE_N, WIDTH = CHUNK, SIZE = 0;
  static constexpr int FRAGMENTS = LINES / (WAVES_M * WAVES_N) / 16, IN_A_FRAGMENT = Matrix::LINES[SIDE];
  static constexpr int MY_LINES = FRAGMENTS * IN_A_FRAGMENT, MY_KS = SLICES * Matrix::RUN / CHUNK;
  typedef Operand<T, Matrix::RUN, IN_A_FRAGMENT> Fragment;

  Pack<T, CHUNK> held[MY_LINES][MY_KS], arrived[MY_LINES][MY_KS];

  static DEVICE bool works() { return true; }
  static DEVICE int line(int i) { return (threadIdx.x / WAVE * MY_LINES + i) * (16 / IN_A_FRAGMENT) + Matrix::first_line(SIDE); }

  // Where a load takes half of each line, odd lines take the second half first, so that the cache's banks differ.
  static DEVICE bool swaps() { return MY_KS == 2 && Matrix::first_line(SIDE) % 2; }
  static DEVICE int k(int j) { return k_of((j ^ swaps()) * CHUNK); }

  DEVICE void write(T*) {
    UNROLL for (int i = 0; i < MY_LINES; i++)
      UNROLL for (int j = 0; j < MY_KS; j++)
        UNROLL for (int w = 0; w < 4; w++) arrived[i][j].words[w] = swaps() ? held[i][j ^ 1].words[w] : held[i][j].words[w];
  }

  DEVICE void fetch(Fragment (&fragments)[FRAGMENTS], T*, int slice) const {
    constexpr int WORDS = Matrix::RUN * sizeof(T) / 4;
    UNROLL for (int i = 0; i < MY_LINES; i++)
      UNROLL for (int w = 0; w < WORDS; w++)
        fragments[i / IN_A_FRAGMENT].words[i % IN_A_FRAGMENT][w] = arrived[i][(slice * WORDS + w) / 4].words[(slice * WORDS + w) % 4];
  }
};
