// bfloat16: the upper half of a float.
#pragma once
#include <math.h>
#include <stdint.h>

union float_bits {
  float value;
  uint32_t bits;
};

static inline float widen_bfloat16(uint16_t bits) { return (union float_bits){.bits = (uint32_t)bits << 16}.value; }

// To nearest, ties to even.
static inline uint16_t round_to_bfloat16(float value) {
  uint32_t bits = (union float_bits){value}.bits;
  return isnan(value) ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
