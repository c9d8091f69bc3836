// What CUDA and HIP share. Only documented overloads are here, so that no other compiles.
#pragma once

#include "shim.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The one storage class that is static in a function and may also follow `extern`.
#define __shared__ thread_local

#define threadIdx shim::query(shim::Query::Thread)
#define blockIdx shim::query(shim::Query::Block)
#define blockDim shim::query(shim::Query::Threads)
#define gridDim shim::query(shim::Query::Blocks)

inline void __syncthreads() {
  shim::meet(shim::Operation::BlockBarrier);
}
// One host thread runs every fiber, so all memory is in order already.
inline void __threadfence() {}
inline void __threadfence_block() {}

#define SHIM_MATH(name, count)                                       \
  extern "C" float name##f(SHIM_PARAMETERS_##count(float)) noexcept; \
  extern "C" double name(SHIM_PARAMETERS_##count(double)) noexcept
#define SHIM_PARAMETERS_1(T) T
#define SHIM_PARAMETERS_2(T) T, T
#define SHIM_PARAMETERS_3(T) T, T, T
SHIM_MATH(exp, 1);
SHIM_MATH(exp2, 1);
SHIM_MATH(log, 1);
SHIM_MATH(log2, 1);
SHIM_MATH(log10, 1);
SHIM_MATH(sin, 1);
SHIM_MATH(cos, 1);
SHIM_MATH(tan, 1);
SHIM_MATH(asin, 1);
SHIM_MATH(acos, 1);
SHIM_MATH(atan, 1);
SHIM_MATH(sinh, 1);
SHIM_MATH(cosh, 1);
SHIM_MATH(tanh, 1);
SHIM_MATH(erf, 1);
SHIM_MATH(sqrt, 1);
SHIM_MATH(fabs, 1);
SHIM_MATH(floor, 1);
SHIM_MATH(ceil, 1);
SHIM_MATH(rint, 1);
SHIM_MATH(trunc, 1);
SHIM_MATH(pow, 2);
SHIM_MATH(atan2, 2);
SHIM_MATH(fmod, 2);
SHIM_MATH(fmin, 2);
SHIM_MATH(fmax, 2);
SHIM_MATH(copysign, 2);
SHIM_MATH(fma, 3);

inline float rsqrtf(float x) {
  return 1 / sqrt(x);
}
inline double rsqrt(double x) {
  return 1 / sqrt(x);
}
inline float __fmul_rn(float a, float b) {
  return a * b;
}
inline double __dmul_rn(double a, double b) {
  return a * b;
}
inline int __popc(unsigned x) {
  return __builtin_popcount(x);
}
inline int __ffs(int x) {
  return __builtin_ffs(x);
}

inline unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
inline int __float_as_int(float x) {
  return __builtin_bit_cast(int, x);
}
inline float __uint_as_float(unsigned x) {
  return __builtin_bit_cast(float, x);
}
inline float __int_as_float(int x) {
  return __builtin_bit_cast(float, x);
}
inline long long __double_as_longlong(double x) {
  return __builtin_bit_cast(long long, x);
}
inline double __longlong_as_double(long long x) {
  return __builtin_bit_cast(double, x);
}

#define SHIM_ATOMIC(name, T, update)   \
  inline T name(T* address, T value) { \
    shim::shim_pause();                \
    T old = *address;                  \
    *address = update;                 \
    return old;                        \
  }
#define SHIM_EXTREMES(T)                               \
  inline T min(T a, T b) {                             \
    return a < b ? a : b;                              \
  }                                                    \
  inline T max(T a, T b) {                             \
    return a < b ? b : a;                              \
  }                                                    \
  SHIM_ATOMIC(atomicMax, T, old < value ? value : old) \
  SHIM_ATOMIC(atomicMin, T, old < value ? old : value)
#define SHIM_INTEGER_ATOMICS(T)                         \
  SHIM_ATOMIC(atomicAdd, T, 0ULL + old + value)         \
  SHIM_ATOMIC(atomicAnd, T, value& old)                 \
  SHIM_ATOMIC(atomicOr, T, old | value)                 \
  SHIM_ATOMIC(atomicXor, T, old ^ value)                \
  SHIM_ATOMIC(atomicExch, T, value)                     \
  SHIM_EXTREMES(T)                                      \
  inline T atomicCAS(T* address, T expected, T value) { \
    shim::shim_pause();                                 \
    T old = *address;                                   \
    if (old == expected) *address = value;              \
    return old;                                         \
  }

SHIM_INTEGER_ATOMICS(int);
SHIM_INTEGER_ATOMICS(unsigned);
SHIM_INTEGER_ATOMICS(unsigned long long);
SHIM_EXTREMES(long long);
SHIM_ATOMIC(atomicAdd, float, old + value);
SHIM_ATOMIC(atomicAdd, double, old + value);
SHIM_ATOMIC(atomicExch, float, value);

namespace shim {

/// A lane's source, within its own run of `width` lanes.
inline unsigned long in_segment(int lane, int width) {
  return shim_lane() / width * width + (lane & (width - 1));
}

template <class Integer, Integer... kIndices>
struct Indices {};

template <class... Parameters, int... kIndices>
void call(void (*kernel)(Parameters...), void** arguments, Indices<int, kIndices...>) {
  kernel(*static_cast<Parameters*>(arguments[kIndices])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  call(kernel, arguments, __make_integer_seq<Indices, int, sizeof...(Parameters)>());
}

/// Negative for a pointer, and zero past the last.
template <class... Parameters>
long parameter_size(void (*)(Parameters...), int index) {
  long sizes[] = {(__is_pointer(Parameters) ? -1 : 1) * long(sizeof(Parameters))..., 0};
  return sizes[index];
}

}  // namespace shim
