// Vectors and their math, for the workloads in AVX-512 intrinsics.
#pragma once

#include <immintrin.h>

using Vector = __m512;
inline constexpr long kLanes = 16;
/// Independent accumulators, which hide the latency of an add.
inline constexpr long kChains = 4;

inline Vector load(const float* from) {
  return _mm512_loadu_ps(from);
}

inline void store(float* to, Vector value) {
  _mm512_storeu_ps(to, value);
}

inline Vector exponential(Vector x) {
  const Vector power = _mm512_roundscale_ps(x * 1.44269504F, 0);
  const Vector rest = x - power * 0.693359375F + power * 2.12194440e-4F;
  Vector series = rest * 8.3013e-3F + 4.1918e-2F;
  series = series * rest + 0.16667598F;
  series = series * rest + 0.49999168F;
  series = series * rest + 0.99999970F;
  return _mm512_scalef_ps(series * rest + 1.0F, power);
}

inline Vector sigmoid(Vector x) {
  return 1.0F / (1.0F + exponential(-x));
}
