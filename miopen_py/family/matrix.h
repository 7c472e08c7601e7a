// The matrix instruction: one wave adds the product of two 16 x DEPTH operands to a 16 x 16 tile of sums.
//
// Each GPU says which part of an operand a lane holds: RUN values of k, which are neighbours unless LDMATRIX loads
// them, on each of LINES evenly spaced lines. It also says where a lane's SUMS results belong, NEIGHBOURS of them side
// by side, and how to multiply. Macros: T, the operands' type; TF32, whether float32 may lose bits; and CORES, which
// may be set to 0 for plain multiply-adds.
//
// A lane's sums lie in strings of STRING, which run along the side ALONG. If line l of that side's operand holds the
// data of place(l), then a string's results are neighbours, and a lane can store them at once.
#pragma once
#include "common.h"

#ifndef CORES
#define CORES 1
#endif

#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define CDNA 3
#elif defined(__gfx90a__)
#define CDNA 2
#elif defined(__gfx908__)
#define CDNA 1
#elif (defined(__GFX11__) || defined(__GFX12__)) && WAVE == 32
// A chip's number does not tell which WMMA it has: gfx1170 has RDNA 4's, and gfx1250 one of its own.
#if __has_builtin(__builtin_amdgcn_wmma_f32_16x16x32_f16)
#define DEEP_WMMA 1
#elif __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
constexpr int WMMA_RUN = 8;
#elif defined(__GFX11__)
#define WMMA(name) __builtin_amdgcn_wmma_##name##_w32
constexpr int WMMA_RUN = 16;  // each half of the wave holds a whole copy of the operands
#endif
#endif

// The chips with a packed dot product for float16 and no matrix instruction: gfx906, gfx1011, gfx1012 and RDNA 2.
// AMD's ISA guides are silent on subnormal float16, but LLVM and PyTorch both say that only gfx90a flushes it. All may
// flush a subnormal float32, which no sum of such products is.
#if defined(__gfx906__) || defined(__GFX10__)
#if __has_builtin(__builtin_amdgcn_fdot2)
#define HAS_DOT2 1
#endif
#endif

enum Side { A, B };  // A's lines are the rows of the result, and B's its columns

typedef Wide<T> Total;
constexpr int SUMS = 256 / WAVE;
constexpr int CHUNK = 16 / sizeof(T), IN_A_WORD = 4 / sizeof(T);  // the elements in 16 bytes, and in 4

DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

DEVICE u32 lane() { return threadIdx.x % WAVE; }

template <class E, int RUN, int LINES> union Operand {
  static constexpr int PIECE = RUN * sizeof(E) > 16 ? 16 / sizeof(E) : RUN;
  Pack<E, PIECE> pieces[LINES][RUN / PIECE];
  u32 words[LINES][RUN * sizeof(E) / 4];
  E at[LINES][RUN];
};

// Plain multiply-adds: for GPUs with no matrix cores, and for float32 where those would round it.
template <class E> struct Plain {
  static constexpr int RUN = 4, DEPTH = 4, LINES[2] = {SUMS / 4, 4}, NEIGHBOURS = 1;
  static constexpr bool LDMATRIX = false;
  static DEVICE int k(int i) { return i; }
  static DEVICE int first_line(Side side) { return side == A ? lane() / 4 : lane() % 4; }
  static DEVICE int row(int sum) { return first_line(A) + sum / 4 * 8; }
  static DEVICE int column(int sum) { return first_line(B) + sum % 4 * 4; }

  static constexpr Side ALONG = B;
  static constexpr int STRING = 4;
  static DEVICE int sum_in(int string, int i) { return string * 4 + i; }
  static DEVICE int place(int line) { return line % 4 * 4 + line / 4; }

  static DEVICE void multiply(Operand<E, 4, SUMS / 4> a, Operand<E, 4, 4> b, Total (&c)[SUMS]) {
#if HAS_DOT2
    if constexpr (is<E, float16>) {
      typedef Vector<_Float16, 2> Pair;
      UNROLL for (int w = 0; w < RUN / 2; w++)
        UNROLL for (int i = 0; i < SUMS; i++)
          c[i] = __builtin_amdgcn_fdot2(reinterpret<Pair>(a.words[i / 4][w]), reinterpret<Pair>(b.words[i % 4][w]), c[i], false);
      return;
    }
#endif
    constexpr int N = decltype(a)::PIECE;
    UNROLL for (int k = 0; k < RUN; k++)
      UNROLL for (int i = 0; i < SUMS; i++) c[i] += a.pieces[i / 4][k / N][k % N] * b.pieces[i % 4][k / N][k % N];
  }
};

#if AMD

// The `step`th part of an operand, as an instruction's argument type.
template <class To, class From> DEVICE To part(const From& operand, int step = 0) {
  To value;
  __builtin_memcpy(&value, operand.words[0] + step * sizeof(To) / 4, sizeof(To));
  return value;
}

template <int RUN_, int DEPTH_> struct OneLine {
  static constexpr int RUN = RUN_, DEPTH = DEPTH_, LINES[2] = {1, 1}, NEIGHBOURS = 1;
  static constexpr bool LDMATRIX = false;
  static DEVICE int k(int i) { return lane() / 16 * RUN % DEPTH + i; }
  static DEVICE int first_line(Side) { return lane() % 16; }
  static DEVICE int column(int) { return lane() % 16; }

  static constexpr Side ALONG = A;
  static constexpr int STRING = SUMS;
  static DEVICE int sum_in(int, int i) { return i; }
  static DEVICE int place(int line) { return line; }
};

#endif
#if CDNA

// A lane reads 16 bytes at once and spends them on several instructions: the order of k is free if both sides agree.
template <class E> struct Cores : OneLine<16 / sizeof(E), 64 / sizeof(E)> {
  static DEVICE int row(int sum) { return lane() / 16 * 4 + sum; }

  template <class O> static DEVICE void multiply(const O& a, const O& b, Total (&c)[SUMS]) {
    Vector<Wide<E>, 4> d = {c[0], c[1], c[2], c[3]};
#define MFMA(name, ...) \
  UNROLL for (int i = 0; i < 16 / sizeof(__VA_ARGS__); i++) \
    d = __builtin_amdgcn_mfma_##name(part<__VA_ARGS__>(a, i), part<__VA_ARGS__>(b, i), d, 0, 0, 0)
    if constexpr (is<E, float32>) { MFMA(f32_16x16x4f32, float); }
#ifdef __gfx950__
    else if constexpr (is<E, float16>) { MFMA(f32_16x16x32_f16, Vector<_Float16, 8>); }
    else if constexpr (is<E, bfloat16>) { MFMA(f32_16x16x32_bf16, Vector<__bf16, 8>); }
    else if constexpr (is<E, int8>) { MFMA(i32_16x16x64_i8, Vector<int, 4>); }
#elif CDNA == 2  // its float16 instruction flushes subnormal numbers, such as small gradients, to zero
    else if constexpr (is<E, float16>) {
      UNROLL for (int i = 0; i < 8; i++) d = __builtin_amdgcn_mfma_f32_16x16x4f32(a.pieces[0][0][i], b.pieces[0][0][i], d, 0, 0, 0);
    }
#endif
    else if constexpr (is<E, float16>) { MFMA(f32_16x16x16f16, Vector<_Float16, 4>); }
    else if constexpr (is<E, bfloat16> && CDNA == 1) { MFMA(f32_16x16x8bf16, Vector<short, 2>); }
    else if constexpr (is<E, bfloat16>) { MFMA(f32_16x16x16bf16_1k, Vector<short, 4>); }
    else if constexpr (CDNA < 3) { MFMA(i32_16x16x16i8, int); }
    else { MFMA(i32_16x16x32_i8, i64); }
    UNROLL for (int i = 0; i < SUMS; i++) c[i] = d[i];
  }
};
constexpr bool HAS_CORES = sizeof(T) < 8;

#elif defined(WMMA)

template <class E> struct Cores : OneLine<WMMA_RUN, 16> {
  static DEVICE int row(int sum) { return WMMA_RUN == 16 ? 2 * sum + lane() / 16 : lane() / 16 * 8 + sum; }
  static DEVICE int place(int line) { return WMMA_RUN == 16 ? line % 2 * 8 + line / 2 : line; }

  template <class O> static DEVICE void multiply(const O& a, const O& b, Total (&c)[SUMS]) {
    typedef Vector<_Float16, WMMA_RUN> Halves;
    typedef Vector<short, WMMA_RUN> Shorts;
    typedef Vector<int, WMMA_RUN / 4> Bytes;
    Vector<Wide<E>, SUMS> d;
    UNROLL for (int i = 0; i < SUMS; i++) d[i] = c[i];
    if constexpr (is<E, float16>) d = WMMA(f32_16x16x16_f16)(part<Halves>(a), part<Halves>(b), d);
    else if constexpr (is<E, bfloat16>) d = WMMA(f32_16x16x16_bf16)(part<Shorts>(a), part<Shorts>(b), d);
    else d = WMMA(i32_16x16x16_iu8)(true, part<Bytes>(a), true, part<Bytes>(b), d, false);
    UNROLL for (int i = 0; i < SUMS; i++) c[i] = d[i];
  }
};
constexpr bool HAS_CORES = sizeof(T) < 4;

#elif DEEP_WMMA

template <class E> struct Cores : OneLine<32 / sizeof(E), 64 / sizeof(E)> {
  static DEVICE int row(int sum) { return lane() / 16 * 8 + sum; }

  template <class O> static DEVICE void multiply(const O& a, const O& b, Total (&c)[SUMS]) {
    typedef Vector<int, 8> Bytes;
    Vector<Wide<E>, SUMS> d;
    UNROLL for (int i = 0; i < SUMS; i++) d[i] = c[i];
#define FLOAT_WMMA(name, ...) \
  __builtin_amdgcn_wmma_f32_16x16x32_##name(false, part<__VA_ARGS__>(a), false, part<__VA_ARGS__>(b), 0, d, false, false)
    if constexpr (is<E, float16>) d = FLOAT_WMMA(f16, Vector<_Float16, 16>);
    else if constexpr (is<E, bfloat16>) d = FLOAT_WMMA(bf16, Vector<__bf16, 16>);
    else d = __builtin_amdgcn_wmma_i32_16x16x64_iu8(true, part<Bytes>(a), true, part<Bytes>(b), d, false, false);
    UNROLL for (int i = 0; i < SUMS; i++) c[i] = d[i];
  }
};
constexpr bool HAS_CORES = sizeof(T) < 4;

#elif __CUDA_ARCH__ >= 800

// mma.sync makes 16 x 8, so a tile takes two.
template <class E> struct Cores {
  static constexpr int RUN = 8 / sizeof(E), DEPTH = 4 * RUN, LINES[2] = {2, 2}, NEIGHBOURS = 2;
  static constexpr bool LDMATRIX = sizeof(E) == 2;
  static DEVICE int k(int i) { return LDMATRIX ? lane() % 4 * 2 + i / 2 * 8 + i % 2 : lane() % 4 * RUN + i; }
  static DEVICE int first_line(Side) { return lane() / 4; }
  static DEVICE int row(int sum) { return lane() / 4 + sum / 2 % 2 * 8; }
  static DEVICE int column(int sum) { return sum / 4 * 8 + lane() % 4 * 2 + sum % 2; }

  static constexpr Side ALONG = B;
  static constexpr int STRING = 4;
  static DEVICE int sum_in(int string, int i) { return i / 2 * 4 + string * 2 + i % 2; }
  static DEVICE int place(int line) { return line % 8 / 2 * 4 + line / 8 * 2 + line % 2; }

  template <class O, class S> static DEVICE void multiply(O a, O b, S (&c)[SUMS]) {
#define MMA(shape, kind) \
  UNROLL for (int h = 0; h < 2; h++) \
    asm("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : kind(c[4 * h]), kind(c[4 * h + 1]), kind(c[4 * h + 2]), kind(c[4 * h + 3]) \
        : "r"(a.words[0][0]), "r"(a.words[1][0]), "r"(a.words[0][1]), "r"(a.words[1][1]), \
          "r"(b.words[h][0]), "r"(b.words[h][1]))
    if constexpr (is<E, float16>) { MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f"); }
    else if constexpr (is<E, bfloat16>) { MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f"); }
    else if constexpr (is<E, float32>) { MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f"); }
    else { MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r"); }
  }

  // ldmatrix loads a whole 16-bit operand. Each lane names eight neighbours in shared memory, from this element on.
  template <Side SIDE, bool K_INNERMOST> static DEVICE void ldmatrix_source(int& line, int& k) {
    int quarter = lane() / 8, j = SIDE == A ? quarter % 2 : quarter / 2, half = SIDE == A ? quarter / 2 : quarter % 2;
    line = 8 * j + (K_INNERMOST ? lane() % 8 : 0), k = 8 * half + (K_INNERMOST ? 0 : lane() % 8);
  }

  template <Side SIDE, bool K_INNERMOST, class O> static DEVICE void ldmatrix(O& o, const E* address) {
    u32 &second = SIDE == A ? o.words[1][0] : o.words[0][1], &third = SIDE == A ? o.words[0][1] : o.words[1][0];
#define LOAD_MATRIX(how) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(o.words[0][0]), "=r"(second), "=r"(third), "=r"(o.words[1][1]) \
               : "r"(u32(__cvta_generic_to_shared(address))))
    if constexpr (K_INNERMOST) LOAD_MATRIX("");
    else LOAD_MATRIX(".trans");
  }
};
constexpr bool HAS_CORES = sizeof(T) < 4 || TF32;

#else

template <class E> struct Cores;
constexpr bool HAS_CORES = false;

#endif

template <bool> struct Choose { typedef Cores<T> type; };
template <> struct Choose<false> { typedef Plain<T> type; };
typedef Choose<CORES && HAS_CORES>::type Matrix;
constexpr int STRING = Matrix::STRING;

// Without these two, AMD's compiler starts all of a step's loads first, multiplies last, and spills what lies between.
DEVICE void keep_order() {
#if AMD
  __builtin_amdgcn_sched_barrier(0);
#endif
}

template <class L, class R> DEVICE void multiply_here(const L& left, const R& right, Total (&sums)[SUMS]) {
  Matrix::multiply(left, right, sums);
#if AMD
  if (HAS_CORES) asm volatile("" : "+v"(sums[0]));
#endif
}
