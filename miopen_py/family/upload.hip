// Writes integers that came as a kernel's arguments. Unlike a copy from the host, it never waits, and a graph keeps them.
#include "common.h"

struct Values { int count, at[512]; };

KERNEL(512) upload_integers(int* out, Values a) {
  if (threadIdx.x < a.count) out[threadIdx.x] = a.at[threadIdx.x];
}
