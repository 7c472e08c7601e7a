// Convolution as an implicit GEMM on channels-last data: result[m][n] is the sum over k of A[m][k] * B[n][k].
//
//   direction   m                 n                k                          A    B
//   FORWARD     pixel of y        filter           tap, channel               x    w
//   DATA        pixel of a phase  channel          tap of the phase, filter   y    w
//   WEIGHTS     filter            tap, channel     pixel of y                 y    x
//
// DATA splits x by its coordinates modulo the stride. Each such phase meets only some taps, and meets them densely,
// so it is a convolution of stride 1 in its own right and no product with zero is made.
//
// Macros: TILE_M, TILE_N, WAVES_M, WAVES_N; RANK, the spatial axes; POINTWISE, for one flat axis and one tap;
// X_WIDTH and Y_WIDTH, how many channels of x (and w) and of y move at once; INDEX, a type that holds any offset.
#include "tile.h"

struct Line {
  i64 x_step, y_step, w_step;  // strides in memory
  int x, y, window, stride, pad, dilation;
  int period, hop;             // from one tap of a phase to the next: in the window, and in the gathered tensor
  Divisor pixels, phases;      // what m (or for WEIGHTS, k) runs over
  Divisor taps, fewer_taps;    // phases differ by one tap at most
};

struct Gemm {
  Line axes[3];
  i64 x_image, y_image, w_filter, results;
  Activation activation;
  Divisor channels, filters, tiles_m, tiles_n, groups;  // channels and filters: in one group
  int m, n, pixels, splits, split_k;
};

typedef Tile<A, TILE_M, WAVES_M, DIRECTION != WEIGHTS, DIRECTION == FORWARD ? X_WIDTH : Y_WIDTH> TileA;
typedef Tile<B, TILE_N, WAVES_N, DIRECTION == FORWARD, X_WIDTH> TileB;

constexpr int NOWHERE = -(1 << 30);  // a coordinate that stays outside whatever is added to it

// A pixel or a tap. The sum of one of each is an element of the gathered tensor: y for DATA, and otherwise x.
struct Point {
  INDEX offset;
  int at[RANK];
};

// The window's walk over the gathered tensor.
struct Walk {
  const Gemm& a;
  int phase[RANK], origin[RANK], first_tap[RANK], depth;  // depth: the taps times the gathered channels
  Divisor taps[RANK];

  DEVICE Walk(const Gemm& a, int& block) : a(a) {
    depth = DIRECTION == DATA ? a.filters.value : a.channels.value;
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      const Line& axis = a.axes[i];
      phase[i] = first_tap[i] = 0, origin[i] = -axis.pad, taps[i] = axis.taps;
      int count = axis.window;
      if (DIRECTION == DATA && !POINTWISE) {
        phase[i] = peel(block, axis.phases);
        int tap = 0, last = smaller(axis.window, axis.period);
        while (tap < last && (phase[i] + axis.pad - tap * axis.dilation) % axis.stride) tap++;
        count = tap < last ? (axis.window - 1 - tap) / axis.period + 1 : 0;
        first_tap[i] = tap, origin[i] = (phase[i] + axis.pad - tap * axis.dilation) / axis.stride;
        if (count != axis.taps.value) taps[i] = axis.fewer_taps;
      }
      depth *= count;
    }
  }

  DEVICE INDEX step(int i) const { return DIRECTION == DATA ? a.axes[i].y_step : a.axes[i].x_step; }

  DEVICE Point pixel(int index, bool exists) const {
    Point p = {};
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      p.at[i] = POINTWISE ? index : peel(index, a.axes[i].pixels) * (DIRECTION == DATA ? 1 : a.axes[i].stride) + origin[i];
      p.offset += p.at[i] * step(i);
    }
    if (!POINTWISE) p.offset += index * INDEX(DIRECTION == DATA ? a.y_image : a.x_image);
    if (!exists) p.at[0] = NOWHERE;
    return p;
  }

  // Splits k into the tap's number on each axis, and the channel, which is returned.
  DEVICE int split(int k, int (&numbers)[RANK]) const {
    if (POINTWISE) return numbers[0] = 0, k;
    int channel = peel(k, DIRECTION == DATA ? a.filters : a.channels);
    UNROLL for (int i = RANK - 1; i >= 0; i--) numbers[i] = i ? peel(k, taps[i]) : k;
    return channel;
  }

  DEVICE Point tap(int k) const {
    Point p;
    p.offset = split(k, p.at);
    UNROLL for (int i = 0; i < RANK; i++) {
      p.at[i] *= a.axes[i].hop;
      p.offset += p.at[i] * step(i);
    }
    if (k >= depth) p.at[0] = NOWHERE;
    return p;
  }

  // DATA: the offset in w of k's filter and tap.
  DEVICE INDEX weight(int k) const {
    int numbers[RANK];
    INDEX offset = split(k, numbers) * INDEX(a.w_filter);
    UNROLL for (int i = 0; i < RANK; i++) offset += (first_tap[i] + numbers[i] * a.axes[i].period) * INDEX(a.axes[i].w_step);
    return offset;
  }

  DEVICE bool inside(const Point& p, const Point& q) const {
    bool all = true;
    UNROLL for (int i = 0; i < RANK; i++) all &= u32(p.at[i] + q.at[i]) < u32(DIRECTION == DATA ? a.axes[i].y : a.axes[i].x);
    return all;
  }

  // The offset of row m of the result, or -1 if there is none.
  DEVICE i64 row(int m) const {
    if (m >= a.m) return -1;
    if (DIRECTION == WEIGHTS) return m * a.w_filter;
    if (DIRECTION == FORWARD) return m * a.axes[RANK - 1].y_step;
    i64 offset = 0;
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      int at = peel(m, a.axes[i].pixels) * a.axes[i].stride + phase[i];
      if (at >= a.axes[i].x) return -1;
      offset += at * a.axes[i].x_step;
    }
    return offset + m * a.x_image;
  }
};

// The operand that the window gathers. A thread's lines are fixed, and k moves: pixels and taps, or the reverse.
template <class Shape> struct Gathered : Shape {
  Point lines[Shape::LOADS], moving;

  DEVICE Gathered(const Walk& walk, INDEX origin, int first) {
    UNROLL for (int i = 0; i < Shape::LOADS; i++) {
      int line = first + Shape::line(i);
      lines[i] = DIRECTION == WEIGHTS ? walk.tap(line) : walk.pixel(line, line < walk.a.m);
      lines[i].offset = pinned(origin + lines[i].offset);
      UNROLL for (int axis = 0; axis < RANK; axis++) lines[i].at[axis] = pinned(lines[i].at[axis]);
    }
  }

  DEVICE void aim(const Walk& walk, int k, int end) {
    k += Shape::k();
    moving = DIRECTION == WEIGHTS ? walk.pixel(k, k < end) : walk.tap(k);
  }

  DEVICE void read(const Walk& walk, const T* tensor) {
    UNROLL for (int i = 0; i < Shape::LOADS; i++)
      Shape::read(i, tensor + (lines[i].offset + moving.offset), walk.inside(lines[i], moving));
  }
};

// The other operand, which is a plain matrix: w, or y for WEIGHTS. Lines past its edge repeat the last one, since
// their results are dropped.
template <class Shape> struct Dense : Shape {
  INDEX lines[Shape::LOADS], moving;
  bool exists;

  DEVICE Dense(const Walk& walk, INDEX origin, int first) {
    int last = (DIRECTION == WEIGHTS ? walk.a.m - Y_WIDTH : walk.a.n - (DIRECTION == DATA ? X_WIDTH : 1));
    UNROLL for (int i = 0; i < Shape::LOADS; i++)
      lines[i] = pinned(origin + smaller(first + Shape::line(i), last) * INDEX(DIRECTION == FORWARD ? walk.a.w_filter : 1));
  }

  DEVICE void aim(const Walk& walk, int k, int end) {
    k += Shape::k(), exists = k < end;
    moving = DIRECTION == FORWARD ? k : DIRECTION == DATA ? walk.weight(k) : k * INDEX(walk.a.axes[RANK - 1].y_step);
  }

  DEVICE void read(const Walk&, const T* matrix) {
    UNROLL for (int i = 0; i < Shape::LOADS; i++) Shape::read(i, matrix + (lines[i] + moving), exists);
  }
};

constexpr int WAVE_N = TILE_N / WAVES_N;
constexpr int MOVED = DIRECTION == FORWARD ? Y_WIDTH : X_WIDTH;
constexpr int OUT_WIDTH = MOVED * sizeof(Result) > 16 ? 16 / sizeof(Result) : MOVED;

union Shared {
  struct { alignas(16) T a[TileA::SIZE], b[TileB::SIZE]; } stages[2];
  struct {
    alignas(16) Total strips[WAVES_M * WAVES_N][16][WAVE_N + 4];
    i64 rows[TILE_M];
  };
};

// With more than one split of k, each leaves its sums in `parts`, for a second launch to add in a fixed order.
KERNEL(THREADS)
conv_igemm(const T* first, const T* second, const Result* bias, const Result* residual, Result* out, Total* parts,
           Gemm a) {
  __shared__ Shared shared;
  int block = block_id(), n0 = peel(block, a.tiles_n) * TILE_N;  // neighbouring blocks share their rows of A
  Walk walk(a, block);
  int m0 = peel(block, a.tiles_m) * TILE_M, group = peel(block, a.groups), split = block;
  if (split >= a.splits) return;
  int k = split * a.split_k, end = DIRECTION == WEIGHTS ? k + smaller(a.split_k, a.pixels - k) : walk.depth;
  i64 channel0 = group * a.channels.value, filter0 = group * a.filters.value;

#if DIRECTION == WEIGHTS
  Dense<TileA> tile_a(walk, filter0, m0);
  Gathered<TileB> tile_b(walk, channel0, n0);
#else
  Gathered<TileA> tile_a(walk, DIRECTION == DATA ? filter0 : channel0, m0);
  Dense<TileB> tile_b(walk, filter0 * a.w_filter, n0);
#endif
  auto aim = [&](int next) { tile_a.aim(walk, next, end), tile_b.aim(walk, next, end); };
  auto read = [&] { tile_a.read(walk, first), tile_b.read(walk, second); };
  auto write = [&](int stage) { tile_a.write(shared.stages[stage].a), tile_b.write(shared.stages[stage].b); };

  // While the waves multiply one tile, the next goes to shared memory, the one after that is in flight, and the
  // addresses of the fourth are worked out between the matrix instructions.
  int wave = threadIdx.x / WAVE, wave_m = wave / WAVES_N, wave_n = wave % WAVES_N;
  Total sums[TileA::FRAGMENTS][TileB::FRAGMENTS][SUMS] = {};
  aim(k), read(), aim(k + TILE_K), write(0), read(), aim(k + 2 * TILE_K);
  __syncthreads();
  for (int stage = 0; k < end; k += TILE_K, stage ^= 1) {
    _Pragma("unroll (HAS_CORES ? 4 : 1)") for (int depth = 0; depth < TILE_K; depth += Matrix::DEPTH) {
      TileA::Fragment rows[TileA::FRAGMENTS];
      TileB::Fragment columns[TileB::FRAGMENTS];
      TileA::fetch(rows, shared.stages[stage].a, wave_m, depth);
      TileB::fetch(columns, shared.stages[stage].b, wave_n, depth);
      if (depth == 0) write(stage ^ 1), read();
      UNROLL for (int i = 0; i < TileA::FRAGMENTS; i++)
        UNROLL for (int j = 0; j < TileB::FRAGMENTS; j++) Matrix::multiply(rows[i], columns[j], sums[i][j]);
    }
    aim(k + 3 * TILE_K);
    __syncthreads();
  }

  // Each wave passes its sums through shared memory, 16 rows at a time, so that lanes store whole packs side by side.
  for (int m = threadIdx.x; m < TILE_M; m += THREADS) shared.rows[m] = walk.row(m0 + m);
  constexpr int ACROSS = WAVE_N / OUT_WIDTH, PIECE = OUT_WIDTH < 4 ? OUT_WIDTH : 4;
  i64 column0 = DIRECTION == FORWARD ? filter0 : DIRECTION == DATA ? channel0 : filter0 * a.w_filter;
  auto& strip = shared.strips[wave];
  UNROLL for (int i = 0; i < TileA::FRAGMENTS; i++) {
    if (i) __syncthreads();
    UNROLL for (int j = 0; j < TileB::FRAGMENTS; j++)
      UNROLL for (int s = 0; s < SUMS; s++) strip[Matrix::row(s)][TileB::place(0, j, Matrix::column(s))] = sums[i][j][s];
    __syncthreads();
    _Pragma("unroll 2") for (int pack = lane(); pack < 16 * ACROSS; pack += WAVE) {
      int line = pack / ACROSS, column = pack % ACROSS * OUT_WIDTH, n = n0 + wave_n * WAVE_N + column;
      i64 row = shared.rows[TileA::place(wave_m, i, line)];
      if (row < 0 || n >= a.n) continue;
      i64 at = row + column0 + n;
      bool partial = DIRECTION == WEIGHTS && a.splits > 1;
      Total values[OUT_WIDTH];
      UNROLL for (int first = 0; first < OUT_WIDTH; first += PIECE) {
        Pack<Total, PIECE> piece = load<PIECE>(&strip[line][column + first]);
        if (partial) store(parts + split * a.results + at + first, piece);
        UNROLL for (int e = 0; e < PIECE; e++) values[first + e] = piece[e];
      }
      if (!partial) finish(values, bias, residual, out, column0 + n, at, a.activation);
    }
  }
}
