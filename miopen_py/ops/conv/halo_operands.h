// The two operands of conv_halo: which line holds what, and how a lane gets its part. halo.hip lists the macros.
#pragma once
#include "halo.h"

struct Halo {
  Images x, y;
  i64 results;
  Activation activation;
  Divisor splits, filter_tiles, groups, across, down, planes;
  Divisor window_planes, steps;                      // steps: for each of those
  int w_group, w_filter, w_channel, w_tap, w_first;  // for the gradient, w_tap is negative
  int channels, filters;                             // in one group
  int window_columns, dilation, pad_planes, pad_rows, pad_columns;
  int blocks, fragments;  // fragments: of the packed weights
};

constexpr bool FLAT = WINDOW_ROWS == 1;
constexpr int THREADS = WAVES_DOWN * WAVES_DEEP * WAVE;
constexpr int ROWS = WAVES_DOWN * WAVE_ROWS, TILE_HIGH = FLAT ? 1 : ROWS, TILE_WIDE = FLAT ? 16 * ROWS : 16;
constexpr int SLICES = CHANNELS / Matrix::DEPTH, FRAGMENTS = WAVE_FILTERS / 16;
typedef Patch<TILE_HIGH + WINDOW_ROWS - 1, TILE_WIDE + HALO + X_RUN - 1, CHANNELS, X_RUN, THREADS> Input;

// A lane's strings of sums run along what is innermost in the result, so it stores them with no transposition. But with
// no matrix cores the stores hardly count, and the pixels take the side that needs fewer loads.
constexpr bool PIXEL_STRINGS = HAS_CORES && !CHANNELS_LAST;
constexpr Side PIXEL_SIDE = PIXEL_STRINGS == (Matrix::ALONG == A) ? A : B, FILTER_SIDE = PIXEL_SIDE == A ? B : A;

// The strings of JOINED fragments are neighbours too, if they then make a whole pack.
constexpr int JOINED = CHANNELS_LAST && FRAGMENTS % 2 == 0 && 2 * STRING <= CHUNK ? 2 : 1;

DEVICE int filter_on(int fragment, int line) {
  if (PIXEL_STRINGS) return fragment * 16 + line;
  int place = Matrix::place(line);
  return fragment / JOINED * JOINED * 16 + (place / STRING * JOINED + fragment % JOINED) * STRING + place % STRING;
}

// ldmatrix reads eight lines at once. They are in different banks if the last eight pixels are swapped in pairs.
DEVICE bool is_swapped(int pixel) { return Matrix::LDMATRIX && PIXEL_STRINGS && pixel >= 8; }
DEVICE int pixel_on(int line) {
  int place = PIXEL_STRINGS ? Matrix::place(line) : line;
  return is_swapped(place) ? place ^ 2 : place;
}

DEVICE int window_columns(const Halo& a) { return FLAT ? a.window_columns : 3; }

// A turn's weights: one column of the window, for one slice of channels.
struct Taps {
  static constexpr int LINES = Matrix::LINES[FILTER_SIDE], IN_A_LINE = Matrix::RUN / IN_A_WORD;
  static constexpr int PIECE = smaller(LINES * Matrix::RUN, CHUNK), PIECES = LINES * Matrix::RUN / PIECE;
  static constexpr int HOLDERS = 16 * Matrix::DEPTH / (PIECES * PIECE);  // the other lanes hold copies
  static constexpr int SIZE = WINDOW_ROWS * WAVE_FILTERS * Matrix::DEPTH;

  Operand<T, Matrix::RUN, LINES> at[WINDOW_ROWS][FRAGMENTS];

  static DEVICE int mine() { return (HAS_CORES ? lane() % HOLDERS : Matrix::first_line(FILTER_SIDE)) * PIECE; }

  // A fragment's words are in the order in which mma.sync wants its registers. With no matrix cores, the order keeps
  // each line in one bank of registers.
  static constexpr bool LINES_INNERMOST = !HAS_CORES || FILTER_SIDE == A;
  static DEVICE int line_of(int word) { return LINES_INNERMOST ? word % LINES : word / IN_A_LINE; }
  static DEVICE int within_line(int word) { return LINES_INNERMOST ? word / LINES : word % IN_A_LINE; }

  DEVICE void read(const T*& next) {
    UNROLL for (int i = 0; i < WINDOW_ROWS * FRAGMENTS * PIECES; i++) {
      Pack<T, PIECE> piece = load<PIECE>(next + i * HOLDERS * PIECE);
      UNROLL for (int e = 0; e < PIECE / IN_A_WORD; e++) {
        int fragment = i / PIECES, word = i % PIECES * PIECE / IN_A_WORD + e;
        at[fragment / FRAGMENTS][fragment % FRAGMENTS].words[line_of(word)][within_line(word)] = piece.words[e];
      }
    }
    next += SIZE;
  }

  // A wave packs one fragment. Their order is: group, a wave's filters, the window's plane, step, turn, row, fragment.
  static DEVICE void pack(const T* w, T* packed, const Halo& a) {
    u32 index = thread_id() / WAVE, columns = window_columns(a), turn = index / (FRAGMENTS * WINDOW_ROWS);
    if (index >= a.fragments) return;
    int fragment = index % FRAGMENTS, row = index / FRAGMENTS % WINDOW_ROWS, rest = turn / SLICES / columns;
    int column = (FLAT ? turn / SLICES : turn) % columns, slice = (FLAT ? turn : turn / columns) % SLICES;
    int first_channel = peel(rest, a.steps) * CHANNELS + slice * Matrix::DEPTH, plane = peel(rest, a.window_planes);
    int group = rest / WAVES_DEEP, first_filter = (peel(group, a.filter_tiles) * WAVES_DEEP + rest % WAVES_DEEP) * WAVE_FILTERS;
    u32 first = a.w_first + group * a.w_group + ((plane * WINDOW_ROWS + row) * columns + column) * a.w_tap;

    UNROLL for (int piece = 0; piece < PIECES; piece++) {
      Pack<T, PIECE> pack;
      UNROLL for (int e = 0; e < PIECE; e++) {
        int word = (piece * PIECE + e) / IN_A_WORD;
        int filter = first_filter + filter_on(fragment, Matrix::first_line(FILTER_SIDE) + line_of(word) * 16 / LINES);
        int channel = first_channel + Matrix::k(within_line(word) * IN_A_WORD + e % IN_A_WORD);
        u32 at = first + filter * a.w_filter + channel * a.w_channel;
        pack.at[e] = load_or_zero<1>(w, at, (filter < a.filters) & (channel < a.channels)).at[0];
      }
      store(packed + (index * PIECES + piece) * HOLDERS * PIECE + mine(), pack);
    }
  }
};

// Sixteen pixels of the patch, for one slice of channels.
struct Pixels {
  static constexpr int LINES = Matrix::LINES[PIXEL_SIDE];
  Operand<T, Matrix::RUN, LINES> operand;

  // Where this lane starts to read.
  template <class M = Matrix> static DEVICE int mine() {
    int line = M::first_line(PIXEL_SIDE), k = M::k(0);
    if constexpr (M::LDMATRIX) M::template ldmatrix_source<PIXEL_SIDE, true>(line, k);
    return Input::at(k, pixel_on(line));
  }

  template <class M = Matrix> DEVICE Pixels(const T* from) {
    constexpr int PIECE = decltype(operand)::PIECE;
    if constexpr (M::LDMATRIX) {
      M::template ldmatrix<PIXEL_SIDE, true>(operand, from);
    } else {
      UNROLL for (int j = 0; j < LINES; j++)
        UNROLL for (int k = 0; k < M::RUN; k += PIECE)
          operand.pieces[j][k / PIECE] = load<PIECE>(from + Input::at(k, pixel_on(j * 16 / LINES)));
    }
  }
};
