// Pooling. Macros, besides pool.h's:
//   MAX, BACKWARD
//   WIDTH  the elements in a pack
//   FLAT   a pack lies along the window, not across the channels: a global window, where the channels are outermost
//   SPAN   a bound on each side of a 2-D window, with which all its loads are in flight at once; or 0
//   COVER  the same, for the windows that span an element
//   TAP    the type that numbers a window's elements
//
// The backward of max pooling first finds each window's winner; then every element gathers from its windows, which
// needs no atomics and so is deterministic.
#include "pool.h"

constexpr int N = WIDTH, RESULTS = FLAT ? 1 : N;

struct alignas(sizeof(TAP) * RESULTS) Winners { TAP at[RESULTS]; };

// What some of a window's elements come to. Only max pooling's backward uses the tap.
struct Partial {
  F value;
  Index tap;
};

DEVICE Partial nothing() { return {MAX ? -infinity<F>() : 0, Index(~0ull >> (65 - 8 * sizeof(Index)))}; }

// `b` comes after `a`. As in PyTorch, the first of equals wins, but the last NaN.
DEVICE Partial followed_by(Partial a, Partial b) {
  if constexpr (!MAX) return {a.value + b.value, 0};
  else return b.value > a.value || b.value != b.value ? b : a;
}

DEVICE Partial merged(Partial a, Partial b) { return MAX && BACKWARD && b.tap < a.tap ? followed_by(b, a) : followed_by(a, b); }

// An element's number within a window.
DEVICE Index tap(const Index (&at)[3], const Index (&window)[3], const Shape& a) {
  Index number = 0;
  UNROLL for (int i = TOP; i < 3; i++) number = number * Index(axis(a, i).reach) + at[i] - larger<Index>(start(window[i], axis(a, i)), 0);
  return number;
}

DEVICE F divisor(const Index (&window)[3], const Shape& a) {
  F product = 1;
  UNROLL for (int i = TOP; i < 3; i++) {
    const Axis& x = axis(a, i);
    Index from = start(window[i], x), end = size(x.length) + Index(a.with_padding ? x.after : 0);
    product *= smaller(from + Index(x.extent), end) - (a.with_padding ? from : larger<Index>(from, 0));
  }
  return a.divisor ? F(a.divisor) : product * (N / RESULTS);
}

// Calls visit(steps, fresh) over a box that is not empty. With a BOUND, it fills up with repeats that are not fresh.
template <int BOUND, class Visit> DEVICE void each(const Box& box, Visit visit) {
  if constexpr (BOUND > 0) {
    UNROLL for (Index h = 0; h < BOUND; h++)
      UNROLL for (Index w = 0; w < BOUND; w++) {
        Index steps[3] = {0, smaller(h, box.count[1] - 1), smaller(w, box.count[2] - 1)};
        visit(steps, h < box.count[1] && w < box.count[2]);
      }
  } else {
    for (Index d = 0; d < box.count[0]; d++)
      for (Index h = 0; h < box.count[1]; h++)
        for (Index w = 0; w < box.count[2]; w++) {
          Index steps[3] = {d, h, w};
          visit(steps, true);
        }
  }
}

// One pack's window, as far as this thread has read it.
struct Window {
  Place p;
  Box box;
  Partial so_far[N];

  DEVICE Window(Index index, const Shape& a) : p(place<false>(index, a)), box(elements(p.at, a)) {
    UNROLL for (int i = 0; i < N; i++) so_far[i] = nothing();
  }

  DEVICE Index number(const Index (&steps)[3], Index (&at)[3], const Shape& a) const {
    UNROLL for (int i = 0; i < 3; i++) at[i] = box.first[i] + steps[i] * size(axis(a, i).dilation);
    return tap(at, p.at, a) * (N / RESULTS);
  }

  // A window of nothing but -inf has a winner too.
  DEVICE void begin(const Shape& a) {
    Index steps[3] = {}, at[3], first = number(steps, at, a);
    UNROLL for (int i = 0; i < N; i++) so_far[i].tap = first;
  }

  DEVICE void read(const T* x, const Index (&steps)[3], bool fresh, const Shape& a) {
    Index at[3], first = number(steps, at, a);
    Pack<T, N> values = load<N>(x + (flat<true>(p.outer, at, a) * size(a.packs) + p.pack) * N);
    UNROLL for (int i = 0; i < N; i++) so_far[i] = followed_by(so_far[i], {fresh || (MAX && !BACKWARD) ? values[i] : nothing().value, first + FLAT * i});
  }

  DEVICE void write(void* out, Index index, const Shape& a) const {
    if constexpr (MAX && BACKWARD) {
      Winners winners;
      UNROLL for (int i = 0; i < RESULTS; i++) winners.at[i] = so_far[i].tap;
      static_cast<Winners*>(out)[index] = winners;
    } else {
      F results[RESULTS], count = MAX ? 1 : divisor(p.at, a);
      UNROLL for (int i = 0; i < RESULTS; i++) results[i] = sizeof(T) == 2 ? so_far[i].value * (1 / count) : so_far[i].value / count;
      store(static_cast<T*>(out) + index * RESULTS, packed<T>(results));
    }
  }
};

#if MAX || !BACKWARD

// A thread for each window.
KERNEL(THREADS) pool_windows(const T* x, void* out, Shape a) {
  if (thread_id() >= a.outputs) return;
  Window window(thread_id(), a);
  if (!empty(window.box)) {
    window.begin(a);
    each<SPAN>(window.box, [&](const Index (&steps)[3], bool fresh) { window.read(x, steps, fresh, a); });
  }
  window.write(out, thread_id(), a);
}

#if !SPAN

// A team of threads for each window, or for each of its `splits` chunks. Neighbouring threads read neighbouring packs:
// those of one window if the channels are outermost, else those of neighbouring windows.
KERNEL(THREADS) pool_reduce(const T* x, Partial* partials, void* out, Shape a) {
  int across = THREADS / a.team;
  bool stacked = size(a.packs) > 1;
  int member = stacked ? threadIdx.x / across : threadIdx.x % a.team;
  i64 block = block_id(), split = peel(block, i64(a.splits));
  i64 index = block * across + (stacked ? threadIdx.x % across : threadIdx.x / a.team);
  Window window(smaller(index, a.outputs - 1), a);
  if (index < a.outputs && !empty(window.box)) {
    window.begin(a);
    Index end = smaller(a.depth.taps.value * a.height.taps.value * a.width.taps.value, (split + 1) * a.chunk);
    for (Index first = split * a.chunk + member; first < end; first += 4 * a.team) {
      UNROLL for (int k = 0; k < 4; k++) {
        Index rest = first + k * a.team, steps[3] = {};
        bool fresh = rest < end;
        UNROLL for (int i = 2; i >= TOP; i--) {
          steps[i] = peel(rest, axis(a, i).taps);
          fresh = fresh && steps[i] < window.box.count[i];
        }
        UNROLL for (int i = TOP; i < 3; i++) steps[i] = fresh ? steps[i] : 0;
        window.read(x, steps, fresh, a);
      }
    }
  }
  UNROLL for (int i = RESULTS; i < N; i++) window.so_far[0] = merged(window.so_far[0], window.so_far[i]);
  __shared__ Partial rows[RESULTS][THREADS];
  for (int half = a.team / 2, step = stacked ? across : 1; half; half /= 2) {
    if (member >= half && member < 2 * half) UNROLL for (int i = 0; i < RESULTS; i++) rows[i][threadIdx.x] = window.so_far[i];
    __syncthreads();
    if (member < half)
      UNROLL for (int i = 0; i < RESULTS; i++) window.so_far[i] = merged(window.so_far[i], rows[i][threadIdx.x + half * step]);
  }
  if (member || index >= a.outputs) return;
  if (a.splits == 1) return window.write(out, index, a);
  UNROLL for (int i = 0; i < RESULTS; i++) partials[(split * RESULTS + i) * a.outputs + index] = window.so_far[i];
}

// Short global windows that lie one after another. A block reads `chunk` of them in whole packs, and then each
// thread takes one from shared memory.
KERNEL(THREADS) pool_rows(const T* x, void* out, Shape a) {
  constexpr int FULL = 16 / sizeof(T);
  __shared__ Pack<T, FULL> packs[(32 << 10) / 16];
  i64 first = block_id() * a.chunk;
  int length = size(a.width.length), rows = smaller(a.chunk, a.outputs - first), count = rows * length;
  T* elements = reinterpret_cast<T*>(packs);
  x += first * length;
  _Pragma("unroll 4") for (int i = threadIdx.x; i < count / FULL; i += THREADS) packs[i] = load<FULL>(x + i * FULL);
  for (int i = count / FULL * FULL + threadIdx.x; i < count; i += THREADS) elements[i] = x[i];
  __syncthreads();
  if (int(threadIdx.x) >= rows) return;
  Window window(first + threadIdx.x, a);
  window.begin(a);
  for (int i = 0; i < length; i++) window.so_far[0] = followed_by(window.so_far[0], {widen(elements[threadIdx.x * length + i]), i});
  window.write(out, first + threadIdx.x, a);
}

KERNEL(THREADS) pool_merge(const Partial* partials, void* out, Shape a) {
  if (thread_id() >= a.outputs) return;
  Window window(thread_id(), a);
  for (i64 split = 0; split < a.splits; split++)
    UNROLL for (int i = 0; i < RESULTS; i++)
      window.so_far[i] = merged(window.so_far[i], partials[(split * RESULTS + i) * a.outputs + thread_id()]);
  window.write(out, thread_id(), a);
}

#endif
#endif
#if BACKWARD

// A thread for each pack of dx.
KERNEL(THREADS) pool_gather(const T* dy, const Winners* winners, T* dx, Shape a) {
  if (thread_id() >= a.outputs) return;
  Place p = place<true>(thread_id(), a);
  Box box = windows(p.at, a);
  F sums[N] = {};
  if (!empty(box))
    each<COVER>(box, [&](const Index (&steps)[3], bool fresh) {
      Index window[3] = {box.first[0] + steps[0], box.first[1] + steps[1], box.first[2] + steps[2]};
      Index index = flat<false>(p.outer, window, a) * size(a.packs) + p.pack;
      Pack<T, RESULTS> values = load<RESULTS>(dy + index * RESULTS);
      if constexpr (MAX) {
        Winners won = winners[index];
        Index mine = fresh ? tap(p.at, window, a) * (N / RESULTS) : -N;
        UNROLL for (int i = 0; i < N; i++) sums[i] += won.at[i % RESULTS] == mine + FLAT * i ? values[i % RESULTS] : 0;
      } else {
        F share = 1 / divisor(window, a);
        UNROLL for (int i = 0; i < N; i++) sums[i] += fresh ? values[i % RESULTS] * share : 0;
      }
    });
  store(dx + thread_id() * N, packed<T>(sums));
}

#endif
