// Device memory. Allocations move forward through a vast reserved range, so a freed address stays invalid.
// Each is filled with NaN bits and, once rounded up to HIP's alignment, ends just before a page that faults.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

enum { ALIGNMENT = 256, PAGE = 4096, PINNED_HOST = MAX_DEVICES, MAX_ALLOCATIONS = 1 << 16 };
static const size_t ARENA_BYTES = 1ul << 42;

struct allocation {
  char *start;
  size_t size;
  int owner; // a device, or PINNED_HOST
};

static char *arena, *cursor;
static struct allocation allocations[MAX_ALLOCATIONS]; // in order of address
static int count;
static size_t used[MAX_DEVICES + 1];

static size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }
static char *first_page(const struct allocation *a) { return (char *)((uintptr_t)a->start / PAGE * PAGE); }
static bool in_arena(const void *pointer) { return arena && (uintptr_t)pointer - (uintptr_t)arena < ARENA_BYTES; }

static void *reserve(void *at, size_t size) {
  return mmap(at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
}

// How many allocations start at or below this address.
static int rank(const char *address) {
  int low = 0, high = count;
  while (low < high) {
    int middle = (low + high) / 2;
    if (allocations[middle].start <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The allocation that holds this address, or ends at it.
static struct allocation *find(const void *pointer) {
  int below = rank(pointer);
  if (!below) return NULL;
  struct allocation *a = &allocations[below - 1];
  return (const char *)pointer <= a->start + a->size ? a : NULL;
}

// Moves the cursor to the next gap of this size, wrapping around at most once.
static bool seek_gap(size_t size) {
  for (int pass = 0; pass < 2; pass++) {
    for (int i = rank(cursor - 1); i < count && (size_t)(first_page(&allocations[i]) - cursor) < size; i++)
      cursor = first_page(&allocations[i]) + round_up(allocations[i].size, PAGE) + PAGE;
    if (size <= (size_t)(arena + ARENA_BYTES - cursor)) return true;
    cursor = arena;
  }
  return false;
}

static size_t free_bytes(int device) {
  size_t capacity = vgpu_settings.capacity;
  return capacity > used[device] ? capacity - used[device] : 0;
}

static hipError_t allocate(void **pointer, size_t size, int owner) {
  LOCK_RUNTIME();
  *pointer = NULL;
  TRY(refuse_in_capture("allocating memory"));
  if (!size) return hipSuccess;
  if (inject(&vgpu_settings.failing_allocations)) return fail(hipErrorOutOfMemory);
  if (size > ARENA_BYTES || count == MAX_ALLOCATIONS) return fail(hipErrorOutOfMemory);
  if (owner != PINNED_HOST && size > free_bytes(owner)) return fail(hipErrorOutOfMemory);
  if (!arena) {
    char *reserved = reserve(NULL, ARENA_BYTES);
    if (reserved == MAP_FAILED) return violation(hipErrorOutOfMemory, "cannot reserve address space: %m");
    arena = cursor = reserved;
  }
  size_t padded = round_up(size, ALIGNMENT), span = round_up(size, PAGE);
  if (!seek_gap(span + PAGE) || mprotect(cursor, span, PROT_READ | PROT_WRITE)) return fail(hipErrorOutOfMemory);
  char *start = cursor + span - padded;
  cursor += span + PAGE;
  if (!vgpu_settings.skip_kernels) memset(start, 0xff, padded);

  int at = rank(start);
  memmove(&allocations[at + 1], &allocations[at], (count++ - at) * sizeof *allocations);
  allocations[at] = (struct allocation){start, size, owner};
  used[owner] += size;
  vgpu_counters.allocations++;
  vgpu_counters.live_allocations++;
  vgpu_counters.live_bytes += size;
  *pointer = start;
  return hipSuccess;
}

hipError_t hipMalloc(void **pointer, size_t size) { return allocate(pointer, size, current_device); }
hipError_t hipHostMalloc(void **pointer, size_t size, unsigned flags) { return allocate(pointer, size, PINNED_HOST); }

static hipError_t unknown_pointer(const char *user, const void *pointer) {
  const char *kind = in_arena(pointer) ? "freed or out of bounds" : "not device memory";
  return violation(hipErrorInvalidValue, "%s: %p is %s", user, pointer, kind);
}

hipError_t hipFree(void *pointer) {
  LOCK_RUNTIME();
  if (!pointer) return hipSuccess;
  TRY(refuse_in_capture("freeing memory"));
  struct allocation *a = find(pointer);
  if (!a) return unknown_pointer("hipFree", pointer);
  if (a->start != pointer) return violation(hipErrorInvalidValue, "hipFree: %p is inside an allocation", pointer);
  vgpu_counters.synchronizations++;
  for (int device = 0; device < MAX_DEVICES; device++)
    if (a->owner == device || a->owner == PINNED_HOST) run_device(device);

  reserve(first_page(a), round_up(a->size, PAGE));
  used[a->owner] -= a->size;
  vgpu_counters.live_allocations--;
  vgpu_counters.live_bytes -= a->size;
  memmove(a, a + 1, (&allocations[--count] - a) * sizeof *a);
  return hipSuccess;
}

hipError_t hipHostFree(void *pointer) { return hipFree(pointer); }

hipError_t check_memory(const char *user, const void *pointer, size_t size) {
  if (!pointer && !size) return hipSuccess;
  const struct allocation *a = find(pointer);
  if (!a) return unknown_pointer(user, pointer);
  if (a->owner != current_device && a->owner != PINNED_HOST)
    return violation(hipErrorInvalidValue, "%s: %p is memory of device %d, not of device %d", user, pointer, a->owner,
                     current_device);
  if (size > (size_t)(a->start + a->size - (const char *)pointer))
    return violation(hipErrorInvalidValue, "%s: %zu bytes at %p overrun an allocation of %zu bytes at %p", user, size,
                     pointer, a->size, a->start);
  return hipSuccess;
}

enum place place_of(const void *pointer) {
  const struct allocation *a = find(pointer);
  if (a && a->owner == PINNED_HOST) return PINNED;
  return in_arena(pointer) ? DEVICE : PAGEABLE;
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  LOCK_RUNTIME();
  *free = free_bytes(current_device);
  *total = vgpu_settings.capacity;
  return hipSuccess;
}

hipError_t hipMemPtrGetInfo(void *pointer, size_t *size) {
  LOCK_RUNTIME();
  const struct allocation *a = find(pointer);
  *size = a ? a->size : 0;
  return a || !pointer ? hipSuccess : fail(hipErrorInvalidValue);
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *size, hipDeviceptr_t pointer) {
  LOCK_RUNTIME();
  const struct allocation *a = find(pointer);
  if (!a) return fail(hipErrorNotFound);
  *start = a->start;
  *size = a->size;
  return hipSuccess;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer) {
  LOCK_RUNTIME();
  if (!pointer) return fail(hipErrorInvalidValue);
  const struct allocation *a = find(pointer);
  void *address = (void *)pointer;
  if (!a)
    *attributes = (hipPointerAttribute_t){.type = hipMemoryTypeUnregistered, .device = hipInvalidDeviceId};
  else if (a->owner == PINNED_HOST)
    *attributes = (hipPointerAttribute_t){.type = hipMemoryTypeHost, .devicePointer = address, .hostPointer = address};
  else
    *attributes = (hipPointerAttribute_t){.type = hipMemoryTypeDevice, .device = a->owner, .devicePointer = address};
  return hipSuccess;
}
