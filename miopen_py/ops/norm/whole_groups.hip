// Group and instance norm of contiguous data, where a team of threads in one block takes a whole group.
// Macros: T and P, the types of the data and the parameters; ACTIVATION; BACKWARD; and WIDTH, the elements in a pack.
//
// The team reads its group once for the statistics, and then again from the cache.
#include "activation.h"
#include "moments.h"

typedef Wide<T> F;

constexpr int N = WIDTH, MAX_THREADS = 1024, BATCH = BACKWARD ? 2 : 4;  // BATCH: the packs in flight from each tensor

struct Groups {
  i64 count, channels;  // the groups in the batch, and the channels of an image
  int size, plane;      // the channels of a group, and the packs of a channel
  int team, along;      // the threads on one group, and those of them on one channel
  Activation activation;
};

// One thread's part of a group.
struct Walk {
  const Groups& a;
  i64 group;
  int first, member;  // its first channel in the group, and its place among the threads on that

  DEVICE Walk(const Groups& groups) : a(groups) {
    group = thread_id();
    int place = peel(group, a.team);
    first = place / a.along, member = place % a.along;
  }

  // Calls use(line, exists) for its channels, which are numbered through the batch. All threads make as many calls.
  template <class Use> DEVICE void each_line(Use use) const {
    for (int done = 0; done < a.size; done += a.team / a.along)
      use(group * a.size + done + first, group < a.count && done + first < a.size);
  }

  // Calls use(address, dy's pack, x's pack) for its packs of one line. `dy` may be null.
  template <class Use> DEVICE void each_pack(i64 line, const T* dy, const T* x, Use use) const {
    for (int start = member; start < a.plane; start += BATCH * a.along) {
      i64 at = (line * a.plane + start) * N, jump = a.along * N;
      auto holds = [&](int k) { return start + k * a.along < a.plane; };
      Pack<T, N> dys[BATCH], xs[BATCH];
      UNROLL for (int k = 0; k < BATCH; k++)
        dys[k] = load_or_zero<N>(dy, at + k * jump, dy && holds(k)), xs[k] = load_or_zero<N>(x, at + k * jump, holds(k));
      UNROLL for (int k = 0; k < BATCH; k++)
        if (holds(k)) use(at + k * jump, dys[k], xs[k]);
    }
  }
};

// The group's mean is `centre + rest`, of which the first is rough and the second small.
struct Statistics {
  F centre, rest, inv_std;

  DEVICE Statistics(const Walk& walk, const T* x, double eps) {
    Moments<F, 1> moments = {};
    int packs = 0;
    walk.each_line([&](i64 line, bool exists) {
      if (exists) walk.each_pack(line, nullptr, x, [&](i64, Pack<T, N>, Pack<T, N> xs) { moments.add(xs, packs++); });
    });
    moments = reduce(moments, walk.a.team, Sum());
    centre = moments.centre[0], rest = moments.rest(), inv_std = 1 / sqrt(moments.variance() + F(eps));
  }

  DEVICE F normalized(F x) const { return (x - centre - rest) * inv_std; }
};

DEVICE F parameter(const P* vector, i64 line, F absent, const Groups& a) { return vector ? widen(vector[peel(line, a.channels)]) : absent; }

#if !BACKWARD

KERNEL(MAX_THREADS) group_norm_whole(const T* x, const P* weights, const P* biases, T* y, double eps, Groups a) {
  Walk walk(a);
  Statistics statistics(walk, x, eps);
  walk.each_line([&](i64 line, bool exists) {
    if (!exists) return;
    F weight = parameter(weights, line, 1, a), bias = parameter(biases, line, 0, a);
    walk.each_pack(line, nullptr, x, [&](i64 at, Pack<T, N>, Pack<T, N> xs) {
      F results[N];
      UNROLL for (int i = 0; i < N; i++) results[i] = activate(statistics.normalized(xs[i]) * weight + bias, a.activation);
      store(y + at, packed<T>(results));
    });
  });
}

#else

// The sums of g, the gradient of the activation's input, and of g times the normalized value.
struct Gradients { F plain, scaled; };

DEVICE Gradients operator+(Gradients a, Gradients b) { return {a.plain + b.plain, a.scaled + b.scaled}; }

KERNEL(MAX_THREADS) group_norm_gradient_whole(const T* dy, const T* x, const P* weights, const P* biases, T* dx, Gradients* of_lines, double eps, Groups a) {
  Walk walk(a);
  Statistics statistics(walk, x, eps);
  Gradients of_group = {};  // with each channel's weight
  walk.each_line([&](i64 line, bool exists) {
    F weight = parameter(weights, line, 1, a), bias = parameter(biases, line, 0, a);
    Gradients sums = {};
    if (exists) walk.each_pack(line, dy, x, [&](i64, Pack<T, N> dys, Pack<T, N> xs) {
      UNROLL for (int i = 0; i < N; i++) {
        F normal = statistics.normalized(xs[i]), g = gradient(dys[i], normal * weight + bias, a.activation);
        sums = sums + Gradients{g, g * normal};
      }
    });
    sums = reduce(sums, a.along, Sum());
    if (exists && walk.member == 0) of_lines[line] = sums, of_group = of_group + Gradients{sums.plain * weight, sums.scaled * weight};
  });
  of_group = reduce(of_group, a.team, Sum());
  F count = F(a.size) * a.plane * N, base = of_group.plain / count, slope = of_group.scaled / count;
  walk.each_line([&](i64 line, bool exists) {
    if (!exists) return;
    F weight = parameter(weights, line, 1, a), bias = parameter(biases, line, 0, a);
    walk.each_pack(line, dy, x, [&](i64 at, Pack<T, N> dys, Pack<T, N> xs) {
      F results[N];
      UNROLL for (int i = 0; i < N; i++) {
        F normal = statistics.normalized(xs[i]), g = gradient(dys[i], normal * weight + bias, a.activation);
        results[i] = (g * weight - base - normal * slope) * statistics.inv_std;
      }
      store(dx + at, packed<T>(results));
    });
  });
}

// Here a team takes one channel, and adds up its lines.
KERNEL(MAX_THREADS) group_norm_whole_parameters(const Gradients* of_lines, P* dweight, P* dbias, Groups a) {
  i64 channel = thread_id(), member = peel(channel, a.team), lines = channel < a.channels ? a.count * a.size : 0;
  Sums sums = {};
  for (i64 line = member * a.channels + channel; line < lines; line += a.team * a.channels)
    sums = sums + Sums{of_lines[line].plain, of_lines[line].scaled};
  sums = reduce(sums, a.team, Sum());
  if (lines && member == 0) dweight[channel] = narrow<P>(sums.second), dbias[channel] = narrow<P>(sums.first);
}

#endif
