// Stream capture. A graph is the captured work, which a launch submits again in the same order.
#include <pthread.h>
#include <stdlib.h>

#include "runtime.h"

enum { MAX_JOINED = 64 };

struct graph {
  int device;
  struct queue work;
};

// Never freed, since events may still point to it.
struct capture {
  struct graph *graph; // null once it has ended
  bool broken;
  hipStreamCaptureMode mode;
  pthread_t thread;
  struct stream *streams[MAX_JOINED]; // first the one on which it began
  int stream_count;
  struct capture *next;
};

static struct capture *active;

bool is_active(const struct capture *capture) { return capture && capture->graph; }

hipError_t break_capture(struct capture *capture, hipError_t status, const char *what) {
  capture->broken = true;
  return violation(status, "%s is not allowed during stream capture", what);
}

static __thread hipStreamCaptureMode thread_mode = hipStreamCaptureModeGlobal;

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  hipStreamCaptureMode before = thread_mode;
  thread_mode = *mode;
  *mode = before;
  return hipSuccess;
}

hipError_t refuse_in_capture(const char *what) {
  if (thread_mode == hipStreamCaptureModeRelaxed) return hipSuccess;
  for (struct capture *capture = active; capture; capture = capture->next) {
    bool own = pthread_equal(capture->thread, pthread_self());
    if (capture->mode == hipStreamCaptureModeGlobal || (capture->mode == hipStreamCaptureModeThreadLocal && own))
      return break_capture(capture, hipErrorStreamCaptureUnsupported, what);
  }
  return hipSuccess;
}

hipError_t refuse_implicit_capture(const struct stream *stream) {
  for (struct capture *capture = active; capture; capture = capture->next)
    if (is_null_stream(stream) && capture->graph->device == stream->device && !capture->streams[0]->non_blocking)
      return break_capture(capture, hipErrorStreamCaptureImplicit, "work on the null stream");
  return hipSuccess;
}

hipError_t capture_work(struct capture *capture, const struct work *work) {
  if (capture->broken) return fail(hipErrorStreamCaptureInvalidated);
  append_copy(&capture->graph->work, work);
  return hipSuccess;
}

hipError_t join_capture(struct stream *stream, struct capture *capture) {
  if (stream->capture == capture) return hipSuccess;
  if (stream->capture) return break_capture(capture, hipErrorStreamCaptureMerge, "joining another capture");
  if (is_null_stream(stream)) return break_capture(capture, hipErrorStreamCaptureImplicit, "joining the null stream");
  if (capture->stream_count == MAX_JOINED) return break_capture(capture, hipErrorNotSupported, "one more stream");
  capture->streams[capture->stream_count++] = stream;
  stream->capture = capture;
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  if (is_null_stream(stream)) return violation(hipErrorStreamCaptureUnsupported, "the null stream cannot be captured");
  if (stream->capture) return violation(hipErrorIllegalState, "stream %p is already capturing", handle);
  struct graph *graph = malloc(sizeof *graph);
  *graph = (struct graph){.device = stream->device};
  struct capture *capture = malloc(sizeof *capture);
  *capture = (struct capture){.graph = graph, .mode = mode, .thread = pthread_self(), .next = active};
  active = capture;
  return join_capture(stream, capture);
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t *result) {
  LOCK_RUNTIME();
  struct stream *stream;
  *result = NULL;
  TRY(find_stream(handle, &stream));
  struct capture *capture = stream->capture;
  if (!capture) return violation(hipErrorIllegalState, "stream %p is not capturing", handle);
  if (capture->streams[0] != stream) return break_capture(capture, hipErrorStreamCaptureUnmatched, "ending elsewhere");
  for (int i = 0; i < capture->stream_count; i++) capture->streams[i]->capture = NULL;
  struct capture **link = &active;
  while (*link != capture) link = &(*link)->next;
  *link = capture->next;

  hipGraph_t graph = (hipGraph_t)capture->graph;
  capture->graph = NULL;
  if (capture->broken) {
    hipGraphDestroy(graph);
    return fail(hipErrorStreamCaptureInvalidated);
  }
  *result = graph;
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *status) {
  LOCK_RUNTIME();
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  if (!stream->capture)
    *status = hipStreamCaptureStatusNone;
  else
    *status = stream->capture->broken ? hipStreamCaptureStatusInvalidated : hipStreamCaptureStatusActive;
  return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t handle, unsigned long long flags) {
  const struct graph *graph = (struct graph *)handle;
  if (!graph) return fail(hipErrorInvalidValue);
  struct graph *copy = malloc(sizeof *copy);
  *copy = (struct graph){.device = graph->device};
  for (const struct work *work = graph->work.first; work; work = work->next) append_copy(&copy->work, work);
  *executable = (hipGraphExec_t)copy;
  return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, hipGraphNode_t *node, char *log,
                               size_t log_size) {
  return hipGraphInstantiateWithFlags(executable, graph, 0);
}

// Nothing is submitted if some of the work refers to memory or code that is gone.
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t handle) {
  LOCK_RUNTIME();
  const struct graph *graph = (struct graph *)executable;
  struct stream *stream;
  if (!graph) return fail(hipErrorInvalidValue);
  TRY(find_local_stream(handle, &stream));
  for (const struct work *work = graph->work.first; work; work = work->next)
    if (work->check) TRY(work->check(work));
  for (const struct work *work = graph->work.first; work; work = work->next) TRY(submit(stream, work));
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t handle) {
  struct graph *graph = (struct graph *)handle;
  if (!graph) return fail(hipErrorInvalidValue);
  while (graph->work.first) {
    struct work *work = graph->work.first;
    graph->work.first = work->next;
    free(work);
  }
  free(graph);
  return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return hipGraphDestroy((hipGraph_t)executable); }
