// Updates the running statistics from what MIOpen saved. Macro: T.
#include "parameters.h"

KERNEL(256) batch_norm_running(const F* mean, const F* inv_std, void* running_mean, void* running_var, double momentum, double eps, Parameters a) {
  i64 channel = thread_id();
  if (channel >= a.channels) return;
  double variance = 1 / (double(inv_std[channel]) * inv_std[channel]) - eps;
  update_running(running_mean, running_var, channel, mean[channel], larger(0.0, variance), momentum, a);
}
