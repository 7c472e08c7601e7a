// out = earlier + scale * term, where `earlier` may be null. Macro: T.
#include "common.h"

struct Elements { i64 count; };

KERNEL(256) toy_add(const T* term, const T* earlier, T* out, double scale, Elements a) {
  i64 index = thread_id();
  if (index < a.count) out[index] = narrow<T>((earlier ? widen(earlier[index]) : 0) + scale * widen(term[index]));
}
