// The AMDGPU intrinsics, which retarget.py renames from llvm.amdgcn.* to amdgcn.*.
#include <math.h>
#include <string.h>

#include "bfloat16.h"
#include "grid.h"
#include "subnormals.h"

// Defines a function whose symbol is not a C identifier.
#define PASTE(a, b) a##b
#define IDENTIFIER(line) PASTE(intrinsic_, line)
#define INTRINSIC(type, name, ...)                                                                                     \
  type IDENTIFIER(__LINE__)(__VA_ARGS__) __asm__("amdgcn." name);                                                      \
  type IDENTIFIER(__LINE__)(__VA_ARGS__)

// ---- position in the grid

static uint64_t lanes_below(void) { return (1ul << lane()) - 1; }

INTRINSIC(uint32_t, "workitem.id.x", void) { return self->id[0]; }
INTRINSIC(uint32_t, "workitem.id.y", void) { return self->id[1]; }
INTRINSIC(uint32_t, "workitem.id.z", void) { return self->id[2]; }
INTRINSIC(uint32_t, "workgroup.id.x", void) { return group_id[0]; }
INTRINSIC(uint32_t, "workgroup.id.y", void) { return group_id[1]; }
INTRINSIC(uint32_t, "workgroup.id.z", void) { return group_id[2]; }
INTRINSIC(void *, "dispatch.ptr", void) { return dispatch_packet(); }
INTRINSIC(void *, "implicitarg.ptr", void) { return hidden_arguments(); }
INTRINSIC(uint32_t, "wavefrontsize", void) { return wave_size; }
INTRINSIC(uint32_t, "mbcnt.lo", uint32_t mask, uint32_t base) {
  return base + __builtin_popcountl(mask & lanes_below());
}
INTRINSIC(uint32_t, "mbcnt.hi", uint32_t mask, uint32_t base) {
  return base + __builtin_popcountl(mask & (lanes_below() >> 32));
}

// ---- waiting and exchanging; retarget.SYNCHRONIZING must match every one that waits

INTRINSIC(void, "s.barrier", void) { wait_for(AT_BARRIER); }
INTRINSIC(void, "s.barrier.signal", int32_t id) {}
INTRINSIC(void, "s.barrier.wait", int16_t id) { wait_for(AT_BARRIER); }
INTRINSIC(void, "wave.barrier", void) { wait_for(AT_WAVE); }

// Every lane's value.
static const int32_t *exchange(int32_t value) {
  static int32_t offered[2][MAX_BLOCK];
  int32_t *wave = &offered[self->turn++ % 2][self->index - lane()];
  wave[lane()] = value;
  wait_for(AT_WAVE);
  return wave;
}

INTRINSIC(int32_t, "ds.bpermute", int32_t address, int32_t value) {
  return exchange(value)[(address >> 2) & (wave_size - 1)];
}

// Right only where every lane takes part.
static uint64_t ballot(bool vote) {
  const int32_t *votes = exchange(vote);
  uint64_t mask = 0;
  for (int i = 0; i < wave_size; i++) mask |= (uint64_t)votes[i] << i;
  return mask;
}

INTRINSIC(uint32_t, "ballot.i32", uint8_t vote) { return ballot(vote & 1); }
INTRINSIC(uint64_t, "ballot.i64", uint8_t vote) { return ballot(vote & 1); }

// Each lane reads from the other row of 16, at the place that its four bits of the selectors name.
INTRINSIC(int32_t, "permlanex16.i32", int32_t old, int32_t value, uint32_t low, uint32_t high, bool fetch, bool bound) {
  unsigned place = ((uint64_t)high << 32 | low) >> lane() % 16 * 4 & 15;
  return exchange(value)[((lane() ^ 16) & ~15) | place];
}

// Right only for values that are the same in every lane.
INTRINSIC(int32_t, "readfirstlane.i32", int32_t value) { return value; }
INTRINSIC(int64_t, "readfirstlane.i64", int64_t value) { return value; }
INTRINSIC(float, "readfirstlane.f32", float value) { return value; }

// ---- buffers: a descriptor starts with a 48-bit address, and its third word is the size in bytes

void *vgpu_buffer_address(buffer_descriptor buffer, uint32_t offset, uint32_t base_offset, uint32_t size) {
  static char nowhere[16];
  uint64_t address = (uint64_t)(buffer[1] & 0xffff) << 32 | buffer[0];
  uint64_t start = (uint64_t)base_offset + offset;
  return start + size <= buffer[2] ? (void *)(address + start) : memset(nowhere, 0, sizeof nowhere);
}

// ---- hints to the hardware

INTRINSIC(void, "sched.barrier", int32_t mask) {}
INTRINSIC(void, "sched.group.barrier", int32_t mask, int32_t size, int32_t id) {}
INTRINSIC(void, "s.setprio", int16_t priority) {}
INTRINSIC(void, "s.waitcnt", int32_t counters) {}

// ---- arithmetic, which is more accurate here than the hardware's approximations

INTRINSIC(_Float16, "rcp.f16", _Float16 x) { return 1 / x; }
INTRINSIC(float, "rcp.f32", float x) { return 1 / x; }
INTRINSIC(double, "rcp.f64", double x) { return 1 / x; }
INTRINSIC(float, "rsq.f32", float x) { return 1 / sqrtf(x); }
INTRINSIC(double, "rsq.f64", double x) { return 1 / sqrt(x); }
INTRINSIC(float, "sqrt.f32", float x) { return sqrtf(x); }
INTRINSIC(double, "sqrt.f64", double x) { return sqrt(x); }
INTRINSIC(float, "exp2.f32", float x) { return exp2f(x); }
INTRINSIC(float, "log.f32", float x) { return log2f(x); }
INTRINSIC(float, "fmed3.f32", float a, float b, float c) { return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c)); }

typedef _Float16 two_halves __attribute__((vector_size(4)));

INTRINSIC(float, "fdot2", two_halves a, two_halves b, float c, bool clamp) {
  float smallest = flushes_subnormals() ? SMALLEST_NORMAL_HALF : 0;
  for (int i = 0; i < 2; i++) c += flushed(a[i], smallest) * flushed(b[i], smallest);
  return clamp ? fminf(fmaxf(c, 0), 1) : c;
}

static uint32_t selected_byte(uint64_t bytes, unsigned selector) {
  if (selector < 8) return (bytes >> 8 * selector) & 0xff;
  if (selector < 12) return (bytes >> (16 * (selector - 8) + 15)) & 1 ? 0xff : 0; // the sign of a 16-bit part
  return selector == 12 ? 0 : 0xff;
}

INTRINSIC(uint32_t, "perm", uint32_t high, uint32_t low, uint32_t selectors) {
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8)
    result |= selected_byte((uint64_t)high << 32 | low, (selectors >> shift) & 0xff) << shift;
  return result;
}

// LLVM calls this to round to bfloat16, and libgcc's is slow. The result travels as a _Float16 would.
_Float16 __truncsfbf2(float value) {
  uint16_t rounded = round_to_bfloat16(value);
  _Float16 result;
  memcpy(&result, &rounded, sizeof result);
  return result;
}
