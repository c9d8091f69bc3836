// The workloads in AVX-512 intrinsics and OpenMP: the yardstick for generated code.
// It assumes the measured sizes and finite inputs. hand_tuned.py builds and calls it.
#include "hand_tuned.h"

#include <cmath>
#include <cstdint>

extern "C" {

void add(const float* x, const float* y, float* out, long size) {
#pragma omp parallel for
  for (long i = 0; i < size; i += kLanes) store(out + i, load(x + i) + load(y + i));
}

void gelu(const float* x, float* out, long size) {
#pragma omp parallel for
  for (long i = 0; i < size; i += kLanes) {
    const Vector v = load(x + i);
    store(out + i, v * sigmoid(1.5957691216F * (v + 0.044715F * v * v * v)));
  }
}

void rms_norm(const float* x, const float* gain, float* out, long rows, long width) {
#pragma omp parallel for
  for (long row = 0; row < rows; ++row) {
    const float* from = x + row * width;
    Vector squares[kChains] = {};
    for (long i = 0; i < width; i += kChains * kLanes) {
      for (long chain = 0; chain < kChains; ++chain) {
        const Vector v = load(from + i + chain * kLanes);
        squares[chain] += v * v;
      }
    }
    const float total = _mm512_reduce_add_ps(squares[0] + squares[1] + squares[2] + squares[3]);
    const float factor = 1 / std::sqrt(total / static_cast<float>(width) + 1e-5F);
    for (long i = 0; i < width; i += kLanes) {
      store(out + row * width + i, load(from + i) * factor * load(gain + i));
    }
  }
}

void softmax(const float* x, float* out, long rows, long width) {
#pragma omp parallel for
  for (long row = 0; row < rows; ++row) {
    const float* from = x + row * width;
    float* to = out + row * width;
    const Vector lowest = _mm512_set1_ps(-INFINITY);
    Vector tops[kChains] = {lowest, lowest, lowest, lowest};
    for (long i = 0; i < width; i += kChains * kLanes) {
      for (long chain = 0; chain < kChains; ++chain) {
        tops[chain] = _mm512_max_ps(tops[chain], load(from + i + chain * kLanes));
      }
    }
    const float top = _mm512_reduce_max_ps(
        _mm512_max_ps(_mm512_max_ps(tops[0], tops[1]), _mm512_max_ps(tops[2], tops[3])));

    Vector total = {};
    for (long i = 0; i < width; i += kLanes) {
      const Vector weight = exponential(load(from + i) - top);
      total += weight;
      store(to + i, weight);
    }
    const float scale = 1 / _mm512_reduce_add_ps(total);
    for (long i = 0; i < width; i += kLanes) store(to + i, load(to + i) * scale);
  }
}

void rope(float* q, const float* cosines, const float* sines, long heads, long tokens, long width) {
  const long half = width / 2;
#pragma omp parallel for
  for (long row = 0; row < heads * tokens; ++row) {
    float* values = q + row * width;
    const long angles = row % tokens * half;
    for (long i = 0; i < half; i += kLanes) {
      const Vector low = load(values + i);
      const Vector high = load(values + half + i);
      const Vector cosine = load(cosines + angles + i);
      const Vector sine = load(sines + angles + i);
      store(values + i, low * cosine - high * sine);
      store(values + half + i, low * sine + high * cosine);
    }
  }
}

void int4_matvec(const std::uint8_t* packed, const float* vector, const float* scales, float* out,
                 long rows, long cols, long group_cols) {
  alignas(64) static float even[1 << 15];
  alignas(64) static float odd[1 << 15];
  const long row_bytes = cols / 2;
  const long group_bytes = group_cols / 2;
  const long groups = cols / group_cols;
  for (long i = 0; i < row_bytes; ++i) {
    even[i] = vector[2 * i];
    odd[i] = vector[2 * i + 1];
  }
  const Vector weights = _mm512_setr_ps(-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7);

#pragma omp parallel for
  for (long first = 0; first < rows; first += kChains) {
    Vector dots[kChains] = {};
    for (long group = 0; group < groups; ++group) {
      Vector parts[kChains] = {};
      for (long i = group * group_bytes; i < (group + 1) * group_bytes; i += kLanes) {
        for (long row = 0; row < kChains; ++row) {
          const std::uint8_t* from = packed + (first + row) * row_bytes + i;
          const __m512i bytes =
              _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
          parts[row] += _mm512_permutexvar_ps(bytes, weights) * load(even + i);
          parts[row] += _mm512_permutexvar_ps(_mm512_srli_epi32(bytes, 4), weights) * load(odd + i);
        }
      }
      for (long row = 0; row < kChains; ++row) {
        dots[row] += parts[row] * scales[(first + row) * groups + group];
      }
    }
    for (long row = 0; row < kChains; ++row) out[first + row] = _mm512_reduce_add_ps(dots[row]);
  }
}

}  // extern "C"
