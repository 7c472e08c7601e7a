// Shares out a packed (outer, length, inner) tensor, whose lines run along the middle axis. lines.py chooses how.
// Macros: WIDTH, the elements in a pack, and COLUMNS.
//
// With COLUMNS, a pack holds one element of each of WIDTH lines. Without, inner is 1, and a pack lies along one line.
#pragma once
#include "common.h"

constexpr int THREADS = 256, N = WIDTH, LINES = COLUMNS ? N : 1;  // LINES: those that one thread works on

struct Lines {
  i64 outer, length, inner;
  i64 tiles, splits, chunk;  // the blocks across the lines and along them, and the packs of a line that each takes
  int team;                  // the threads of a block that share a line
};

// The packs that one thread visits.
struct Walk {
  i64 line, split;     // its first line, counted over outer and inner; and its block's place along that
  i64 position, step;  // along the line: of its first pack, and from one pack to the next
  i64 at, jump;        // the same in memory
  int count, in_block;  // its packs; and the elements of a line that its block takes
  int team, member;
  bool exists;  // whether there is such a line

  DEVICE Walk(i64 block, const Lines& a) : team(a.team) {
    constexpr int ALONG = N / LINES;
    int across = THREADS / team;
    member = COLUMNS ? threadIdx.x / across : threadIdx.x % team;
    i64 tile = block;
    if constexpr (COLUMNS) split = block, tile = peel(split, a.tiles);  // either way, the next block is next in memory
    else split = peel(tile, a.splits);
    line = (tile * across + (COLUMNS ? threadIdx.x % across : threadIdx.x / team)) * LINES;
    exists = line < a.outer * a.inner;
    int packs = smaller(a.chunk, a.length / ALONG - split * a.chunk);
    count = exists ? (packs - member + team - 1) / team : 0, in_block = packs * ALONG;
    position = (split * a.chunk + member) * ALONG, step = team * ALONG;
    i64 outer = line, inner = COLUMNS ? peel(outer, a.inner) : 0;
    at = (outer * a.length + position) * a.inner + inner, jump = step * a.inner;
  }

  // Calls use(k, read(address of pack k)) for each pack, with BATCH reads in flight.
  template <int BATCH, class Read, class Use> DEVICE void each(Read read, Use use) const {
    int done = 0;
    for (; done + BATCH <= count; done += BATCH) {
      decltype(read(at)) packs[BATCH];
      UNROLL for (int k = 0; k < BATCH; k++) packs[k] = read(at + (done + k) * jump);
      UNROLL for (int k = 0; k < BATCH; k++) use(done + k, packs[k]);
    }
    for (; done < count; done++) use(done, read(at + done * jump));
  }

  // Over the threads that share a line. Every thread of the block must take part.
  template <class V, class Op> DEVICE V combined(V value, Op op) const {
    if constexpr (COLUMNS) return team > 1 ? reduce_columns<THREADS>(value, THREADS / team, op) : value;
    else return reduce(value, team, op);
  }

  // Whether this thread writes its team's result for line `i`. The lines go to different waves.
  DEVICE bool writes(int i) const { return exists && member == i * team / LINES; }
};
