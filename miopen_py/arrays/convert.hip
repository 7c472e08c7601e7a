// Converts packed elements from the type FROM to the type TO, as NumPy and ml_dtypes do.
#include "common.h"

typedef i64 int64;

// The FNUZ encodings: no infinity and no negative zero, whose bits mean NaN.
template <int MANTISSA, int BIAS> struct Float8 { u8 bits; };
typedef Float8<3, 8> float8_e4m3fnuz;
typedef Float8<2, 16> float8_e5m2fnuz;
constexpr u32 FLOAT8_NAN = 0x80;

DEVICE float power_of_two(int exponent) { return reinterpret<float>(u32(exponent + 127) << 23); }

// ---- An element as a C number, exactly.

template <class E> DEVICE auto decode(E x) { return widen(x); }
DEVICE i64 decode(i64 x) { return x; }

template <int MANTISSA, int BIAS> DEVICE float decode(Float8<MANTISSA, BIAS> x) {
  if (x.bits == FLOAT8_NAN) return reinterpret<float>(0x7fc00000u);
  int exponent = (x.bits & 0x7f) >> MANTISSA, steps = x.bits & ((1 << MANTISSA) - 1);
  if (exponent) steps += 1 << MANTISSA;
  float magnitude = steps * power_of_two(larger(exponent, 1) - BIAS - MANTISSA);
  return x.bits & 0x80 ? -magnitude : magnitude;
}

// ---- A C number as an element, rounded to nearest, ties to even.

// A float that rounds to a shorter type as `x` itself would: if it is not exact, its last bit is set.
template <class N> DEVICE float round_to_odd(N x) {
  float nearest = float(x);
  u32 bits = reinterpret<u32>(nearest);
  if constexpr (is<N, double>) {
    if (nearest != x && x == x) bits = (fabs(double(nearest)) > fabs(x) ? bits - 1 : bits) | 1;
  }
  return reinterpret<float>(bits);
}

template <class E, class N> DEVICE void encode(E* to, N x) { *to = E(x); }
template <class N> DEVICE void encode(float16* to, N x) { *to = narrow<float16>(round_to_odd(x)); }
template <class N> DEVICE void encode(bfloat16* to, N x) { *to = narrow<bfloat16>(round_to_odd(x)); }

template <int MANTISSA, int BIAS, class N> DEVICE void encode(Float8<MANTISSA, BIAS>* to, N x) {
  float value = round_to_odd(x), magnitude = fabsf(value);
  u32 code = FLOAT8_NAN;
  if (magnitude < 65536) {  // beyond both types' range; NaN fails the test too
    int exponent = larger(int(reinterpret<u32>(magnitude) >> 23) - 127, 1 - BIAS);
    u32 steps = u32(rintf(magnitude * power_of_two(MANTISSA - exponent)));
    code = smaller((u32(exponent + BIAS - 1) << MANTISSA) + steps, FLOAT8_NAN);
  }
  to->bits = code && value < 0 ? code | 0x80 : code;
}

struct Elements { i64 count; };

KERNEL(256) convert_packed(const FROM* from, TO* to, Elements a) {
  UNROLL for (int step = 0; step < 1024; step += 256) {
    i64 index = block_id() * 1024 + step + threadIdx.x;
    if (index < a.count) encode(to + index, decode(from[index]));
  }
}
