// One operand's tile of an implicit GEMM: from global memory through registers to shared memory, and on to the waves.
#pragma once
#include "matrix.h"

constexpr int THREADS = WAVES_M * WAVES_N * WAVE;
constexpr int TILE_K = 64 / sizeof(T);

// LINES x TILE_K elements, which lie in shared memory as they did in global memory: with k innermost, or the lines.
// Each thread moves LOADS packs of WIDTH elements, all at one k, so that it works out what k means once for each tile.
template <Side SIDE, int LINES, int WAVES, bool K_INNERMOST, int WIDTH> struct Tile {
  static constexpr int SIZE = LINES * TILE_K, FRAGMENTS = LINES / WAVES / 16, CHUNK = 16 / sizeof(T);
  static constexpr int STEP = THREADS * WIDTH / TILE_K, LOADS = (LINES + STEP - 1) / STEP;  // STEP: in lines
  static constexpr bool INTERLEAVED = !K_INNERMOST && !Matrix::LDMATRIX;
  typedef Operand<T, Matrix::RUN, Matrix::LINES[SIDE]> Fragment;

  Pack<T, WIDTH> held[LOADS];

  static DEVICE int k() { return K_INNERMOST ? threadIdx.x * WIDTH % TILE_K : threadIdx.x / (THREADS / TILE_K); }
  static DEVICE int line(int load) {
    return load * STEP + (K_INNERMOST ? threadIdx.x * WIDTH / TILE_K : threadIdx.x * WIDTH % STEP);
  }
  static DEVICE bool has(int load) { return STEP <= LINES || line(load) < LINES; }

  // The 16-byte chunks of a row are shuffled, so that neither two rows written nor eight rows read share a bank.
  static DEVICE int offset(int line, int k) {
    constexpr int LENGTH = K_INNERMOST ? TILE_K : LINES;
    u32 row = K_INNERMOST ? line : k, column = K_INNERMOST ? k : line, shuffle = (row & 1) << 2 | (row >> 1 & 3);
    return row * LENGTH + (column ^ shuffle * CHUNK % LENGTH);
  }

  DEVICE void read(int load, const T* from, bool exists) {
    held[load] = exists && has(load) ? ::load<WIDTH>(from) : Pack<T, WIDTH>{};
  }

  DEVICE void write(T* shared) const {
    UNROLL for (int load = 0; load < LOADS; load++)
      if (has(load)) store(shared + offset(line(load), k()), held[load]);
  }

  // Which of the tile's lines is line `i` of a wave's fragment. When the lines are innermost, the fragments take
  // turns: a lane then reads its line of them all in one pack, and transposes in its own registers.
  static DEVICE int place(int wave, int fragment, int i) {
    return wave * FRAGMENTS * 16 + (INTERLEAVED ? i * FRAGMENTS + fragment : fragment * 16 + i);
  }

  template <class M = Matrix> static DEVICE void fetch(Fragment (&fragments)[FRAGMENTS], const T* shared, int wave, int k) {
    if constexpr (M::LDMATRIX) {
      UNROLL for (int f = 0; f < FRAGMENTS; f++)
        M::template ldmatrix<SIDE, K_INNERMOST>(
            fragments[f], [&](int i, int depth) { return shared + offset(place(wave, f, i), k + depth); });
    } else {
      k += M::first_k();
      UNROLL for (int j = 0; j < M::LINES[SIDE]; j++) {
        if constexpr (K_INNERMOST) {
          UNROLL for (int f = 0; f < FRAGMENTS; f++)
            UNROLL for (int r = 0; r < M::RUN; r += Fragment::PIECE)
              fragments[f].pieces[j][r / Fragment::PIECE] =
                  load<Fragment::PIECE>(shared + offset(place(wave, f, M::line(SIDE, j)), k + r));
        } else {
          UNROLL for (int r = 0; r < M::RUN; r++) {
            Pack<T, FRAGMENTS> across = load<FRAGMENTS>(shared + offset(place(wave, 0, M::line(SIDE, j)), k + r));
            UNROLL for (int f = 0; f < FRAGMENTS; f++) fragments[f].at[j][r] = across.at[f];
          }
        }
      }
    }
  }
};
