// The real MIOpen, but the function that CRASH_IN names first does what CRASH_BY names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int has_faulted;

static int is(const char *variable, const char *value) { return getenv(variable) && !strcmp(getenv(variable), value); }

static void misbehave(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  if (is("CRASH_BY", "abort")) abort();
  if (is("CRASH_BY", "segfault")) *(volatile int *)8 = 0;
  if (is("CRASH_BY", "fault")) has_faulted = 1;
  if (is("CRASH_BY", "hang") && write(1, "hanging\n", 8)) {
    char byte;
    while (read(0, &byte, 1) < 0) continue;  // until stdin is closed, whatever signals arrive
  }
}

// These take only integers and pointers, so to pass on more of them than there are does no harm.
#define WRAP(name)                                                                   \
  int name(long a, long b, long c, long d, long e, long f, long g, long h, long i) { \
    if (is("CRASH_IN", #name)) misbehave();                                          \
    return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g, h, i);  \
  }

WRAP(miopenConvolutionForwardGetSolution)
WRAP(miopenFindSolutions)
WRAP(miopenRunSolution)
WRAP(miopenSoftmaxForward_V2)
