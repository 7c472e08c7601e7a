// Per-channel values. Whether a vector holds T or Wide<T> is an argument, since each is read so seldom.
#pragma once
#include "common.h"

typedef Wide<T> F;

struct Parameters {
  i64 channels;
  double population;
  int narrow_scale, narrow_statistics;
};

DEVICE F get(const void* vector, i64 channel, bool is_narrow) {
  return is_narrow ? widen(static_cast<const T*>(vector)[channel]) : static_cast<const F*>(vector)[channel];
}

DEVICE void put(void* vector, i64 channel, bool is_narrow, F value) {
  if (is_narrow) static_cast<T*>(vector)[channel] = narrow<T>(value);
  else static_cast<F*>(vector)[channel] = value;
}

DEVICE void update_running(void* means, void* variances, i64 channel, double mean, double variance, double momentum, const Parameters& p) {
  double unbiased = variance * p.population / (p.population - 1);
  bool is_narrow = p.narrow_statistics;
  put(means, channel, is_narrow, (1 - momentum) * get(means, channel, is_narrow) + momentum * mean);
  put(variances, channel, is_narrow, (1 - momentum) * get(variances, channel, is_narrow) + momentum * unbiased);
}
