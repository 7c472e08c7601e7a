// The activation functions. Macros: ACTIVATION, which picks one by its Python name in upper case; and T, the data's type.
#pragma once
#include "common.h"

enum {
  IDENTITY, SIGMOID, TANH, RELU, SOFTPLUS, ABS, POWER, CLIPPED_RELU, LEAKY_RELU, ELU, CLAMP,
  GELU, GELU_TANH, SILU, HARDSIGMOID, HARDSWISH, MISH, QUICK_GELU
};

struct Activation { double alpha, beta, gamma; };

// An exact division would make 16-bit data wait for arithmetic, and be rounded away.
template <class F> DEVICE F logistic(F x) {
  if constexpr (sizeof(T) == 2) return quick_reciprocal(1 + quick_exp(-x));
  else return 1 / (1 + exp(-x));
}

template <class F> DEVICE F hard_sigmoid(F x) { return smaller(F(6), larger(F(0), x + 3)) * F(1.0 / 6); }

// tanh(log(1 + exp(x))), with one exponential. From 20 on it rounds to 1, even in float64.
template <class F> DEVICE F tanh_of_softplus(F x) {
  F e = exp(smaller(F(20), x)), n = e * (e + 2);
  return n / (n + 2);
}

// Comparisons are written so that NaN passes through.
template <class F> DEVICE F activate(F x, const Activation& a) {
  F alpha = a.alpha, beta = a.beta, gamma = a.gamma, zero = 0, one = 1;
  if constexpr (ACTIVATION == SIGMOID) return logistic(x);
  else if constexpr (ACTIVATION == TANH) return beta * tanh(alpha * x);
  else if constexpr (ACTIVATION == RELU) return x < zero ? zero : x;
  else if constexpr (ACTIVATION == SOFTPLUS) return (x < zero ? zero : x) + log1p(exp(-fabs(x)));
  else if constexpr (ACTIVATION == ABS) return fabs(x);
  else if constexpr (ACTIVATION == POWER) return pow(alpha + beta * x, gamma);
  else if constexpr (ACTIVATION == CLIPPED_RELU) return smaller(alpha, larger(zero, x));
  else if constexpr (ACTIVATION == LEAKY_RELU) return x > zero ? x : alpha * x;
  else if constexpr (ACTIVATION == ELU) return x > zero ? x : alpha * expm1(x);
  else if constexpr (ACTIVATION == CLAMP) return smaller(beta, larger(alpha, x));
  else if constexpr (ACTIVATION == GELU) return x / 2 * (one + erf(x * F(0.7071067811865476)));
  else if constexpr (ACTIVATION == GELU_TANH) return x / 2 * (one + tanh(F(0.7978845608028654) * (x + F(0.044715) * x * x * x)));
  else if constexpr (ACTIVATION == SILU) return x * logistic(x);
  else if constexpr (ACTIVATION == HARDSIGMOID) return hard_sigmoid(x);
  else if constexpr (ACTIVATION == HARDSWISH) return x * hard_sigmoid(x);
  else if constexpr (ACTIVATION == MISH) return x * tanh_of_softplus(x);
  else if constexpr (ACTIVATION == QUICK_GELU) return x * logistic(F(1.702) * x);
  else return x;
}

// The gradient of x. At a kink, and for NaN, it is PyTorch's.
template <class F> DEVICE F gradient(F dy, F x, const Activation& a) {
  F alpha = a.alpha, beta = a.beta, gamma = a.gamma, zero = 0, one = 1;
  if constexpr (ACTIVATION == SIGMOID) {
    F small = exp(-fabs(x));
    return dy * small / ((one + small) * (one + small));
  } else if constexpr (ACTIVATION == TANH) {
    F t = tanh(alpha * x);
    return dy * alpha * beta * (one - t * t);
  } else if constexpr (ACTIVATION == GELU) {
    return dy * ((one + erf(x * F(0.7071067811865476))) / 2 + x * F(0.3989422804014327) * exp(-x * x / 2));
  } else if constexpr (ACTIVATION == GELU_TANH) {
    F root = 0.7978845608028654, cubic = F(0.044715) * x * x, t = tanh(root * x * (one + cubic));
    return dy * (one + t + x * (one - t * t) * root * (one + 3 * cubic)) / 2;
  } else if constexpr (ACTIVATION == SILU) {
    F s = logistic(x);
    return dy * s * (one + x * (one - s));
  } else if constexpr (ACTIVATION == MISH) {
    F t = tanh_of_softplus(x);
    return dy * (t + x * logistic(x) * (one - t * t));
  } else if constexpr (ACTIVATION == QUICK_GELU) {
    F s = logistic(F(1.702) * x);
    return dy * (s + x * s * (one - s) * F(1.702));
  }
  else if constexpr (ACTIVATION == RELU) return x <= zero ? zero : dy;
  else if constexpr (ACTIVATION == SOFTPLUS) return dy * logistic(x);
  else if constexpr (ACTIVATION == ABS) return dy * F((x > zero) - (x < zero));
  else if constexpr (ACTIVATION == POWER) return gamma == zero ? zero : dy * beta * gamma * pow(alpha + beta * x, gamma - one);
  else if constexpr (ACTIVATION == CLIPPED_RELU) return x <= zero || x >= alpha ? zero : dy;
  else if constexpr (ACTIVATION == LEAKY_RELU) return x > zero ? dy : alpha * dy;
  else if constexpr (ACTIVATION == ELU) return x <= zero ? dy * alpha * exp(x) : dy;
  else if constexpr (ACTIVATION == CLAMP) return x >= alpha && x <= beta ? dy : zero;
  else if constexpr (ACTIVATION == HARDSIGMOID) return x > -3 && x < 3 ? dy * F(1.0 / 6) : zero;
  else if constexpr (ACTIVATION == HARDSWISH) return x <= -3 ? zero : x >= 3 ? dy : dy * (x / 3 + F(0.5));
  else return dy;
}
