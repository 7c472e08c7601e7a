// Sets to NaN each line of a log-softmax that is undefined: it holds a NaN, or nothing but -inf. Macro: T.
#include "common.h"

struct Lines {
  i64 outer, length, inner;
  int team;  // the threads that share a line
};

KERNEL(256) softmax_mend(T* y, Lines a) {
  i64 outer = thread_id(), member = peel(outer, a.team), column = peel(outer, a.inner);
  i64 length = outer < a.outer ? a.length : 0;
  y += outer * a.length * a.inner + column;
  float alive = 0;  // NaN if any element is
  for (i64 i = member; i < length; i += a.team) {
    float value = widen(y[i * a.inner]);
    alive += value != value ? value : float(value > -infinity<float>());
  }
  if (reduce(alive, a.team, Sum()) > 0) return;
  for (i64 i = member; i < length; i += a.team) y[i * a.inner] = narrow<T>(reinterpret<float>(0x7fc00000u));
}
