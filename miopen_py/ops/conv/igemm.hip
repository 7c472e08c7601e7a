// Convolution as an implicit GEMM. Each result is the sum over k of one line of the operand that the window gathers
// times one line of a dense matrix.
//
//   direction   gathered   its lines         k                         dense   its lines
//   FORWARD     x          pixel of y        tap, channel              w       filter
//   DATA        y          pixel of a phase  tap of the phase, filter  w       channel
//   WEIGHTS     x          tap, channel      pixel of y                y       filter
//
// DATA splits x by its coordinates modulo the stride. Each such phase meets only some taps, and meets them densely,
// so it is a convolution of stride 1 in its own right and no product with zero is made.
//
// Macros:
//   RANK                             the spatial axes
//   X_LAST, Y_LAST, W_LAST           whether each tensor is channels-last, or contiguous
//   TILE_M, TILE_N                   a block's rows and columns of results; the columns are neighbours in memory
//   GATHERED_IS_ROWS                 whether the gathered lines are the rows, or the columns
//   WAVES_M, WAVES_N                 how the block's waves share them
//   STAGES, SHARED_BYTES             the steps that shared memory holds, 1 or 2; and its size
//   RESIDENT                         the blocks that must fit on a multiprocessor
//   GATHERED_WIDTH, DENSE_WIDTH      the elements that are read at once
//   GATHERED_ALONG_K, DENSE_ALONG_K  whether those are neighbours in k, or neighbouring lines
//   OUT_WIDTH                        the results that are written at once
//   RESIDUAL                         whether there may be one to add
//   INDEX                            the type of an offset in either factor: see load_or_zero
//   WHOLE_TAPS, MASKED               see walk.h
//   SHIFTED                          see operands.h
//   PACKED                           see packed.h
//   UNSHARED                         see tile.h
#include "operands.h"
#include "packed.h"
#include "results.h"

constexpr Side GATHERED_SIDE = GATHERED_IS_ROWS ? A : B, DENSE_SIDE = GATHERED_IS_ROWS ? B : A;
#if UNSHARED
typedef Gathered<Unshared<GATHERED_SIDE>> GatheredTile;
#else
typedef Gathered<Tile<GATHERED_SIDE, GATHERED_ALONG_K, GATHERED_WIDTH>> GatheredTile;
#endif
#if PACKED
typedef Packed<DENSE_SIDE> DenseTile;
#else
typedef Dense<Tile<DENSE_SIDE, DENSE_ALONG_K, DENSE_WIDTH>> DenseTile;
#endif

union Shared {
  Point lines[GatheredTile::LINES];
  alignas(16) T stages[STAGES][larger(GatheredTile::SIZE + DenseTile::SIZE, 1)];
  Results results;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

// AMD's compiler would put off global loads until just before their use. This lets all else pass, but for them and
// the matrix instructions. On RDNA nothing passes, since what the compiler would move spills.
DEVICE void keep_loads_here() {
#if AMD
  constexpr int VECTOR = 0x2, SCALAR = 0x4, SHARED_MEMORY = 0x380;
  __builtin_amdgcn_sched_barrier(WAVE == 64 ? VECTOR | SCALAR | SHARED_MEMORY : 0);
#endif
}

// Adds the products of one step. Before the matrix instructions of each slice of it, this calls meanwhile(slice).
template <class Meanwhile>
DEVICE void multiply(const GatheredTile& gathered, DenseTile& dense, T* stage, Sums& sums, bool last_step, Meanwhile meanwhile) {
  _Pragma("unroll (HAS_CORES ? SLICES : 1)") for (int slice = 0; slice < SLICES; slice++) {
    GatheredTile::Fragment of_gathered[GatheredTile::FRAGMENTS];
    DenseTile::Fragment of_dense[DenseTile::FRAGMENTS];
    gathered.fetch(of_gathered, stage, slice), dense.fetch(of_dense, stage + GatheredTile::SIZE, slice);
    meanwhile(slice);
    UNROLL for (int i = 0; i < WAVE_M / 16; i++)
      UNROLL for (int j = 0; j < WAVE_N / 16; j++) {
#if GATHERED_IS_ROWS
        Matrix::multiply(of_gathered[i], of_dense[j], sums[i][j]);
#else
        Matrix::multiply(of_dense[i], of_gathered[j], sums[i][j]);
#endif
      }
    dense.refill(slice, last_step);
    keep_loads_here();
  }
}

// The compiler keeps to the registers that leave room for so many: blocks on NVIDIA, and waves on a SIMD on AMD.
#if !AMD
constexpr int OCCUPANCY = RESIDENT;
#elif defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1151__) || defined(__gfx1200__) || defined(__gfx1201__)
constexpr int OCCUPANCY = 6;  // these have half as many registers again as other RDNA chips
#else
constexpr int OCCUPANCY = 2;
#endif

// With more than one split of k, each leaves its sums in `parts`, for a second launch to add in a fixed order.
KERNEL(THREADS, OCCUPANCY)
conv_igemm(const T* first, const T* second, const Result* bias, const Result* residual, Result* out, Total* parts,
           Gemm a) {
  BLOCK_SHARED(Shared, shared);
  // Neighbouring blocks share their gathered lines, or at least the cache lines that hold them.
  int block = neighbouring_block_id(), dense0 = peel(block, a.dense_tiles) * DenseTile::LINES, group = peel(block, a.groups);
  Walk walk(a, block);
  int gathered0 = peel(block, a.gathered_tiles) * GatheredTile::LINES, split = block;
  if (split >= a.splits.value) return;
  int depth = DIRECTION == WEIGHTS ? a.pixels : walk.depth, steps = (depth + TILE_K - 1) / TILE_K;
  int share = (steps + int(a.splits.value) - 1) / a.splits * TILE_K, k = split * share, end = smaller(k + share, depth);

  i64 gathered_offset = Results::gathered_offset(walk, gathered0);
  DenseTile dense(walk, DIRECTION == WEIGHTS ? first : second, group, dense0);
  dense.aim(k, end), dense.start();
  GatheredTile gathered(walk, DIRECTION == WEIGHTS ? second : first, group, gathered0, shared.lines);
  gathered.aim(k, end), gathered.read();
  auto aim = [&](int next) { dense.aim(next, end), gathered.aim(next, end); };
  auto pass = [&](T* stage) { gathered.write(stage), gathered.read(), dense.write(stage + GatheredTile::SIZE), dense.read(); };
  aim(k + TILE_K);
  shared_barrier();
  pass(shared.stages[0]);
  shared_barrier();

  // While the waves multiply one step, the next passes from registers to shared memory, and the one after that sets
  // out. With one stage, that has to wait until every wave has fetched its last slice. With two, the slice is the one
  // that timed best; but AMD's loads arrive in order, so there an early pass would wait for the packed weights.
  constexpr int PASSING = STAGES == 1 ? SLICES - 1 : PACKED && !AMD ? 0 : SLICES / (RANK == 1 ? 4 : 2);
  Sums sums = {};
  int stage = 0;
  for (; k + TILE_K < end; k += TILE_K, stage ^= STAGES - 1) {
    aim(k + 2 * TILE_K);
    multiply(gathered, dense, shared.stages[stage], sums, false, [&](int slice) {
      if (slice == PASSING && STAGES == 1 && !UNSHARED) shared_barrier();
      if (slice == PASSING) pass(shared.stages[stage ^ (STAGES - 1)]), keep_loads_here();
    });
    if (!UNSHARED) shared_barrier();
  }
  aim(end);
  if (k < end) multiply(gathered, dense, shared.stages[stage], sums, true, [](int) {});
  shared_barrier();

  Results& results = shared.results;
  results.locate(walk, gathered_offset, bias, group, dense0);
  if (a.splits.value > 1) results.store_part(sums, parts + split * a.results);
  else results.store_whole(sums, residual, out, a.activation);
}

#if PACKED
KERNEL(256) conv_igemm_pack(const T* w, T* packed, Gemm a) { DenseTile::pack(w, packed, a); }
#endif
