// Streams. Work runs as it is submitted or, in the deferring mode, as late as HIP's ordering rules allow.
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { MAX_STREAMS = 4096, PATIENCE = 100 };

// The null stream of each device comes first. The other slots are used in rotation, so a destroyed one stays invalid.
static struct stream streams[MAX_STREAMS];
static int slots_used = MAX_DEVICES;
static uint64_t tickets;

__attribute__((constructor)) static void create_null_streams(void) {
  for (int device = 0; device < MAX_DEVICES; device++)
    streams[device] = (struct stream){.live = true, .device = device};
}

bool is_null_stream(const struct stream *stream) { return stream < streams + MAX_DEVICES; }
uint64_t last_ticket(void) { return tickets; }

hipError_t find_stream(hipStream_t handle, struct stream **stream) {
  // hipStreamPerThread is ordered more strictly here than it need be.
  if (!handle || handle == hipStreamLegacy || handle == hipStreamPerThread) {
    *stream = &streams[current_device];
    return hipSuccess;
  }
  *stream = (struct stream *)handle;
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)streams;
  if (offset >= slots_used * sizeof *streams || offset % sizeof *streams)
    return violation(hipErrorInvalidHandle, "%p is not a stream", handle);
  if (!(*stream)->live) return violation(hipErrorContextIsDestroyed, "stream %p was destroyed", handle);
  return hipSuccess;
}

bool was_destroyed(hipStream_t handle) {
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)streams;
  return offset < slots_used * sizeof *streams && !streams[offset / sizeof *streams].live;
}

hipError_t find_local_stream(hipStream_t handle, struct stream **stream) {
  TRY(find_stream(handle, stream));
  if ((*stream)->device == current_device) return hipSuccess;
  return violation(hipErrorInvalidHandle, "stream %p belongs to device %d, not to device %d", handle,
                   (*stream)->device, current_device);
}

// ---- holding and running work

void append_copy(struct queue *queue, const struct work *work) {
  struct work *copy = memcpy(malloc(work->size), work, work->size);
  copy->next = NULL;
  if (queue->first)
    queue->last->next = copy;
  else
    queue->first = copy;
  queue->last = copy;
}

hipError_t submit(struct stream *stream, const struct work *work) {
  if (work->check) TRY(work->check(work));
  if (stream->capture) return capture_work(stream->capture, work);
  TRY(refuse_implicit_capture(stream));
  tickets++;
  if (!vgpu_settings.defer && !vgpu_counters.held) {
    work->run(work);
    return hipSuccess;
  }
  append_copy(&stream->held, work);
  stream->held.last->ticket = tickets;
  stream->polls = 0;
  vgpu_counters.held++;
  if (!vgpu_settings.defer) run_until(stream, tickets);
  return hipSuccess;
}

bool is_held(const struct stream *stream, uint64_t ticket) {
  return stream->held.first && stream->held.first->ticket <= ticket;
}

// The legacy rule: a device's null stream and its blocking streams wait for each other's earlier work.
static void run_implicit_dependencies(const struct stream *stream, uint64_t ticket) {
  if (is_null_stream(stream)) {
    for (struct stream *other = streams + MAX_DEVICES; other < streams + slots_used; other++)
      if (other->device == stream->device && !other->non_blocking) run_until(other, ticket);
  } else if (!stream->non_blocking) {
    run_until(&streams[stream->device], ticket);
  }
}

void run_until(struct stream *stream, uint64_t ticket) {
  while (is_held(stream, ticket)) {
    struct work *work = stream->held.first;
    run_implicit_dependencies(stream, work->ticket);
    stream->held.first = work->next;
    vgpu_counters.held--;
    work->run(work);
    free(work);
  }
}

// The stream that was used last goes first, which is the order most likely to expose a missing dependency.
void run_device(int device) {
  while (vgpu_counters.held) {
    struct stream *latest = NULL;
    for (struct stream *stream = streams; stream < streams + slots_used; stream++) {
      if (stream->device != device || !stream->held.first) continue;
      if (!latest || stream->held.last->ticket > latest->held.last->ticket) latest = stream;
    }
    if (!latest) return;
    run_until(latest, tickets);
  }
}

// Asking again and again is a way of waiting, so it must end.
hipError_t poll_until(struct stream *stream, uint64_t ticket) {
  if (!is_held(stream, ticket)) return hipSuccess;
  if (++stream->polls < PATIENCE) return hipErrorNotReady;
  stream->polls = 0;
  run_until(stream, ticket);
  return hipSuccess;
}

// ---- the API

hipError_t hipStreamCreateWithFlags(hipStream_t *handle, unsigned flags) {
  LOCK_RUNTIME();
  static int rotation;
  for (int tries = 0; tries < MAX_STREAMS; tries++) {
    int slot = rotation;
    rotation = (rotation + 1) % MAX_STREAMS;
    if (streams[slot].live || streams[slot].held.first) continue;
    bool non_blocking = flags & hipStreamNonBlocking;
    streams[slot] = (struct stream){.live = true, .non_blocking = non_blocking, .device = current_device};
    if (slot >= slots_used) slots_used = slot + 1;
    *handle = (hipStream_t)&streams[slot];
    return hipSuccess;
  }
  return violation(hipErrorOutOfMemory, "too many live streams");
}

// Priorities change no order that a program may rely on.
hipError_t hipStreamCreateWithPriority(hipStream_t *handle, unsigned flags, int priority) {
  return hipStreamCreateWithFlags(handle, flags);
}

hipError_t hipStreamCreate(hipStream_t *handle) { return hipStreamCreateWithFlags(handle, hipStreamDefault); }

// The stream's held work outlives it.
hipError_t hipStreamDestroy(hipStream_t handle) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  if (is_null_stream(stream)) return violation(hipErrorInvalidHandle, "the null stream cannot be destroyed");
  if (stream->capture) return break_capture(stream->capture, hipErrorStreamCaptureUnsupported, "destroying the stream");
  stream->live = false;
  return hipSuccess;
}

hipError_t hipStreamGetDevice(hipStream_t handle, hipDevice_t *device) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  *device = stream->device;
  return hipSuccess;
}

int hipGetStreamDeviceId(hipStream_t handle) {
  hipDevice_t device;
  return hipStreamGetDevice(handle, &device) == hipSuccess ? device : -1;
}

hipError_t hipStreamSynchronize(hipStream_t handle) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  if (stream->capture) return break_capture(stream->capture, hipErrorStreamCaptureUnsupported, "synchronizing");
  TRY(refuse_in_capture("synchronizing"));
  vgpu_counters.synchronizations++;
  run_until(stream, tickets);
  if (is_null_stream(stream) && vgpu_counters.held) run_implicit_dependencies(stream, tickets);
  return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t handle) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  if (stream->capture) return break_capture(stream->capture, hipErrorStreamCaptureUnsupported, "querying the stream");
  return poll_until(stream, tickets);
}

hipError_t hipDeviceSynchronize(void) {
  LOCK_RUNTIME();
  TRY(refuse_in_capture("synchronizing"));
  vgpu_counters.synchronizations++;
  run_device(current_device);
  return hipSuccess;
}

// For control.py: finishes everything, uncounted.
void vgpu_run_held_work(void) {
  LOCK_RUNTIME();
  for (int device = 0; device < MAX_DEVICES; device++) run_device(device);
}
