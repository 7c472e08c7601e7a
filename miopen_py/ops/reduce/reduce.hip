// One pass of a reduction: (outer, length, inner) becomes (outer, splits, inner), or with one split (outer, inner).
// Macros: those of lines.h; T and RESULT, the types read and written; and one of each of the three enums below.
#include "lines.h"

enum { SUM, PRODUCT, MAXIMUM, MINIMUM };  // COMBINE
enum { ITSELF, MAGNITUDE, SQUARE };       // TERM: what an element stands for
enum { NOTHING, INDEX, TIES, ZEROS };     // TAG: what is kept beside the value. Zeros are left out of their product.

typedef Wide<T> F;

struct Pass {
  Lines lines;
  i64 index_step;  // what a step along a line adds to an index
  double divisor;  // of the result
  int root;        // whether the result is the square root of that
};

struct Bare { F value; };
struct Tagged { F value; i64 tag; };

template <class V> DEVICE V root(V value) {
  if constexpr (is<V, int>) return value;  // no norm takes integers
  else return sqrt(value);
}

DEVICE bool beats(F a, F b) { return (COMBINE == MAXIMUM ? a > b : a < b) || (a != a && b == b); }

struct Combine {
  DEVICE Bare operator()(Bare a, Bare b) const {
    if constexpr (COMBINE == SUM) return {a.value + b.value};
    else if constexpr (COMBINE == PRODUCT) return {a.value * b.value};
    else return beats(b.value, a.value) ? b : a;
  }

  DEVICE Tagged operator()(Tagged a, Tagged b) const {
    if constexpr (TAG == ZEROS) return {a.value * b.value, a.tag + b.tag};
    i64 tie = TAG == INDEX ? smaller(a.tag, b.tag) : a.tag + b.tag;
    bool first = beats(a.value, b.value), second = beats(b.value, a.value);
    return {second ? b.value : a.value, first ? a.tag : second ? b.tag : tie};
  }
};

#if TAGGED
typedef Tagged Summary;
#else
typedef Bare Summary;
#endif

DEVICE Summary of_nothing() {
  F value = COMBINE == SUM ? 0 : COMBINE == PRODUCT ? 1 : COMBINE == MAXIMUM ? -infinity<F>() : infinity<F>();
#if TAGGED
  return {value, TAG == INDEX ? ~0ull >> 1 : 0};
#else
  return {value};
#endif
}

// `tag` is null in the first pass, and else what the pass before kept for this element.
DEVICE Summary of_element(F x, const i64* tag, i64 index) {
#if TAGGED
  if constexpr (TAG == INDEX) return {x, (tag ? *tag : 0) + index};
  else if constexpr (TAG == TIES) return {x, tag ? *tag : 1};
  else return tag ? Tagged{x, *tag} : Tagged{x == 0 ? 1 : x, x == 0};
#else
  return {TERM == SQUARE ? x * x : TERM == MAGNITUDE && x < 0 ? -x : x};
#endif
}

// Of element `i` of a thread's pack `k`.
DEVICE i64 index_of(int k, int i, const Walk& walk, const Pass& a) { return (walk.position + k * walk.step + i / LINES) * a.index_step; }

DEVICE void combine_all(const T* x, const i64* tags, const Walk& walk, const Pass& a, Summary (&summaries)[LINES]) {
  walk.each<4>([&](i64 at) { return load<N>(x + at); }, [&](int k, Pack<T, N> pack) {
    UNROLL for (int i = 0; i < N; i++) {
      const i64* tag = CARRIES_TAGS ? tags + walk.at + k * walk.jump + i : nullptr;
      summaries[i % LINES] = Combine()(summaries[i % LINES], of_element(pack[i], tag, index_of(k, i, walk, a)));
    }
  });
}

// The same for an index's first pass. A thread meets its elements in order, so no tie needs their 64-bit indices.
DEVICE void find_best(const T* x, const Walk& walk, const Pass& a, Summary (&summaries)[LINES]) {
  F best[LINES];
  int where[LINES] = {};
  UNROLL for (int i = 0; i < LINES; i++) best[i] = of_nothing().value;
  walk.each<4>([&](i64 at) { return load<N>(x + at); }, [&](int k, Pack<T, N> pack) {
    UNROLL for (int i = 0; i < N; i++) {
      bool is_better = beats(pack[i], best[i % LINES]);
      best[i % LINES] = is_better ? pack[i] : best[i % LINES], where[i % LINES] = is_better ? k * N + i : where[i % LINES];
    }
  });
  if (walk.count) UNROLL for (int i = 0; i < LINES; i++) summaries[i] = of_element(best[i], nullptr, index_of(where[i] / N, where[i] % N, walk, a));
}

KERNEL(THREADS) reduce_lines(const T* x, const i64* tags, RESULT* out, i64* out_tags, Pass a) {
  if (block_id() >= a.lines.tiles * a.lines.splits) return;
  Walk walk(block_id(), a.lines);
  Summary summaries[LINES];
  UNROLL for (int i = 0; i < LINES; i++) summaries[i] = of_nothing();
  if constexpr (TAG == INDEX && !CARRIES_TAGS) find_best(x, walk, a, summaries);
  else combine_all(x, tags, walk, a, summaries);
  i64 outer = walk.line, inner = COLUMNS ? peel(outer, a.lines.inner) : 0;
  i64 at = (outer * a.lines.splits + walk.split) * a.lines.inner + inner;
  UNROLL for (int i = 0; i < LINES; i++) {
    Summary summary = walk.combined(summaries[i], Combine());
    if (!walk.writes(i)) continue;
    F value = a.divisor == 1 ? summary.value : summary.value / F(a.divisor);
    if (a.root) value = root(value);
    if (out) out[at + i] = narrow<RESULT>(value);
#if TAGGED
    out_tags[at + i] = summary.tag;
#endif
  }
}
