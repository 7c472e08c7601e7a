// A wave's sums: 16 x TILES held lines, by some streamed lines or some columns of the result. Macro: TILES.
//
// Each of a lane's strings belongs to one held line, so a softmax along that line hardly leaves the lane. Nor do the
// scores when they become the operand of the next product.
#pragma once
#include "tile.h"

constexpr Side STREAMED = Matrix::ALONG, HELD = STREAMED == A ? B : A;
constexpr int STRINGS = SUMS / STRING, MY_LINES = TILES * STRINGS;
constexpr int ROUND = WAVES * 16, LINES = TILES * ROUND;  // the waves take a tile each, round after round

// Of the block's held lines, this lane's `n`th.
DEVICE int held_line(int n) {
  int sum = Matrix::sum_in(n % STRINGS, 0);
  return n / STRINGS * ROUND + threadIdx.x / WAVE * 16 + (HELD == A ? Matrix::row(sum) : Matrix::column(sum));
}

// Where this lane's `i`th sum lies along any held line.
DEVICE int along(int i) {
  int sum = Matrix::sum_in(0, i % STRING);
  return i / STRING * 16 + (HELD == A ? Matrix::column(sum) : Matrix::row(sum));
}

DEVICE bool any_lane(bool condition) {
#if !AMD
  return __any_sync(~0u, condition);
#elif WAVE == 32
  return __builtin_amdgcn_ballot_w32(condition);
#else
  return __builtin_amdgcn_ballot_w64(condition);
#endif
}

// The value of the lane that is 16 away. RDNA needs no trip to shared memory for that.
template <class V> DEVICE V from_other_row(V value) {
#if AMD && WAVE == 32
  if constexpr (sizeof(V) == 4) {
    u32 bits = reinterpret<u32>(value);
    return reinterpret<V>(__builtin_amdgcn_permlanex16(bits, bits, 0x76543210, 0xfedcba98, true, false));
  }
#endif
  return from_lane_xor(value, 16);
}

// Combines the values of the lanes that share a held line.
template <class Op> DEVICE Total over_line(Total value, Op op) {
  value = op(value, HELD == A ? from_lane_xor(value, 1) : from_other_row(value));
  return STRING == 8 ? value : op(value, from_lane_xor(value, HELD == A ? 2 : 32));
}

template <int LENGTH> struct Sums {
  static constexpr int MINE = LENGTH / 16 * STRING;  // on each held line
  Total tiles[TILES][LENGTH / 16][SUMS] = {};

  DEVICE Total& at(int n, int i) { return tiles[n / STRINGS][i / STRING][Matrix::sum_in(n % STRINGS, i % STRING)]; }

  DEVICE void scale(int n, Total factor) {
    UNROLL for (int i = 0; i < MINE; i++) at(n, i) *= factor;
  }

  // Adds one slice of the product of the held lines and a tile.
  template <class Shape> DEVICE void add(const Fragment<HELD> (&held)[TILES], const T* tile, int slice) {
    Fragment<STREAMED> next = Shape::template fetch<STREAMED>(tile, 0, slice);
    UNROLL for (int s = 0; s < LENGTH / 16; s++) {
      Fragment<STREAMED> streamed = next;
      if (s + 1 < LENGTH / 16) next = Shape::template fetch<STREAMED>(tile, s + 1, slice);
      UNROLL for (int t = 0; t < TILES; t++) {
        if constexpr (HELD == A) multiply_here(held[t], streamed, tiles[t][s]);
        else multiply_here(streamed, held[t], tiles[t][s]);
      }
      keep_order();
    }
  }

  // One slice of a tile's held lines, for the matrix cores.
  DEVICE Fragment<HELD> as_operand(int tile, int slice) {
    Fragment<HELD> operand;
    UNROLL for (int j = 0; j < STRINGS; j++) {
      int n = tile * STRINGS + j;
#ifdef WMMA
      // On RDNA 3, both halves of the wave need all the terms. The first has the even ones.
      if constexpr (Matrix::RUN == 16) {
        u32 picks_first = lane() < 16 ? 0x05040100 : 0x01000504;
        UNROLL for (int w = 0; w < 4; w++) {
          u32 own = word(n, slice * 8 + 2 * w), other = from_other_row(own);
          UNROLL for (int e = 0; e < 2; e++) operand.words[j][2 * w + e] = __builtin_amdgcn_perm(other, own, picks_first + e * 0x02020202);
        }
        continue;
      }
#endif
      UNROLL for (int k = 0; k < Matrix::RUN; k += larger(IN_A_WORD, 1)) operand.words[j][k * sizeof(T) / 4] = word(n, slice * Matrix::RUN + k);
    }
    return operand;
  }

  // Four bytes of T, from sum `i` on.
  DEVICE u32 word(int n, int i) {
#if AMD && !defined(__gfx950__)
    // These have no instruction for bfloat16. Adding half of its last place, and cutting, takes half the usual time.
    auto raised = [](float x) INLINED { return reinterpret<u32>(fmaf(reinterpret<float>(reinterpret<u32>(x) & 0xff800000), 0x1p-8f, x)); };
    if constexpr (is<T, bfloat16>) return __builtin_amdgcn_perm(raised(at(n, i + 1)), raised(at(n, i)), 0x07060302);
#endif
    return rounded<larger(IN_A_WORD, 1)>(n, i).words[0];
  }

  template <int N> DEVICE Pack<T, N> rounded(int n, int first) {
    Total values[N];
    UNROLL for (int i = 0; i < N; i++) values[i] = at(n, first + i);
    return packed<T>(values);
  }

  // Writes one round's lines to a tile of this Shape.
  template <class Shape> DEVICE void write(T* to, int tile) {
    to += Shape::at(held_line(0), along(0));
    UNROLL for (int j = 0; j < STRINGS; j++)
      UNROLL for (int i = 0; i < MINE; i += Matrix::NEIGHBOURS)
        store(to + Shape::at(held_line(j) - held_line(0), along(i) - along(0)), rounded<Matrix::NEIGHBOURS>(tile * STRINGS + j, i));
  }
};
