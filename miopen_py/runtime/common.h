// What every kernel shares. It includes nothing, so one source serves hipRTC and NVRTC.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void
#define DEVICE __device__ inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
// For a lambda. If AMD's compiler calls one, what it captures goes to scratch memory, or the compiler aborts.
#define INLINED __attribute__((always_inline))

#ifdef __HIP__
#define AMD 1
template <class E, int N> using Vector = E __attribute__((ext_vector_type(N)));
typedef Vector<u32, 2> Bits64;
typedef Vector<u32, 4> Bits128;
// From gfx1250 on, a buffer's descriptor has other fields.
#if __has_builtin(__builtin_amdgcn_raw_buffer_load_b128) && \
    (defined(__GFX9__) || defined(__GFX10__) || defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__))
#define HAS_BUFFERS 1
#endif
#ifdef __GFX9__
constexpr int BUFFER_FORMAT = 0x00020000;  // the last word of a descriptor of plain bytes
#elif defined(__GFX10__)
constexpr int BUFFER_FORMAT = 0x31014000;
#else
constexpr int BUFFER_FORMAT = 0x31004000;
#endif
#else
#define AMD 0
typedef uint2 Bits64;
typedef uint4 Bits128;
#endif

template <class To, class From> DEVICE To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From), "sizes differ");
  union { From from; To to; } both = {from};
  return both.to;
}

// ---- Element types, under their Python names. Arithmetic is done in Wide<E>.

struct float16 { u16 bits; };
struct bfloat16 { u16 bits; };
typedef float float32;
typedef double float64;
typedef signed char int8;
typedef u8 uint8;  // this and bool widen to int
typedef int int32;
typedef i64 int64;

DEVICE float widen(bfloat16 x) { return reinterpret<float>(u32(x.bits) << 16); }
DEVICE float widen(float x) { return x; }
DEVICE double widen(double x) { return x; }
DEVICE int widen(int8 x) { return x; }
DEVICE int widen(int x) { return x; }
DEVICE i64 widen(i64 x) { return x; }
DEVICE float widen(float16 x) {
#if AMD
  return reinterpret<_Float16>(x.bits);
#else
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#endif
}

template <class E> using Wide = decltype(widen(E()));
template <class A, class B> constexpr bool is = false;
template <class A> constexpr bool is<A, A> = true;

// Rounds to nearest, ties to even.
template <class E> DEVICE E narrow(Wide<E> x) {
  if constexpr (is<E, float16>) {
#if AMD
    // Without this, LLVM does an operation on two float16 values in float16. For RDNA 3, 21 then pairs the wrong halves.
    asm("" : "+v"(x));
    return {reinterpret<u16>(_Float16(x))};
#else
    E rounded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
    return rounded;
#endif
  } else if constexpr (is<E, bfloat16>) {
    u32 bits = reinterpret<u32>(x);
    return {u16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else {
    return E(x);
  }
}

template <class F> DEVICE F infinity() { return F(reinterpret<float>(0x7f800000u)); }
template <class V> DEVICE constexpr V smaller(V a, V b) { return a < b ? a : b; }
template <class V> DEVICE constexpr V larger(V a, V b) { return a > b ? a : b; }

// One instruction each, good to about 22 bits. They flush the smallest numbers to zero.
DEVICE float quick_exp2(float power) {
#if AMD
  return __builtin_amdgcn_exp2f(power);
#else
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#endif
}

DEVICE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }

DEVICE float quick_reciprocal(float x) {
#if AMD
  return __builtin_amdgcn_rcpf(x);
#else
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#endif
}

// ---- Packs: N neighbouring elements that move in one instruction.

template <int BYTES> struct BitsOf;
template <> struct BitsOf<1> { typedef u8 type; };
template <> struct BitsOf<2> { typedef u16 type; };
template <> struct BitsOf<4> { typedef u32 type; };
template <> struct BitsOf<8> { typedef Bits64 type; };
template <> struct BitsOf<16> { typedef Bits128 type; };

template <class E, int N> union Pack {
  typedef typename BitsOf<sizeof(E) * N>::type Bits;
  Bits bits;
  u32 words[(sizeof(E) * N + 3) / 4];
  E at[N];

  DEVICE Wide<E> operator[](int i) const {
    if constexpr (sizeof(E) == 2 && N > 1) return widen(E{u16(words[i / 2] >> (i % 2 * 16))});
    else return widen(at[i]);
  }
};

template <int N, class E> DEVICE Pack<E, N> load(const E* from) {
  return {*reinterpret_cast<const typename Pack<E, N>::Bits*>(from)};
}

template <int N, class E> DEVICE void store(E* to, Pack<E, N> pack) {
  *reinterpret_cast<typename Pack<E, N>::Bits*>(to) = pack.bits;
}

// Among many conditional stores to global memory, NVIDIA's compiler would split some into single words.
template <int N, class E> DEVICE void store_at_once(E* to, Pack<E, N> pack) {
#if AMD
  store(to, pack);
#else
  __stwb(reinterpret_cast<typename Pack<E, N>::Bits*>(to), pack.bits);
#endif
}

template <class E> DEVICE u32 narrow_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  if constexpr (is<E, float16>) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  else asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
#ifdef __gfx950__
  if constexpr (is<E, bfloat16>) return reinterpret<u32>(__builtin_convertvector((Vector<float, 2>{low, high}), Vector<__bf16, 2>));
#endif
  return narrow<E>(low).bits | u32(narrow<E>(high).bits) << 16;
#endif
}

template <class E, int N> DEVICE Pack<E, N> packed(const Wide<E> (&values)[N]) {
  Pack<E, N> pack;
  if constexpr (sizeof(E) == 2 && N > 1) {
    UNROLL for (int i = 0; i < N / 2; i++) pack.words[i] = narrow_pair<E>(values[2 * i], values[2 * i + 1]);
  } else {
    UNROLL for (int i = 0; i < N; i++) pack.at[i] = narrow<E>(values[i]);
  }
  return pack;
}

// Element `e` of each of N packs.
template <int N, class E, int M> DEVICE Pack<E, N> transposed(const Pack<E, M>* packs, int e) {
  Pack<E, N> column;
  if constexpr (sizeof(E) == 2 && N > 1 && M > 1) {
    UNROLL for (int i = 0; i < N / 2; i++) {
      u32 low = packs[2 * i].words[e / 2], high = packs[2 * i + 1].words[e / 2];
#if AMD
      column.words[i] = __builtin_amdgcn_perm(high, low, e % 2 ? 0x07060302 : 0x05040100);
#else
      column.words[i] = __byte_perm(low, high, e % 2 ? 0x7632 : 0x5410);
#endif
    }
  } else {
    UNROLL for (int i = 0; i < N; i++) column.at[i] = packs[i].at[e];
  }
  return column;
}

// The low word of two, after a shift by less than 32 bits.
DEVICE u32 shifted_right(u32 high, u32 low, u32 bits) {
#if AMD
  return __builtin_amdgcn_alignbit(high, low, bits);
#else
  return __funnelshift_r(low, high, bits);
#endif
}

template <int N, class E> DEVICE Pack<E, N> load_or_zero(const E* tensor, i64 at, bool exists) {
  return exists ? load<N>(tensor + at) : Pack<E, N>{};
}

// For a tensor under 2 GiB. AMD's hardware reads zeros past the end of a buffer, which saves a branch for each load.
template <int N, class E> DEVICE Pack<E, N> load_or_zero(const E* tensor, u32 at, bool exists) {
#if HAS_BUFFERS
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(const_cast<E*>(tensor), 0, 0x7fffffff, BUFFER_FORMAT);
  u32 byte = exists ? at * u32(sizeof(E)) : 1u << 31;
  if constexpr (sizeof(E) * N == 16) return {__builtin_amdgcn_raw_buffer_load_b128(buffer, byte, 0, 0)};
  else if constexpr (sizeof(E) * N == 8) return {__builtin_amdgcn_raw_buffer_load_b64(buffer, byte, 0, 0)};
  else if constexpr (sizeof(E) * N == 4) return {__builtin_amdgcn_raw_buffer_load_b32(buffer, byte, 0, 0)};
  else if constexpr (sizeof(E) * N == 2) return {__builtin_amdgcn_raw_buffer_load_b16(buffer, byte, 0, 0)};
  else return {__builtin_amdgcn_raw_buffer_load_b8(buffer, byte, 0, 0)};
#elif AMD
  return exists ? load<N>(tensor + at) : Pack<E, N>{};
#else
  auto from = reinterpret_cast<const typename Pack<E, N>::Bits*>(tensor + at);
  asm("" : "+l"(from));  // or the compiler would guard the address's arithmetic too
  return exists ? Pack<E, N>{__ldg(from)} : Pack<E, N>{};
#endif
}

// ---- Shared memory

// Declares a block's shared memory. NVIDIA gives more than 48 KiB only to a launch that asks, which kernels.bind
// does for a source with the macro SHARED_BYTES.
#if AMD
#define BLOCK_SHARED(Type, name) __shared__ Type name
#else
#define BLOCK_SHARED(Type, name) \
  extern __shared__ Bits128 launch_shared[]; \
  Type& name = *reinterpret_cast<Type*>(launch_shared)
#endif

// A barrier for shared memory alone. On RDNA, __syncthreads also empties the L0 cache; and from RDNA 3 on, the compiler
// makes even the bare builtin wait for every global load.
DEVICE void shared_barrier() {
#if defined(__GFX12__)
  asm volatile("s_wait_dscnt 0\ns_barrier_signal -1\ns_barrier_wait -1" ::: "memory");
#elif defined(__GFX10__) || defined(__GFX11__)
  asm volatile("s_waitcnt lgkmcnt(0)\ns_barrier" ::: "memory");
#else
  __syncthreads();
#endif
}

// The same, among the lanes of one wave.
DEVICE void wave_barrier() {
#if AMD
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#else
  __syncwarp();
#endif
}

// ---- Indices

// Keeps a value in a register, where the compiler would work it out again inside a loop.
template <class V> DEVICE V pinned(V value) {
#if !AMD
  if constexpr (sizeof(V) == 4) asm volatile("" : "+r"(value));
#endif
  return value;
}

template <class E> DEVICE const E* pinned(const E* pointer) {
#if !AMD
  asm volatile("" : "+l"(pointer));
#endif
  return pointer;
}

// A long grid is folded into two axes, and may then have a few blocks to spare: every kernel checks its bounds.
DEVICE i64 block_id() { return i64(blockIdx.y) * gridDim.x + blockIdx.x; }
DEVICE i64 thread_id() { return block_id() * blockDim.x + threadIdx.x; }

// A block's number, for kernels whose neighbouring blocks share data. MI300 and MI350 deal blocks to their eight
// chiplets in turn, and each has its own L2 cache, so this gives each chiplet one unbroken range of numbers.
DEVICE i64 neighbouring_block_id() {
#if defined(__gfx942__) || defined(__gfx950__)
  u64 blocks = u64(gridDim.x) * gridDim.y, dealt = block_id(), chiplet = dealt % 8;
  return chiplet * (blocks / 8) + smaller(chiplet, blocks % 8) + dealt / 8;
#else
  return block_id();
#endif
}

// Division of numbers below 2^31 by a number that is fixed for the launch.
struct Divisor { u32 value, multiplier, shift; };

DEVICE int operator/(int n, Divisor d) { return (__umulhi(n, d.multiplier) + n) >> d.shift; }

// Takes the innermost coordinate off a flat index.
DEVICE int peel(int& index, Divisor length) {
  int rest = index / length, coordinate = index - rest * length.value;
  index = rest;
  return coordinate;
}

DEVICE i64 peel(i64& index, i64 length) {
  i64 rest = (index | length) >> 32 ? index / length : u32(index) / u32(length), coordinate = index - rest * length;
  index = rest;
  return coordinate;
}

// ---- Reductions. Every thread of the block must take part.

struct Sum { template <class F> DEVICE F operator()(F a, F b) const { return a + b; } };
struct Max {
  DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  DEVICE double operator()(double a, double b) const { return fmax(a, b); }
};

template <class V> DEVICE V from_lane_xor(V value, int mask) {
  struct Words { int at[sizeof(V) / 4]; } words = reinterpret<Words>(value);
#if AMD
  UNROLL for (int i = 0; i < sizeof(V) / 4; i++) words.at[i] = __shfl_xor(words.at[i], mask, WAVE);
#else
  UNROLL for (int i = 0; i < sizeof(V) / 4; i++) words.at[i] = __shfl_xor_sync(~0u, words.at[i], mask);
#endif
  return reinterpret<V>(words);
}

// Combines each team of `size` neighbouring threads, a power of two. All members get the result.
template <class F, class Op> DEVICE F reduce(F value, int size, Op op) {
  __shared__ F waves[1024 / WAVE];
  UNROLL for (int mask = WAVE / 2; mask; mask /= 2)
    if (mask < size) value = op(value, from_lane_xor(value, mask));
  if (size <= WAVE) return value;
  __syncthreads();
  if (threadIdx.x % WAVE == 0) waves[threadIdx.x / WAVE] = value;
  __syncthreads();
  int count = size / WAVE;
  value = waves[(threadIdx.x & -size) / WAVE + (threadIdx.x & (count - 1))];
  for (int mask = count / 2; mask; mask /= 2) value = op(value, from_lane_xor(value, mask));
  return value;
}

// Combines the threads whose indices are equal modulo `width`; both it and THREADS are powers of two.
template <int THREADS, class F, class Op> DEVICE F reduce_columns(F value, int width, Op op) {
  __shared__ F rows[THREADS / 2];
  __syncthreads();
  if (width == THREADS) return value;
  if (threadIdx.x >= THREADS / 2) rows[threadIdx.x - THREADS / 2] = value;
  __syncthreads();
  for (int half = THREADS / 2; half >= width; half /= 2) {
    if (threadIdx.x < half) rows[threadIdx.x] = value = op(value, rows[(threadIdx.x + half) % (THREADS / 2)]);
    __syncthreads();
  }
  return rows[threadIdx.x & (width - 1)];
}
