// The functions of fused.py in AVX-512 intrinsics and OpenMP, for the measured sizes alone.
#include <cmath>
#include <cstdint>

#include "hand_tuned.h"

namespace {

using Half = std::uint16_t;
constexpr long kWidth = 4096;
constexpr long kStreams = 4;
constexpr long kDepth = kStreams * kWidth;
constexpr long kLogits = 24;
constexpr float kEpsilon = 1e-6F;

__m256i load_bits(const Half* from) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
}

Vector load_float16(const Half* from) {
  return _mm512_cvtph_ps(load_bits(from));
}

void store_float16(Half* to, Vector value) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(value, 0));
}

Vector load_bfloat16(const Half* from) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_bits(from)), 16));
}

void store_bfloat16(Half* to, Vector value) {
#ifdef __AVX512BF16__
  const auto bits = reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(value));
#else
  const __m512i rounded = _mm512_add_epi32(_mm512_castps_si512(value), _mm512_set1_epi32(0x8000));
  const __m256i bits = _mm512_cvtepi32_epi16(_mm512_srli_epi32(rounded, 16));
#endif
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bits);
}

float inverse_root_mean(Vector squares, long count) {
  return 1 / std::sqrt(_mm512_reduce_add_ps(squares) / static_cast<float>(count) + kEpsilon);
}

Vector quick_gelu(Vector x) {
  return x * sigmoid(1.702F * x);
}

/// Adds the products of one block of four tokens with six rows of the weights.
void accumulate(Vector (*sums)[kLogits], long first_logit, const float* block, long length,
                const float* weights) {
  Vector tile[4][6] = {};
  for (long k = 0; k < length; k += kLanes) {
    for (long column = 0; column < 6; ++column) {
      const Vector weight = load(weights + (first_logit + column) * kDepth + k);
      for (long row = 0; row < 4; ++row)
        tile[row][column] += load(block + row * length + k) * weight;
    }
  }
  for (long row = 0; row < 4; ++row) {
    for (long column = 0; column < 6; ++column)
      sums[row][first_logit + column] += tile[row][column];
  }
}

/// Each lane of a logit is one of sixteen tokens.
void project(const Half* x, const float* weights, Vector (&logits)[kLogits]) {
  constexpr long kBlock = 512;
  Vector sums[kLanes][kLogits] = {};
  Vector squares[kLanes] = {};
  alignas(64) float block[4 * kBlock];
  for (long first = 0; first < kDepth; first += kBlock) {
    for (long token = 0; token < kLanes; token += 4) {
      for (long row = 0; row < 4; ++row) {
        for (long k = 0; k < kBlock; k += kLanes) {
          const Vector value = load_bfloat16(x + (token + row) * kDepth + first + k);
          store(block + row * kBlock + k, value);
          squares[token + row] += value * value;
        }
      }
      for (long logit = 0; logit < kLogits; logit += 6) {
        accumulate(sums + token, logit, block, kBlock, weights + first);
      }
    }
  }
  for (long token = 0; token < kLanes; ++token) {
    const float scale = inverse_root_mean(squares[token], kDepth);
    for (long logit = 0; logit < kLogits; ++logit) {
      logits[logit][token] = _mm512_reduce_add_ps(sums[token][logit]) * scale;
    }
  }
}

/// Scales each of the four lines of a 4x4 matrix to a sum of 1.
void normalize(Vector* matrix, long line_step, long element_step) {
  for (long line = 0; line < 4; ++line) {
    Vector* first = matrix + line * line_step;
    Vector total = _mm512_set1_ps(kEpsilon);
    for (long i = 0; i < 4; ++i) total += first[i * element_step];
    for (long i = 0; i < 4; ++i) first[i * element_step] /= total;
  }
}

void sinkhorn(Vector* matrix) {
  for (Vector* row = matrix; row < matrix + 16; row += 4) {
    const Vector top = _mm512_max_ps(_mm512_max_ps(row[0], row[1]), _mm512_max_ps(row[2], row[3]));
    Vector total = {};
    for (long i = 0; i < 4; ++i) total += row[i] = exponential(row[i] - top);
    for (long i = 0; i < 4; ++i) row[i] = row[i] / total + kEpsilon;
  }
  for (int step = 0; step < 20; ++step) {
    if (step != 0) normalize(matrix, 4, 1);
    normalize(matrix, 1, 4);
  }
}

}  // namespace

extern "C" {

void sum_lstm(const Half* states, const Half* inputs, const Half* cell, const Half* cell_gain,
              const Half* cell_bias, const Half* state_gain, const Half* state_bias,
              Half* new_state, Half* new_cell, long batch, long width) {
#pragma omp parallel for
  for (long sample = 0; sample < batch; ++sample) {
    alignas(64) float row[kWidth];
    const auto gate = [&](long number, long i) {
      const long at = (sample * 4 + number) * width + i;
      return load_float16(states + at) + 0.1F * load_float16(inputs + at);
    };
    Vector squares = {};
    for (long i = 0; i < width; i += kLanes) {
      const Vector candidate = gate(3, i);
      store(row + i, candidate);
      squares += candidate * candidate;
    }
    float scale = inverse_root_mean(squares, width);
    squares = Vector{};
    for (long i = 0; i < width; i += kLanes) {
      const Vector candidate =
          load(row + i) * scale * load_float16(cell_gain + i) + load_float16(cell_bias + i);
      const Vector kept = load_float16(cell + sample * width + i) * sigmoid(gate(0, i)) +
                          quick_gelu(candidate) * sigmoid(gate(1, i));
      store(row + i, kept);
      store_float16(new_cell + sample * width + i, kept);
      squares += kept * kept;
    }
    scale = inverse_root_mean(squares, width);
    for (long i = 0; i < width; i += kLanes) {
      const Vector state =
          load(row + i) * scale * load_float16(state_gain + i) + load_float16(state_bias + i);
      store_float16(new_state + sample * width + i, quick_gelu(state) * sigmoid(gate(2, i)));
    }
  }
}

void hc_pre(const Half* x, const float* weights, const float* scale, const float* bias, Half* mixed,
            float* post, float* comb, long tokens, long /*width*/) {
#pragma omp parallel for
  for (long first = 0; first < tokens; first += kLanes) {
    Vector logits[kLogits];
    project(x + first * kDepth, weights, logits);
    for (long i = 0; i < kLogits; ++i) logits[i] = logits[i] * scale[i < 8 ? i / 4 : 2] + bias[i];
    for (long i = 0; i < 4; ++i) {
      logits[i] = sigmoid(logits[i]) + kEpsilon;
      logits[4 + i] = 2 * sigmoid(logits[4 + i]);
    }
    sinkhorn(logits + 8);
    for (long lane = 0; lane < kLanes; ++lane) {
      const long token = first + lane;
      for (long i = 0; i < 4; ++i) post[token * 4 + i] = logits[4 + i][lane];
      for (long i = 0; i < 16; ++i) comb[token * 16 + i] = logits[8 + i][lane];
      for (long i = 0; i < kWidth; i += kLanes) {
        Vector sum = {};
        for (long stream = 0; stream < kStreams; ++stream) {
          sum += logits[stream][lane] * load_bfloat16(x + token * kDepth + stream * kWidth + i);
        }
        store_bfloat16(mixed + token * kWidth + i, sum);
      }
    }
  }
}

}  // extern "C"
