// CUDA's extensions of C++, and the headers that begin each of CuPy's kernels. This is compiled once.
#include <assert.h>
#include <math.h>
#include <stddef.h>

#include <type_traits>
#include <utility>

#include <cuda_fp16.h>

#include "grid.h"

#undef __forceinline__
#undef __shared__
#define __forceinline__ inline
#define __shared__ static  // Blocks run one after another.
#define __launch_bounds__(...)
#define __CUDACC_VER_MAJOR__ 13

// Arithmetic. As in CUDA, the minimum and maximum of floats pass over a NaN.

template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(A() + B())>;

template <class A, class B> Common<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> Common<A, B> max(A a, B b) { return b > a || a != a ? b : a; }

inline long long __float2ll_rn(float x) { return llrintf(x); }

// Bits.

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }

// Atomic operations, for the types that CUDA has them for. A thread is never interrupted.

template <class T, class... Allowed> using OneOf = std::enable_if_t<(std::is_same_v<T, Allowed> || ...), T>;
template <class T> using Word = OneOf<T, int, unsigned, long long, unsigned long long>;
template <class T> using Summand = OneOf<T, int, unsigned, unsigned long long, float, double>;

template <class T> T atomicAdd(T *at, Summand<T> value) { return std::exchange(*at, *at + value); }
template <class T> T atomicMin(T *at, Word<T> value) { return std::exchange(*at, min(*at, value)); }
template <class T> T atomicMax(T *at, Word<T> value) { return std::exchange(*at, max(*at, value)); }
template <class T> T atomicCAS(T *at, Word<T> expected, Word<T> value) {
  return std::exchange(*at, *at == expected ? value : *at);
}

// Exchanges within a warp, which is divided into segments of `width` lanes.

template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = WARP) {
  static T offered[MAX_THREADS];
  offered[thread_rank] = value;
  __syncwarp(mask);
  value = offered[thread_rank / width * width + lane % width];
  __syncwarp(mask);
  return value;
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int step, int width = WARP) {
  int lane = thread_rank % width;
  return __shfl_sync(mask, value, lane >= step ? lane - step : lane, width);
}

template <class T> T __shfl_down_sync(unsigned mask, T value, int step, int width = WARP) {
  int lane = thread_rank % width;
  return __shfl_sync(mask, value, lane + step < width ? lane + step : lane, width);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = WARP) {
  return __shfl_sync(mask, value, (thread_rank % width) ^ bits, width);
}

// The driver hands over an array of pointers to a kernel's arguments.

template <class... Types, size_t... I>
void unpack(void (*kernel)(Types...), void **arguments, std::index_sequence<I...>) {
  kernel(*static_cast<Types *>(arguments[I])...);
}

template <class... Types> void unpack(void (*kernel)(Types...), void **arguments) {
  unpack(kernel, arguments, std::index_sequence_for<Types...>());
}

#define DEFINE_ENTRY(kernel) \
  extern "C" [[gnu::externally_visible]] void entry(void **arguments) { unpack(kernel, arguments); }

#include <cupy/complex.cuh>
#include <cupy/carray.cuh>
#include <cupy/atomics.cuh>
#include <cupy/math_constants.h>

#include "cub.h"
