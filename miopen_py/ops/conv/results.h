// How a block of the implicit GEMM stores its sums. Each wave passes them through shared memory, a strip at a time, so
// that lanes store whole packs side by side. Few waves are resident, so this has no branches that would hold them up.
#pragma once
#include "tile.h"

constexpr int WAVE_M = TILE_M / WAVES_M, WAVE_N = TILE_N / WAVES_N;
typedef Total Sums[WAVE_M / 16][WAVE_N / 16][SUMS];

struct Results {
  static constexpr int ACROSS = WAVE_N / OUT_WIDTH, PIECE = smaller(OUT_WIDTH, 4);
  static constexpr int TOGETHER = smaller(Matrix::NEIGHBOURS, PIECE);
  static constexpr int DENSE_LINES = GATHERED_IS_ROWS ? TILE_N : TILE_M;

  // Lanes read a piece of each pack side by side. The padding keeps them, and those that write, on different banks.
  alignas(16) Total strips[WAVES_M * WAVES_N][16][OUT_WIDTH / PIECE][ACROSS + 1][PIECE];
  Total biases[DENSE_LINES];
  i64 rows[TILE_M], columns[TILE_N / OUT_WIDTH];  // a result lies at the sum of its two offsets

  // Where this thread's gathered line goes. On AMD it is settled before the main loop, or else the geometry that it
  // takes would overflow the scalar registers there.
  static DEVICE i64 gathered_offset(const Walk& walk, int gathered0) {
    i64 offset = walk.gathered_result(gathered0 + threadIdx.x * (GATHERED_IS_ROWS ? 1 : OUT_WIDTH));
#if AMD
    asm volatile("" : "+v"(offset));
#endif
    return offset;
  }

  DEVICE void locate(const Walk& walk, i64 gathered_offset, const Result* bias, int group, int dense0) {
    static_assert((GATHERED_IS_ROWS ? TILE_M : TILE_N) <= THREADS);
    for_each_of<TILE_M>([&](int m) { rows[m] = GATHERED_IS_ROWS ? gathered_offset : walk.dense_result(group, dense0 + m); });
    for_each_of<TILE_N / OUT_WIDTH>([&](int n) {
      columns[n] = GATHERED_IS_ROWS ? walk.dense_result(group, dense0 + n * OUT_WIDTH) : gathered_offset;
    });
    if (DIRECTION != WEIGHTS)
      for_each_of<DENSE_LINES>([&](int i) {
        int lines = walk.a.dense_lines;
        biases[i] = bias && dense0 + i < lines ? widen(bias[group * lines + dense0 + i]) : 0;
      });
    shared_barrier();
  }

  // Calls visit(values, offset, exists, row, column) for each pack of this wave's sums.
  template <class Visit> DEVICE void for_each_pack(const Sums& sums, Visit visit) {
    auto& strip = strips[threadIdx.x / WAVE];
    UNROLL for (int i = 0; i < WAVE_M / 16; i++) {
      if (i) wave_barrier();
      UNROLL for (int j = 0; j < WAVE_N / 16; j++)
        UNROLL for (int s = 0; s < SUMS; s += TOGETHER) {
          u32 n = Matrix::column(s);
          store(&strip[Matrix::row(s)][n % OUT_WIDTH / PIECE][j * 16 / OUT_WIDTH + n / OUT_WIDTH][n % PIECE],
                pack_of<TOGETHER>(sums[i][j] + s));
        }
      wave_barrier();
      _Pragma("unroll (AMD ? 2 : 4)") for (int first = 0; first < 16 * ACROSS; first += WAVE) {
        u32 pack = (first + lane()) % (16 * ACROSS), line = pack / ACROSS, across = pack % ACROSS;
        int m = wave_m() * WAVE_M + i * 16 + line, n = wave_n() * ACROSS + across;
        Total values[OUT_WIDTH];
        UNROLL for (int e = 0; e < OUT_WIDTH; e += PIECE) {
          Pack<Total, PIECE> piece = load<PIECE>(strip[line][e / PIECE][across]);
          UNROLL for (int within = 0; within < PIECE; within++) values[e + within] = piece[within];
        }
        visit(values, rows[m] + columns[n], ((rows[m] | columns[n]) >= 0) & (first + lane() < 16 * ACROSS), m, n * OUT_WIDTH);
      }
    }
  }

  template <int N> static DEVICE Pack<Total, N> pack_of(const Total* values) {
    Pack<Total, N> pack;
    UNROLL for (int e = 0; e < N; e++) pack.at[e] = values[e];
    return pack;
  }

  DEVICE void store_part(const Sums& sums, Total* part) {
    for_each_pack(sums, [&](Total (&values)[OUT_WIDTH], i64 at, bool exists, int, int) {
      UNROLL for (int first = 0; first < OUT_WIDTH; first += PIECE)
        if (exists) store(part + at + first, pack_of<PIECE>(values + first));
    });
  }

  DEVICE void store_whole(const Sums& sums, const Result* residual, Result* out, const Activation& activation) {
    // Where a lane stays in one column, it reads that column's biases once.
    constexpr bool SAME_BIASES = GATHERED_IS_ROWS && WAVE % ACROSS == 0;
    Total added[OUT_WIDTH];
    if (SAME_BIASES)
      UNROLL for (int e = 0; e < OUT_WIDTH; e++) added[e] = biases[wave_n() * WAVE_N + lane() % ACROSS * OUT_WIDTH + e];
    for_each_pack(sums, [&](Total (&values)[OUT_WIDTH], i64 at, bool exists, int m, int n) {
      if (DIRECTION != WEIGHTS)
        UNROLL for (int e = 0; e < OUT_WIDTH; e++) values[e] += SAME_BIASES ? added[e] : biases[GATHERED_IS_ROWS ? n + e : m];
      if (RESIDUAL) {
        Pack<Result, OUT_WIDTH> more = load_or_zero<OUT_WIDTH>(residual, at, exists && residual);
        UNROLL for (int e = 0; e < OUT_WIDTH; e++) values[e] += more[e];
      }
      UNROLL for (int e = 0; e < OUT_WIDTH; e++) values[e] = activate(values[e], activation);
      Pack<Result, OUT_WIDTH> pack = packed<Result>(values);
      if (exists) store(out + at, pack);
    });
  }
};
