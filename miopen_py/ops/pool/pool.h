// The geometry of pooling over (outer, depth, height, width, inner). Macros: T, AXES (how many of the last three count), and
// INDEX, which is int wherever every index fits in one.
#pragma once
#include "common.h"

typedef Wide<T> F;
typedef INDEX Index;

constexpr int THREADS = 256, TOP = 3 - AXES;

struct Length {
  i64 value;
  Divisor fast;
};

DEVICE Index size(Length n) { return n.value; }
DEVICE int operator/(int n, Length d) { return n / d.fast; }
DEVICE i64 operator/(i64 n, Length d) { return n / d.value; }
DEVICE int peel(int& index, Length n) { return peel(index, n.fast); }
DEVICE i64 peel(i64& index, Length n) { return peel(index, n.value); }

struct Axis {
  Length length, windows, stride, dilation, taps;  // taps: the most elements that a window holds
  i64 padding, after, extent, reach;               // extent: what a window spans; reach: that, cut to the length
};

struct Shape {
  Axis depth, height, width;
  Length packs;  // along inner
  i64 outputs;   // packs that the launch writes
  i64 chunk;     // taps for each block of pool_reduce
  int team, splits, with_padding;
  double divisor;  // 0 to count each window's elements
};

DEVICE const Axis& axis(const Shape& a, int i) { return i == 0 ? a.depth : i == 1 ? a.height : a.width; }

// `count` coordinates from `first`, on each axis.
struct Box { Index first[3], count[3]; };

DEVICE bool empty(const Box& box) { return box.count[0] <= 0 || box.count[1] <= 0 || box.count[2] <= 0; }

// A pack of x or of y.
struct Place { Index outer, at[3], pack; };

template <bool IN_X> DEVICE Place place(Index index, const Shape& a) {
  Place p = {};
  if (size(a.packs) > 1) p.pack = peel(index, a.packs);
  UNROLL for (int i = 2; i >= TOP; i--) p.at[i] = peel(index, IN_X ? axis(a, i).length : axis(a, i).windows);
  p.outer = index;
  return p;
}

template <bool IN_X> DEVICE Index flat(Index outer, const Index (&at)[3], const Shape& a) {
  UNROLL for (int i = TOP; i < 3; i++) outer = outer * size(IN_X ? axis(a, i).length : axis(a, i).windows) + at[i];
  return outer;
}

DEVICE Index start(Index window, const Axis& x) { return window * size(x.stride) - Index(x.padding); }

// The elements of x in a window. They lie `dilation` apart.
DEVICE Box elements(const Index (&window)[3], const Shape& a) {
  Box box = {{}, {1, 1}};
  UNROLL for (int i = TOP; i < 3; i++) {
    const Axis& x = axis(a, i);
    Index from = start(window[i], x), end = smaller(from + Index(x.extent), size(x.length)), step = size(x.dilation);
    if (step == 1) {
      box.first[i] = larger<Index>(from, 0), box.count[i] = end - box.first[i];
    } else {
      box.first[i] = from < 0 ? from + (step - 1 - from) / x.dilation * step : from;
      box.count[i] = (end - box.first[i] + step - 1) / x.dilation;
    }
  }
  return box;
}

// The windows that span an element of x.
DEVICE Box windows(const Index (&at)[3], const Shape& a) {
  Box box = {{}, {1, 1}};
  UNROLL for (int i = TOP; i < 3; i++) {
    const Axis& x = axis(a, i);
    Index padded = at[i] + Index(x.padding);
    box.first[i] = larger<Index>(padded - Index(x.extent) + size(x.stride), 0) / x.stride;
    box.count[i] = smaller(padded / x.stride + 1, size(x.windows)) - box.first[i];
  }
  return box;
}
