// The clock that events read. Unless it is the wall's, it moves only when something is launched.
#include <time.h>

#include "runtime.h"

// If no test has set the cost of a launch, the work between two events takes one of these times. MIOpen then wins,
// whatever launches of ours its route includes.
enum { WITH_MIOPEN = 1000000, WITHOUT_MIOPEN = 10000000 };

static int64_t nanoseconds;
static bool miopen_has_launched; // since the last reading

static bool has_costs(void) {
  return vgpu_settings.our_nanoseconds || vgpu_settings.miopen_nanoseconds || vgpu_settings.blas_nanoseconds;
}

void count_time_of_launch(enum launcher launcher) {
  int64_t costs[] = {vgpu_settings.our_nanoseconds, vgpu_settings.miopen_nanoseconds, vgpu_settings.blas_nanoseconds};
  nanoseconds += costs[launcher];
  if (launcher != OURS) miopen_has_launched = true;
}

double read_clock(void) {
  if (vgpu_settings.wall_clock) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
  }
  if (!has_costs()) nanoseconds += miopen_has_launched ? WITH_MIOPEN : WITHOUT_MIOPEN;
  miopen_has_launched = false;
  return nanoseconds * 1e-6;
}
