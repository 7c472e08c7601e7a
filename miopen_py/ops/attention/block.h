// A block's tiles, and the order in which they arrive. attention.hip explains its terms.
//
// Macros: STEP, the streamed lines of a step; DEEP, the columns that go into the scores at once, and PIECES, how often;
// WIDE, the block's columns of the result; KEPT, whether the held lines stay in registers.
#pragma once
#include "sums.h"

enum Pass { Y, STATISTICS, DQ, DK, DV };
constexpr bool HOLDS_QUERIES = PASS != DK && PASS != DV;
constexpr int PRODUCTS = PASS == Y || PASS == DV ? 1 : 2;  // q k', and perhaps dy v'
constexpr bool IS_PLAIN = is<Matrix, Plain<T>>;

struct Attention {
  Heads q, k, v, dy, mask, result;
  double scale;
  double before_mask, after_mask;  // two factors of the scores, whose product is scale / log(2)
  double ceiling;                  // weights are at most 2 to this power, so that their sums cannot overflow
  Divisor parts, tiles, heads;     // blocks: for one held line, and for one head; and the result's heads
  Divisor group;                   // the heads of q for each one of k
  int causal, blocks;
};

// For one query, p = 2 ^ ((score - base) * after_mask + shift).
struct alignas(16) Statistics {
  Total base, shift, delta;
};

typedef Tile<KEPT ? ROUND : LINES, DEEP, false> HeldTile;
typedef Tile<STEP, DEEP, false> StreamedTile;
typedef Tile<STEP, WIDE, true> SummedTile;
typedef Tile<LINES, STEP, false> WeightTile;
typedef Tile<ROUND, WIDE, false> ResultTile;

// While the waves multiply one of two buffers, the next tile is on its way to the other. Held lines of several pieces
// take turns in the same way.
struct Shared {
  union {
    struct {
      alignas(16) T held[KEPT ? 1 : PIECES > 1 ? 2 : PRODUCTS][KEPT ? CHUNK : HeldTile::SIZE];
      alignas(16) T streamed[2][ceil_div(larger(StreamedTile::SIZE, PASS == STATISTICS ? 0 : SummedTile::SIZE), CHUNK) * CHUNK];
      alignas(16) T weights[IS_PLAIN && PASS != STATISTICS ? WeightTile::SIZE : 1];
      Statistics statistics[HOLDS_QUERIES ? 1 : STEP];
    };
    alignas(16) T entering[KEPT ? HeldTile::SIZE : 1];
    alignas(16) T result[PASS == STATISTICS ? 1 : ResultTile::SIZE];
  };
};
static_assert(AMD || sizeof(Shared) <= SHARED_BYTES);

// Plain multiply-adds stay in a loop, or they would not fit in the instruction cache.
template <int TERMS, class Visit> DEVICE void for_each_slice(Visit visit) {
  if constexpr (IS_PLAIN) _Pragma("unroll 1") for (int slice = 0; slice < TERMS / Matrix::DEPTH; slice++) visit(slice);
  else UNROLL for (int slice = 0; slice < TERMS / Matrix::DEPTH; slice++) visit(slice);
}

// The first streamed line of a step, and its head of q.
struct Position { int line, head; };

struct Block {
  const T *q, *k, *v, *dy;
  const Attention& a;
  Shared& shared;
  int batch, key_head, first_held, first_column, turn;
  Position now, next;
  Fragment<HELD> kept[PRODUCTS][DEEP / Matrix::DEPTH][TILES];

  DEVICE int held_lines() const { return HOLDS_QUERIES ? a.q.rows : a.k.rows; }
  DEVICE int streamed_lines() const { return HOLDS_QUERIES ? a.k.rows : a.q.rows; }

  DEVICE Window of_queries(const T* tensor, const Heads& heads, Position at, int column) const {
    return {tensor, heads, batch, at.head, HOLDS_QUERIES ? first_held : at.line, column};
  }
  DEVICE Window of_keys(const T* tensor, const Heads& heads, Position at, int column) const {
    return {tensor, heads, batch, key_head, HOLDS_QUERIES ? at.line : first_held, column};
  }
  DEVICE Window factor(bool is_held, int product, Position at, int piece) const {
    if (is_held == HOLDS_QUERIES) return of_queries(product ? dy : q, product ? a.dy : a.q, at, piece * DEEP);
    return of_keys(product ? v : k, product ? a.v : a.k, at, piece * DEEP);
  }
  DEVICE Window summed() const {
    if (HOLDS_QUERIES) return of_keys(PASS == Y ? v : k, PASS == Y ? a.v : a.k, now, first_column);
    return of_queries(PASS == DV ? dy : q, PASS == DV ? a.dy : a.q, now, first_column);
  }
  DEVICE i64 query_index(int query) const {
    return (i64(batch) * a.heads.value * (HOLDS_QUERIES ? 1 : a.group.value) + now.head) * a.q.rows + smaller(query, a.q.rows - 1);
  }

  template <class Shape> static DEVICE Fragment<HELD> fetch_held(const T* from, int tile, int slice) {
    return Shape::template fetch<HELD>(from + Shape::at(threadIdx.x / WAVE * 16, 0), tile * WAVES, slice);
  }

  DEVICE void start(Position first) {
    now = first;
    UNROLL for (int product = 0; product < PRODUCTS; product++) {
      Window lines = factor(true, product, now, 0);
      if constexpr (KEPT) {
        UNROLL for (int t = 0; t < TILES; t++) {
          HeldTile(lines.below(t * ROUND)).write(shared.entering);
          shared_barrier();
          UNROLL for (int slice = 0; slice < DEEP / Matrix::DEPTH; slice++) kept[product][slice][t] = fetch_held<HeldTile>(shared.entering, 0, slice);
          shared_barrier();
        }
      } else if constexpr (PIECES == 1) {
        HeldTile(lines).write(shared.held[product]);
      }
    }
    load_factors(0, now, 0, [] {});
  }

  // Each of these two loads a tile while `work` uses the one before.
  template <class Work> DEVICE void load_factors(int product, Position at, int piece, Work work) {
    StreamedTile streamed(factor(false, product, at, piece));
    HeldTile held(factor(true, product, at, piece));  // the compiler drops it if it is not written
    keep_order();
    work();
    turn ^= 1;
    streamed.write(shared.streamed[turn]);
    if constexpr (PIECES > 1) held.write(shared.held[turn]);
    shared_barrier();
  }

  template <class Work> DEVICE void load_summed(const Statistics* statistics, Work work) {
    SummedTile tile(summed());
    bool brings_statistics = !HOLDS_QUERIES && threadIdx.x < STEP;
    Statistics mine = brings_statistics ? statistics[query_index(now.line + threadIdx.x)] : Statistics{};
    keep_order();
    work();
    turn ^= 1;
    tile.write(shared.streamed[turn]);
    if (brings_statistics) shared.statistics[threadIdx.x] = mine;
    shared_barrier();
  }

  DEVICE void add_piece(Sums<STEP>& sums, int product) const {
    for_each_slice<DEEP>([&](int slice) INLINED {
      Fragment<HELD> held[TILES];
      UNROLL for (int t = 0; t < TILES; t++)
        held[t] = KEPT ? kept[product][slice][t] : fetch_held<HeldTile>(shared.held[PIECES > 1 ? turn : product], t, slice);
      sums.add<StreamedTile>(held, shared.streamed[turn], slice);
    });
  }

  // q k', and dy v'. Their first tile has arrived; and afterwards, so has the next one that is needed.
  DEVICE void multiply(Sums<STEP> (&products)[PRODUCTS], const Statistics* statistics) {
    UNROLL for (int product = 0; product < PRODUCTS; product++) {
      auto work = [&]() INLINED { add_piece(products[product], product); };
      _Pragma("unroll 1") for (int piece = 1; piece < PIECES; piece++) load_factors(product, now, piece, work);
      if (product + 1 < PRODUCTS) load_factors(product + 1, now, 0, work);
      else if (PASS == STATISTICS) load_factors(0, next, 0, work);
      else load_summed(statistics, work);
    }
  }

  // Without matrix cores, a lane needs other lanes' weights, and gets them through shared memory.
  DEVICE void add_weighted(Sums<WIDE>& result, Sums<STEP>& weights) const {
    if constexpr (IS_PLAIN) {
      UNROLL for (int t = 0; t < TILES; t++) weights.write<WeightTile>(shared.weights + WeightTile::at(t * ROUND, 0), t);
      wave_barrier();
    }
    for_each_slice<STEP>([&](int slice) INLINED {
      Fragment<HELD> held[TILES];
      UNROLL for (int t = 0; t < TILES; t++) held[t] = IS_PLAIN ? fetch_held<WeightTile>(shared.weights, t, slice) : weights.as_operand(t, slice);
      result.add<SummedTile>(held, shared.streamed[turn], slice);
    });
  }

  DEVICE void save(Sums<WIDE>& sums, T* result, int head) const {
    UNROLL for (int t = 0; t < TILES; t++) {
      if (t) shared_barrier();
      sums.write<ResultTile>(shared.result, t);
      shared_barrier();
      ResultTile::save(shared.result, {result, a.result, batch, head, first_held + t * ROUND, first_column});
    }
  }
};
