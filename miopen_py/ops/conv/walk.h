// What the lines and the k of an implicit GEMM mean: where each lies in the tensors. igemm.hip lists the macros.
#pragma once
#include "conv.h"

struct Line {
  i64 x_step, y_step, w_step;  // strides in memory; for packed weights, w_step counts k
  i64 gathered_hop, w_hop;     // from one tap of a phase to the next, in memory
  int x, y, window, pad, dilation;
  int first_bit;             // of this axis's taps in a Point's mask
  int hop;                   // from one tap of a phase to the next, in the gathered tensor's coordinates
  Divisor period, stride;    // period: the same, in the window
  Divisor pixels, phases;    // what the pixels run over
  Divisor taps, fewer_taps;  // phases differ by one tap at most
};

struct Gemm {
  Line axes[3];
  i64 x_image, y_image, x_channel, y_channel, w_filter, w_channel, results;
  Activation activation;
  Divisor channels, filters;  // in one group
  Divisor plane;              // the pixels of one image of y
  Divisor gathered_tiles, dense_tiles, groups, splits, packed_steps;
  int gathered_lines, dense_lines, pixels, all_taps;
};

constexpr int TILE_K = 128 / sizeof(T);  // a step takes whole cache lines
constexpr bool GATHERED_LAST = DIRECTION == DATA ? Y_LAST : X_LAST;

constexpr int NOWHERE = -(1 << 30);  // a coordinate that stays outside whatever is added to it
constexpr int NO_TAP = 1 << 30;      // a bit that every pixel's mask has

// A pixel or a tap. The sum of one of each is an element of the gathered tensor, if it is inside. With MASKED, a bit
// mask stands for the coordinates: a tap sets one bit for each axis, and a pixel sets those of the taps that miss.
struct Point {
  INDEX offset;
  int at[MASKED ? 1 : RANK];
};

// The window's walk over the gathered tensor, for one phase.
struct Walk {
  const Gemm& a;
  int phase[RANK], origin[RANK], depth;  // depth: the taps times the gathered channels
  INDEX w_origin = 0;                    // the offset of the first tap
  Divisor taps[RANK];

  // An axis, read anew. AMD's compiler would keep all that the set-up reads of it, and run out of scalar registers.
  DEVICE const Line& reread(int i) const {
#if AMD
    if (DIRECTION == DATA) asm volatile("" : "+s"(i));
#endif
    return a.axes[i];
  }

  DEVICE Walk(const Gemm& a, int& block) : a(a) {
    depth = channels().value;
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      const Line& axis = reread(i);
      phase[i] = 0, origin[i] = -axis.pad, taps[i] = axis.taps;
      int count = axis.window;
      if (DIRECTION == DATA) {
        phase[i] = peel(block, axis.phases);
        int tap = 0, last = smaller<int>(axis.window, axis.period.value);
        _Pragma("unroll 1") for (; tap < last; tap++) {
          int at = phase[i] + axis.pad - tap * axis.dilation, strides = at < 0 ? -at : at, rest = peel(strides, axis.stride);
          origin[i] = at < 0 ? -strides : strides;
          if (rest == 0) break;
        }
        w_origin += tap * INDEX(axis.w_step), count = tap < last ? (axis.window - 1 - tap) / axis.period + 1 : 0;
        if (count != axis.taps.value) taps[i] = axis.fewer_taps;
      }
      depth *= count;
    }
  }

  DEVICE INDEX x_channel() const { return X_LAST ? 1 : a.x_channel; }
  DEVICE INDEX y_channel() const { return Y_LAST ? 1 : a.y_channel; }
  DEVICE INDEX w_channel() const { return W_LAST ? 1 : a.w_channel; }

  // Of the gathered tensor.
  DEVICE Divisor channels() const { return DIRECTION == DATA ? a.filters : a.channels; }
  DEVICE INDEX channel_step() const { return DIRECTION == DATA ? y_channel() : x_channel(); }
  DEVICE u32 length(int i) const { return DIRECTION == DATA ? a.axes[i].y : a.axes[i].x; }
  DEVICE INDEX step(int i) const {
    return !GATHERED_LAST && i == RANK - 1 ? 1 : DIRECTION == DATA ? a.axes[i].y_step : a.axes[i].x_step;
  }

  DEVICE Point pixel(int index, bool exists) const {
    Point p = {};
    if (MASKED) p.at[0] = NO_TAP;
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      const Line& axis = reread(i);
      int at = peel(index, axis.pixels) * (DIRECTION == DATA ? 1 : axis.stride.value) + origin[i];
      p.offset += at * step(i);
      if constexpr (MASKED) {
        _Pragma("unroll 1") for (int tap = 0; tap < taps[i].value; tap++)
          p.at[0] |= (u32(at + tap * axis.hop) >= length(i)) << (axis.first_bit + tap);
      } else {
        p.at[i] = at;
      }
    }
    p.offset += index * INDEX(DIRECTION == DATA ? a.y_image : a.x_image);
    if (!exists) p.at[0] = MASKED ? ~0 : NOWHERE;
    return p;
  }

  // Splits `first + within` into the tap's number on each axis and the channel, and gives the channel's offset.
  // The order is that of memory. But with WHOLE_TAPS a step stays on one tap, so that a wave works this out once, and
  // the next step takes the same channels of the next tap, which are still in the cache.
  DEVICE INDEX split(int first, int within, INDEX channel_step, int (&numbers)[RANK]) const {
    int k = WHOLE_TAPS ? u32(first) / TILE_K : first + within;
    constexpr bool CHANNELS_INNERMOST = GATHERED_LAST && !WHOLE_TAPS;
    int channel = CHANNELS_INNERMOST ? peel(k, channels()) : 0;
    UNROLL for (int i = RANK - 1; i >= 0; i--) numbers[i] = i == 0 && CHANNELS_INNERMOST ? k : peel(k, taps[i]);
    if (WHOLE_TAPS) return k * TILE_K * channel_step + within * channel_step;
    return (CHANNELS_INNERMOST ? channel : k) * channel_step;
  }

  DEVICE Point tap(int first, int within, bool exists) const {
    int numbers[RANK];
    Point p = {split(first, within, channel_step(), numbers)};
    UNROLL for (int i = 0; i < RANK; i++) {
      p.offset += numbers[i] * INDEX(a.axes[i].gathered_hop);
      if constexpr (MASKED) p.at[0] |= 1 << ((a.axes[i].first_bit + numbers[i]) & 31);
      else p.at[i] = numbers[i] * a.axes[i].hop;
    }
    if (!exists) p.at[0] = MASKED ? NO_TAP : NOWHERE;
    return p;
  }

  // `along` moves the element along the last axis.
  DEVICE bool inside(const Point& p, const Point& q, int along = 0) const {
    if constexpr (MASKED) {
      return !(p.at[0] & q.at[0]);
    } else {
      bool all = true;
      UNROLL for (int i = 0; i < RANK; i++) all &= u32(p.at[i]) + q.at[i] + (i == RANK - 1 ? along : 0) < length(i);
      return all;
    }
  }

  // The offsets of a line and of a k in the dense operand. Lines count through all the groups.
  DEVICE INDEX dense_line(int group, int line) const {
    INDEX first = group * a.filters.value;
    if (DIRECTION == DATA) return first * INDEX(a.w_filter) + line * w_channel();
    return (first + line) * (DIRECTION == FORWARD ? INDEX(a.w_filter) : y_channel());
  }

  DEVICE INDEX dense_k(int first, int within) const {
    int k = first + within;
    if (DIRECTION == WEIGHTS && Y_LAST) return k * INDEX(a.axes[RANK - 1].y_step);
    if (DIRECTION == WEIGHTS) {
      INDEX pixel = peel(k, a.plane);
      return pixel + k * INDEX(a.y_image);
    }
    if (DIRECTION == FORWARD && !WHOLE_TAPS && W_LAST == X_LAST) return k;
    return in_weights(first, within, DIRECTION == DATA ? a.w_filter : w_channel());
  }

  // Which step of the packed weights this is. They are in the order of a walk with one phase, and so all the taps.
  DEVICE u32 packed_step(int first) const {
    if (DIRECTION != DATA || !WHOLE_TAPS) return u32(first) / TILE_K;
    return u32(in_weights(first, 0, a.all_taps)) / TILE_K;
  }

  DEVICE INDEX in_weights(int first, int within, INDEX channel_step) const {
    int numbers[RANK];
    INDEX offset = w_origin + split(first, within, channel_step, numbers);
    UNROLL for (int i = 0; i < RANK; i++) offset += numbers[i] * INDEX(a.axes[i].w_hop);
    return offset;
  }

  // A result lies at the sum of these two offsets. Each is -1 where there is none.
  DEVICE i64 gathered_result(int line) const {
    bool exists = line < a.gathered_lines;
    if (DIRECTION != DATA && !exists) return -1;
    if (DIRECTION == WEIGHTS) return line;
    if (DIRECTION == FORWARD && Y_LAST) return line * a.axes[RANK - 1].y_step;
    if (DIRECTION == FORWARD) {
      i64 pixel = peel(line, a.plane);
      return pixel + line * a.y_image;
    }
    i64 offset = 0;
    UNROLL for (int i = RANK - 1; i >= 0; i--) {
      const Line& axis = reread(i);
      int at = peel(line, axis.pixels) * axis.stride.value + phase[i];
      offset += at * axis.x_step, exists &= at < axis.x;
    }
    return exists ? offset + line * a.x_image : -1;
  }

  DEVICE i64 dense_result(int group, int line) const {
    i64 step = DIRECTION == WEIGHTS ? a.w_filter : DIRECTION == DATA ? a.x_channel : a.y_channel;
    return line < a.dense_lines ? (group * a.dense_lines + line) * step : -1;
  }
};
