// What the convolution kernels share. Macros: T, the factors' type; ACTIVATION.
#pragma once
#include "activation.h"

// The values of the macro DIRECTION.
#define FORWARD 0  // y from x and w
#define DATA 1     // x from y and w
#define WEIGHTS 2  // w from y and x

template <class Factor> struct ResultOf { typedef Factor type; };
template <> struct ResultOf<int8> { typedef int type; };

typedef ResultOf<T>::type Result;
typedef Wide<T> Total;

// Adds the bias and the residual, either of which may be null, to N neighbouring results, and stores them. They are
// N channels, or else N pixels of one.
template <int N>
DEVICE void finish(Total (&sums)[N], const Result* bias, const Result* residual, Result* out, i64 channel, i64 at,
                   const Activation& activation, bool channels_last = true) {
  if (bias && !channels_last) {
    Total added = widen(bias[channel]);
    UNROLL for (int i = 0; i < N; i++) sums[i] += added;
  } else if (bias) {
    Pack<Result, N> added = load<N>(bias + channel);
    UNROLL for (int i = 0; i < N; i++) sums[i] += added[i];
  }
  if (residual) {
    Pack<Result, N> added = load<N>(residual + at);
    UNROLL for (int i = 0; i < N; i++) sums[i] += added[i];
  }
  UNROLL for (int i = 0; i < N; i++) sums[i] = activate(sums[i], activation);
  store(out + at, packed<Result>(sums));
}
