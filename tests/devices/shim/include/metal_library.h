// The part of <metal_stdlib> that emitted source may use, with the specification's overloads.
#pragma once

namespace metal {

#define SHIM_UNARY(name)           \
  inline float name(float x) {     \
    return __builtin_##name##f(x); \
  }
#define SHIM_BINARY(name)               \
  inline float name(float x, float y) { \
    return __builtin_##name##f(x, y);   \
  }

namespace precise {
SHIM_UNARY(exp);
SHIM_UNARY(exp2);
SHIM_UNARY(log);
SHIM_UNARY(log2);
SHIM_UNARY(log10);
SHIM_UNARY(sin);
SHIM_UNARY(cos);
SHIM_UNARY(tan);
SHIM_UNARY(asin);
SHIM_UNARY(acos);
SHIM_UNARY(atan);
SHIM_UNARY(sinh);
SHIM_UNARY(cosh);
SHIM_UNARY(tanh);
SHIM_UNARY(sqrt);
SHIM_UNARY(fabs);
SHIM_UNARY(floor);
SHIM_UNARY(ceil);
SHIM_UNARY(rint);
SHIM_UNARY(trunc);
SHIM_BINARY(pow);
SHIM_BINARY(atan2);
SHIM_BINARY(fmod);
SHIM_BINARY(fmin);
SHIM_BINARY(fmax);
SHIM_BINARY(copysign);
inline float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
inline float ldexp(float x, int exponent) {
  return __builtin_ldexpf(x, exponent);
}
inline bool isfinite(float x) {
  return __builtin_isfinite(x);
}
inline float rsqrt(float x) {
  return 1 / sqrt(x);
}
inline float divide(float a, float b) {
  return a / b;
}
}  // namespace precise
// Without fast math, the plain names are the precise functions.
using namespace precise;

#define SHIM_EXTREMES(T)   \
  inline T min(T a, T b) { \
    return a < b ? a : b;  \
  }                        \
  inline T max(T a, T b) { \
    return a < b ? b : a;  \
  }
SHIM_EXTREMES(int);
SHIM_EXTREMES(uint);
SHIM_EXTREMES(long);
SHIM_EXTREMES(ulong);

inline uint popcount(uint x) {
  return __builtin_popcount(x);
}
inline uint ctz(uint x) {
  return x == 0 ? 32 : __builtin_ctz(x);
}

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2 };
constexpr mem_flags operator|(mem_flags a, mem_flags b) {
  return mem_flags(int(a) | int(b));
}

inline void threadgroup_barrier(mem_flags) {
  shim::meet(shim::Operation::BlockBarrier);
}
inline void simdgroup_barrier(mem_flags) {
  shim::meet(shim::Operation::WaveBarrier);
}

struct simd_vote {
  using vote_t = ulong;
  explicit operator vote_t() const { return bits; }
  vote_t bits;
};
inline simd_vote simd_ballot(bool holds) {
  return {shim::meet(shim::Operation::Ballot, 0, holds)};
}

// Neither bools nor 64-bit integers can be shuffled.
#define SHIM_SHUFFLE(T)                                        \
  inline T simd_shuffle(T value, ushort lane) {                \
    return shim::shuffle(0, value, lane);                      \
  }                                                            \
  inline T simd_shuffle_xor(T value, ushort flips) {           \
    return shim::shuffle(0, value, shim::shim_lane() ^ flips); \
  }
SHIM_SHUFFLE(int);
SHIM_SHUFFLE(uint);
SHIM_SHUFFLE(uint2);
SHIM_SHUFFLE(float);

// Atomics take no order but the relaxed one. Only a fence is stronger, and only from Metal 3.2.
enum memory_order { memory_order_relaxed };
#if __METAL_VERSION__ >= 320
enum fence_order { memory_order_seq_cst };
enum thread_scope { thread_scope_simdgroup, thread_scope_threadgroup, thread_scope_device };
inline void atomic_thread_fence(mem_flags, fence_order, thread_scope = thread_scope_device) {}
#endif

template <class T>
struct atomic {
  T shim_value;
};
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;

#define SHIM_ATOMIC(name, Space, T, update)                                 \
  inline T name(volatile Space atomic<T>* address, T value, memory_order) { \
    shim::shim_pause();                                                     \
    T old = address->shim_value;                                            \
    address->shim_value = update;                                           \
    return old;                                                             \
  }
#define SHIM_ATOMICS(Space, T)                                                                  \
  SHIM_ATOMIC(atomic_fetch_add_explicit, Space, T, T(uint(old) + uint(value)))                  \
  SHIM_ATOMIC(atomic_fetch_or_explicit, Space, T, old | value)                                  \
  SHIM_ATOMIC(atomic_fetch_and_explicit, Space, T, value& old)                                  \
  SHIM_ATOMIC(atomic_fetch_xor_explicit, Space, T, old ^ value)                                 \
  SHIM_ATOMIC(atomic_fetch_max_explicit, Space, T, max(old, value))                             \
  SHIM_ATOMIC(atomic_fetch_min_explicit, Space, T, min(old, value))                             \
  SHIM_ATOMIC(atomic_exchange_explicit, Space, T, value)                                        \
  inline void atomic_store_explicit(volatile Space atomic<T>* address, T value, memory_order) { \
    atomic_exchange_explicit(address, value, memory_order_relaxed);                             \
  }                                                                                             \
  inline T atomic_load_explicit(const volatile Space atomic<T>* address, memory_order) {        \
    shim::shim_pause();                                                                         \
    return address->shim_value;                                                                 \
  }                                                                                             \
  inline bool atomic_compare_exchange_weak_explicit(volatile Space atomic<T>* address,          \
                                                    thread T* expected, T value, memory_order,  \
                                                    memory_order) {                             \
    T old = atomic_load_explicit(address, memory_order_relaxed);                                \
    bool succeeds = old == *expected && !shim::shim_fails_spuriously();                         \
    if (succeeds) address->shim_value = value;                                                  \
    *expected = old;                                                                            \
    return succeeds;                                                                            \
  }
SHIM_ATOMICS(device, int);
SHIM_ATOMICS(device, uint);
SHIM_ATOMICS(threadgroup, int);
SHIM_ATOMICS(threadgroup, uint);

// A lane's two elements. Without generic pointers, Clang 16 could not copy a struct of them.
using simdgroup_float8x8 = float __attribute__((ext_vector_type(2)));

template <class T, int kColumns, int kRows>
simdgroup_float8x8 make_filled_simdgroup_matrix(T value) {
  static_assert(__is_same(T, float) && kColumns == 8 && kRows == 8, "the only matrix here");
  return value;
}

/// Where this lane's pair lies, once the lanes have agreed on the matrix.
inline ulong shim_pair_offset(ulong address, ulong stride) {
  shim::meet(shim::Operation::MatrixAccess, 0, address, stride);
  return shim::shim_lane() / 4 * stride + shim::shim_lane() % 4 * 2;
}

#define SHIM_MATRIX_ACCESSES(Space)                                                               \
  inline void simdgroup_load(thread simdgroup_float8x8& matrix, const Space float* source,        \
                             ulong stride = 8) {                                                  \
    source += shim_pair_offset(ulong(source), stride);                                            \
    matrix[0] = source[0];                                                                        \
    matrix[1] = source[1];                                                                        \
  }                                                                                               \
  inline void simdgroup_store(simdgroup_float8x8 matrix, Space float* target, ulong stride = 8) { \
    target += shim_pair_offset(ulong(target), stride);                                            \
    target[0] = matrix[0];                                                                        \
    target[1] = matrix[1];                                                                        \
  }
SHIM_MATRIX_ACCESSES(device);
SHIM_MATRIX_ACCESSES(threadgroup);

inline void simdgroup_multiply_accumulate(thread simdgroup_float8x8& result, simdgroup_float8x8 a,
                                          simdgroup_float8x8 b, simdgroup_float8x8 c) {
  shim::Request request{.operation = shim::Operation::MatrixProduct,
                        .left = {a[0], a[1]},
                        .right = {b[0], b[1]},
                        .sum = {c[0], c[1]}};
  shim::shim_meet(&request);
  result[0] = request.sum[0];
  result[1] = request.sum[1];
}

}  // namespace metal
