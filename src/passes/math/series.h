// Lists of constants that differ between Float32 and Float64.
#pragma once

#include <span>

#include "passes/math/expression.h"

namespace lanewise::passes::math {

/// A polynomial's coefficients, or the pieces whose sum is a constant.
struct Series {
  std::span<const double> float32;
  std::span<const double> float64;

  /// The list for the type of `x`.
  std::span<const double> of(Expr x) const { return x.is_float32() ? float32 : float64; }
};

/// The polynomial at `x`. With `first`, it lacks that many low terms and is divided by x^first.
inline Expr polynomial(Expr x, const Series& series, std::size_t first = 0) {
  const std::span<const double> coefficients = series.of(x);
  Expr sum = x.constant(coefficients.back());
  for (std::size_t power = coefficients.size() - 1; power > first; --power) {
    sum = mul_add(sum, x, coefficients[power - 1]);
  }
  return sum;
}

/// x - count * constant, a piece at a time, so that cancellation loses nothing.
inline Expr subtract_multiple(Expr x, Expr count, std::span<const double> pieces) {
  for (const double piece : pieces) x = mul_add(count, -piece, x);
  return x;
}

}  // namespace lanewise::passes::math
