// Attention and its gradients. The scores never leave the registers, and no two blocks add to the same result.
//
// A block holds some lines of one head, which are queries or keys, and the other kind streams past them in steps.
// Each step makes their scores, turns those into weights, and adds a weighted sum of the streamed lines to the result:
//
//   PASS         holds     weights                            sums
//   Y            queries   p = softmax(q k')                  v
//   STATISTICS   queries   (it saves what gives p and delta)
//   DQ           queries   ds = p (dy v' - delta)             k       where delta = sum(p dy v') for each query
//   DK           keys      ds                                 q
//   DV           keys      p                                  dy
//
// Macro: MASK, the mask's type, or void.
#include "block.h"

DEVICE float power_of_two(float x) { return quick_exp2(x); }
DEVICE double power_of_two(double x) { return exp2(x); }
DEVICE Total added_by(bool is_visible) { return is_visible ? 0 : -infinity<Total>(); }
template <class E> DEVICE Total added_by(E value) { return widen(value); }

template <class Mask> DEVICE void add_mask(Sums<STEP>& scores, const Mask* mask, const Block& block) {
  const Heads& m = block.a.mask;
  i64 held_step = HOLDS_QUERIES ? m.row_step : m.column_step, streamed_step = HOLDS_QUERIES ? m.column_step : m.row_step;
  mask += block.batch * m.batch_step + block.now.head * m.head_step;
  UNROLL for (int i = 0; i < scores.MINE; i++) {
    const Mask* streamed = mask + smaller(block.now.line + along(i), block.streamed_lines() - 1) * streamed_step;
    UNROLL for (int n = 0; n < MY_LINES; n++) {
      Mask value = streamed[smaller(block.first_held + held_line(n), block.held_lines() - 1) * held_step];
      scores.at(n, i) = fma(scores.at(n, i), Total(block.a.before_mask), added_by(value));
    }
    if (i % 8 == 7) keep_order();
  }
}

DEVICE void add_mask(Sums<STEP>& scores, const void*, const Block& block) {
  if (Total(block.a.before_mask) == 1) return;
  UNROLL for (int n = 0; n < MY_LINES; n++) scores.scale(n, block.a.before_mask);
}

// Hides the lines past the end, and for causal attention the keys after each query. Most steps have neither.
DEVICE void hide(Sums<STEP>& scores, const Block& block) {
  int line = block.now.line, causal = block.a.causal;
  bool meets_diagonal = causal && (HOLDS_QUERIES ? line + STEP > block.first_held : line < block.first_held + LINES);
  if (!meets_diagonal && line + STEP <= block.streamed_lines()) return;
  UNROLL for (int n = 0; n < MY_LINES; n++) {
    int diagonal = block.first_held + held_line(n) - line - along(0), end = block.streamed_lines() - line - along(0);
    int first = causal && !HOLDS_QUERIES ? diagonal : 0, last = causal && HOLDS_QUERIES ? smaller(diagonal, end - 1) : end - 1;
    UNROLL for (int i = 0; i < scores.MINE; i++) {
      int on = along(i) - along(0);
      if ((on < first) | (on > last)) scores.at(n, i) = -infinity<Total>();
    }
  }
}

// The difference comes first. Of two large products, even the rounding error could overflow the power.
DEVICE Total weight(Total score, Total base, Total shift, const Attention& a) {
  return power_of_two(fma(score - base, Total(a.after_mask), shift));
}

// The softmax of a lane's queries, over the keys so far. Its weights are relative to a score that was once the largest.
// That base moves only when they would grow past 2 ^ SLACK, so most steps rescale nothing.
struct Softmax {
  static constexpr int SLACK = 6;
  Total bases[MY_LINES], my_sums[MY_LINES] = {};

  // A finite start gives scores of nothing but -inf weights of zero.
  DEVICE Softmax() {
    UNROLL for (Total& base : bases) base = is<Total, float> ? -0x1.fffffep127 : -0x1.fffffffffffffp1023;
  }

  // Turns scores into weights. rescale(n, factor) must multiply what line n has summed with earlier ones.
  template <class Rescale> DEVICE void add(Sums<STEP>& scores, const Attention& a, Rescale rescale) {
    Total largest[MY_LINES];
    bool outgrows = false;
    UNROLL for (int n = 0; n < MY_LINES; n++) {
      largest[n] = bases[n];
      UNROLL for (int i = 0; i < scores.MINE; i++) largest[n] = Max()(largest[n], scores.at(n, i));
      outgrows |= (largest[n] - bases[n]) * Total(a.after_mask) > SLACK;
    }
    if (any_lane(outgrows)) {
      UNROLL for (int n = 0; n < MY_LINES; n++) {
        Total base = over_line(largest[n], Max()), factor = weight(bases[n], base, 0, a);
        bases[n] = base, my_sums[n] *= factor;
        rescale(n, factor);
      }
    }
    UNROLL for (int i = 0; i < scores.MINE; i++)
      UNROLL for (int n = 0; n < MY_LINES; n++) my_sums[n] += scores.at(n, i) = weight(scores.at(n, i), bases[n], shift(a), a);
  }

  static DEVICE Total shift(const Attention& a) { return Total(a.ceiling) - SLACK; }

  DEVICE Total divisor(int n) const {
    Total sum = over_line(my_sums[n], Sum());
    return sum == 0 ? 1 : sum;
  }
};

// A gradient's weights may be far outside float16's range. So each line counts them in a unit of its own: a power of
// two, which grows with the largest so far.
struct Units {
  Total sizes[MY_LINES];

  DEVICE Units() {
    UNROLL for (Total& size : sizes) size = is<T, float16> ? 0x1p-120 : 1;
  }

  DEVICE void fit(Sums<STEP>& weights, Sums<WIDE>& sums) {
    if constexpr (!is<T, float16>) return;
    float largest[MY_LINES] = {};
    bool outgrows = false;
    UNROLL for (int n = 0; n < MY_LINES; n++) {
      UNROLL for (int i = 0; i < weights.MINE; i++) largest[n] = fmaxf(largest[n], fabsf(weights.at(n, i)));
      outgrows |= largest[n] > sizes[n] * 0x1p15f;
    }
    if (any_lane(outgrows)) {
      UNROLL for (int n = 0; n < MY_LINES; n++) {
        float power = reinterpret<float>(reinterpret<u32, float>(over_line(largest[n], Max())) & 0x7f800000);
        float size = fmaxf(sizes[n], power * 0x1p-11f);
        sums.scale(n, sizes[n] * quick_reciprocal(size));
        sizes[n] = size;
      }
    }
    UNROLL for (int n = 0; n < MY_LINES; n++) weights.scale(n, quick_reciprocal(sizes[n]));
  }
};

// With two waves on each SIMD, CDNA's compiler keeps the sums in the registers that every instruction can reach.
#if CDNA >= 2
#define LEAST_WAVES 2
#else
#define LEAST_WAVES 1
#endif

KERNEL(THREADS, LEAST_WAVES) attention(const T* q, const T* k, const T* v, const T* dy, const MASK* mask, Statistics* statistics, T* result, Attention a) {
  BLOCK_SHARED(Shared, shared);
  i64 number = neighbouring_block_id();
  if (number >= a.blocks) return;
  int batch = number, part = peel(batch, a.parts), tile = peel(batch, a.tiles), head = peel(batch, a.heads);
  int first_held = (HOLDS_QUERIES ? a.tiles.value - 1 - tile : tile) * LINES;  // causal blocks with most to do come first
  Block block = {q, k, v, dy, a, shared, batch, HOLDS_QUERIES ? head / a.group : head, first_held, part * WIDE};

  // Keys meet the queries of each head in their group.
  int begin = a.causal && !HOLDS_QUERIES ? first_held : 0;
  int end = a.causal && HOLDS_QUERIES ? smaller(first_held + LINES, a.k.rows) : block.streamed_lines();
  int first_head = HOLDS_QUERIES ? head : head * a.group.value, last_head = HOLDS_QUERIES ? head : first_head + a.group.value - 1;
  block.start({begin, first_head});

  Sums<WIDE> sums;
  Softmax softmax;
  Units units;
  Statistics held[MY_LINES] = {};
  if constexpr (PASS == DQ) {
    UNROLL for (int n = 0; n < MY_LINES; n++) held[n] = statistics[block.query_index(first_held + held_line(n))];
  }

  for (; block.now.line < end; block.now = block.next) {
    block.next = {block.now.line + STEP, block.now.head};
    if (!HOLDS_QUERIES && block.next.line >= end && block.now.head < last_head) block.next = {begin, block.now.head + 1};

    Sums<STEP> products[PRODUCTS];
    Sums<STEP>&weights = products[0], &dp = products[PRODUCTS - 1];
    block.multiply(products, statistics);
    add_mask(weights, mask, block);
    hide(weights, block);

    if constexpr (PASS == STATISTICS) {
      softmax.add(weights, a, [&](int n, Total factor) INLINED { held[n].delta *= factor; });
      UNROLL for (int i = 0; i < weights.MINE; i++)
        UNROLL for (int n = 0; n < MY_LINES; n++) held[n].delta += weights.at(n, i) * dp.at(n, i);
    } else if constexpr (PASS == Y) {
      block.load_factors(0, block.next, 0, [&]() INLINED {
        softmax.add(weights, a, [&](int n, Total factor) INLINED { sums.scale(n, factor); });
        block.add_weighted(sums, weights);
      });
    } else {
      block.load_factors(0, block.next, 0, [&]() INLINED {
        UNROLL for (int i = 0; i < weights.MINE; i++) {
          UNROLL for (int n = 0; n < MY_LINES; n++) {
            Statistics of = PASS == DQ ? held[n] : shared.statistics[along(i)];
            Total p = weight(weights.at(n, i), of.base, of.shift, a);
            weights.at(n, i) = PASS == DV ? p : p * (dp.at(n, i) - of.delta);
          }
          if (i % 4 == 3) keep_order();
        }
        units.fit(weights, sums);
        block.add_weighted(sums, weights);
      });
    }
  }

  UNROLL for (int n = 0; n < MY_LINES; n++) {
    if constexpr (PASS == STATISTICS) {
      Total divisor = softmax.divisor(n), delta = over_line(held[n].delta, Sum()) / divisor;
      int query = first_held + held_line(n);
      if (along(0) == 0 && query < a.q.rows)
        statistics[block.query_index(query)] = {softmax.bases[n], softmax.shift(a) - log2(divisor), delta};
    } else {
      sums.scale(n, PASS == Y ? 1 / softmax.divisor(n) : units.sizes[n] * Total(PASS == DV ? 1 : a.scale));
    }
  }
  if constexpr (PASS != STATISTICS) block.save(sums, result, head);
}
