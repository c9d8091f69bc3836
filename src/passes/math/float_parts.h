// Taking floats apart into mantissa and exponent, and putting them together.
#pragma once

#include "passes/math/expression.h"

namespace lanewise::passes::math {

/// The bits after the point.
inline int fraction_bits(Expr x) {
  return x.pick(23, 52);
}
inline int exponent_bias(Expr x) {
  return x.pick(127, 1023);
}

Expr is_finite(Expr x);
Expr is_positive_normal(Expr x);
/// True of -0.0 too.
Expr has_sign_bit(Expr x);
/// `x` with that many of its low bits cleared.
Expr clear_low_bits(Expr x, int count);

/// A whole number of magnitude below 2^22, both as a float and as an integer.
class Whole {
 public:
  /// The one nearest to x * factor. Asking for `low_bits(offset)` later costs no instruction.
  static Whole nearest(Expr x, double factor = 1, int offset = 0);
  /// The same, made ready for `scale`.
  static Whole exponent(Expr x, double factor = 1);

  Expr value() const { return value_; }
  /// An integer whose low 22 bits are those of the number plus `offset`.
  Expr low_bits(int offset) const;
  /// 2^(the number + offset), which must be a normal float.
  Expr power_of_two(int offset = 0) const;

 private:
  Whole(Expr value, Expr bits, int offset) : value_(value), bits_(bits), offset_(offset) {}

  Expr value_;
  Expr bits_;
  int offset_;
};

/// x * 2^exponent, rounded once. 2^(exponent / 2), and its product with `x`, must be normal.
Expr scale(Expr x, const Whole& exponent);

/// mantissa * 2^exponent, both as floats.
struct Parts {
  Expr mantissa;
  Expr exponent;
};

/// Of a positive normal number, with the mantissa from `least` (0.5 to 1) up to twice that.
/// Any other input still gives finite parts.
Parts split_normal(Expr x, double least = 1);
/// The same, of subnormal numbers too.
Parts split(Expr x, double least = 1);

}  // namespace lanewise::passes::math
