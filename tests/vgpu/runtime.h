// What the parts of the stand-in HIP runtime share.
#pragma once
#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_DEVICES = 8 };

// Mirrored, field for field, by control.py.
struct settings {
  int64_t defer, skip_kernels, devices, capacity;
  int64_t failing_allocations, failing_compilations, failing_launches;
  int64_t wall_clock, our_nanoseconds, miopen_nanoseconds, blas_nanoseconds;
};
struct counters {
  int64_t live_allocations, live_bytes, allocations, launches, synchronizations, compilations, held, violations;
};
extern struct settings vgpu_settings;
extern struct counters vgpu_counters;

#pragma GCC visibility push(hidden)

// Returns from the calling function if a step fails.
#define TRY(step)                                                                                                      \
  do {                                                                                                                 \
    hipError_t status_ = (step);                                                                                       \
    if (status_ != hipSuccess) return status_;                                                                         \
  } while (0)

// ---- device.c

// Holds the runtime's one (recursive) lock until the end of the scope. Everything below expects it held.
#define LOCK_RUNTIME() __attribute__((cleanup(unlock_runtime))) int locked_ = lock_runtime()
int lock_runtime(void);
void unlock_runtime(int *);

extern __thread int current_device;
const char *architecture(void);
const char *temporary_folder(void);
bool inject(int64_t *remaining); // whether this call is one of those that were asked to fail

// ---- error.c

hipError_t fail(hipError_t); // remembers the status for hipGetLastError
hipError_t violation(hipError_t, const char *format, ...) __attribute__((format(printf, 2, 3))); // and prints why

// ---- memory.c

// Whether the current device may use these bytes. With a size of 0, the end of an allocation passes too.
hipError_t check_memory(const char *user, const void *pointer, size_t size);

enum place { PAGEABLE, PINNED, DEVICE };
enum place place_of(const void *pointer);

// ---- stream.c

// The start of every kind of work. It is copied, `size` bytes of it, when it cannot run at once.
struct work {
  hipError_t (*check)(const struct work *); // optional; repeated whenever a graph is launched
  void (*run)(const struct work *);
  size_t size;
  uint64_t ticket; // the order of submission, over all streams
  struct work *next;
};

struct queue {
  struct work *first, *last;
};

struct stream {
  bool live, non_blocking;
  int device;
  int polls;
  struct queue held;
  struct capture *capture;
};

void append_copy(struct queue *, const struct work *);
hipError_t find_stream(hipStream_t, struct stream **);
hipError_t find_local_stream(hipStream_t, struct stream **); // refuses one of another device
bool was_destroyed(hipStream_t);
bool is_null_stream(const struct stream *);
hipError_t submit(struct stream *, const struct work *);
uint64_t last_ticket(void);
void run_until(struct stream *, uint64_t ticket); // and whatever that work depends on
void run_device(int device);
hipError_t poll_until(struct stream *, uint64_t ticket);
bool is_held(const struct stream *, uint64_t ticket);

// ---- clock.c

enum launcher { OURS, MIOPEN, BLAS }; // only MIOpen calls hipExtModuleLaunchKernel
void count_time_of_launch(enum launcher);
double read_clock(void); // in milliseconds

// ---- module.c

hipError_t submit_launch(struct stream *, const struct work *); // counts it, or fails it on request

// ---- tensile.c

void require_tensile_files(void); // aborts, as rocBLAS does, if there are none for this GPU

// ---- graph.c

hipError_t capture_work(struct capture *, const struct work *);
hipError_t join_capture(struct stream *, struct capture *);
bool is_active(const struct capture *);
hipError_t break_capture(struct capture *, hipError_t, const char *what);
hipError_t refuse_in_capture(const char *what);
hipError_t refuse_implicit_capture(const struct stream *);

#pragma GCC visibility pop
