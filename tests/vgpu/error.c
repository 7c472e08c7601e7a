// Statuses: their names, their texts, and each thread's last error.
// That is sticky, as from ROCm 7 on: a later call that succeeds leaves it set, and only hipGetLastError clears it.
#include <stdarg.h>
#include <stdio.h>

#include "runtime.h"

#define STATUS(name, text) {name, #name, text}

static const struct status {
  hipError_t code;
  const char *name, *text;
} statuses[] = {
    STATUS(hipErrorUnknown, "unknown error"),
    STATUS(hipSuccess, "no error"),
    STATUS(hipErrorInvalidValue, "invalid argument"),
    STATUS(hipErrorOutOfMemory, "out of memory"),
    STATUS(hipErrorNotInitialized, "initialization error"),
    STATUS(hipErrorInvalidConfiguration, "invalid configuration argument"),
    STATUS(hipErrorInvalidDevicePointer, "invalid device pointer"),
    STATUS(hipErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    STATUS(hipErrorNoDevice, "no ROCm-capable device is detected"),
    STATUS(hipErrorInvalidDevice, "invalid device ordinal"),
    STATUS(hipErrorInvalidImage, "device kernel image is invalid"),
    STATUS(hipErrorNoBinaryForGpu, "no kernel image is available for execution on the device"),
    STATUS(hipErrorInvalidHandle, "invalid resource handle"),
    STATUS(hipErrorIllegalState, "the operation cannot be performed in the present state"),
    STATUS(hipErrorNotFound, "named symbol not found"),
    STATUS(hipErrorNotReady, "device not ready"),
    STATUS(hipErrorIllegalAddress, "an illegal memory access was encountered"),
    STATUS(hipErrorLaunchOutOfResources, "too many resources requested for launch"),
    STATUS(hipErrorContextIsDestroyed, "context is destroyed"),
    STATUS(hipErrorLaunchFailure, "unspecified launch failure"),
    STATUS(hipErrorNotSupported, "operation not supported"),
    STATUS(hipErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    STATUS(hipErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"),
    STATUS(hipErrorStreamCaptureMerge, "operation would result in a merge of separate capture sequences"),
    STATUS(hipErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began"),
    STATUS(hipErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream"),
    STATUS(hipErrorStreamCaptureImplicit,
           "operation would make the legacy stream depend on a capturing blocking stream"),
    STATUS(hipErrorCapturedEvent, "operation not permitted on an event last recorded in a capturing stream"),
};

static __thread hipError_t last_error;

static const struct status *find_status(hipError_t code) {
  for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
    if (statuses[i].code == code) return &statuses[i];
  return &statuses[0];
}

const char *hipGetErrorName(hipError_t code) { return find_status(code)->name; }
const char *hipGetErrorString(hipError_t code) { return find_status(code)->text; }
hipError_t hipPeekAtLastError(void) { return last_error; }

hipError_t hipGetLastError(void) {
  hipError_t code = last_error;
  last_error = hipSuccess;
  return code;
}

hipError_t fail(hipError_t code) {
  last_error = code;
  return code;
}

hipError_t violation(hipError_t code, const char *format, ...) {
  LOCK_RUNTIME();
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fprintf(stderr, "vgpu: %s (%s)\n", message, hipGetErrorName(code));
  vgpu_counters.violations++;
  return fail(code);
}
