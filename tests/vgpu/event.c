// Events: each marks a place in a stream's work.
#include "runtime.h"

enum { MAX_EVENTS = 1 << 16 };

struct event {
  bool live, timed;
  int device;
  struct stream *stream; // null until it is recorded
  uint64_t ticket;
  struct capture *capture; // if it was last recorded in one
  double milliseconds;
};

static struct event events[MAX_EVENTS]; // used in rotation, so that a destroyed one stays invalid

static hipError_t find_event(hipEvent_t handle, struct event **event) {
  *event = (struct event *)handle;
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)events;
  if (offset < sizeof events && offset % sizeof *events == 0 && (*event)->live) return hipSuccess;
  return violation(hipErrorInvalidHandle, "%p is not a live event", handle);
}

// For the host's use, which a captured event does not allow.
static hipError_t find_uncaptured_event(hipEvent_t handle, struct event **event) {
  TRY(find_event(handle, event));
  if (!is_active((*event)->capture)) return hipSuccess;
  return break_capture((*event)->capture, hipErrorCapturedEvent, "waiting for a captured event");
}

hipError_t hipEventCreateWithFlags(hipEvent_t *handle, unsigned flags) {
  LOCK_RUNTIME();
  static unsigned rotation;
  for (int tries = 0; tries < MAX_EVENTS; tries++) {
    struct event *event = &events[rotation++ % MAX_EVENTS];
    if (event->live) continue;
    *event = (struct event){.live = true, .timed = !(flags & hipEventDisableTiming), .device = current_device};
    *handle = (hipEvent_t)event;
    return hipSuccess;
  }
  return violation(hipErrorOutOfMemory, "too many live events");
}

hipError_t hipEventCreate(hipEvent_t *handle) { return hipEventCreateWithFlags(handle, hipEventDefault); }

hipError_t hipEventDestroy(hipEvent_t handle) {
  LOCK_RUNTIME();
  struct event *event;
  TRY(find_event(handle, &event));
  event->live = false;
  return hipSuccess;
}

struct record {
  struct work work;
  struct event *event;
};

static void run_record(const struct work *work) {
  struct event *event = ((const struct record *)work)->event;
  if (work->ticket && work->ticket != event->ticket) return; // it was recorded again while this was held
  if (event->timed) event->milliseconds = read_clock();
}

hipError_t hipEventRecord(hipEvent_t handle, hipStream_t stream_handle) {
  LOCK_RUNTIME();
  struct event *event;
  struct stream *stream;
  TRY(find_event(handle, &event));
  TRY(find_stream(stream_handle, &stream));
  if (event->device != stream->device)
    return violation(hipErrorInvalidHandle, "event %p belongs to device %d, and the stream to device %d", handle,
                     event->device, stream->device);
  event->capture = stream->capture;
  event->stream = stream->capture ? NULL : stream;
  if (stream->capture) return hipSuccess;
  event->ticket = last_ticket() + 1;
  struct record record = {{NULL, run_record, sizeof record}, event};
  return submit(stream, &record.work);
}

struct wait {
  struct work work;
  struct stream *stream;
  uint64_t ticket;
};

static void run_wait(const struct work *work) {
  const struct wait *wait = (const struct wait *)work;
  run_until(wait->stream, wait->ticket);
}

hipError_t hipStreamWaitEvent(hipStream_t stream_handle, hipEvent_t handle, unsigned flags) {
  LOCK_RUNTIME();
  struct event *event;
  struct stream *stream;
  TRY(find_event(handle, &event));
  TRY(find_stream(stream_handle, &stream));
  if (is_active(event->capture)) return join_capture(stream, event->capture);
  if (!event->stream) return hipSuccess;
  if (stream->capture)
    return break_capture(stream->capture, hipErrorStreamCaptureIsolation, "waiting for an event from outside");
  struct wait wait = {{NULL, run_wait, sizeof wait}, event->stream, event->ticket};
  return submit(stream, &wait.work);
}

hipError_t hipEventSynchronize(hipEvent_t handle) {
  LOCK_RUNTIME();
  struct event *event;
  TRY(find_uncaptured_event(handle, &event));
  TRY(refuse_in_capture("synchronizing"));
  vgpu_counters.synchronizations++;
  if (event->stream) run_until(event->stream, event->ticket);
  return hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t handle) {
  LOCK_RUNTIME();
  struct event *event;
  TRY(find_uncaptured_event(handle, &event));
  TRY(refuse_in_capture("querying an event"));
  return event->stream ? poll_until(event->stream, event->ticket) : hipSuccess;
}

static hipError_t read_time(hipEvent_t handle, double *milliseconds) {
  struct event *event;
  TRY(find_uncaptured_event(handle, &event));
  if (!event->timed || !event->stream) return violation(hipErrorInvalidHandle, "event %p holds no time", handle);
  *milliseconds = event->milliseconds;
  return is_held(event->stream, event->ticket) ? hipErrorNotReady : hipSuccess;
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop) {
  LOCK_RUNTIME();
  double from = 0, to = 0;
  TRY(read_time(start, &from));
  TRY(read_time(stop, &to));
  *milliseconds = to - from;
  return hipSuccess;
}
