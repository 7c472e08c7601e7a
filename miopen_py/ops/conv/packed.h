// The weights, laid out beforehand as the waves hold them. Each wave then reads its fragments straight from global
// memory, a few slices ahead, and only the gathered operand takes the time and the room of shared memory.
//
// The order is: group, tile, step, fragment, slice, 16-byte piece, lane.
#pragma once
#include "tile.h"

template <Side SIDE> struct Packed {
  typedef Operand<T, Matrix::RUN, Matrix::LINES[SIDE]> Fragment;
  static constexpr int LINES = SIDE == A ? TILE_M : TILE_N, SIZE = 0;  // in shared memory
  static constexpr int FRAGMENTS = LINES / (SIDE == A ? WAVES_M : WAVES_N) / 16, PIECES = sizeof(Fragment) / 16;
  static constexpr int LANES = 16 * Matrix::DEPTH / (PIECES * CHUNK);  // any others hold copies
  static constexpr int AHEAD = 2;  // slices

  const Walk& walk;
  const T* packed;
  u32 mine, steps[3] = {};  // this lane's offset; and those of the last three steps aimed at
  Fragment ahead[AHEAD][FRAGMENTS];

  DEVICE Packed(const Walk& walk, const T* packed, int group, int first) : walk(walk), packed(packed) {
    u32 tile = group * walk.a.dense_tiles.value + first / LINES, wave = SIDE == A ? wave_m() : wave_n();
    mine = (tile * walk.a.packed_steps.value * LINES + wave * FRAGMENTS * 16) * TILE_K + lane() % LANES * CHUNK;
  }

  DEVICE void aim(int first, int end) {
    steps[0] = steps[1], steps[1] = steps[2], steps[2] = first < end ? walk.packed_step(first) * LINES * TILE_K : 0;
  }

  DEVICE void start() {
    UNROLL for (int slice = 0; slice < AHEAD; slice++) read_slice(steps[2], slice);
  }

  DEVICE void fetch(Fragment (&fragments)[FRAGMENTS], T*, int slice) const {
    UNROLL for (int f = 0; f < FRAGMENTS; f++) fragments[f] = ahead[slice % AHEAD][f];
  }

  // Reuses the registers of a slice that has been multiplied. The last aim was two steps on from that slice's.
  DEVICE void refill(int slice, bool last_step) {
    if (slice + AHEAD < SLICES) read_slice(steps[0], slice + AHEAD);
    else if (!last_step) read_slice(steps[1], slice + AHEAD - SLICES);
  }

  DEVICE void read() {}
  DEVICE void write(T*) {}

  DEVICE void read_slice(u32 step, int slice) {
    constexpr int IN_A_LINE = Matrix::RUN * sizeof(T) / 4;  // words
    const T* from = packed + (mine + step);
    UNROLL for (int f = 0; f < FRAGMENTS; f++)
      UNROLL for (int piece = 0; piece < PIECES; piece++) {
        Pack<T, CHUNK> pack = load<CHUNK>(from + ((f * SLICES + slice) * PIECES + piece) * LANES * CHUNK);
        UNROLL for (int i = 4 * piece; i < 4 * piece + 4; i++)
          ahead[slice % AHEAD][f].words[i / IN_A_LINE][i % IN_A_LINE] = pack.words[i % 4];
      }
  }

  // Lays out the weights, a wave for each slice of a fragment. `a` is the problem with no strides, and so one phase.
  static DEVICE void pack(const T* w, T* packed, const Gemm& a) {
    int rest = thread_id() / WAVE, phase = 0;
    packed += rest * 16 * Matrix::DEPTH + lane() * CHUNK;
    int slice = rest % SLICES, line = rest / SLICES % (LINES / 16) * 16 + Matrix::first_line(SIDE);
    rest /= SLICES * LINES / 16;
    int step = peel(rest, a.packed_steps) * TILE_K;
    line += peel(rest, a.dense_tiles) * LINES;
    int group = rest;
    if (group >= a.groups.value || lane() >= LANES) return;
    Walk walk(a, phase);
    UNROLL for (int piece = 0; piece < PIECES; piece++) {
      Pack<T, CHUNK> pack;
      UNROLL for (int e = 0; e < CHUNK; e++) {
        int held = piece * CHUNK + e, within = k_of(slice * Matrix::RUN + held % Matrix::RUN);
        int mine = line + held / Matrix::RUN * 16 / Matrix::LINES[SIDE];
        bool exists = mine < a.dense_lines && step + within < walk.depth;
        pack.at[e] = load_or_zero<1>(w, walk.dense_line(group, mine) + walk.dense_k(step, within), exists).at[0];
      }
      store(packed + piece * LANES * CHUNK, pack);
    }
  }
};
