// Arithmetic on a fused function's sizes, which saturates and so never meets INT64_MIN.
#pragma once

#include "rt/base.h"

static inline int64_t size_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -INT64_MAX : INT64_MAX;
  return rt_max(sum, -INT64_MAX);
}

static inline int64_t size_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX;
  return rt_max(product, -INT64_MAX);
}

/// Python's `%` and `//`, with 0 for a zero divisor.
static inline int64_t size_remainder(int64_t a, int64_t b) {
  const int64_t rest = b == 0 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t size_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
